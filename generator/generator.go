// Package generator turns annotated Go interfaces and YAML specs into clients and servers.
// It is the idemgen command as a library.
//
// A run reads every declaration, checks it, and builds all output in memory. Only then does it compare that with
// the files on disk. So [Generate] touches nothing if any declaration has a problem, and [Check] sees exactly what Generate would do.
package generator

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2/maybe"
)

// Config says what to generate code for.
type Config struct {
	// Dir is the folder that Patterns and printed paths are relative to. Empty means the current one.
	Dir string
	// Patterns are packages, as the go command takes them, and paths of specs. Empty means the package in Dir.
	Patterns []string
	// Tags are build tags.
	Tags []string
	// OpenAPI adds NAME.openapi.yaml to each NAME.idem.go. Once that file exists, it is kept up to date regardless.
	OpenAPI bool
	// Lock adds NAME.idem.lock, which lists what stored records depend on. Once that file exists, it is kept up to date
	// regardless, and a change that would orphan records or alter a replay is a problem.
	Lock bool
	// AllowBreaking accepts such changes: they become warnings, and the lock file is updated.
	AllowBreaking bool
}

// A Report is the result of a run.
type Report struct {
	// Changes are the files that were not up to date, sorted by path.
	Changes []Change
	// Warnings are lines about input that is accepted but may be a mistake.
	Warnings []string
}

// A Change is a generated file that was not up to date.
type Change struct {
	Path  string // relative to Config.Dir, unless that is the longer way
	State State
	Diff  string // unified; only Check fills it in
}

// State says how a generated file was not up to date.
type State string

// The states.
const (
	Missing  State = "missing"
	Stale    State = "stale"
	Orphaned State = "orphaned" // its source is gone, or declares no service any more
)

// Generate brings generated files up to date, and removes orphans. Each file is replaced atomically.
// If the input has problems, it touches no file, and the error lists them all, one a line,
// as "file:line:col: what is wrong; how to mend it".
func Generate(ctx context.Context, config Config) (Report, error) {
	return apply(ctx, config, func(e edit, _ *Change) error {
		if e.state == Orphaned {
			return os.Remove(e.path)
		}
		return maybe.WriteFile(e.path, e.want, 0o666)
	})
}

// Check reports what [Generate] would change, and changes nothing.
func Check(ctx context.Context, config Config) (Report, error) {
	return apply(ctx, config, func(e edit, change *Change) error {
		name := filepath.ToSlash(change.Path)
		change.Diff = udiff.Unified(name, name+" (generated)", string(normalized(e.have)), string(e.want))
		return nil
	})
}

// apply plans a run, and calls do for each file that is not as it should be.
func apply(ctx context.Context, config Config, do func(edit, *Change) error) (Report, error) {
	p, err := newPlan(ctx, config)
	if err != nil {
		return Report{}, err
	}
	edits := p.edits()
	if err := p.problems.Err(); err != nil {
		return Report{}, err
	}
	report := Report{Warnings: p.problems.Warnings()}
	if len(p.wanted) == 0 && len(edits) == 0 {
		report.Warnings = append(report.Warnings, "warning: found no service; put //idem:service above an interface, or name a .yaml file")
	}
	for _, e := range edits {
		change := Change{Path: p.problems.Path(e.path), State: e.state}
		if err := do(e, &change); err != nil {
			return report, fmt.Errorf("updating %s: %w", change.Path, err)
		}
		report.Changes = append(report.Changes, change)
	}
	slices.SortFunc(report.Changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	return report, nil
}
