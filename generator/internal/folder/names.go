package folder

import (
	"bytes"
	"go/ast"
	"go/build"
	"io"
	"path/filepath"
	"strings"

	"github.com/idemgen/idemgen/generator/internal/model"
)

// Package returns the name of the package in the folder, or "" if it has no Go files yet,
// and the top-level names that the user's files declare or import. Generated code must avoid those.
func (f *Folder) Package(tags []string) (string, *model.Names) {
	builds := map[*Source]bool{}
	var pkg string
	for _, source := range f.Sources {
		context := build.Default
		context.BuildTags = tags
		context.OpenFile = func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(source.Text)), nil }
		builds[source], _ = context.MatchFile(f.Dir, filepath.Base(source.Path))
		if file, _ := source.Syntax(); pkg == "" && builds[source] && !source.IsTest() {
			pkg = file.Name.Name
		}
	}
	names := model.NewNames()
	for _, source := range f.Sources {
		file, _ := source.Syntax()
		inOtherPackage := pkg != "" && file.Name.Name != pkg || pkg == "" && strings.HasSuffix(file.Name.Name, "_test")
		if inOtherPackage {
			continue
		}
		for _, id := range topLevelNames(file) {
			names.Declared[id.Name] = true
			if builds[source] {
				names.Taken[id.Name] = source.fset.Position(id.Pos())
			}
		}
		for _, spec := range file.Imports {
			if spec.Name != nil {
				names.Imported[spec.Name.Name] = source.fset.Position(spec.Pos())
			}
		}
	}
	return pkg, names
}

func topLevelNames(file *ast.File) []*ast.Ident {
	var names []*ast.Ident
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				names = append(names, decl.Name)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					names = append(names, spec.Name)
				case *ast.ValueSpec:
					names = append(names, spec.Names...)
				}
			}
		}
	}
	return names
}
