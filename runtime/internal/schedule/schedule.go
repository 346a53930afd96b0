// Package schedule decides which of a method's calls a worker runs next. It uses no database: it says
// where to look and what to claim, and is told what was found and how each run ended.
//
// Its rule is that work which fails, hangs or floods delays only itself.
//
//   - Against floods, a free slot goes to the tier, and within that to the line, that has the fewest runs: see turns.go.
//     A tier whose runs hang would never have the fewest, so it may go ahead once it has missed a few turns.
//   - Against hangs, the last slots are kept for partitions that have few runs and have not just hung.
//   - Against failures, a call's third and later tries are paid for from a budget: see budget.go and newcomer.go.
//
// The scheduler knows only a few lines at a time, however many there are: see sweep.go.
package schedule

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// A Scheduler shares out the slots of one method. It is safe for concurrent use, but only one
// goroutine may look and claim.
type Scheduler struct {
	slots int

	// kept is how many of the slots are left for partitions that have few runs.
	kept int

	mu sync.Mutex

	// tiers has each tier of each queue. The one that was served last is at the end.
	tiers []*tier

	// The counts include the slots that a plan has promised to a claim.
	running     int
	inLine      counts[journal.Line]
	inPartition counts[journal.Partition]

	budgets
	bookmarks map[journal.Line]bookmark

	// owed has the lines whose last claim found nothing to run where it looked. They get one more at once.
	owed []journal.Line
}

// New returns a scheduler for some queues. maxBackoff is the longest pause of a call that fails alone.
func New(slots int, maxBackoff time.Duration, queues []journal.Queue) *Scheduler {
	s := &Scheduler{
		slots: slots, kept: (slots + 2) / 5, inLine: counts[journal.Line]{}, inPartition: counts[journal.Partition]{},
		budgets: newBudgets(slots, maxBackoff), bookmarks: map[journal.Line]bookmark{},
	}
	for _, queue := range queues {
		for level := journal.NoLine; level <= journal.LaterTry; level++ {
			s.tiers = append(s.tiers, &tier{start: journal.StartOf(queue, level)})
		}
	}
	return s
}

// Plan returns the shares to claim now, each of which must be reported to [Scheduler.Claimed].
// If a line is held back only by time, retryAt says until when.
func (s *Scheduler) Plan() (shares []journal.Share, retryAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, shareOf := time.Now(), map[journal.Line]int{}
	for _, t := range s.tiers {
		t.makeRoom(func(line journal.Line) bool {
			return now.Before(s.heldByPartition(line)) || s.hasHung(line.Partition) && !s.hasSlotFor(line)
		})
	}
	s.countUnsuspected()
	mayStart := func(line journal.Line) bool { return s.mayStart(line, now, &retryAt) }
	give := func(line journal.Line) {
		if _, planned := shareOf[line]; !planned {
			shareOf[line] = len(shares)
			shares = append(shares, s.aim(journal.Share{Line: line, After: s.bookmarks[line].after}))
		}
		shares[shareOf[line]].Limit++
		if s.count(line, 1); !s.hasHung(line.Partition) {
			s.tierOf(line).unsuspected++
		}
	}
	for _, line := range s.owed {
		if s.tierOf(line).indexOf(line) >= 0 && mayStart(line) {
			give(line)
			shares[shareOf[line]].Spare = journal.PageSize
		}
	}
	for s.owed = nil; s.running < s.slots; {
		t, at := s.pick(mayStart)
		if t == nil {
			break
		}
		s.tiers = append(slices.DeleteFunc(s.tiers, func(other *tier) bool { return other == t }), t)
		give(t.serve(t.orNewcomer(at, mayStart)))
	}
	return shares, retryAt
}

// Claimed takes in what a share has yielded. Each of its runs keeps a slot until [Scheduler.Free].
// After an error, the yield is empty, and a later [Scheduler.Due] finds the line again.
func (s *Scheduler) Claimed(share journal.Share, yield journal.Yield) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(share.Line, len(yield.Runs)-share.Limit)
	startsAgain, ranOut := s.moveOn(share, yield), yield.RanOut(share)
	if !share.Youngest {
		startsAgain = s.moveBookmark(share, yield) || startsAgain
	} else if yield.Refused > 0 {
		s.turnAround(share)
	}
	if len(yield.Runs) == 0 && share.Spare == 0 && (startsAgain || yield.Refused > 0 && !ranOut) {
		s.owed = append(s.owed, share.Line)
		return
	}
	s.tierOf(share.Line).claimed(share.Line, ranOut && !startsAgain)
}

// Free gives back the slot of a run.
func (s *Scheduler) Free(line journal.Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(line, -1)
}

// Learn takes in how a run has ended, whether or not it had a slot. It reports whether that may let another run start.
func (s *Scheduler) Learn(run Run) (mayStart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run.Failed {
		s.noteFailure(run, time.Now())
		return false
	}
	mayStart, recovering := s.noteSuccess(run)
	if recovering {
		line := journal.Line{Queue: run.Share.Line.Queue, Tier: journal.LaterTry, Partition: run.Share.Line.Partition}
		s.tierOf(line).know(line)
	}
	return mayStart
}

func (s *Scheduler) count(line journal.Line, runs int) {
	s.running += runs
	s.tierOf(line).running += runs
	s.inLine.add(line, runs)
	s.inPartition.add(line.Partition, runs)
	s.countPaid(line, runs)
}

// tierOf returns nil for a queue that the scheduler does not serve.
func (s *Scheduler) tierOf(line journal.Line) *tier {
	for _, t := range s.tiers {
		if t.start.Queue == line.Queue && t.start.Tier == line.Tier {
			return t
		}
	}
	return nil
}

// counts has no entry that is zero.
type counts[K comparable] map[K]int

func (c counts[K]) add(key K, n int) {
	if c[key] += n; c[key] == 0 {
		delete(c, key)
	}
}

// earlier ignores a first time that is zero.
func earlier(a, b time.Time) time.Time {
	if a = cmp.Or(a, b); b.Before(a) {
		return b
	}
	return a
}
