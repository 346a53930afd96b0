package idemtest

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/journal"
)

// Drain has worker send every queued call in store and finish every steps call, without
// waiting for leases or backoff. It returns nil once none is left. If some are stuck, or
// twenty tries in a row finish none, it returns an error that says why the oldest did not finish.
//
// Call it while nothing else uses the store, since it would take over a call that is still running.
func Drain(ctx context.Context, store idem.Store, worker *durable.Worker) error {
	j, err := journal.Of(store)
	if err == nil {
		err = drain(ctx, j, 20, func() error {
			_, err := worker.RunDue(ctx)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("idemtest: drain: %w", err)
	}
	return nil
}

// drain makes all calls due and runs them, until none is left or maxIdleRounds have finished none.
func drain(ctx context.Context, j journal.Journal, maxIdleRounds int, runDue func() error) error {
	for fewest, idleRounds := int64(math.MaxInt64), 0; ; idleRounds++ {
		backlogs, err := j.Survey(ctx)
		if err != nil || len(backlogs) == 0 {
			return err
		}
		var pending, stuck int64
		for _, backlog := range backlogs {
			pending, stuck = pending+backlog.Pending, stuck+backlog.Stuck
		}
		if pending < fewest {
			fewest, idleRounds = pending, 0
		}
		if pending == 0 || idleRounds == maxIdleRounds {
			oldest, err := j.List(ctx, journal.Filter{}, 1)
			if err != nil || len(oldest) == 0 {
				return err
			}
			return &unfinishedError{oldest[0], pending + stuck - 1}
		}
		if err := errors.Join(j.Hasten(ctx), runDue()); err != nil {
			return err
		}
	}
}

// An unfinishedError says why a call is left in the store.
type unfinishedError struct {
	oldest journal.Call
	others int64
}

func (e *unfinishedError) Error() string {
	call, others := e.oldest, ""
	if e.others > 0 {
		others = fmt.Sprintf(" (%d more are left)", e.others)
	}
	switch {
	case call.Stuck():
		return fmt.Sprintf("%s is stuck%s: %s", describeCall(call), others, call.LastError)
	case call.LastError == "":
		return fmt.Sprintf("%s is left%s, because the worker does not serve it", describeCall(call), others)
	}
	return fmt.Sprintf("%s has not finished after %d runs%s: %s", describeCall(call), call.Attempts, others, call.LastError)
}
