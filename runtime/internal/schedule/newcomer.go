package schedule

// This file keeps tenants that have long been down from taking all of the method's paid tries. Those go round the lines,
// which takes an hour if there are hundreds and little succeeds. A tenant whose trouble is new is far more likely to be back.

import (
	"cmp"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// newcomers has lines of paid tries whose partitions began to fail less than quietTime ago.
// Those that have failed the fewest paid tries come first, and among them the newest.
type newcomers struct {
	lines   []journal.Line
	hadTurn bool
}

// welcome takes in a line that a call has just joined.
func (s *Scheduler) welcome(line journal.Line) {
	isOld := func(line journal.Line) bool {
		t := s.troubled[line.Partition]
		return t == nil || time.Since(t.since) >= quietTime
	}
	n := &s.tierOf(line).newcomers
	if line.Tier != journal.LaterTry || isOld(line) || slices.Contains(n.lines, line) {
		return
	}
	n.lines = append(slices.DeleteFunc(n.lines, isOld), line)
	slices.SortFunc(n.lines, func(a, b journal.Line) int {
		first, second := s.troubled[a.Partition], s.troubled[b.Partition]
		return cmp.Or(cmp.Compare(first.spent, second.spent), second.since.Compare(first.since))
	})
	n.lines = n.lines[:min(len(n.lines), enough)]
}

// orNewcomer is given the index of the line that is next in a tier. Every other time, it returns that of a newcomer instead.
func (t *tier) orNewcomer(at int, mayStart func(journal.Line) bool) int {
	n := &t.newcomers
	first := slices.IndexFunc(n.lines, mayStart)
	if n.hadTurn = !n.hadTurn && first >= 0; n.hadTurn {
		t.know(n.lines[first])
		at = t.indexOf(n.lines[first])
	}
	n.lines = slices.DeleteFunc(n.lines, func(line journal.Line) bool { return line == t.known[at].Line })
	return at
}
