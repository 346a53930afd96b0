package generator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/build"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/emit"
	"github.com/idemgen/idemgen/generator/internal/folder"
	"github.com/idemgen/idemgen/generator/internal/gosource"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/openapi"
	"github.com/idemgen/idemgen/generator/internal/yamlspec"
)

// A plan holds, in memory, every file that a run should leave behind.
type plan struct {
	config   Config
	loader   *gosource.Loader
	fset     *token.FileSet
	problems *diag.List
	targets  map[string]*target // by folder
	wanted   map[string]output  // by path
}

type output struct {
	source  string
	content []byte
}

// A target is a folder that the run looks after.
type target struct {
	*folder.Folder
	pkg   *gosource.Package // nil unless a package pattern matched the folder
	specs []string          // those that were named

	packageName string
	validator   *model.Validator
}

func newPlan(ctx context.Context, config Config) (*plan, error) {
	var err error
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	loader := &gosource.Loader{Dir: config.Dir, Tags: config.Tags}
	defer loader.Close()
	p := &plan{config, loader, token.NewFileSet(), &diag.List{Dir: config.Dir}, map[string]*target{}, map[string]output{}}
	if err := p.findTargets(ctx); err != nil {
		return nil, err
	}

	// Specs go first, because Go interfaces may use the types that they declare.
	var (
		specJobs, goJobs []*job
		pkgs             []*gosource.Package
	)
	for _, dir := range slices.Sorted(maps.Keys(p.targets)) {
		t, before := p.targets[dir], p.problems.Len()
		specJobs = append(specJobs, p.validate(t, p.readSpecs(t), before)...)
		if t.pkg != nil {
			pkgs = append(pkgs, t.pkg)
		}
	}
	p.render(specJobs)

	reader := gosource.Reader{Loader: loader, Fset: p.fset, Problems: p.problems, SpecCode: map[string][]*folder.Source{}}
	for _, j := range specJobs {
		if dir := filepath.Dir(j.file.Source); j.code != nil {
			reader.SpecCode[dir] = append(reader.SpecCode[dir], folder.NewSource(p.fset, folder.OutputPath(j.file.Source, folder.CodeSuffix), j.code))
		}
	}
	if err := reader.Read(ctx, pkgs); err != nil {
		return nil, err
	}
	for _, pkg := range pkgs {
		goJobs = append(goJobs, p.validate(p.targets[pkg.Dir], pkg.Files, 0)...)
	}
	p.render(goJobs)
	return p, nil
}

func (p *plan) findTargets(ctx context.Context) error {
	var patterns []string
	for _, pattern := range p.config.Patterns {
		if strings.HasSuffix(pattern, ".go") {
			return fmt.Errorf("%s is a Go file; name its package, such as %s", pattern, packagePattern(pattern))
		}
		if !folder.IsSpec(pattern) {
			patterns = append(patterns, pattern)
			continue
		}
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(p.config.Dir, pattern)
		}
		t, err := p.target(filepath.Dir(pattern))
		if err != nil {
			return err
		}
		if pattern = filepath.Clean(pattern); t.Outputs[pattern] == nil { // *.yaml also matches our OpenAPI documents
			t.specs = append(t.specs, pattern)
		}
	}
	if len(p.config.Patterns) == 0 {
		patterns = []string{"."}
	} else if len(patterns) == 0 {
		return nil
	}

	all, err := p.loader.List(ctx, patterns)
	errs := []error{err}
	for _, listed := range all {
		// Other errors are either in generated files, which do not count, or are found again with a position.
		if listed.Error != nil && len(listed.GoFiles)+len(listed.CgoFiles)+len(listed.InvalidGoFiles) == 0 {
			errs = append(errs, fmt.Errorf("%s: %s; name a package of this build, or a .yaml file", listed.ImportPath, listed.Error.Err))
			continue
		}
		t, err := p.target(listed.Dir)
		if err != nil {
			return err
		}
		t.pkg = &gosource.Package{Listed: listed, Folder: t.Folder, Names: func() *model.Names { return p.validator(t).Names }}
	}
	return errors.Join(errs...)
}

// packagePattern returns the pattern that matches the package of a Go file.
func packagePattern(file string) string {
	dir := filepath.ToSlash(filepath.Dir(file))
	if filepath.IsAbs(file) || build.IsLocalImport(dir) {
		return dir
	}
	return "./" + dir
}

func (p *plan) target(dir string) (*target, error) {
	if p.targets[dir] == nil {
		f, err := folder.Read(p.fset, dir)
		if err != nil {
			return nil, err
		}
		p.targets[dir] = &target{Folder: f}
	}
	return p.targets[dir], nil
}

// validator parses the target's files on first use, which a package without services is spared.
func (p *plan) validator(t *target) *model.Validator {
	if t.validator == nil {
		t.validator = &model.Validator{Problems: p.problems}
		t.packageName, t.validator.Names = t.Package(p.config.Tags)
	}
	return t.validator
}

// readSpecs reads the specs that were named, and those that the folder already has output for:
// they share a package, and "idemgen -check ./..." should see them.
func (p *plan) readSpecs(t *target) []*model.File {
	paths := slices.Clone(t.specs)
	for _, out := range t.Outputs {
		if len(out.Sources) > 0 && folder.IsSpec(out.Sources[0]) {
			paths = append(paths, out.Sources[0])
		}
	}
	slices.Sort(paths)
	var files []*model.File
	for _, path := range slices.Compact(paths) {
		p.validator(t)
		if file := yamlspec.Read(path, t.packageName, p.problems); file != nil {
			t.packageName = cmp.Or(t.packageName, file.Package.Name())
			files = append(files, file)
		}
	}
	return files
}

// A job renders the output for one file.
type job struct {
	file           *model.File
	sound, openAPI bool

	code, document []byte
	problems       diag.List
}

// validate returns a job for each of files. The first unrelated problems in the list are known not to concern them.
func (p *plan) validate(t *target, files []*model.File, unrelated int) []*job {
	if len(files) == 0 {
		return nil
	}
	p.validator(t).Validate(files)
	jobs := make([]*job, len(files))
	for i, file := range files {
		asked := p.config.OpenAPI && (t.pkg != nil || slices.Contains(t.specs, file.Source))
		exists := t.Outputs[folder.OutputPath(file.Source, folder.OpenAPISuffix)] != nil
		jobs[i] = &job{file: file, sound: p.problems.Len() == unrelated, openAPI: len(file.Services) > 0 && (asked || exists)}
	}
	return jobs
}

// render runs jobs side by side, since formatting is most of the work of a large run, and plans their output.
func (p *plan) render(jobs []*job) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, j := range jobs {
		group.Go(func() error {
			if j.code = emit.File(j.file, j.sound, &j.problems); j.code != nil && j.openAPI {
				j.document = openapi.File(j.file, &j.problems)
			}
			return nil
		})
	}
	_ = group.Wait() // jobs have problems, not errors
	for _, j := range jobs {
		p.problems.Merge(&j.problems)
		p.want(folder.OutputPath(j.file.Source, folder.CodeSuffix), output{j.file.Source, j.code})
		if j.openAPI {
			p.want(folder.OutputPath(j.file.Source, folder.OpenAPISuffix), output{j.file.Source, j.document})
		}
	}
}

func (p *plan) want(path string, out output) {
	at, name := token.Position{Filename: out.source}, filepath.Base(path)
	if first, ok := p.wanted[path]; ok {
		p.problems.Addf(at, "%s would also be generated from %s; rename one of them", name, filepath.Base(first.source))
	}
	if name[0] == '.' || name[0] == '_' {
		p.problems.Addf(at, "the go command would ignore %s; rename this file", name)
	}
	p.wanted[path] = out
}

// edits compares the plan with the folders.
func (p *plan) edits() []edit {
	var edits []edit
	for path, out := range p.wanted {
		t := p.targets[filepath.Dir(path)]
		have := t.Outputs[path]
		switch {
		case have != nil:
			if !bytes.Equal(withLF(have.Content), out.content) {
				edits = append(edits, edit{path, Stale, have.Content, out.content})
			}
		case len(bytes.TrimSpace(t.Others[path])) > 0 || isDir(path):
			p.problems.Addf(token.Position{Filename: path}, "this file lacks idemgen's header, so it will not be replaced; move or delete it")
		default:
			edits = append(edits, edit{path, Missing, nil, out.content})
		}
	}
	for _, t := range p.targets {
		for path, have := range t.Outputs {
			if _, ok := p.wanted[path]; !ok && !t.belongsToAnotherRun(have) {
				p.checkOrphan(t, have)
				p.warnOfLostDocument(path, have)
				edits = append(edits, edit{path, Orphaned, have.Content, nil})
			}
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.path, b.path) })
	return edits
}

// checkOrphan refuses to take out for an orphan while its source is not valid Go, and so may still hold a service.
func (p *plan) checkOrphan(t *target, out *folder.Output) {
	for _, source := range t.Sources {
		if slices.Contains(out.Sources, source.Path) {
			source.CheckSyntax(p.problems)
		}
	}
}

// warnOfLostDocument speaks up when an OpenAPI document goes with its source, which may only have been renamed.
func (p *plan) warnOfLostDocument(path string, out *folder.Output) {
	if strings.HasSuffix(path, folder.OpenAPISuffix) && len(out.Sources) == 0 && !p.config.OpenAPI {
		p.problems.Warnf(token.Position{Filename: path}, "the source of this document is gone; if it was renamed, run once with -openapi")
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// belongsToAnotherRun reports whether out comes from a service in a Go file that this run did not read,
// such as one for other build tags.
func (t *target) belongsToAnotherRun(out *folder.Output) bool {
	return slices.ContainsFunc(t.Sources, func(source *folder.Source) bool {
		return slices.Contains(out.Sources, source.Path) && (t.pkg == nil || !t.pkg.Builds(source.Path)) && gosource.DeclaresService(source.Text)
	})
}
