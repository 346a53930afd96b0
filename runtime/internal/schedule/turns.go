package schedule

// This file has the rules that say which line gets the next slot.

import (
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// pick returns the tier, and the index of the line in it, that gets the next slot. Ties go to whichever has waited longest.
func (s *Scheduler) pick(mayStart func(journal.Line) bool) (best *tier, at int) {
	bestRank := 0
	for _, t := range s.tiers {
		next, fewest := -1, s.slots
		for i, known := range t.known {
			if running := s.inLine[known.Line]; running < fewest && mayStart(known.Line) {
				if next, fewest = i, running; running == 0 {
					break
				}
			}
		}
		if next < 0 {
			continue
		}
		rank := t.running
		if fewest == 0 && !s.hasHung(t.known[next].Partition) {
			if t.missedTurns >= mostTurnsMissed {
				rank = t.rankAfterWaiting()
			}
			t.missedTurns++ // If it gets this slot, that is undone.
		}
		if best == nil || rank < bestRank {
			best, at, bestRank = t, next, rank
		}
	}
	return best, at
}

const mostTurnsMissed = 2

// rankAfterWaiting stands in for the number of runs of a tier that has missed its turns. First tries simply go next.
// Retries don't, since many tenants that fail slowly would then get a share of the starts, and with that fill the slots.
// But a retry that hangs has usually hung before, so those runs can be left out of the count.
func (t *tier) rankAfterWaiting() int {
	if t.start.Tier == journal.FirstTry {
		return -1
	}
	return t.unsuspected
}

// countUnsuspected comes before each plan, since the end of any run may change whether its partition has hung.
func (s *Scheduler) countUnsuspected() {
	for _, t := range s.tiers {
		t.unsuspected = 0
	}
	for line, running := range s.inLine {
		if !s.hasHung(line.Partition) {
			s.tierOf(line).unsuspected += running
		}
	}
}

// mayStart reports whether a line may have a slot. If only time holds it back, retryAt is brought forward.
func (s *Scheduler) mayStart(line journal.Line, now time.Time, retryAt *time.Time) bool {
	if !s.hasSlotFor(line) {
		return false
	}
	until := s.heldUntil(line)
	if now.Before(until) {
		*retryAt = earlier(*retryAt, until)
	}
	return !now.Before(until)
}

// hasSlotFor says who may have the kept slots. Any run may hang, so a partition that took every slot could
// shut out the others for a whole timeout. The more runs a partition has, the more slots it must leave free.
func (s *Scheduler) hasSlotFor(line journal.Line) bool {
	leave := s.inPartition[line.Partition]
	switch {
	case line.Partition == 0 && line.Tier == journal.FirstTry: // Without partitions there is no neighbour to leave room for.
		leave = 0
	case s.hasHung(line.Partition):
		leave = s.kept
	case line.Partition == 0: // Its retries leave room for its first tries.
		leave = 1
	case line.Tier != journal.FirstTry: // Retries count together, or many tenants that are down would take every kept slot.
		leave = max(leave, s.tierOf(line).unsuspected)
	}
	return s.running+min(leave, s.kept) < s.slots
}
