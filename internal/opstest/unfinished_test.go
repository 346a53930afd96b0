package opstest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/snowflake"
	"github.com/idemgen/idemgen/testdata/oncall"
)

// onEveryStore passes a nil fixture for memstore.
func onEveryStore(t *testing.T, test func(*testing.T, *oncall.Shop, *sqltest.Fixture)) {
	t.Parallel()
	t.Run("memstore", func(t *testing.T) { test(t, oncall.InMemory(t), nil) })
	sqltest.Each(t, sqltest.All(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		test(t, NewShop(f), f)
	})
}

func wantError(t *testing.T, got, want error, mentions string) {
	t.Helper()
	if !errors.Is(got, want) || !strings.Contains(fmt.Sprint(got), mentions) {
		t.Errorf("the error is %v; want %v, about %q", got, want, mentions)
	}
}

func wantCalls(t *testing.T, calls iter.Seq2[idemops.Call, error], want ...string) {
	t.Helper()
	var got []string
	for call, err := range calls {
		sqltest.Must(t, err)
		got = append(got, call.ID.Key+" "+string(call.Status))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the calls are %q; want %q", got, want)
	}
}

func wantEvents(t *testing.T, shop *oncall.Shop, want string) {
	t.Helper()
	if got := shop.Events(); got != want {
		t.Errorf("the events are %q; want %q", got, want)
	}
}

func result(json string) idemops.Answer { return idemops.Answer{Result: []byte(json)} }

var declined = idemops.Answer{Failure: &idem.Problem{Status: 402, Code: "declined"}}

func TestUnfinishedCallsAreListed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		var providersKey string
		shop.Provider = func(_ context.Context, key string) (string, error) {
			providersKey = key
			return "", oncall.ErrOutage
		}
		_, _ = shop.Call(oncall.Checkout, "old")
		shop.PassTime()
		shop.Leave(oncall.Send, "mail")
		shop.Leave(oncall.Checkout, "new")
		shop.Leave(oncall.Refund, "refund")

		wantCalls(t, idemops.Unfinished(ctx, store), "old stuck", "mail stuck", "new in_progress")
		wantCalls(t, idemops.Unsettled(ctx, store), "old stuck", "new in_progress", "refund lapsed")

		old := shop.Find("old")
		p := old.Progress
		if p.Attempts != 1 || !strings.Contains(p.LastError, oncall.ErrOutage.Error()) || !strings.Contains(string(p.Request), "tok_4242") || !p.Due.IsZero() {
			t.Errorf("the progress is %+v", p)
		}
		steps := map[string]idemops.Step{}
		for _, step := range p.Steps {
			steps[step.Name] = step
		}
		if reserve, charge := steps["reserve"], steps["charge"]; len(steps) != 2 || reserve.Kind != idemops.StepTx ||
			string(reserve.Answer.Result) != "7" || charge.Kind != idemops.StepCall || charge.Answer != nil || !charge.Ended.IsZero() {
			t.Errorf("the steps are %+v", p.Steps)
		}
		if got := old.StepKey("charge"); got != providersKey {
			t.Errorf("the step's key is %q, and the provider got %q", got, providersKey)
		}
		if mail := shop.Find("mail"); mail.Outbox != "mails" || mail.ID.Scope != "acme" {
			t.Errorf("the entry is %+v", mail)
		}

		pending := shop.Find("new")
		wantError(t, pending.Resume(ctx, store), idemops.ErrNotResumable, "in_progress")
		wantError(t, idemops.Settle(ctx, store, pending.ID, declined), idemops.ErrNotSettleable, "in_progress")
	})
}

func TestResumeNeedsAFindingForAStartedCall(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		for _, key := range []string{"charged", "declined", "never", "typo"} {
			shop.Leave(oncall.Checkout, key)
		}
		shop.PassTime()
		charged, never := idemops.Finding{Step: "charge", Answer: result(`"ch_9"`)}, idemops.Finding{Step: "charge", NeverHappened: true}
		call := shop.Find("charged")
		for about, findings := range map[string][]idemops.Finding{
			"may have taken effect":  nil,
			"has not started a step": {{Step: "chrage", NeverHappened: true}},
			"its own result":         {charged, {Step: "reserve", NeverHappened: true}},
			"two findings":           {charged, never},
			"not JSON":               {{Step: "charge"}},
		} {
			wantError(t, call.Resume(ctx, store, findings...), idemops.ErrNotResumable, about)
		}
		if runs := shop.RunDue(); runs != 0 {
			t.Fatalf("refused resumptions led to %d runs", runs)
		}

		resume := func(key string, finding idemops.Finding) {
			shop.Must(shop.Find(key).Resume(ctx, store, finding))
			shop.RunDue()
		}
		shop.Must(call.Resume(ctx, store, charged))
		wantError(t, call.Resume(ctx, store, charged), idemops.ErrChanged, "")
		shop.RunDue()
		wantError(t, call.Settle(ctx, store, declined), idemops.ErrChanged, "")
		shop.WantReceipt(oncall.Checkout, "charged", oncall.Receipt{ID: 7, Charge: "ch_9"})

		resume("declined", idemops.Finding{Step: "charge", Answer: declined})
		_, err := shop.Call(oncall.Checkout, "declined")
		wantError(t, err, oncall.ErrDeclined, "")

		shop.Must(shop.Find("never").Resume(ctx, store, never))
		if !shop.Find("never").Progress.Resumed || shop.Find("typo").Progress.Resumed {
			t.Error("Resumed does not tell which call has been resumed")
		}
		shop.RunDue()
		shop.WantReceipt(oncall.Checkout, "never", oncall.Receipt{ID: 7, Charge: "ch_1"})

		for typed, about := range map[string]string{`9`: "text in double quotes", `null`: "gives no value"} {
			wantError(t, shop.Find("typo").Resume(ctx, store, idemops.Finding{Step: "charge", Answer: result(typed)}), idemops.ErrNotResumable, about)
		}
		resume("typo", charged)
		shop.WantReceipt(oncall.Checkout, "typo", oncall.Receipt{ID: 7, Charge: "ch_9"})

		wantEvents(t, shop, strings.Repeat("reserve;", 4)+"confirm;release;confirm;confirm;")
		if shop.Find("charged").Settled {
			t.Error("the handler's answer passes for an operator's")
		}
	})
}

func TestOperatorShutsOutALiveRun(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		during := func(key string, act func(idemops.Call) error) {
			shop.Provider = func(context.Context, string) (string, error) {
				shop.PassTime()
				if err := act(shop.Find(key)); err != nil {
					t.Error(err)
				}
				return "too late", nil
			}
			_, _ = shop.Call(oncall.Checkout, key)
		}
		during("settled", func(call idemops.Call) error { return idemops.Settle(ctx, store, call.ID, result(`{"id":4}`)) })
		during("resumed", func(call idemops.Call) error {
			return call.Resume(ctx, store, idemops.Finding{Step: "charge", Answer: result(`"ch_9"`)})
		})
		shop.RunDue()
		shop.WantReceipt(oncall.Checkout, "settled", oncall.Receipt{ID: 4})
		shop.WantReceipt(oncall.Checkout, "resumed", oncall.Receipt{ID: 7, Charge: "ch_9"})
		wantEvents(t, shop, "reserve;reserve;confirm;")
	})
}

func TestStepThatEndsAfterItWasShownIsAChange(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		var shown idemops.Call
		shop.Provider = func(context.Context, string) (string, error) {
			shop.PassTime()
			shown = shop.Find("k")
			return "ch_1", nil
		}
		shop.BeforeConfirm = func() { wantError(t, shown.Settle(t.Context(), shop.Store, declined), idemops.ErrChanged, "") }
		shop.WantReceipt(oncall.Checkout, "k", oncall.Receipt{ID: 7, Charge: "ch_1"})
	})
}

func TestSettledStepsCallCanBeCorrected(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		shop.Leave(oncall.Checkout, "k")
		shop.PassTime()
		shop.Must(shop.Find("k").Settle(ctx, store, declined))
		call := shop.Find("k")
		if kept := call.Expires.Sub(call.Created); !call.Settled || call.Progress != nil || kept < 24*time.Hour || kept > 50*time.Hour {
			t.Errorf("the call is %+v; want it settled, and kept for a day although its ttl is an hour", call)
		}
		shop.Must(call.Correct(ctx, store, result(`{"id":4}`)))
		wantError(t, call.Correct(ctx, store, declined), idemops.ErrChanged, "")
		shop.WantReceipt(oncall.Checkout, "k", oncall.Receipt{ID: 4})

		shop.WantReceipt(oncall.Refund, "own", oncall.Receipt{ID: 1, Charge: "ch_1"})
		if err := shop.Find("own").Correct(ctx, store, declined); err == nil {
			t.Error("a handler's answer was corrected")
		}
	})
}

func TestReopenedCallRunsAgain(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		shop.Leave(oncall.Refund, "k")
		_, err := oncall.Refund.Resolve(t.Context(), shop.Server, "k")
		wantError(t, err, idem.ErrIndeterminate, "")
		shop.Must(shop.Find("k").Reopen(t.Context(), shop.Store))
		shop.WantReceipt(oncall.Refund, "k", oncall.Receipt{ID: 1, Charge: "ch_1"})
		if err := shop.Find("k").Reopen(t.Context(), shop.Store); err == nil {
			t.Error("a call that has its answer was reopened")
		}
	})
}

func TestStuckEntries(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		for _, key := range []string{"resumed", "old", "failed", "unreadable"} {
			shop.Leave(oncall.Send, key)
		}
		shop.Must(shop.Find("resumed").Resume(ctx, store))
		shop.RunDue()

		shop.PassTime()
		shop.Provider = func(_ context.Context, key string) (string, error) {
			t.Errorf("%q was sent again", key)
			return "", nil
		}
		wantError(t, shop.Find("old").Resume(ctx, store), idemops.ErrNotResumable, "forgotten the key")
		wantError(t, shop.Find("old").Erase(ctx, store), idemops.ErrUnsettled, "")
		settle := func(key string, answer idemops.Answer) {
			shop.Must(shop.Find(key).Settle(ctx, store, answer))
			shop.RunDue()
		}
		settle("old", result(`{"id":4}`))
		settle("failed", declined)
		settle("unreadable", result(`"no receipt"`))
		wantEvents(t, shop, "mail 2 false;mail 4 false;mail 0 true;")

		wantCalls(t, idemops.Unfinished(ctx, store), "unreadable stuck")
		shop.Must(shop.Find("unreadable").Erase(ctx, store))
		wantCalls(t, idemops.Unfinished(ctx, store))
	})
}

// The callee would refuse such a key, so the entry would only be stuck again.
func TestEntryWhoseKeyHasExpiredIsNotResumed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		const timeShift = 22 // The bits of the datacenter, the worker and the sequence come after the time.
		made := time.Now().Add(-100 * time.Hour).Sub(snowflake.ID(0).Parts().Time)
		old := snowflake.ID(made.Milliseconds()<<timeShift).Key() + "-ABCDEFGHIJKLM"
		for key, expired := range map[string]bool{old: true, old + "-lasts2d": true, old + "-lasts5d": false} {
			shop.Leave(oncall.Send, key)
			entry := shop.Find(key)
			if err := entry.Resume(t.Context(), shop.Store); !expired {
				shop.Must(err)
			} else {
				wantError(t, err, idemops.ErrNotResumable, "settle it as failed and queue a new call")
				shop.Must(entry.Settle(t.Context(), shop.Store, result(`{"id":2}`)))
			}
			shop.RunDue()
		}
		wantEvents(t, shop, strings.Repeat("mail 2 false;", 3))
		wantCalls(t, idemops.Unfinished(t.Context(), shop.Store))
	})
}

func TestErasureWaitsForUnfinishedCalls(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, f *sqltest.Fixture) {
		ctx, store := t.Context(), shop.Store
		shop.Leave(oncall.Send, "mail")
		shop.Leave(oncall.Checkout, "order")
		shop.PassTime()
		for _, key := range []string{"mail", "order"} {
			_, err := idemops.EraseKey(ctx, store, key)
			wantError(t, err, idemops.ErrUnsettled, "1 of them")
		}
		_, err := idemops.EraseScope(ctx, store, "acme")
		wantError(t, err, idemops.ErrUnsettled, "2 of them")
		_, err = idemops.EraseScope(ctx, store, "")
		shop.Must(err)

		for call, err := range idemops.Unfinished(ctx, store) {
			shop.Must(errors.Join(err, call.Settle(ctx, store, result(`{"id":4}`))))
		}
		shop.RunDue()
		if calls, err := idemops.Inspect(ctx, store, "mail"); len(calls) != 0 || err != nil {
			t.Errorf("the record of the answer function is shown as a call: %v, %v", calls, err)
		}
		if erased, err := idemops.EraseScope(ctx, store, "acme"); erased != 2 || err != nil { // The mail has left a record of its answer function.
			t.Errorf("erased %d, %v; want 2", erased, err)
		}
		_, err = shop.Call(oncall.Checkout, "order")
		wantError(t, err, idem.ErrErased, "")
		if f != nil && f.Number("SELECT (SELECT COUNT(*) FROM idem_records_pending) + (SELECT COUNT(*) FROM idem_records_steps)") != 0 {
			t.Error("a request or a step is still stored")
		}
	})
}

func TestUnfinishedReadsEveryPage(t *testing.T) {
	onEveryStore(t, func(t *testing.T, shop *oncall.Shop, _ *sqltest.Fixture) {
		var want []string
		for i := range 101 {
			shop.Queue(fmt.Sprint(i))
			want = append(want, fmt.Sprint(i, " in_progress"))
		}
		wantCalls(t, idemops.Unfinished(t.Context(), shop.Store), want...)
	})
}
