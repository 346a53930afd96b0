// Package gosource reads services from annotated Go interfaces.
//
// It never compiles the package that it reads, nor looks at its earlier output: it lists the files,
// loads export data for what the user's own files import, and checks their declarations itself.
// So stale output cannot get in the way, and the runtime's dependencies cost nothing.
package gosource

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
)

// A Listed is a package that a pattern matched.
type Listed struct {
	Dir, ImportPath   string
	GoFiles, CgoFiles []string // of this build
	InvalidGoFiles    []string
	Error             *struct{ Err string }
}

// List finds the packages that patterns match, without following their imports.
// Unlike go/packages, it needs one run of the go command for that.
func (l *Loader) List(ctx context.Context, patterns []string) ([]Listed, error) {
	args := append([]string{"list", "-e", "-find", "-json=Dir,ImportPath,GoFiles,CgoFiles,InvalidGoFiles,Error"}, l.buildFlags()...)
	cmd := exec.CommandContext(ctx, "go", append(append(args, "--"), patterns...)...) //nolint:gosec // the user's own patterns, after "--"
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = l.Dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	var all []Listed
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var pkg Listed
		if err := decoder.Decode(&pkg); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		all = append(all, pkg)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no package matches %s; name a package or a .yaml file", strings.Join(patterns, " "))
	}
	return all, nil
}
