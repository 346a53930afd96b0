package emit

// This file names the packages that generated code refers to. Jennifer's Qual would do that too, but it does not
// avoid the names that the user's package declares, nor put the standard library in a group of its own.

import (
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

// reservedNames are never given to an import, so that generated functions can use them for their variables.
var reservedNames = func() model.Scope {
	scope := model.Scope{}
	for _, name := range append(types.Universe.Names(), strings.Fields("init main c s v ctx req res err key text impl store scope opts server transport")...) {
		scope[name] = true
	}
	return scope
}()

// An importedPackage is a line of the import declaration.
type importedPackage struct {
	name      string
	needsName bool // the path alone would not give that name, or would not show it
}

// qualifier returns the name by which the file refers to pkg, and imports it.
func (e *emitter) qualifier(pkg *types.Package) string {
	if pkg.Path() == e.file.Package.Path() {
		return ""
	}
	imported, ok := e.imports[pkg.Path()]
	if !ok {
		imported.name = e.importNames.Free(pkg.Name(), reservedNames, e.file.Names.Declared)
		imported.needsName = imported.name != pkg.Name() || imported.name != path.Base(pkg.Path())
		e.imports[pkg.Path()] = imported
	}
	return imported.name
}

// qual refers to a top-level name of pkg.
func (e *emitter) qual(pkg *types.Package, name string) *jen.Statement {
	qualifier := e.qualifier(pkg)
	if qualifier == "" {
		return jen.Id(name)
	}
	return jen.Id(qualifier).Dot(name)
}

// importDecl lists the standard library first, as goimports does.
func (e *emitter) importDecl() jen.Code {
	if len(e.imports) == 0 {
		return jen.Null()
	}
	var standard, others []jen.Code
	for _, importPath := range slices.Sorted(maps.Keys(e.imports)) {
		spec := jen.Lit(importPath)
		if imported := e.imports[importPath]; imported.needsName {
			spec = jen.Id(imported.name).Lit(importPath)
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
	return jen.Id("import").Defs(append(standard, others...)...)
}
