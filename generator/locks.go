package generator

import (
	"maps"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/folder"
	"github.com/idemgen/idemgen/generator/internal/lock"
)

// planLocks checks the declarations of t against its lock files, and plans the lock files that it should have.
func (p *plan) planLocks(t *target) {
	before := p.problems.Len()
	saved := p.readLocks(t)
	if p.problems.Len() > before || len(saved) == 0 && !p.config.Lock {
		return
	}
	now := make([]*lock.Lock, len(t.files))
	for i, file := range t.files {
		now[i] = lock.Of(file)
		path := folder.OutputPath(file.Source, folder.LockSuffix)
		// A service stays locked when it moves to another file, or its file is renamed.
		locked := t.Outputs[path] != nil || slices.ContainsFunc(saved, now[i].Shares)
		if len(file.Services) > 0 && (locked || p.config.Lock && t.wasNamed(file)) {
			p.want(path, output{file.Source, now[i].Text(p.problems)})
		}
	}
	for _, broken := range lock.Breaks(saved, now) {
		if p.config.AllowBreaking {
			p.problems.Warnf(broken.Pos, "%s", broken.Text)
		} else {
			p.problems.Addf(broken.Pos, "%s. To accept this, run idemgen once with -allow-breaking", broken.Text)
		}
	}
}

// readLocks reads those lock files of t that this run answers for.
func (p *plan) readLocks(t *target) []*lock.Lock {
	var saved []*lock.Lock
	for _, path := range slices.Sorted(maps.Keys(t.Outputs)) {
		if folder.IsLock(path) && !t.belongsToAnotherRun(path) {
			saved = append(saved, lock.Parse(path, t.Outputs[path].Content, p.problems))
		}
	}
	return saved
}
