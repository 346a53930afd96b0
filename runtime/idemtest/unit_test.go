package idemtest_test

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

func TestMockErrors(t *testing.T) {
	for _, test := range []struct {
		mock      func(string, error) error
		cause     error
		outcome   idem.Outcome
		retryable bool
		code      string
	}{
		{idemtest.Failed, errDeclined, idem.Failed, false, ""},
		{idemtest.Failed, idem.Fail("sold_out", "none left"), idem.Failed, false, "sold_out"},
		{idemtest.Unknown, context.DeadlineExceeded, idem.Unknown, true, ""},
		{idemtest.Unknown, idem.ErrUnavailable, idem.Unknown, true, "unavailable"},
		{idemtest.Unknown, idem.ErrKeyReused, idem.Unknown, false, "key_reused"},
	} {
		err := test.mock("order-1", test.cause)
		if !errors.Is(err, test.cause) || idem.KeyOf(err) != "order-1" || idem.OutcomeOf(err) != test.outcome ||
			idem.Retryable(err) != test.retryable || idem.CodeOf(err) != test.code {
			t.Errorf("%v has outcome %s, retryable %t and code %q; want %+v", err, idem.OutcomeOf(err), idem.Retryable(err), idem.CodeOf(err), test)
		}
	}
}

func TestCallKey(t *testing.T) {
	var info idem.CallInfo
	key, err := idemtest.CallKey(idem.ContextWithCallInfo(t.Context(), &info))
	if other, _ := idemtest.CallKey(t.Context()); err != nil || key == "" || info.Key != key || other == key {
		t.Errorf("two unnamed calls got the keys %q and %q, with %+v and %v", key, other, info, err)
	}
	if key, err := idemtest.CallKey(idem.ContextWithKey(t.Context(), "order-1")); key != "order-1" || err != nil {
		t.Errorf("a named call got %q, %v", key, err)
	}
	if _, err := idemtest.CallKey(idem.ContextWithStep(t.Context(), "charge")); !errors.Is(err, idem.ErrMissingKey) {
		t.Errorf("a step outside a handler got %v", err)
	}
}

func TestRunHandlerGivesStepKeys(t *testing.T) {
	stepKey := func(h idemtest.Handler) (key string) {
		must(t, idemtest.RunHandler(t.Context(), h, func(ctx context.Context) (err error) {
			if idem.HandlerKey(ctx) != cmp.Or(h.Key, idem.HandlerKey(ctx)) || idem.HandlerScope(ctx) != h.Scope {
				t.Errorf("the handler has key %q and scope %q, want %+v", idem.HandlerKey(ctx), idem.HandlerScope(ctx), h)
			}
			key, err = idemtest.CallKey(idem.ContextWithStep(ctx, "charge"))
			return err
		}))
		return key
	}
	h := idemtest.Handler{Key: "order-1", Scope: "acme", Store: newBooks().store}
	if first := stepKey(h); !strings.HasPrefix(first, "st-") || stepKey(h) != first || stepKey(idemtest.Handler{}) == first {
		t.Errorf("the step key %q must be the same for the same call, and only for that", first)
	}
}

func TestRunHandlerKeepsTheRulesOfSteps(t *testing.T) {
	b := newBooks()
	checkout := func(chargeErr error) func(context.Context) error {
		return func(ctx context.Context) error {
			idem.AfterCommit(ctx, func(context.Context) { b.add("notice", "") })
			if inTxStep(ctx, "charge", func(ctx context.Context) error { return cmp.Or(b.write(ctx, "charge"), chargeErr) }) != nil {
				_ = b.txStep(ctx, "release")
			}
			return nil
		}
	}
	h := idemtest.Handler{Store: b.store, Errors: []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402)}}
	for _, test := range []struct {
		name                       string
		run                        func(context.Context) error
		want                       string
		charges, releases, notices int
	}{
		{name: "a success", run: checkout(nil), charges: 1, notices: 1},
		{name: "a declared error", run: checkout(errDeclined), releases: 1, notices: 1},
		{name: "a mock's Failed", run: checkout(idemtest.Failed("k", errDeclined)), releases: 1, notices: 1},
		{name: "a mock's Unknown", run: checkout(idemtest.Unknown("k", idem.ErrUnavailable)), want: "would record no answer"},
		{name: "a panic", run: func(context.Context) error { panic("no stock table") }, want: "no stock table"},
		{name: "the handler's own error", run: func(context.Context) error { return errors.New("a hidden cause") }, want: "a hidden cause"},
	} {
		clear(b.counts)
		err := idemtest.RunHandler(t.Context(), h, test.run)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: RunHandler returned %v, want %q", test.name, err, test.want)
		}
		if b.counts["charge"] != test.charges || b.counts["release"] != test.releases || b.counts["notice"] != test.notices {
			t.Errorf("%s: the totals are %v", test.name, b.counts)
		}
	}
	if err := idemtest.RunHandler(t.Context(), idemtest.Handler{Key: "\n"}, checkout(nil)); !errors.Is(err, idem.ErrBadKey) {
		t.Errorf("with a bad key, RunHandler returned %v", err)
	}
}
