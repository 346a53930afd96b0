package schedule

// This file keeps tenants that have long been down from taking all of the method's paid tries. Those go round the lines,
// which takes an hour if there are hundreds and little succeeds. A tenant whose trouble is new is far more likely to be back.

import (
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// newcomers has lines of paid tries whose partitions began to fail less than quietTime ago.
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
	if line.Tier != journal.LaterTry || isOld(line) {
		return
	}
	n := &s.tierOf(line).newcomers
	if n.lines = slices.DeleteFunc(n.lines, isOld); len(n.lines) < enough && !slices.Contains(n.lines, line) {
		n.lines = append(n.lines, line)
	}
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
