package gosource

import (
	"context"
	"go/build"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/folder"
)

// A Loader runs the go command for one run of the generator.
type Loader struct {
	Dir  string
	Tags []string

	guess *guess
}

// A guess is a load that was started before it was known to be needed.
type guess struct {
	paths  map[string]bool
	cancel context.CancelFunc
	done   chan struct{}
	roots  []*packages.Package
	err    error
}

// guessImports starts to load what a lone folder seems to import, so that the two go
// commands of the usual run overlap. A wrong guess only costs time.
func (l *Loader) guessImports(ctx context.Context, patterns []string) {
	if len(patterns) != 1 || !build.IsLocalImport(patterns[0]) {
		return
	}
	finder := build.Default
	finder.BuildTags = l.Tags
	pkg, err := finder.ImportDir(filepath.Join(l.Dir, patterns[0]), 0)
	if err != nil {
		return
	}
	g := &guess{paths: map[string]bool{}, done: make(chan struct{})}
	for path, uses := range pkg.ImportPos {
		if slices.ContainsFunc(uses, func(at token.Position) bool { return !strings.HasSuffix(at.Filename, folder.CodeSuffix) }) {
			g.paths[path] = true
		}
	}
	ctx, g.cancel = context.WithCancel(ctx)
	l.guess = g
	go func() {
		defer close(g.done)
		g.roots, g.err = l.loadNow(ctx, g.paths)
	}()
}

// Close ends any go command that still runs.
func (l *Loader) Close() {
	if l.guess != nil {
		l.guess.cancel()
		<-l.guess.done
	}
}

// load returns the packages at paths, with their export data.
func (l *Loader) load(ctx context.Context, paths map[string]bool) ([]*packages.Package, error) {
	if g := l.guess; g != nil && maps.Equal(g.paths, paths) {
		<-g.done
		if g.err == nil { // It may have failed only because it ran beside List.
			return g.roots, nil
		}
	}
	l.Close()
	return l.loadNow(ctx, paths)
}

func (l *Loader) loadNow(ctx context.Context, paths map[string]bool) ([]*packages.Package, error) {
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
		return nil // an empty -tags would override GOFLAGS
	}
	return []string{"-tags=" + strings.Join(l.Tags, ",")}
}
