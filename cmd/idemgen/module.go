package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

const (
	modulePath = "github.com/idemgen/idemgen"
	toolPath   = modulePath + "/cmd/idemgen"
	goVersion  = "1.26.0"
)

// An origin says how a go.mod gets the runtime that matches this program.
type origin struct {
	version     string
	replacement module.Version // a clone, which has no version, or a fork; else zero
}

// ownOrigin finds where this program was built from.
func ownOrigin() (origin, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		if fork := info.Main.Replace; fork != nil && fork.Sum != "" {
			return origin{info.Main.Version, module.Version{Path: fork.Path, Version: fork.Version}}, nil
		}
		if info.Main.Sum != "" {
			return origin{version: info.Main.Version}, nil
		}
	}
	_, thisFile, _, _ := runtime.Caller(0)
	clone := filepath.Join(thisFile, "..", "..", "..")
	if text, err := os.ReadFile(filepath.Join(clone, "go.mod")); err != nil || !filepath.IsAbs(clone) || modfile.ModulePath(text) != modulePath {
		return origin{}, errors.New("idemgen was built from a clone that it cannot find, so a new project could not use its runtime; " +
			"run go install ./cmd/idemgen in the clone, without -trimpath, or run init in a module that requires " + modulePath)
	}
	return origin{"v0.0.0", module.Version{Path: clone}}, nil
}

// A hostModule is the module that a new project will be part of.
type hostModule struct {
	importPath string   // of the project
	newGoMod   []byte   // if there is no module yet
	commands   []string // that make the module ready
}

// findModule finds the module around dir, or plans one. It changes no go.mod: that is left to commands.
func findModule(dir, packageName string) (hostModule, error) {
	goMod := findUpward(dir, "go.mod")
	if goMod == "" {
		return newModule(dir, packageName)
	}
	text, err := os.ReadFile(goMod)
	if err != nil {
		return hostModule{}, err
	}
	file, err := modfile.Parse(goMod, text, nil)
	if err != nil {
		return hostModule{}, err
	}
	within, err := filepath.Rel(filepath.Dir(goMod), dir)
	if err != nil {
		return hostModule{}, err
	}
	host := hostModule{importPath: path.Join(modfile.ModulePath(text), filepath.ToSlash(within))}
	if err := module.CheckImportPath(host.importPath); err != nil {
		return hostModule{}, fmt.Errorf("%w; choose a folder whose name has only ASCII letters, digits, '-' and '_'", err)
	}
	for element := range strings.SplitSeq(filepath.ToSlash(within), "/") {
		if element == "vendor" || element == "testdata" || element[0] == '_' || element[0] == '.' && element != "." {
			return hostModule{}, fmt.Errorf("the go command passes over a folder named %s; choose another", element)
		}
	}

	var edits string
	if modfile.ModulePath(text) != modulePath && !slices.ContainsFunc(file.Require, func(r *modfile.Require) bool { return r.Mod.Path == modulePath }) {
		from, err := ownOrigin()
		if err != nil {
			return hostModule{}, err
		}
		edits += " -require=" + modulePath + "@" + from.version
		if from.replacement.Path != "" && !slices.ContainsFunc(file.Replace, func(r *modfile.Replace) bool { return r.Old.Path == modulePath }) {
			edits += " " + shellWord("-replace="+modulePath+"="+from.replacement.String())
		}
	}
	if !slices.ContainsFunc(file.Tool, func(t *modfile.Tool) bool { return t.Path == toolPath }) {
		edits += " -tool=" + toolPath
	}
	if edits != "" {
		host.commands = append(host.commands, "go mod edit"+edits)
	}
	host.commands = append(host.commands, "go mod tidy")
	if _, err := os.Stat(filepath.Join(filepath.Dir(goMod), "vendor", "modules.txt")); err == nil {
		host.commands = append(host.commands, "go mod vendor")
	}
	return host, nil
}

func newModule(dir, packageName string) (hostModule, error) {
	from, err := ownOrigin()
	if err != nil {
		return hostModule{}, err
	}
	// A bare name could be that of a standard package.
	host := hostModule{importPath: path.Join("example.com", packageName), commands: []string{"go mod tidy"}}
	if goWork := findUpward(dir, "go.work"); goWork != "" && os.Getenv("GOWORK") != "off" {
		if host.importPath, err = unusedModulePath(goWork, host.importPath); err != nil {
			return hostModule{}, err
		}
		host.commands = slices.Insert(host.commands, 0, "go work use .")
	}
	file := new(modfile.File)
	errs := []error{file.AddModuleStmt(host.importPath), file.AddGoStmt(goVersion), file.AddTool(toolPath), file.AddRequire(modulePath, from.version)}
	if from.replacement.Path != "" {
		errs = append(errs, file.AddReplace(modulePath, "", from.replacement.Path, from.replacement.Version))
	}
	host.newGoMod, err = file.Format()
	return host, errors.Join(append(errs, err)...)
}

// unusedModulePath numbers wanted if the workspace has a module of that path already.
func unusedModulePath(goWork, wanted string) (string, error) {
	text, err := os.ReadFile(goWork)
	if err != nil {
		return "", err
	}
	work, err := modfile.ParseWork(goWork, text, nil)
	if err != nil {
		return "", err
	}
	used := map[string]bool{}
	for _, use := range work.Use {
		if !filepath.IsAbs(use.Path) {
			use.Path = filepath.Join(filepath.Dir(goWork), use.Path)
		}
		goMod, _ := os.ReadFile(filepath.Join(use.Path, "go.mod")) // the go command reports a missing one
		used[modfile.ModulePath(goMod)] = true
	}
	unused := wanted
	for n := 2; used[unused]; n++ {
		unused = wanted + strconv.Itoa(n)
	}
	return unused, nil
}

// findUpward returns the path of the file with that name in dir or the nearest folder above it, or "".
func findUpward(dir, name string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
		if filepath.Dir(dir) == dir {
			return ""
		}
	}
}
