package schedule

// This file keeps track of which lines have calls, in bounded memory.
//
// A sweep reads the lines of a tier, a page at a time, whenever the tier knows too few of them. While there
// are few, all stay known. When there are many, each is forgotten once it has had its turn, and the next sweep finds it again.

import (
	"maps"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// enough is how many lines a tier needs to know.
const enough = 64

// A tier is one tier of one queue.
type tier struct {
	start   journal.Line
	running int

	// unsuspected counts those runs whose partitions have not just hung.
	unsuspected int

	// missedTurns counts the slots that have gone to other tiers in a row, while a line here had no run.
	missedTurns int

	// known has lines that may have calls. The one that was served last is at the end.
	known     []knownLine
	newcomers newcomers

	// sweeping is set while a sweep is under way, which goes on after the line next. again asks for another after it.
	sweeping, again bool
	next            journal.Line
}

type knownLine struct {
	journal.Line

	// joined says that a call has joined the line since it was last served, which the claim may have missed.
	joined bool
}

// Due says that a queue has calls that are due.
func (s *Scheduler) Due(queue journal.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.bookmarks, func(_ journal.Line, b bookmark) bool { return now.After(b.expires) })
	s.forgetQuiet(now)
	for _, t := range s.tiers {
		if t.start.Queue == queue {
			t.sweep()
		}
	}
}

// Offer says that a call has joined a line, or with [journal.NoLine] that one has become due. It spares a wait for
// the next [Scheduler.Due]. It reports whether the scheduler serves the line's queue.
func (s *Scheduler) Offer(line journal.Line) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tierOf(line)
	if t != nil {
		t.offer(line)
	}
	return t != nil
}

// Looks returns where to look for lines. The pages must be given to [Scheduler.Found].
func (s *Scheduler) Looks() (after []journal.Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tiers {
		if !t.sweeping && t.again {
			t.sweeping, t.again, t.next = true, false, t.start
		}
		if t.sweeping && len(t.known) < enough {
			after = append(after, t.next)
		}
	}
	return after
}

// Found takes in the page of lines that follow one.
func (s *Scheduler) Found(after journal.Line, page journal.Page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tierOf(after)
	t.sweeping = page.Full()
	for _, line := range slices.Compact(page) {
		if after.Tier == journal.NoLine {
			s.tierOf(line).offer(line)
			s.welcome(line)
		} else {
			t.know(line)
			t.next = line
		}
	}
}

func (t *tier) sweep() { t.again = true }

// offer leaves half of the room to the sweep. Otherwise a stream of new lines could keep the old ones from ever being found.
func (t *tier) offer(line journal.Line) {
	if line.Tier == journal.NoLine || len(t.known) >= enough/2 && t.indexOf(line) < 0 {
		t.sweep()
	} else {
		t.know(line)
	}
}

func (t *tier) know(line journal.Line) {
	if at := t.indexOf(line); at >= 0 {
		t.known[at].joined = true
	} else {
		t.known = append(t.known, knownLine{Line: line})
	}
}

func (t *tier) indexOf(line journal.Line) int {
	return slices.IndexFunc(t.known, func(known knownLine) bool { return known.Line == line })
}

// serve sends a line to the back.
func (t *tier) serve(at int) journal.Line {
	line := t.known[at].Line
	t.known, t.missedTurns = append(slices.Delete(t.known, at, at+1), knownLine{Line: line}), 0
	return line
}

// claimed forgets a line that has run out, or whose room the sweep needs.
func (t *tier) claimed(line journal.Line, ranOut bool) {
	at := t.indexOf(line)
	if hasCalls := !ranOut || t.known[at].joined; hasCalls {
		if len(t.known) < enough {
			return
		}
		t.sweep()
	}
	t.known = slices.Delete(t.known, at, at+1)
}

// makeRoom forgets the lines that are held back, if they would keep the sweep from finding others.
func (t *tier) makeRoom(isHeld func(journal.Line) bool) {
	if len(t.known) >= enough {
		t.known = slices.DeleteFunc(t.known, func(known knownLine) bool { return isHeld(known.Line) })
	}
}
