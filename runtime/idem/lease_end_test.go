package idem_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var errOutage = errors.New("the store is down")

// An unsteadyStore is a memstore with outages, and with claims that go wrong.
type unsteadyStore struct {
	*memstore.Store
	down       atomic.Bool
	updates    atomic.Int32
	afterClaim func() error // It runs once, after the next Insert.
}

func (s *unsteadyStore) downFor(d time.Duration) {
	s.down.Store(true)
	time.AfterFunc(d, func() { s.down.Store(false) })
}

func (s *unsteadyStore) Insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	if s.down.Load() {
		return idem.Record{}, errOutage
	}
	record, err := s.Store.Insert(ctx, claim)
	if after := s.afterClaim; after != nil {
		s.afterClaim = nil
		err = after()
	}
	return record, err
}

func (s *unsteadyStore) Update(ctx context.Context, update idem.Update) (bool, error) {
	if s.updates.Add(1); s.down.Load() {
		return false, errOutage
	}
	return s.Store.Update(ctx, update)
}

// A payer is a lease method on an unsteadyStore.
type payer struct {
	*idem.Method[charge, int]
	store  *unsteadyStore
	server *idem.Server
	runs   int
}

func newPayer(t *testing.T, dedupe idem.Dedupe, then func(*payer) error) *payer {
	dedupe.Mode = idem.ModeLease
	p := &payer{Method: chargeMethod(dedupe), store: &unsteadyStore{Store: memstore.New(memstore.WithPurgeInterval(0))}}
	p.server = newServer(t, p.store, p.Handler(func(ctx context.Context, _ charge) (int, error) {
		p.runs++
		return p.runs, errors.Join(ctx.Err(), then(p))
	}), quiet)
	return p
}

func (p *payer) pay(t *testing.T, key string) (int, error) {
	return p.Call(idem.ContextWithKey(t.Context(), key), p.server, charge{})
}

func (p *payer) loseClaim(t *testing.T, key string, outage time.Duration) {
	t.Helper()
	p.store.afterClaim = func() error {
		if outage > 0 {
			p.store.downFor(outage)
		}
		return errOutage
	}
	_, err := p.pay(t, key)
	wantError(t, err, idem.ErrUnavailable, idem.Unknown)
	time.Sleep(2*outage + time.Minute)
}

func succeed(*payer) error { return nil }

func TestAFinishedAnswerOutlastsAnOutage(t *testing.T) {
	for outage, callerWaits := range map[time.Duration]bool{time.Second: true, 8 * time.Second: true, time.Minute: false, 50 * time.Minute: false} {
		inBubble(t, outage.String(), func(t *testing.T) {
			p := newPayer(t, idem.Dedupe{}, func(p *payer) error { p.store.downFor(outage); return nil })
			if _, err := p.pay(t, "k"); (err == nil) != callerWaits {
				t.Errorf("the first request got %v", err)
			}
			time.Sleep(outage + time.Second)
			if run, err := p.pay(t, "k"); run != 1 || p.runs != 1 || err != nil {
				t.Errorf("the retry got run %d of %d, %v; want the first run's answer", run, p.runs, err)
			}
			if tries := p.store.updates.Load(); tries > 100+int32(outage/time.Second) {
				t.Errorf("the answer was tried %d times", tries)
			}
		})
	}
}

func TestAClaimThatRanNothingIsNotHeldAgainstTheKey(t *testing.T) {
	for _, outage := range []time.Duration{0, time.Minute} {
		for _, noRerun := range []bool{false, true} {
			inBubble(t, fmt.Sprint(outage, noRerun), func(t *testing.T) {
				p := newPayer(t, idem.Dedupe{NoRerun: noRerun}, func(*payer) error { return errDeclined })
				retried, resolved := idem.NewKey(), idem.NewKey()
				p.loseClaim(t, retried, outage)
				_, err := p.pay(t, retried)
				wantError(t, err, errDeclined, idem.Failed)

				p.loseClaim(t, resolved, outage)
				_, err = p.Resolve(t.Context(), p.server, resolved)
				wantError(t, err, idem.ErrAborted, idem.Failed)
				_, err = p.pay(t, resolved)
				wantError(t, err, idem.ErrAborted, idem.Failed)
				if p.runs != 1 {
					t.Errorf("%d runs, want 1", p.runs)
				}
			})
		}
	}
}

func TestAnUnstartedClaimDoesNotHideAPurgedRun(t *testing.T) {
	inBubble(t, "undated key", func(t *testing.T) {
		p, firstSent := newPayer(t, idem.Dedupe{TTL: time.Hour}, succeed), time.Now()
		if _, err := p.pay(t, "k"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Hour)
		if purged, _ := p.store.Purge(t.Context()); purged != 1 {
			t.Fatal("the record was not purged")
		}
		p.loseClaim(t, "k", 0)
		_, err := p.Resolve(t.Context(), p.server, "k", idem.Since(firstSent))
		wantError(t, err, idem.ErrKeyExpired, idem.Unknown)
		_, err = p.Resolve(t.Context(), p.server, "k")
		wantError(t, err, idem.ErrBadRequest, idem.Unknown)
	})
}

func TestATakeoverThatRanNothingRemembersTheEarlierRun(t *testing.T) {
	inBubble(t, "renewal fails", func(t *testing.T) {
		p, key := newPayer(t, idem.Dedupe{}, func(*payer) error { return errOutage }), idem.NewKey()
		_, err := p.pay(t, key)
		wantError(t, err, idem.ErrInternal, idem.Unknown)
		lossy := newServer(t, &firstUpdateUnacknowledged{Store: p.store}, p.Handler(nil), quiet)
		_, err = p.Call(idem.ContextWithKey(t.Context(), key), lossy, charge{})
		wantError(t, err, idem.ErrUnavailable, idem.Unknown)
		_, err = p.Resolve(t.Context(), p.server, key)
		wantError(t, err, idem.ErrIndeterminate, idem.Unknown)
	})
}

type firstUpdateUnacknowledged struct {
	idem.Store
	lost bool
}

func (s *firstUpdateUnacknowledged) Update(ctx context.Context, update idem.Update) (bool, error) {
	matched, err := s.Store.Update(ctx, update)
	if !s.lost {
		s.lost = true
		return false, errOutage
	}
	return matched, err
}

// The takeover matches nothing, as when another attempt has just taken the record and given it back.
func TestALostRaceDoesNotSealAnUnstartedClaim(t *testing.T) {
	inBubble(t, "rerun=false", func(t *testing.T) {
		p := newPayer(t, idem.Dedupe{NoRerun: true}, succeed)
		p.loseClaim(t, "k", 0)
		outrun := newServer(t, updatesNeverMatch{p.store}, p.Handler(nil), quiet)
		_, err := p.Call(idem.ContextWithKey(t.Context(), "k"), outrun, charge{})
		wantError(t, err, idem.ErrInProgress, idem.Unknown)
	})
}

type updatesNeverMatch struct{ idem.Store }

func (s updatesNeverMatch) Update(ctx context.Context, update idem.Update) (bool, error) {
	if update.State == idem.StateRunning {
		return false, nil
	}
	return s.Store.Update(ctx, update)
}

func TestAClaimThatWaitedLongerThanItsLeaseStillRuns(t *testing.T) {
	inBubble(t, "rerun=false", func(t *testing.T) {
		p := newPayer(t, idem.Dedupe{Lease: time.Second, NoRerun: true}, succeed)
		p.store.afterClaim = func() error { time.Sleep(3 * time.Second); return nil }
		if run, err := p.pay(t, "k"); run != 1 || err != nil {
			t.Errorf("got run %d, %v", run, err)
		}
	})
}

func TestALongOutageLeavesBoundedWorkBehind(t *testing.T) {
	inBubble(t, "2000 calls", func(t *testing.T) {
		p, before := newPayer(t, idem.Dedupe{TTL: time.Minute}, succeed), runtime.NumGoroutine()
		p.store.down.Store(true)
		for i := range 2000 {
			_, _ = p.pay(t, fmt.Sprint(i))
		}
		if added := runtime.NumGoroutine() - before; added > 500 {
			t.Errorf("%d goroutines are retrying", added)
		}
		if err := p.server.Drain(t.Context()); err != nil { // They give up in the end.
			t.Error(err)
		}
	})
}

type overloadedStore struct{ idem.Store }

func (overloadedStore) Insert(context.Context, idem.Claim) (idem.Record, error) {
	problem := idem.ProblemOf(idem.ErrUnavailable)
	problem.RetryAfter = 2 * time.Second
	return idem.Record{}, fmt.Errorf("full: %w", problem)
}

func TestOverloadIsPassedOnAndLoggedSparingly(t *testing.T) {
	inBubble(t, "lease", func(t *testing.T) {
		var log strings.Builder
		method := chargeMethod(idem.Dedupe{Mode: idem.ModeLease})
		server := newServer(t, overloadedStore{}, method.Handler(nil), idem.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		for range 150 {
			_, err := method.Call(idem.ContextWithKey(t.Context(), "k"), server, charge{})
			if wantError(t, err, idem.ErrUnavailable, idem.Unknown); idem.ProblemOf(err).RetryAfter != 2*time.Second {
				t.Fatalf("got %+v, without the store's RetryAfter", idem.ProblemOf(err))
			}
			time.Sleep(100 * time.Millisecond)
		}
		if lines := strings.Count(log.String(), "turning calls away"); lines != 2 {
			t.Errorf("15 seconds of overload logged %d lines; want 2", lines)
		}
	})
}

func TestDrain(t *testing.T) {
	inBubble(t, "waits for a handler and for its late answer", func(t *testing.T) {
		p := newPayer(t, idem.Dedupe{}, func(p *payer) error {
			time.Sleep(time.Second)
			p.store.downFor(time.Minute)
			return nil
		})
		go func() { _, _ = p.pay(t, "k") }()
		synctest.Wait()

		brief, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		if err := p.server.Drain(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with an answer unrecorded, Drain gave %v", err)
		}
		if err := p.server.Drain(t.Context()); err != nil {
			t.Error(err)
		}
		if record, _ := p.store.Get(t.Context(), idem.RecordID{Key: "k", Service: "Shop", Method: "Charge"}); record.State != idem.StateAnswered {
			t.Errorf("after Drain the record is %s", record.State)
		}
		_, err := p.pay(t, "new")
		if wantError(t, err, idem.ErrUnavailable, idem.Unknown); !idem.Retryable(err) || p.runs != 1 {
			t.Errorf("after Drain, a call got %v, and there were %d runs", err, p.runs)
		}
	})

	inBubble(t, "lets a running handler call its own server", func(t *testing.T) {
		var s *shop
		s = newShop(t, idem.Dedupe{Mode: idem.ModeLease}, func(ctx context.Context, run int) (err error) {
			if run == 1 {
				time.Sleep(time.Second)
				_, err = s.Call(idem.ContextWithStep(ctx, "nested"), s.server, charge{})
			}
			return err
		})
		go func() { _, _ = s.call(t, "k") }()
		synctest.Wait()
		if err := s.server.Drain(t.Context()); err != nil {
			t.Error(err)
		}
		s.wantCounts(t, 2, 2)
	})
}
