package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A hostPackage is the package that a new project will be part of.
type hostPackage struct {
	name  string
	fset  *token.FileSet
	files map[string]*ast.File // those that exist, by name
}

var notInPackageName = regexp.MustCompile(`[^a-z0-9]+`)

// specialNames mean something to the go command, so that a package or module of that name would not build.
var specialNames = []string{"main", "init", "documentation", "vendor"}

// findPackage reads the package in dir, or else plans one that is named after the folder.
func findPackage(dir string) (hostPackage, error) {
	pkg := hostPackage{notInPackageName.ReplaceAllString(strings.ToLower(filepath.Base(dir)), ""), token.NewFileSet(), map[string]*ast.File{}}
	if !token.IsIdentifier(pkg.name) || slices.Contains(specialNames, pkg.name) {
		pkg.name = "wallet"
	}
	existing, _ := fs.Glob(os.DirFS(dir), "[^._]*.go") // the pattern is well formed
	for _, name := range existing {
		file, err := parser.ParseFile(pkg.fset, filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		switch {
		case err != nil:
			return hostPackage{}, err
		case file.Name.Name == "main":
			return hostPackage{}, fmt.Errorf("%s holds package main, which the server and the client could not import; choose a folder below it", dir)
		case !strings.HasSuffix(name, "_test.go"):
			pkg.name = file.Name.Name
		}
		pkg.files[name] = file
	}
	return pkg, nil
}

// checkNames refuses new files that declare what another file of the package does already.
func (pkg hostPackage) checkNames(added map[string][]byte) error {
	var old, fresh []*ast.File
	for name, file := range pkg.files {
		if added[name] == nil { // the others are refused for their paths
			old = append(old, file)
		}
	}
	for name, text := range added {
		if filepath.Ext(name) == ".go" {
			file, err := parser.ParseFile(pkg.fset, name, text, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			fresh = append(fresh, file)
		}
	}
	var clashes []error
	taken := pkg.scope(old)
	for _, name := range pkg.scope(fresh).Names() {
		if object := taken.Lookup(name); object != nil {
			clashes = append(clashes, fmt.Errorf("%s: init would declare %s again; choose another folder", pkg.fset.Position(object.Pos()), name))
		}
	}
	return errors.Join(clashes...)
}

// scope returns what files declare in the package. That needs no imports, so type errors are passed over.
func (pkg hostPackage) scope(files []*ast.File) *types.Scope {
	config := types.Config{IgnoreFuncBodies: true, Error: func(error) {}}
	checked := types.NewPackage(pkg.name, pkg.name)
	_ = types.NewChecker(&config, pkg.fset, checked, nil).Files(files)
	return checked.Scope()
}
