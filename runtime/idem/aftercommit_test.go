package idem_test

import (
	"context"
	"errors"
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
	inBubble(t, "outside a transaction", func(t *testing.T) {
		ran := false
		idem.AfterCommit(t.Context(), func(context.Context) { ran = true })
		if synctest.Wait(); !ran {
			t.Error("the work has not run")
		}
	})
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
