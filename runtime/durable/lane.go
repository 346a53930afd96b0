package durable

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/bridge"
	"github.com/idemgen/idemgen/runtime/internal/journal"
	"github.com/idemgen/idemgen/runtime/retry"
)

// A lane is one method's share of a worker: a steps method, or a method of an outbox.
type lane struct {
	job    atomic.Pointer[job]
	queues []journal.Queue
	due    []atomic.Bool // For each queue, it is set while calls may be due there.
	woken  signal
}

func newLane(queues []journal.Queue) *lane {
	return &lane{queues: queues, due: make([]atomic.Bool, len(queues)), woken: newSignal()}
}

func (l *lane) wake(queue journal.Queue) {
	l.due[slices.Index(l.queues, queue)].Store(true)
	l.woken.raise()
}

// A job is how the calls of a lane are run.
type job struct {
	reporter
	worker  *Worker
	lease   time.Duration
	timeout time.Duration // It bounds one run.

	// load readies a run, or says why this program must leave the call alone.
	load func(journal.Call) (runFunc, error)
}

// A runFunc makes one run. If that fails, what it has changed in the call is stored.
type runFunc func(ctx context.Context, call *journal.Call) (result, error)

// A result is what a lane needs to know of a run.
type result struct {
	remove bool // The entry is finished, and is left to be removed together with others.
	callee calleeState
}

// A stuckError is an error that running the call again would not cure, or would make worse.
type stuckError struct{ error }

func (e stuckError) Unwrap() error { return e.error }

var backoffPolicy = retry.Policy{Backoff: 250 * time.Millisecond, MaxBackoff: 5 * time.Minute}

// backoff returns the pause that follows a number of runs that have not finished.
func backoff(runs int) time.Duration {
	if runs == 0 {
		return 0
	}
	return backoffPolicy.Delay(runs, rand.Float64())
}

func jitter(limit time.Duration) time.Duration { return rand.N(limit + 1) }

// hold returns how long a call is kept from other workers, when so many runs have come
// before this one. It includes a backoff, so that a call which kills its process backs
// off too, and drifts apart from the innocent calls that died with it.
func (j *job) hold(earlierRuns int) time.Duration {
	return max(j.lease+backoff(earlierRuns), j.lease) // The sum may overflow.
}

// A lease is a call that this process has claimed for one run.
type lease struct {
	journal.Call
	lane  *lane
	asked time.Time // It is when the claim was sent to the store.
}

// recover makes a run of a call that has been claimed.
func (j *job) recover(ctx context.Context, held lease, run runFunc) result {
	ctx, end := j.observeRecovery(ctx, held.Call)
	r, err := j.runUnderLease(ctx, held, func(ctx context.Context, call *journal.Call) (_ result, err error) {
		ctx = bridge.ActFor(ctx, bridge.ID(call.Record))
		if rebuild := j.worker.rebuildContext; rebuild != nil {
			if ctx, err = rebuild(ctx, call.Record.Scope); err != nil {
				return result{}, fmt.Errorf("the function of durable.WithContext failed: %w", err)
			}
		}
		return run(ctx, call)
	})
	end(endingOf(err))
	return r
}

// runUnderLease makes a run, and gives the call back if that does not finish it.
func (j *job) runUnderLease(ctx context.Context, held lease, run runFunc) (r result, err error) {
	call := held.Call
	runCtx, endLease := j.keepLease(ctx, held)
	err = recovered(func() (err error) {
		defer endLease()
		r, err = run(runCtx, &call)
		return err
	})
	if err != nil {
		j.giveBack(ctx, held.lane, call, err)
	}
	return r, err
}

// keepLease renews a run's lease in the background. The context that it returns ends with
// the run's timeout, or when a renewal finds that the call has been taken. A renewal that
// merely fails ends nothing, since the journal refuses the writes of a run that comes too late.
func (j *job) keepLease(ctx context.Context, held lease) (_ context.Context, end func()) {
	// A claim may take as long as a lease, and any more counts against the run. Otherwise a process
	// that was paused after its claim could call a provider long after the call has become stuck.
	call, late := held.Call, max(0, time.Since(held.asked)-j.lease)
	ctx, cancel := context.WithTimeout(ctx, j.timeout-late)
	ctx, lose := context.WithCancelCause(ctx)
	j.worker.journal.Reserve(j.lease)
	renewals := time.AfterFunc(j.lease/3, func() {
		for ctx.Err() == nil {
			j.worker.journal.Reserve(j.lease)
			pause := j.lease / 3
			switch err := j.worker.journal.Renew(ctx, call, j.hold(call.Attempts-1)); {
			case errors.Is(err, journal.ErrLost):
				lose(err)
			case err != nil && ctx.Err() == nil:
				j.logAbout(ctx, call, slog.LevelWarn, "durable: lease not renewed", err)
				pause = j.lease / 10
			}
			sleep(ctx, pause)
		}
	})
	return ctx, func() {
		renewals.Stop()
		lose(nil)
		cancel()
	}
}

// giveBack says when the call of a run that failed is due again. If the journal can't be
// told, the call is due when its lease ends.
func (j *job) giveBack(ctx context.Context, l *lane, call journal.Call, cause error) {
	delay, level, message := backoff(call.Attempts), slog.LevelWarn, "durable: the run did not finish, and the call will be run again"
	if _, stuck := errors.AsType[stuckError](cause); stuck {
		delay, level, message = journal.Never, slog.LevelError, "durable: the call is stuck, and needs an operator"
	} else if ctx.Err() != nil {
		delay, level, message = 0, slog.LevelInfo, "durable: the worker is stopping, and hands the call back"
	}
	call.LastError = cause.Error()
	switch err := j.worker.journal.Release(context.WithoutCancel(ctx), call, delay); {
	case errors.Is(err, journal.ErrLost):
		level, message = slog.LevelWarn, "durable: the run did not finish, and no longer has the call"
	case err != nil:
		cause = fmt.Errorf("%w; and that could not be stored: %w", cause, err)
	case delay < j.worker.pollInterval: // Longer waits are left to the poll, so that a backlog takes no timers.
		time.AfterFunc(delay+5*time.Millisecond, func() { l.wake(call.Queue) })
	}
	j.logAbout(ctx, call, level, message, cause)
}

// recovered turns a panic in a user's function into an error.
func recovered(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
