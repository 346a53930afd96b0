package gosource

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/folder"
)

// An importer gives the types of dependencies. It reads the compiler's export data where it can, which is fast.
// It type-checks the source of a package that has none, as when its own generated code is too stale to compile,
// and of a package whose specs this run has read, since those may have changed.
type importer struct {
	fset     *token.FileSet
	specCode map[string][]*folder.Source

	// These are by import path.
	listed     map[string]*packages.Package
	fromExport map[string]*types.Package
	fromSource map[string]*types.Package // nil while the package is being checked

	errors []types.Error
}

// load lists the packages at paths and all that they depend on, so that Import can find them.
func (im *importer) load(ctx context.Context, loader *Loader, paths map[string]bool) error {
	im.listed, im.fromExport, im.fromSource = map[string]*packages.Package{}, map[string]*types.Package{}, map[string]*types.Package{}
	roots, err := loader.load(ctx, paths)
	for pkg := range packages.Postorder(roots) {
		im.listed[pkg.ID] = pkg
	}
	return err
}

// Import implements types.Importer.
func (im *importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	listed := im.listed[path]
	if listed == nil {
		return nil, errors.New("go list does not know it")
	}
	if listed.ExportFile != "" && im.specCode[listed.Dir] == nil {
		// If the export data is from a newer Go than this program knows, the source is used instead.
		if pkg, err := im.readExport(listed); err == nil {
			return pkg, nil
		}
	}
	if pkg, ok := im.fromSource[path]; ok {
		if pkg == nil {
			return nil, errors.New("import cycle")
		}
		return pkg, nil
	}
	files := im.syntax(path)
	if len(files) == 0 {
		if len(listed.Errors) > 0 {
			return nil, errors.New(listed.Errors[0].Msg)
		}
		return nil, errors.New("it has no Go files")
	}
	im.fromSource[path] = nil
	im.fromSource[path] = im.check(path, files)
	return im.fromSource[path], nil
}

func (im *importer) readExport(listed *packages.Package) (*types.Package, error) {
	if pkg := im.fromExport[listed.ID]; pkg != nil && pkg.Complete() {
		return pkg, nil
	}
	file, err := os.Open(listed.ExportFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()                                         //nolint:errcheck // only read
	data, err := gcexportdata.NewReader(bufio.NewReader(file)) //nolint:staticcheck // before Go 1.28, go list -export gives an archive
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", listed.ExportFile, err)
	}
	return gcexportdata.Read(data, im.fset, im.fromExport, listed.ID)
}

// syntax parses a dependency. Its generated files count only if they come from a spec, since those declare types.
func (im *importer) syntax(path string) []*ast.File {
	listed := im.listed[path]
	if listed == nil || listed.Dir == "" {
		return nil
	}
	dir, err := folder.Read(im.fset, listed.Dir)
	if err != nil {
		return nil // The import then fails, with the reason that go list gave.
	}
	sources := slices.DeleteFunc(dir.Sources, func(s *folder.Source) bool { return !slices.Contains(listed.GoFiles, s.Path) })
	sources = append(sources, im.specCode[listed.Dir]...)
	for _, path := range listed.GoFiles {
		if out := dir.Outputs[path]; out != nil && im.specCode[listed.Dir] == nil && slices.ContainsFunc(out.Sources, folder.IsSpec) {
			sources = append(sources, folder.NewSource(im.fset, path, out.Content))
		}
	}
	return parsed(sources)
}

func parsed(sources []*folder.Source) []*ast.File {
	files := make([]*ast.File, len(sources))
	for i, source := range sources {
		files[i], _ = source.Syntax()
	}
	return files
}

// check type-checks declarations. Errors are expected, as the package may use names that are yet to be
// generated; they are kept to explain a type that a service needs and that did not compile.
func (im *importer) check(path string, files []*ast.File) *types.Package {
	config := types.Config{
		Importer:         im,
		IgnoreFuncBodies: true,
		FakeImportC:      true,
		Error: func(err error) {
			if typeErr, ok := errors.AsType[types.Error](err); ok {
				im.errors = append(im.errors, typeErr)
			}
		},
	}
	pkg, _ := config.Check(path, im.fset, files, nil)
	return pkg
}

// explain returns the compiler's reason why what is declared at pos has no type.
func (im *importer) explain(pos token.Pos) string { return im.explainLines(pos, pos) }

// explainLines picks the type error that most likely explains the lines between two positions:
// one on those lines, or else a failed import in their file, or else the first error in that file.
func (im *importer) explainLines(from, to token.Pos) string {
	at, lastLine := im.fset.Position(from), im.fset.Position(to).Line
	const inFile, failedImport, onLines = 1, 2, 3
	reason, rank := "its type does not compile", 0
	for _, err := range im.errors {
		where := im.fset.Position(err.Pos)
		errRank := inFile
		if at.Line <= where.Line && where.Line <= lastLine {
			errRank = onLines
		} else if strings.HasPrefix(err.Msg, "could not import") {
			errRank = failedImport
		}
		if where.Filename == at.Filename && errRank > rank {
			reason, rank = strings.Join(strings.Fields(err.Msg), " "), errRank
		}
	}
	return reason + "; make it compile first"
}
