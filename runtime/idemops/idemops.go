// Package idemops is for the operator: it inspects, settles and erases the records
// in any [idem.Store]. Its functions are safe to use while servers are running.
//
// A tx call that is still running has committed nothing, so none of them sees it.
package idemops

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/reply"
)

// Status is how a call stands.
type Status string

// The statuses.
const (
	Succeeded     Status = "succeeded"
	Failed        Status = "failed"
	InDoubt       Status = "in_doubt"      // it failed after an earlier attempt ran and did not finish
	Aborted       Status = "aborted"       // it was resolved before it ran
	Erased        Status = "erased"        // it had an answer
	InProgress    Status = "in_progress"   // its lease is live
	Lapsed        Status = "lapsed"        // an attempt did not finish, and no retry or Resolve has come since
	Indeterminate Status = "indeterminate" // an attempt did not finish, and none will follow
	Unreadable    Status = "unreadable"    // its reply is corrupt, or from a later version
)

// A Call is a record, as an operator reads it.
type Call struct {
	ID      idem.RecordID
	Status  Status
	Answer  Answer // for Succeeded, Failed and InDoubt
	Created time.Time
	Expires time.Time // zero if it is kept for ever
}

// An Answer is a call's failure, or else its result.
type Answer struct {
	Result  []byte        // as on the wire: {} for a method without results
	Codec   string        // of Result; empty means "json"
	Failure *idem.Problem // its Status, Code, Detail and Data count
}

// Inspect returns the calls with a key, in every scope and method.
func Inspect(ctx context.Context, store idem.Store, key string) ([]Call, error) {
	if key == "" {
		return nil, errNoKey
	}
	var calls []Call
	for record, err := range store.Scan(ctx, idem.Filter{Key: key}) {
		if err != nil {
			return nil, err
		}
		calls = append(calls, describe(record))
	}
	return calls, nil
}

// Unsettled yields the calls that are [InProgress], [Lapsed] or [Indeterminate].
// It reads the whole store, and ends at the first error.
func Unsettled(ctx context.Context, store idem.Store) iter.Seq2[Call, error] {
	return func(yield func(Call, error) bool) {
		for record, err := range store.Scan(ctx, idem.Filter{Unanswered: true}) {
			if err != nil {
				yield(Call{}, fmt.Errorf("idemops: %w", err))
				return
			}
			if !yield(describe(record), nil) {
				return
			}
		}
	}
}

var errNoKey = errors.New("idemops: the key is empty")

var (
	statusOfState = map[idem.State]Status{
		idem.StateHeld: InProgress, idem.StateRunning: InProgress, idem.StateLapsed: Lapsed, idem.StateIndeterminate: Indeterminate,
	}
	statusOfReply = map[reply.Kind]Status{
		reply.Success: Succeeded, reply.Failure: Failed, reply.FailureInDoubt: InDoubt, reply.Aborted: Aborted, reply.Erased: Erased,
	}
)

func describe(record idem.Record) Call {
	call := Call{ID: record.ID, Status: statusOfState[record.State], Created: record.Created, Expires: record.Expires}
	if record.State != idem.StateAnswered {
		return call
	}
	answer, err := reply.Decode(slices.Clone(record.Reply))
	call.Status = statusOfReply[answer.Kind]
	switch {
	case err != nil:
		call.Status = Unreadable
	case answer.Failed():
		call.Answer.Failure = &idem.Problem{
			Status: answer.Status, Code: answer.Code, Detail: answer.Detail, Data: answer.Body,
			Recorded: true, InDoubt: call.Status == InDoubt,
		}
	case answer.Kind == reply.Success:
		call.Answer = Answer{Result: answer.Body, Codec: answer.Codec}
	}
	return call
}
