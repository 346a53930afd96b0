package generator

import (
	"cmp"
	"context"
	"go/token"
	"maps"
	"path/filepath"
	"runtime"
	"slices"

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

	// A declaration with problems may lack services or methods, which would then be reported as removed.
	if p.problems.Len() == 0 {
		for _, t := range p.targets {
			p.planLocks(t)
		}
	}
	return p, nil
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
	file      *model.File
	hasErrors bool
	openAPI   bool

	code, document []byte
	problems       diag.List
}

// validate returns a job for each of files. The first unrelated problems in the list are known not to concern them.
func (p *plan) validate(t *target, files []*model.File, unrelated int) []*job {
	if len(files) == 0 {
		return nil
	}
	p.validator(t).Validate(files)
	t.files = append(t.files, files...)
	jobs := make([]*job, len(files))
	for i, file := range files {
		asked := p.config.OpenAPI && t.wasNamed(file)
		exists := t.Outputs[folder.OutputPath(file.Source, folder.OpenAPISuffix)] != nil
		jobs[i] = &job{file: file, hasErrors: p.problems.Len() > unrelated, openAPI: len(file.Services) > 0 && (asked || exists)}
	}
	return jobs
}

// render runs jobs side by side, since formatting is most of the work of a large run, and plans their output.
func (p *plan) render(jobs []*job) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, j := range jobs {
		group.Go(func() error {
			if j.code = emit.File(j.file, j.hasErrors, &j.problems); j.code != nil && j.openAPI {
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
