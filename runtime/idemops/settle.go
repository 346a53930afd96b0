package idemops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// ErrNotSettleable means that a call has no record, is running, or has its answer.
var ErrNotSettleable = errors.New("idemops: only a call that is indeterminate, lapsed or in doubt can be settled")

// settledKeep gives callers time to fetch an answer settled just before its expiry.
const settledKeep = 24 * time.Hour

// Settle records the answer that was found out of band for a call that is
// [Indeterminate], [Lapsed] or [InDoubt]. From then on callers get that answer,
// and take a failure to mean that there was no effect and will be none: make sure
// first that the process that ran the call is gone. Settle can't be undone.
func Settle(ctx context.Context, store idem.Store, id idem.RecordID, answer Answer) error {
	encoded, err := answer.encode()
	if err != nil {
		return err
	}
	for {
		record, err := store.Get(ctx, id)
		if err != nil {
			return err
		}
		if status := describe(record).Status; status != Indeterminate && status != Lapsed && status != InDoubt {
			return fmt.Errorf("%w, and key %q of %s.%s in scope %q is %s",
				ErrNotSettleable, id.Key, id.Service, id.Method, id.Scope, cmp.Or(status, "absent"))
		}
		if done, err := rewrite(ctx, store, record, record.Fingerprint, encoded, settledKeep); done || err != nil {
			return err
		}
	}
}

func (a Answer) encode() ([]byte, error) {
	r := reply.Reply{Kind: reply.Success, Codec: cmp.Or(a.Codec, "json"), Body: a.Result}
	switch failure := a.Failure; {
	case failure == nil && r.Codec == "json" && (!json.Valid(a.Result) || !utf8.Valid(a.Result)):
		return nil, errors.New("idemops: the result is not JSON; for a method without results it is {}")
	case failure != nil:
		r.Kind, r.Body = reply.Failure, failure.Data
		r.Status, r.Code, r.Detail = cmp.Or(failure.Status, 400), failure.Code, failure.Detail
		if err := reply.CheckFailure(r.Code, r.Status); err != nil {
			return nil, fmt.Errorf("idemops: %w", err)
		}
		if len(a.Result) > 0 {
			return nil, errors.New("idemops: an answer has a result or a failure, not both")
		}
	}
	return r.Encode(), nil
}

// rewrite answers a record unless it has changed since it was read. The new token
// shuts out any attempt that still holds the old one.
func rewrite(ctx context.Context, store idem.Store, record idem.Record, fingerprint, encoded []byte, keep time.Duration) (bool, error) {
	write := idem.Write{
		ID: record.ID, State: idem.StateAnswered, Token: reply.NewToken(),
		Fingerprint: fingerprint, Reply: encoded, Keep: keep,
	}
	matched, err := store.Update(ctx, idem.Update{Write: write, IfToken: record.Token, IfState: record.State})
	if matched || err != nil {
		return matched, err
	}
	// A driver that resends may have been beaten by its own first copy.
	record, err = store.Get(ctx, record.ID)
	return record.Token == write.Token, err
}
