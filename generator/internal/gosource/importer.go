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

// importer gives the types of dependencies: from export data, or from source where there is none
// or it is out of date, as when a dependency's own generated code is stale.
type importer struct {
	fset     *token.FileSet
	specCode map[string][]*folder.Source

	listed   map[string]*packages.Package
	exported map[string]*types.Package
	checked  map[string]*types.Package
	errors   []types.Error
}

func (im *importer) load(ctx context.Context, loader *Loader, paths map[string]bool) error {
	im.listed, im.exported, im.checked = map[string]*packages.Package{}, map[string]*types.Package{}, map[string]*types.Package{}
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
		// Export data from a newer Go than this program knows is no obstacle: the source will do.
		if pkg, err := im.readExport(listed); err == nil {
			return pkg, nil
		}
	}
	if pkg, ok := im.checked[path]; ok {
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
	im.checked[path] = nil
	im.checked[path] = im.check(path, files)
	return im.checked[path], nil
}

func (im *importer) readExport(listed *packages.Package) (*types.Package, error) {
	if pkg := im.exported[listed.ID]; pkg != nil && pkg.Complete() {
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
	return gcexportdata.Read(data, im.fset, im.exported, listed.ID)
}

// syntax parses a dependency. Its generated files count only if they come from a spec, since those declare types.
func (im *importer) syntax(path string) []*ast.File {
	listed := im.listed[path]
	if listed == nil || listed.Dir == "" {
		return nil
	}
	dir, err := folder.Read(im.fset, listed.Dir)
	if err != nil {
		return nil // the import fails, with the reason from go list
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

// explainLines prefers an error on those lines, then a failed import in that file, then the first error in it.
func (im *importer) explainLines(from, to token.Pos) string {
	at, lastLine := im.fset.Position(from), im.fset.Position(to).Line
	reason, rank := "its type does not compile", 0
	for _, err := range im.errors {
		where := im.fset.Position(err.Pos)
		errRank := 1
		if at.Line <= where.Line && where.Line <= lastLine {
			errRank = 3
		} else if strings.HasPrefix(err.Msg, "could not import") {
			errRank = 2
		}
		if where.Filename == at.Filename && errRank > rank {
			reason, rank = strings.Join(strings.Fields(err.Msg), " "), errRank
		}
	}
	return reason + "; make it compile first"
}
