package durable

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/intact"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

// Tx is a step that runs fn in a database transaction. What fn writes through the store's
// DB(ctx) commits together with its result, so it commits at most once for the call.
// fn must have no other effects: it runs again after a deadlock or a crash.
//
// If the step already has a result, Tx returns that and runs nothing. A declared error
// of the method, or [idem.Fail], is a result too: fn's writes are rolled back, and the
// error is recorded. Any other error ends the run, as the package's comment explains.
//
// The name has 1 to 255 bytes, and is used once in a run. A call has at most 1,000 steps.
// A result is stored as at most 1 MiB of JSON, and a call's results as at most 4 MiB. Even the first run gets
// a result decoded from its JSON, and only if it arrives whole. A step that breaks one of these rules makes
// the call stuck. fn's context has the values of ctx, but ends only with the run.
func Tx[T any](ctx context.Context, name string, fn func(ctx context.Context) (T, error)) (T, error) {
	return runStep(ctx, name, journal.StepTx, func(ctx context.Context, s *step[T]) outcome {
		if _, started := s.earlier[name]; started {
			return stuckOn(errors.New("an earlier run started it as a Call, which may have taken effect"))
		}
		settings := txSettings{sqldb.Begun, s.method.Dedupe.Isolation, s.timeout}
		return s.worker.transact(ctx, settings, func(ctx context.Context) error {
			return s.prepare(func() (T, error) { return fn(ctx) })
		}, func(ctx context.Context, tx journal.Tx) (bool, error) {
			failed := s.failure != nil
			return !failed, tx.CommitStep(ctx, s.call, journal.Step{Name: name, Kind: journal.StepTx, Result: s.encoded}, failed)
		})
	})
}

// A step is one step of a run, with its result.
type step[T any] struct {
	*run
	name    string
	encoded []byte
	value   T

	// failure is the final error, if that is the result.
	failure error
}

var errUnfinished = errors.New("its goroutine exited")

// runStep returns a step's recorded result. If there is none, execute must first record one.
func runStep[T any](ctx context.Context, name string, kind journal.StepKind, execute func(context.Context, *step[T]) outcome) (zero T, err error) {
	at, ok := ctx.Value(runPositionKey{}).(runPosition)
	if !ok || idem.HandlerKey(ctx) != at.run.call.Record.Key && at.step == "" {
		return zero, stepFailed(name, errors.New("steps need the context of a handler with mode=steps; in a unit test, package idemtest makes one"))
	}
	s := &step[T]{run: at.run, name: name}
	if err := s.startStep(name, at.step); err != nil {
		return zero, err
	}
	o := outcomeOf(errUnfinished)
	defer func() {
		if o.ending != answered {
			o.cause = stepFailed(name, o.cause)
			err = o.cause
			s.note(o)
		}
		s.endStep()
	}()

	if earlier, started := s.earlier[name]; started && (earlier.Kind == journal.StepWait) != (kind == journal.StepWait) {
		o = outcomeOf(errors.New("it waits in one run and not in another; give the changed step a new name, and raise the method's version"))
	} else if earlier.Result != nil {
		if o = outcomeOf(s.decode(earlier.Result)); o.ending != answered && earlier.Kind == journal.StepGiven {
			o.ending = stuck // The operator can give another.
		}
	} else if err := intact.CheckType(reflect.TypeFor[T]()); err != nil {
		o = stuckOn(fmt.Errorf("it was not run, because its result, a %s, could never arrive whole: %w", reflect.TypeFor[T](), err))
	} else {
		activity := activityOf(idem.ActivityStep, s.call)
		activity.Step = name
		values := context.WithValue(context.WithoutCancel(ctx), runPositionKey{}, runPosition{s.run, name})
		ctx, end := s.observe(stepContext{s.lifetime, values}, activity)
		if panicked := engine.CatchPanic(func() error { o = execute(ctx, s); return nil }); panicked != nil {
			o = outcomeOf(panicked)
		}
		if o.ending == answered {
			s.held.progressed.Store(true)
		}
		end(endingOf(errors.Join(o.failure(), s.failure)))
	}
	if o.ending != answered {
		return zero, o.cause
	}
	return s.value, s.failure
}

// A stepContext has the values of the context that a step was given, and the lifetime of
// its run. If it ended with the given one, a sibling's failure could cancel it on every rerun.
type stepContext struct {
	context.Context
	values context.Context
}

// Value also answers package context, which asks for the context that cancels this one.
// Without that answer it starts a goroutine for each child of c, and [context.Cause] finds no cause.
func (c stepContext) Value(key any) any {
	if value := c.values.Value(key); value != nil {
		return value
	}
	if canceller, ok := c.Context.Value(key).(context.Context); ok && canceller.Done() == c.Done() {
		return canceller
	}
	return nil
}
