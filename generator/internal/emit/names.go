package emit

import (
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

var (
	contextPkg = types.NewPackage("context", "context")
	errorsPkg  = types.NewPackage("errors", "errors")
	fmtPkg     = types.NewPackage("fmt", "fmt")
	timePkg    = types.NewPackage("time", "time")
	idemPkg    = types.NewPackage("github.com/idemgen/idemgen/runtime/idem", "idem")
	durablePkg = types.NewPackage("github.com/idemgen/idemgen/runtime/durable", "durable")
	retryPkg   = types.NewPackage("github.com/idemgen/idemgen/runtime/retry", "retry")
)

// Import names keep clear of these, so that the names in generated functions can be the natural ones.
var reservedNames = func() model.Scope {
	scope := model.Scope{}
	for _, name := range append(types.Universe.Names(), strings.Fields("init main c s v ctx req res err key text impl store scope opts server transport")...) {
		scope[name] = true
	}
	return scope
}()

// qualifier returns the name by which the file refers to pkg, and imports it.
func (e *emitter) qualifier(pkg *types.Package) string {
	if pkg.Path() == e.file.Package.Path() {
		return ""
	}
	name, ok := e.imports[pkg.Path()]
	if !ok {
		name = e.importNames.Free(pkg.Name(), reservedNames, e.file.Names.Declared)
		e.imports[pkg.Path()] = name
		e.renamed[pkg.Path()] = name != pkg.Name() || name != path.Base(pkg.Path())
	}
	return name
}

// qual refers to a top-level name of pkg.
func (e *emitter) qual(pkg *types.Package, name string) *jen.Statement {
	qualifier := e.qualifier(pkg)
	if qualifier == "" {
		return jen.Id(name)
	}
	return jen.Id(qualifier).Dot(name)
}

// builtin refers to a predeclared name. There is no other way to spell one that the package has redeclared.
func (e *emitter) builtin(name string) *jen.Statement {
	if pos, ok := e.file.Names.Taken[name]; ok {
		e.problems.Addf(pos, "this hides the predeclared %s, which generated code needs; rename it", name)
	}
	return jen.Id(name)
}

// typ spells t as the user did: an alias stays an alias.
func (e *emitter) typ(t types.Type) *jen.Statement { return jen.Id(e.spell(t)) }

func (e *emitter) spell(t types.Type) string { return types.TypeString(t, e.qualifier) }

// local names a variable so that it hides no type that the file mentions, and no import so far.
func (e *emitter) local(want string) string {
	return model.Scope{}.Free(want, e.mentioned, e.importNames)
}

// mention notes the names that spelling t takes, and reports those that the file cannot use.
func (e *emitter) mention(t types.Type, at model.Decl) {
	switch t := t.(type) {
	case interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	}:
		e.mentionName(t.Obj().Pkg(), t.Obj().Name(), at)
		for arg := range t.TypeArgs().Types() {
			e.mention(arg, at)
		}
	case *types.Basic:
		if t.Kind() == types.Invalid && e.sound { // most are reported with a reason before this
			e.problems.Addf(at.Pos, "a type in %s does not compile; make it compile first", at.Name)
		}
		e.builtin(t.Name())
	case *types.Map:
		e.mention(t.Key(), at)
		e.mention(t.Elem(), at)
	case interface{ Elem() types.Type }:
		e.mention(t.Elem(), at)
	case *types.Struct:
		for field := range t.Fields() {
			if !field.Exported() && field.Pkg().Path() != e.file.Package.Path() {
				e.problems.Addf(at.Pos, "%s has a struct with the unexported field %s of another package; give the struct a name there", at.Name, field.Name())
			}
			e.mention(field.Type(), at)
		}
	}
}

func (e *emitter) mentionName(pkg *types.Package, name string, at model.Decl) {
	switch {
	case pkg == nil:
		e.builtin(name)
	case pkg.Path() == e.file.Package.Path():
		e.mentioned[name] = true
	case !token.IsExported(name) || !canImport(e.file.Package.Path(), pkg.Path()):
		e.problems.Addf(at.Pos, "%s needs %s.%s, which package %s cannot refer to; use an exported alias of it", at.Name, pkg.Path(), name, e.file.Package.Name())
	}
}

// canImport applies the go command's rule for internal packages.
func canImport(from, target string) bool {
	i := strings.LastIndex("/"+target+"/", "/internal/")
	return i < 0 || i > 0 && strings.HasPrefix(from+"/", target[:i])
}

// importDecl lists the standard library first, as goimports does. Jennifer's own list
// would neither do that nor know the names that the package declares.
func (e *emitter) importDecl() jen.Code {
	var standard, others []jen.Code
	for _, importPath := range slices.Sorted(maps.Keys(e.imports)) {
		spec := jen.Lit(importPath)
		if e.renamed[importPath] {
			spec = jen.Id(e.imports[importPath]).Lit(importPath)
		}
		if first, _, _ := strings.Cut(importPath, "/"); strings.Contains(first, ".") {
			others = append(others, spec)
		} else {
			standard = append(standard, spec)
		}
	}
	if len(standard) > 0 && len(others) > 0 {
		others[0] = jen.Line().Add(others[0])
	}
	if len(e.imports) == 0 {
		return jen.Null()
	}
	return jen.Id("import").Defs(append(standard, others...)...)
}
