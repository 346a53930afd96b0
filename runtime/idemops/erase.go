package idemops

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// ErrUnsettled means that an erasure met calls that may yet record an answer.
// The others have been erased. Erase again once these have ended or been settled.
var ErrUnsettled = errors.New("idemops: some calls have no answer to erase yet")

// EraseKey erases the answers and fingerprints stored for a key, in every scope
// and method, and says how many. Each record stays until it expires, so that its
// call can't run again: callers get [idem.ErrErased].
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

func erase(ctx context.Context, store idem.Store, filter idem.Filter) (erased int, _ error) {
	tombstone := reply.Reply{Kind: reply.Erased}.Encode()
	unsettled := 0
	for record, err := range store.Scan(ctx, filter) {
		if err != nil {
			return erased, err
		}
		if status := describe(record).Status; status == Aborted || status == Erased {
			continue // these hold nothing of the caller's
		}
		done := false
		if record.State == idem.StateAnswered {
			if done, err = rewrite(ctx, store, record, nil, tombstone, 0); err != nil {
				return erased, err
			}
		}
		if done {
			erased++
		} else {
			unsettled++
		}
	}
	if unsettled > 0 {
		return erased, fmt.Errorf("%w: %d of them", ErrUnsettled, unsettled)
	}
	return erased, nil
}
