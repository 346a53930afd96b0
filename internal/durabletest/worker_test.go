package durabletest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
)

var quickPolls = durable.WithPollInterval(20 * time.Millisecond)

func TestWorkersShareTheCalls(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		const calls, workers, concurrency = 24, 3, 2
		failing := start(f, longLease, f.checkout(outage))
		for i := range calls {
			failing.leaveUnfinished(fmt.Sprint(i), fmt.Sprint(i))
		}
		f.lapse()

		// No call ends until every worker is full, so none of them can have taken all.
		var charges atomic.Int32
		allFull := make(chan struct{})
		for range workers {
			var running atomic.Int32
			f.run(start(f, longLease, f.checkout(func(context.Context, string) (string, error) {
				if running.Add(1) > concurrency {
					t.Error("a worker ran more calls at once than it may")
				}
				defer running.Add(-1)
				if charges.Add(1) == workers*concurrency {
					close(allFull)
				}
				<-allFull
				return "receipt", nil
			}), quickPolls, durable.WithConcurrency(concurrency)).worker)
		}
		for i := range calls {
			sqltest.Eventually(t, "an answer", func() bool { return errorOf(failing.lookup(fmt.Sprint(i))) == nil })
			f.wantEffects(1, fmt.Sprint("reserve ", i), fmt.Sprint("confirm ", i))
		}
		if charges.Load() != calls {
			t.Errorf("%d calls were recovered %d times", calls, charges.Load())
		}
	})
}

func TestClaimPassesOverALockedCall(t *testing.T) {
	onKinds(t, sqltest.Servers(), func(t *testing.T, f *fixture) {
		failing := start(f, longLease, f.checkout(outage))
		failing.leaveUnfinished("locked", "a")
		failing.leaveUnfinished("free", "b")
		f.lapse()
		var id string
		must(t, f.sql.Other.QueryRowContext(t.Context(), "SELECT MIN(id) FROM idem_records_pending").Scan(&id))
		holder, err := f.sql.Other.BeginTx(t.Context(), nil)
		must(t, err)
		defer func() { _ = holder.Rollback() }()
		must(t, holder.QueryRowContext(t.Context(), f.sql.Param("SELECT id FROM idem_records_pending WHERE id = ? FOR UPDATE"), id).Scan(&id))

		working := start(f, longLease, f.checkout(charged))
		f.wantRuns(working.worker, 1)
		working.wantAnswer("free", "receipt")
	})
}

func TestLiveCallIsLeftAlone(t *testing.T) {
	onEveryStore(t, func(t *testing.T, f *fixture) {
		frozen := newPause()
		p := start(f, longLease, f.checkout(func(context.Context, string) (string, error) {
			frozen.here()
			return "receipt", nil
		}))
		first := inBackground(func() error { return errorOf(p.call("key", "a")) })
		<-frozen.reached
		f.wantRuns(start(f, longLease, f.checkout(charged)).worker, 0)
		frozen.resume()
		must(t, <-first)
	})
}

func TestCallPastRecoverForIsKeptAndNotRun(t *testing.T) {
	onEveryStore(t, func(_ *testing.T, f *fixture) {
		start(f, longLease, f.checkout(outage)).leaveUnfinished("key", "a")
		f.passRecoverFor()
		f.wantBacklog(idem.Backlog{Service: "Shop", Method: "Order", Stuck: 1})

		working := start(f, longLease, f.checkout(charged))
		f.wantRuns(working.worker, 0)
		working.leaveUnfinished("key", "a")
		f.wantEffects(0, "confirm a")
		f.wantBacklog(idem.Backlog{Service: "Shop", Method: "Order", Stuck: 1})
	})
}

func TestWorkerLeavesWhatItDoesNotUnderstand(t *testing.T) {
	type oldRequest struct{ Item string }
	type newRequest struct{ Item, Coupon string }
	onEveryStore(t, func(_ *testing.T, f *fixture) {
		failing := start(f, longLease, func(context.Context, newRequest) (string, error) { return "", errOutage })
		failing.leaveUnfinished("with a coupon", newRequest{"book", "half"})
		failing.leaveUnfinished("without", newRequest{Item: "book"})
		f.lapse()
		f.wantRuns(f.newWorker(), 0)

		// The call that it can't run is the older one, and must not hide the other.
		older := start(f, longLease, func(_ context.Context, req oldRequest) (string, error) { return req.Item, nil }, durable.WithConcurrency(1))
		f.wantRuns(older.worker, 1)
		older.wantAnswer("without", "book")

		newer := start(f, longLease, func(_ context.Context, req newRequest) (string, error) { return req.Coupon, nil })
		f.lapse()
		f.wantRuns(newer.worker, 1)
		newer.wantAnswer("with a coupon", "half")
	})
}

func TestStoppingWorkerHandsItsCallsBack(t *testing.T) {
	onEveryStore(t, func(_ *testing.T, f *fixture) {
		start(f, longLease, f.checkout(outage)).leaveUnfinished("key", "a")
		f.lapse()
		charging := make(chan struct{})
		stop := f.run(start(f, longLease, f.checkout(func(ctx context.Context, _ string) (string, error) {
			close(charging)
			<-ctx.Done()
			return "", ctx.Err()
		})).worker)
		<-charging
		stop()

		next := start(f, longLease, f.checkout(charged))
		f.wantRuns(next.worker, 1)
		next.wantAnswer("key", "receipt")
	})
}

// A surveyor is an observer that passes on the first survey.
type surveyor struct {
	once  sync.Once
	found chan idem.Ending
}

func (s *surveyor) Observe(ctx context.Context, activity idem.Activity) (context.Context, func(idem.Ending)) {
	return ctx, func(ending idem.Ending) {
		if activity.Kind == idem.ActivitySurvey {
			s.once.Do(func() { s.found <- ending })
		}
	}
}

// wantBacklog checks what a worker that serves no method counts.
func (f *fixture) wantBacklog(want ...idem.Backlog) {
	f.t.Helper()
	observer := &surveyor{found: make(chan idem.Ending, 1)}
	defer f.run(f.newWorker(durable.WithObserver(observer)))()
	ending := <-observer.found
	must(f.t, ending.Err)
	got := ending.Survey.Backlogs
	for i := range got {
		got[i].Oldest = 0
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Errorf("the backlog is %+v; want %+v", got, want)
	}
}
