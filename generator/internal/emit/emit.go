// Package emit writes the Go code for a validated model.
package emit

import (
	"bytes"
	"go/token"
	"slices"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/folder"
	"github.com/idemgen/idemgen/generator/internal/model"
)

type emitter struct {
	file     *model.File
	sound    bool
	problems *diag.List
	body     bytes.Buffer

	imports     map[string]string // names by path
	renamed     map[string]bool   // paths whose import must give the name
	importNames model.Scope
	mentioned   model.Scope // the package's own names that the file refers to
}

// File returns the generated code for file. It reports names that the code needs and cannot use.
// If file is not sound, because it has had problems, that is all it does.
func File(file *model.File, sound bool, problems *diag.List) []byte {
	e := &emitter{
		file: file, sound: sound, problems: problems,
		imports: map[string]string{}, renamed: map[string]bool{}, importNames: model.Scope{}, mentioned: model.Scope{},
	}
	before := problems.Len()
	for _, s := range file.Services {
		e.mentionAll(s)
	}
	if !sound || problems.Len() > before {
		return nil
	}
	if len(file.Services) > 0 {
		e.decl("This fails to compile if the runtime is older than the generator.", jen.Const().Id("_").Op("=").Add(e.qual(idemPkg, "SupportsGeneratedV1")))
	}
	if file.FromSpec {
		e.specDecls()
	}
	for _, s := range file.Services {
		e.service(s)
	}

	head := jen.NewFile(file.Package.Name())
	for _, line := range folder.Header(file.Source) {
		head.HeaderComment(commentLine(line))
	}
	if file.Constraint != "" {
		head.HeaderComment("//\n" + file.Constraint)
	}
	head.Add(e.importDecl())
	var out bytes.Buffer
	e.check(head.Render(&out))
	return append(bytes.Replace(out.Bytes(), []byte("\n//\n"), []byte("\n\n"), 1), e.body.Bytes()...)
}

func (e *emitter) mentionAll(s *model.Service) {
	e.mentioned[s.Name] = true
	for _, declared := range s.Errors {
		e.mentionName(declared.Package, declared.Name, declared.Decl)
	}
	for _, m := range s.Methods {
		for _, value := range slices.Concat(m.Params, m.Results) {
			e.mention(value.Type, m.Decl)
		}
	}
}

// decl writes a top-level declaration. Each is formatted by itself, which keeps memory small for a huge service.
func (e *emitter) decl(doc string, code jen.Code) {
	var text bytes.Buffer
	e.check(jen.Add(code).Render(&text))
	e.write(doc, string(bytes.TrimSpace(text.Bytes())))
}

// write adds a declaration that is formatted already.
func (e *emitter) write(doc, decl string) { e.body.WriteString("\n" + e.docComment(doc) + decl + "\n") }

func (e *emitter) check(err error) {
	if err != nil {
		e.problems.Addf(token.Position{Filename: e.file.Source}, "idemgen made code that does not parse; please report this as a bug: %v", err)
	}
}

// lines is a composite literal with one element a line.
func lines(elements ...jen.Code) *jen.Statement {
	return jen.Custom(jen.Options{Open: "{", Close: "}", Separator: ",", Multi: true}, elements...)
}

func field(name string, value jen.Code) jen.Code { return jen.Id(name).Op(":").Add(value) }
