package emit

import (
	"go/token"
	"go/types"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// builtin refers to a predeclared name. It reports one that the package has redeclared, since Go has no other way to spell it.
func (e *emitter) builtin(name string) *jen.Statement {
	if pos, ok := e.file.Names.Taken[name]; ok {
		e.problems.Addf(pos, "this hides the predeclared %s, which generated code needs; rename it", name)
	}
	return jen.Id(name)
}

// typ spells t as the user did, so that an alias stays an alias.
func (e *emitter) typ(t types.Type) *jen.Statement { return jen.Id(types.TypeString(t, e.qualifier)) }

// local names a variable so that it hides no type that the file mentions, and no import so far.
func (e *emitter) local(want string) string {
	return model.Scope{}.Free(want, e.mentioned, e.importNames)
}

// mention notes the names that are needed to spell t, and reports those that the file cannot use.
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
		if t.Kind() == types.Invalid && !e.hasErrors { // Otherwise it has most likely been reported, with its reason.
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
