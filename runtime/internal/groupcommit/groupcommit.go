// Package groupcommit lets concurrent writes share commits. Whatever arrives while one shared
// commit is under way goes into the next, so no write ever waits for others to arrive.
//
// Sharing is only a short cut. Each write also has a way to be made alone, which decides
// every case but plain success. So one write's failure never becomes another's.
package groupcommit

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// MaxWrites is the most writes that share one commit.
	MaxWrites = 128

	// Patience is how long a group may keep other writes waiting, before those are made alone.
	// Otherwise one connection that has gone silent would hold up every write until it timed out.
	Patience = time.Second
)

// A Commit makes some writes in one transaction, and returns the indexes of those that are committed.
// It may pass over any or all of them. It fails only if it can't tell what became of them, and must return in time.
type Commit[Write any] func(writes []Write) (committed []int, inDoubt error)

// A Writer gathers writes into groups. It is safe for concurrent use, and has no goroutine while it is idle.
type Writer[Write any] struct {
	commit Commit[Write]

	mu sync.Mutex

	// unfinished counts the writes that have begun and not returned, whichever way they go.
	unfinished int

	// committing is set while a goroutine commits groups. It ends when nobody is waiting.
	committing bool
	waiting    []*member[Write]

	// started is when the group that is under way began, and is zero if there is none.
	started time.Time
}

// A member is a write that waits for a group, or is in one.
type member[Write any] struct {
	write Write

	// settled is closed once committed and inDoubt are set.
	settled   chan struct{}
	committed bool
	inDoubt   error
}

// New returns a writer whose groups go to commit, one at a time.
func New[Write any](commit Commit[Write]) *Writer[Write] { return &Writer[Write]{commit: commit} }

// Write returns nil once the write is committed. It calls alone instead, and returns its error, if no other
// write is under way, or the write's group has passed over it. If the group's commit is in doubt, so is the write.
//
// The end of ctx stops only a write whose group has not started, and which then has no effect.
func (w *Writer[Write]) Write(ctx context.Context, write Write, alone func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m := w.join(write)
	defer w.leave()
	if m == nil {
		return alone()
	}
	select {
	case <-m.settled:
	case <-ctx.Done():
		if w.withdraw(m) {
			return ctx.Err()
		}
	}
	if <-m.settled; m.committed || m.inDoubt != nil {
		return m.inDoubt
	}
	return alone()
}

// join returns nil if the write has no company, or the group ahead is overdue. Nobody waits for such a write, so it may wait for a lock.
func (w *Writer[Write]) join(write Write) *member[Write] {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unfinished++; w.unfinished == 1 || w.isOverdue() {
		return nil
	}
	m := &member[Write]{write: write, settled: make(chan struct{})}
	w.waiting = append(w.waiting, m)
	if !w.committing {
		w.committing = true
		go w.commitAll()
	}
	return m
}

func (w *Writer[Write]) isOverdue() bool {
	return !w.started.IsZero() && time.Since(w.started) >= Patience
}

// losePatience passes over the writes that wait behind a group that is overdue.
func (w *Writer[Write]) losePatience() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOverdue() {
		for _, m := range w.waiting {
			close(m.settled)
		}
		w.waiting = nil
	}
}

func (w *Writer[Write]) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unfinished--
}

// withdraw takes a member out of the line, and reports false if it has left that already.
func (w *Writer[Write]) withdraw(m *member[Write]) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.Index(w.waiting, m)
	if at >= 0 {
		w.waiting = slices.Delete(w.waiting, at, at+1)
	}
	return at >= 0
}

func (w *Writer[Write]) commitAll() {
	for group := w.nextGroup(); len(group) > 0; group = w.nextGroup() {
		writes := make([]Write, len(group))
		for i, m := range group {
			writes[i] = m.write
		}
		impatience := time.AfterFunc(Patience, w.losePatience)
		committed, inDoubt := w.commit(writes)
		impatience.Stop()
		for _, i := range committed {
			group[i].committed = true
		}
		for _, m := range group {
			m.inDoubt = inDoubt
			close(m.settled)
		}
		runtime.Gosched() // Many writes lead straight to another, which can then join the next group.
	}
}

func (w *Writer[Write]) nextGroup() []*member[Write] {
	w.mu.Lock()
	defer w.mu.Unlock()
	size := min(len(w.waiting), MaxWrites)
	group := slices.Clone(w.waiting[:size])
	w.waiting, w.committing = slices.Delete(w.waiting, 0, size), size > 0
	if w.started = (time.Time{}); size > 0 {
		w.started = time.Now()
	}
	return group
}
