package gosource

import (
	"bytes"
	"cmp"
	"go/ast"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/folder"
)

// An index holds the annotations of one package's types and interface methods.
type index struct {
	types   map[string]*typeNote
	ordered []*typeNote
	methods map[methodID]*methodNote
}

type typeNote struct {
	annotation
	spec         *ast.TypeSpec
	pos          token.Position
	hasDirective bool // on itself or on a method
}

type methodNote struct {
	annotation
	owner *typeNote
	pos   token.Position
}

// methodID identifies a method by as much of its position as export data keeps.
type methodID struct {
	file string
	line int
	name string
}

func idOf(pos token.Position, name string) methodID {
	return methodID{filepath.Base(pos.Filename), pos.Line, name}
}

// mayHaveDirective is a quick test that spares most files of a large repository from being parsed.
func mayHaveDirective(text []byte) bool {
	lower := bytes.ToLower(text)
	return bytes.Contains(lower, []byte("idem")) || slices.ContainsFunc(guardedVerbs, func(verb string) bool { return bytes.Contains(lower, []byte(":"+verb)) })
}

// directivesIn parses every directive in file.
func directivesIn(fset *token.FileSet, file *ast.File, problems *diag.List) map[*ast.Comment]directive {
	found, bodies := map[*ast.Comment]directive{}, functionBodies(file)
	for _, group := range file.Comments {
		for _, comment := range group.List {
			// No directive belongs in a function, so what only resembles one there is prose.
			if inFunction(bodies, comment) && !beginsDirective(comment.Text) {
				continue
			}
			if d, ok := parseDirective(comment.Text, fset.Position(comment.Pos()), problems); ok {
				found[comment] = d
			}
		}
	}
	return found
}

// functionBodies returns the outermost bodies of functions and function literals, in source order.
func functionBodies(file *ast.File) []*ast.BlockStmt {
	var bodies []*ast.BlockStmt
	ast.Inspect(file, func(node ast.Node) bool {
		body, ok := node.(*ast.BlockStmt)
		if ok {
			bodies = append(bodies, body)
		}
		return !ok
	})
	return bodies
}

func inFunction(bodies []*ast.BlockStmt, comment *ast.Comment) bool {
	next, _ := slices.BinarySearchFunc(bodies, comment.Pos(), func(body *ast.BlockStmt, pos token.Pos) int { return cmp.Compare(body.End(), pos+1) })
	return next < len(bodies) && bodies[next].Pos() < comment.Pos()
}

func newIndex(fset *token.FileSet, files []*ast.File, problems *diag.List) *index {
	x := &index{types: map[string]*typeNote{}, methods: map[methodID]*methodNote{}}
	for _, file := range files {
		r := &fileReader{index: x, fset: fset, problems: problems}
		// Our own output has no directives, only a spec's doc text, whatever that looks like.
		if r.output = ast.IsGenerated(file) && strings.HasSuffix(fset.Position(file.Package).Filename, folder.CodeSuffix); !r.output {
			r.unclaimed = directivesIn(fset, file, problems)
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.TYPE {
				r.typeDecl(decl)
			}
		}
		for _, d := range r.unclaimed {
			problems.Addf(d.pos, "%s%s is attached to nothing that takes it; put it directly above %s", directivePrefix, d.verb, placeFor(d.verb))
		}
	}
	return x
}

func placeFor(verb string) string {
	switch verb {
	case "method":
		return "a method of an interface"
	case "dedupe", "retry", "allow":
		return "a top-level interface or one of its methods"
	}
	return "a top-level interface"
}

type fileReader struct {
	*index
	fset      *token.FileSet
	problems  *diag.List
	unclaimed map[*ast.Comment]directive
	output    bool // the file is one that idemgen wrote
}

// checkBuried looks for buried directives. Only comments where one could be meant are searched, since others may quote one.
func (r *fileReader) checkBuried(group *ast.CommentGroup) {
	if group == nil || r.output {
		return
	}
	for _, comment := range group.List {
		if strings.Contains(strings.TrimPrefix(comment.Text, directivePrefix), "idem:") {
			reportBuried(comment.Text, r.fset.Position(comment.Pos()), r.problems)
		}
	}
}

// annotate reads a doc comment, and claims its directives except those with the given verbs.
func (r *fileReader) annotate(doc *ast.CommentGroup, except ...string) annotation {
	a := annotation{doc: doc.Text()}
	if doc == nil {
		return a
	}
	r.checkBuried(doc)
	for _, comment := range doc.List {
		if d, ok := r.unclaimed[comment]; ok && !slices.Contains(except, d.verb) {
			delete(r.unclaimed, comment)
			a.add(d, r.problems)
		}
	}
	return a
}

func (r *fileReader) typeDecl(decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		spec := spec.(*ast.TypeSpec)
		switch ast.Unparen(spec.Type).(type) {
		case *ast.InterfaceType, *ast.Ident, *ast.SelectorExpr, *ast.IndexExpr, *ast.IndexListExpr:
		default:
			continue
		}
		doc := spec.Doc
		if doc == nil && len(decl.Specs) == 1 {
			doc = decl.Doc
		}
		note := &typeNote{annotation: r.annotate(doc, "method"), spec: spec, pos: r.fset.Position(spec.Name.Pos())}
		note.hasDirective = note.first != nil
		if note.outbox != nil && note.named == nil {
			r.problems.Addf(note.outbox.pos, "%s is no service, and an outbox is not passed on by embedding; put %soutbox beside %[2]sservice", spec.Name.Name, directivePrefix)
		}
		r.types[spec.Name.Name], r.ordered = note, append(r.ordered, note)
		r.methodsOf(note, spec.Type)
	}
}

func (r *fileReader) methodsOf(owner *typeNote, expr ast.Expr) {
	iface, ok := ast.Unparen(expr).(*ast.InterfaceType)
	if !ok {
		return
	}
	for _, field := range iface.Methods.List {
		if len(field.Names) == 0 {
			r.methodsOf(owner, field.Type)
			continue
		}
		r.checkBuried(field.Comment)
		note := &methodNote{r.annotate(field.Doc, "service", "error", "outbox"), owner, r.fset.Position(field.Pos())}
		owner.hasDirective = owner.hasDirective || note.first != nil
		r.methods[idOf(note.pos, field.Names[0].Name)] = note
	}
}
