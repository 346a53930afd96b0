package gosource

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A Loader runs the go command for one run of the generator.
type Loader struct {
	Dir  string
	Tags []string
}

// load returns the packages at paths, with their export data.
func (l *Loader) load(ctx context.Context, paths map[string]bool) ([]*packages.Package, error) {
	patterns := slices.DeleteFunc(slices.Sorted(maps.Keys(paths)), func(path string) bool { return path == "C" })
	if len(patterns) == 0 {
		return nil, nil
	}
	return packages.Load(&packages.Config{
		Context:    ctx,
		Dir:        l.Dir,
		BuildFlags: l.buildFlags(),
		Mode:       packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedExportFile | packages.NeedModule,
	}, patterns...)
}

func (l *Loader) buildFlags() []string {
	if len(l.Tags) == 0 {
		return nil // An empty -tags would override those in GOFLAGS.
	}
	return []string{"-tags=" + strings.Join(l.Tags, ",")}
}
