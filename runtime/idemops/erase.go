package idemops

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// ErrUnsettled means that an erasure met calls that may yet record an answer.
// The others have been erased. Erase again once these have ended or been settled.
var ErrUnsettled = errors.New("idemops: some calls have no answer to erase yet")

// EraseKey erases the answers and fingerprints stored for a key, in every scope
// and method, and says how many. Each record stays until it expires, so that its
// call can't run again: callers get [idem.ErrErased].
//
// An unfinished steps call or an outbox's entry needs its request in order to finish, and
// deletes that with its steps when it does. Until then the erasure fails with [ErrUnsettled].
func EraseKey(ctx context.Context, store idem.Store, key string) (int, error) {
	if key == "" {
		return 0, errNoKey
	}
	return erase(ctx, store, idem.Filter{Key: key})
}

// EraseScope is [EraseKey] for every key in a scope. It reads the whole store.
// The scope of [idem.Unscoped] is "".
func EraseScope(ctx context.Context, store idem.Store, scope string) (int, error) {
	return erase(ctx, store, idem.Filter{Scope: &scope})
}

// Erase is [EraseKey] for this call alone. It also deletes a [Stuck] entry that has its
// answer, which is the way to be rid of one whose answer function will never run.
func (c Call) Erase(ctx context.Context, store idem.Store) error {
	switch c.Status {
	case Aborted, Erased:
		return nil // These hold nothing of the caller's.
	case Succeeded, Failed, InDoubt, Unreadable:
		return c.rewrite(ctx, store, func(idem.Record) idem.Write { return tombstone() })
	}
	if c.Status == Stuck && c.Progress != nil && c.Progress.Answer != nil {
		return c.intervene(ctx, store, func(journal.Call, []journal.Step) (journal.Change, error) {
			return journal.Change{Remove: true}, nil
		})
	}
	return c.refuse(ErrUnsettled)
}

func tombstone() idem.Write {
	return idem.Write{State: idem.StateAnswered, Reply: reply.Reply{Kind: reply.Erased}.Encode()}
}

func erase(ctx context.Context, store idem.Store, filter idem.Filter) (erased int, _ error) {
	// These come first, because one that finishes meanwhile leaves a record.
	stepsCalls, entries := 0, 0
	for call, err := range unfinished(ctx, store, journal.Filter{Key: filter.Key, Scope: filter.Scope}) {
		switch {
		case err != nil:
			return 0, err
		case call.Outbox == "":
			stepsCalls++
		default:
			entries++
		}
	}
	unanswered := 0
	for record, err := range store.Scan(ctx, filter) {
		if err != nil {
			return erased, err
		}
		if status := describe(record).Status; status == Aborted || status == Erased {
			continue // These hold nothing of the caller's.
		}
		if record.State != idem.StateAnswered {
			unanswered++
			continue
		}
		switch err := replace(ctx, store, record, tombstone()); {
		case errors.Is(err, ErrChanged):
			unanswered++
		case err != nil:
			return erased, err
		default:
			erased++
		}
	}
	// An unfinished steps call has been counted twice, since its record has no answer. One that finished
	// between the two loops still counts once, because it may have queued an entry that the first loop missed.
	if unsettled := entries + max(stepsCalls, unanswered); unsettled > 0 {
		return erased, fmt.Errorf("%w: %d of them", ErrUnsettled, unsettled)
	}
	return erased, nil
}
