package idem_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

func TestAfterCommit(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		sent int32
	}{
		"a success":           {nil, 1},
		"a recorded failure":  {errDeclined, 0},
		"an unrecorded error": {errTypo, 0},
		"another error":       {errors.New("broken"), 0},
	} {
		inBubble(t, name, func(t *testing.T) {
			mailer := newShop(t, idem.Dedupe{}, nil)
			var s *shop
			s = newShop(t, idem.Dedupe{}, func(ctx context.Context, _ int) error {
				idem.AfterCommit(ctx, func(ctx context.Context) {
					s.wantCounts(t, 1, 1)
					time.Sleep(time.Hour)
					if err := s.store.OnCommit(ctx, func() {}); err != nil || ctx.Value(scopeKey{}) != "acme" || idem.HandlerKey(ctx) != "k" {
						t.Errorf("the store says %v, the scope is %v and the key %q", err, ctx.Value(scopeKey{}), idem.HandlerKey(ctx))
					}
					var info idem.CallInfo
					if _, err := mailer.Call(idem.ContextWithCallInfo(ctx, &info), idem.NewClient(mailer.server), charge{}); err != nil || info.Key == "k" {
						t.Errorf("got %v under key %q", err, info.Key)
					}
				})
				time.Sleep(time.Second)
				return c.err
			})
			ctx, leave := context.WithCancel(idem.ContextWithKey(context.WithValue(t.Context(), scopeKey{}, "acme"), "k"))
			for range 2 {
				_, _ = s.Call(ctx, s.server, charge{})
			}
			leave()
			if err := s.server.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			mailer.wantCounts(t, c.sent, c.sent)
		})
	}
	inBubble(t, "outside a handler", func(t *testing.T) {
		ran := false
		idem.AfterCommit(t.Context(), func(context.Context) { ran = true })
		if synctest.Wait(); !ran {
			t.Error("the work has not run")
		}
	})
}

func TestAfterCommitInALeaseHandler(t *testing.T) {
	for name, c := range map[string]struct {
		endings []error
		outage  time.Duration
		sent    int32
	}{
		"a success at the third run": {[]error{errOutage, errOutage, nil}, 0, 1},
		"a success recorded late":    {[]error{nil}, time.Minute, 1},
		"a failure":                  {[]error{errDeclined}, 0, 0},
	} {
		inBubble(t, name, func(t *testing.T) {
			mailer, p := newShop(t, idem.Dedupe{}, nil), newPayer(t, idem.Dedupe{}, succeed)
			p.server = newServer(t, p.store, p.Handler(func(ctx context.Context, _ charge) (int, error) {
				idem.AfterCommit(ctx, func(ctx context.Context) {
					if record, _ := p.store.Get(ctx, idem.RecordID{Key: "k", Service: "Shop", Method: "Charge"}); record.State != idem.StateAnswered {
						t.Errorf("the work started when the record was %s", record.State)
					}
					time.Sleep(time.Hour)
					if _, err := mailer.Call(ctx, idem.NewClient(mailer.server), charge{}); err != nil {
						t.Error(err)
					}
				})
				if c.outage > 0 {
					p.store.downFor(c.outage)
				}
				p.runs++
				return p.runs, c.endings[p.runs-1]
			}), quiet)
			for range 4 {
				_, _ = p.pay(t, "k")
			}
			if err := p.server.Drain(t.Context()); err != nil {
				t.Fatal(err)
			}
			mailer.wantCounts(t, c.sent, c.sent)
		})
	}
}

func TestAllWorkIsDrainedAndItsPanicLogged(t *testing.T) {
	for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease, idem.ModeNone} {
		inBubble(t, mode.String(), func(t *testing.T) {
			var finished atomic.Int32
			work := func(context.Context) {
				time.Sleep(time.Hour)
				finished.Add(1)
				panic("oops")
			}
			var kept context.Context
			s := newShop(t, idem.Dedupe{Mode: mode}, func(ctx context.Context, _ int) error {
				kept = ctx
				idem.AfterCommit(ctx, func(ctx context.Context) {
					time.Sleep(time.Hour)
					idem.AfterCommit(ctx, work)
				})
				return nil
			})
			_, _ = s.call(t, "k")
			idem.AfterCommit(kept, work)
			if err := s.server.Drain(t.Context()); err != nil || finished.Load() != 2 || strings.Count(s.log.String(), "panic: oops") != 2 {
				t.Errorf("Drain gave %v after %d of 2 had finished, and the log is %s", err, finished.Load(), &s.log)
			}

			idem.AfterCommit(kept, work)
			if time.Sleep(2 * time.Hour); finished.Load() != 3 {
				t.Error("work that came after Drain has not run")
			}
		})
	}
}

func TestAHandlersGoroutineMayCallOnlyOnceItHasCommitted(t *testing.T) {
	for name, ending := range map[string]error{"committed": nil, "failed": errDeclined, "rolled back": errors.New("broken")} {
		inBubble(t, name, func(t *testing.T) {
			var kept context.Context
			s := newShop(t, idem.Dedupe{}, func(ctx context.Context, _ int) error {
				kept = context.WithoutCancel(ctx)
				return ending
			})
			_, _ = s.call(t, "k")

			mailer, ran := newShop(t, idem.Dedupe{}, nil), false
			_, err := mailer.Call(kept, idem.NewClient(mailer.server), charge{})
			idem.AfterCommit(kept, func(context.Context) { ran = true })
			if synctest.Wait(); (err == nil) != (ending == nil) || ran != (ending == nil) {
				t.Errorf("the call got %v, and late work ran: %t", err, ran)
			}
		})
	}
}
