package schedule

// This file takes claims past the front of a line, where this process may have refused calls.
// Those stay in line, where a process that can run them finds them as quickly as any others.

import (
	"time"

	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// A bookmark says where in its line a claim begins.
type bookmark struct {
	after journal.Place

	// passed counts the refused calls before that place.
	passed int

	// A bookmark expires, since an older call may join the line.
	expires time.Time
}

// moveBookmark reports whether the next claim goes back to the line's front, where there may be more calls.
func (s *Scheduler) moveBookmark(share journal.Share, yield journal.Yield) (startsAgain bool) {
	mark, marked := s.bookmarks[share.Line]
	now, ranOut := time.Now(), yield.RanOut(share)
	switch {
	case yield.Refused > 0 || mark.passed > 0:
		if yield.Refused > 0 {
			// It must last until the line's next turn, or the same calls would be refused in every turn.
			mark = bookmark{yield.LastRefused, mark.passed + yield.Refused, now.Add(quietTime)}
		}
		if len(yield.Runs) > 0 || ranOut {
			// The more calls it has passed, the longer it lasts, so that reading them again stays cheap.
			mark.expires = earlier(mark.expires, now.Add(time.Second+time.Duration(mark.passed)*10*time.Millisecond))
		}
		s.bookmarks[share.Line] = mark
	case ranOut:
		delete(s.bookmarks, share.Line)
		return marked
	case len(yield.Runs) > s.slots/2:
		// Until the next poll, a backlog's claims skip the dead rows that earlier ones have left in the index.
		s.bookmarks[share.Line] = bookmark{after: yield.Runs[len(yield.Runs)-1].Place()}
	}
	return false
}
