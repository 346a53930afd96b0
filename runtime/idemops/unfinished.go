package idemops

// This file reads and changes the calls that package durable keeps in its own tables.

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// Progress is how far an unfinished steps call, or an outbox's entry, has come.
type Progress struct {
	// ID tells apart two entries that were queued with the same key.
	ID string

	// Request is the call's arguments, as on the wire.
	Request []byte
	// Steps are in the order in which they started. An entry has none.
	Steps []Step
	// Attempts counts the runs since the call was stored or resumed.
	Attempts int
	// LastError says why the latest run that gave up did so.
	LastError string

	// Answer is an entry's answer, if that is known and its answer function has not committed yet.
	Answer *Answer

	// Due is when a worker next takes the call. It is zero for a stuck one.
	Due time.Time
	// Deadline is when the call becomes stuck, if it has not finished.
	Deadline time.Time

	// Waiting says that the call needs nobody until Due. A steps call waits in its open steps of the kind
	// [StepWait], and a signal may wake it sooner. An entry waits for its send time, or for its callee's answer.
	Waiting bool
	// Note is the JSON that the callers of a waiting steps call are told, if any.
	Note []byte

	// KeyExpired says that an entry's key is too old to be sent again.
	KeyExpired bool

	// Resumed says that an operator has resumed the call before. What was found
	// out until then says nothing of the sends since, which may have taken effect.
	Resumed bool
}

// Unfinished yields the steps calls and the entries of outboxes that are [InProgress] or
// [Stuck], oldest first, each with its [Progress]. It ends at the first error.
// A store without the tables of package durable has none.
func Unfinished(ctx context.Context, store idem.Store) iter.Seq2[Call, error] {
	return unfinished(ctx, store, journal.Filter{})
}

func unfinished(ctx context.Context, store idem.Store, filter journal.Filter) iter.Seq2[Call, error] {
	return unfinishedIf(ctx, store, filter, func(journal.Call) bool { return true })
}

// unfinishedIf reads the steps only of the calls that are wanted.
func unfinishedIf(ctx context.Context, store idem.Store, filter journal.Filter, wanted func(journal.Call) bool) iter.Seq2[Call, error] {
	return func(yield func(Call, error) bool) {
		journals, err := journal.Under(ctx, store)
		if err != nil {
			yield(Call{}, fmt.Errorf("idemops: %w", err))
			return
		}
		for _, j := range journals {
			for stored, err := range journal.All(ctx, j, filter) {
				if err == nil && !wanted(stored) {
					continue
				}
				var steps []journal.Step
				if err == nil && stored.Outbox == "" {
					steps, err = j.Steps(ctx, stored.ID)
				}
				call := describeUnfinished(stored, steps)
				if err == nil {
					err = call.addSignals(ctx, j, stored.Now)
				}
				if err != nil {
					yield(Call{}, fmt.Errorf("idemops: %w", err))
					return
				}
				if !yield(call, nil) {
					return
				}
			}
		}
	}
}

func describeUnfinished(stored journal.Call, steps []journal.Step) Call {
	progress := &Progress{
		Request: slices.Clone(stored.Request), Attempts: stored.Attempts, LastError: stored.LastError, Answer: answerIn(stored.Answer),
		Due: stored.Due, Deadline: stored.Deadline, ID: stored.ID, Waiting: stored.Waiting && !stored.Stuck(), Resumed: stored.Resumed,
	}
	if progress.Waiting {
		progress.Note = slices.Clone(stored.Note)
	}
	call := Call{ID: stored.Record, Status: InProgress, Created: stored.Created, Outbox: stored.Outbox, Progress: progress}
	if stored.Stuck() {
		call.Status, progress.Due = Stuck, time.Time{}
	}
	if stored.Outbox != "" {
		progress.KeyExpired, call.QuietAt = keyExpired(stored), quietAt(lastSendOfEntry(stored), stored.Now)
	}
	// The steps are part of the version, because a run that outlives the deadline can send or record one without changing the token.
	state := fmt.Appendf(nil, "%s %d %s", stored.ID, stored.Token, call.Status)
	for _, s := range steps {
		step := describeStep(stored, s)
		progress.Steps, call.QuietAt = append(progress.Steps, step), later(call.QuietAt, step.quietAt)
		state = fmt.Appendf(state, " %q %t %d", s.Name, step.Answer != nil, s.Updated.UnixMicro())
	}
	call.Version = versionOf(state)
	return call
}

// keyExpired also reads a time that the key carries. An entry with such a key has no limit of its own, and leaves that to the callee.
func keyExpired(entry journal.Call) bool {
	expires, dated := engine.KeyExpiry(entry.Record.Key)
	return !entry.Now.Before(entry.SendBy) || dated && !entry.Now.Before(expires)
}

func answerIn(encoded []byte) *Answer {
	if encoded == nil {
		return nil
	}
	_, answer := decodeAnswer(encoded)
	return &answer
}

// intervene changes an unfinished call unless it has changed already. That shuts out any live run.
func (c Call) intervene(ctx context.Context, store idem.Store, decide func(current Call) (journal.Change, error)) error {
	journals, err := journal.Under(ctx, store)
	if err != nil {
		return fmt.Errorf("idemops: %w", err)
	}
	target := journal.Call{ID: c.Progress.ID, Outbox: c.Outbox, Record: c.ID}
	for _, j := range journals {
		err := j.Intervene(ctx, target, func(stored journal.Call, steps []journal.Step) (journal.Change, error) {
			current := describeUnfinished(stored, steps)
			if current.Version != c.versionOfRows() {
				return journal.Change{}, ErrChanged
			}
			return decide(current)
		})
		if !errors.Is(err, journal.ErrLost) {
			return err
		}
	}
	return ErrChanged
}
