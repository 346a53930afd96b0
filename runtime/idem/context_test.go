package idem_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
)

func TestCallsMadeByAHandler(t *testing.T) {
	plain := func(ctx context.Context) context.Context { return ctx }
	stepped := func(ctx context.Context) context.Context { return idem.ContextWithStep(ctx, "pay") }
	keyed := func(ctx context.Context) context.Context { return idem.ContextWithKey(ctx, "inner") }
	for name, c := range map[string]struct {
		caller, callee idem.Mode
		name           func(context.Context) context.Context
		advice         string // empty if the call is allowed
	}{
		"tx":              {idem.ModeTx, idem.ModeTx, plain, "mode=lease"},
		"tx with key":     {idem.ModeTx, idem.ModeLease, keyed, "mode=lease"},
		"tx with step":    {idem.ModeTx, idem.ModeTx, stepped, "mode=lease"},
		"tx reads":        {idem.ModeTx, idem.ModeNone, plain, ""},
		"lease":           {idem.ModeLease, idem.ModeTx, plain, "ContextWithStep"},
		"lease with step": {idem.ModeLease, idem.ModeTx, stepped, ""},
		"lease with key":  {idem.ModeLease, idem.ModeTx, keyed, ""},
		"none":            {idem.ModeNone, idem.ModeTx, plain, "ContextWithKey"},
		"none with step":  {idem.ModeNone, idem.ModeTx, stepped, "mode=lease"},
	} {
		inBubble(t, name, func(t *testing.T) {
			callee := newShop(t, idem.Dedupe{Mode: c.callee}, func(ctx context.Context, _ int) error {
				if idem.HandlerKey(ctx) == "outer" {
					t.Error("the callee inherited the key")
				}
				return nil
			})
			caller := newShop(t, idem.Dedupe{Mode: c.caller}, func(ctx context.Context, _ int) error {
				for _, via := range []idem.Caller{callee.server, idem.NewClient(callee.server)} {
					_, err := callee.Call(c.name(ctx), via, charge{})
					if (err == nil) != (c.advice == "") || err != nil && (!strings.Contains(err.Error(), c.advice) || callee.runs.Load() > 0) {
						t.Errorf("got %v, want advice %q", err, c.advice)
					}
				}
				return nil
			})
			if _, err := caller.call(t, "outer"); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestARerunRepeatsItsSteps(t *testing.T) {
	callee := newShop(t, idem.Dedupe{}, nil)
	caller := newShop(t, idem.Dedupe{Mode: idem.ModeLease}, func(ctx context.Context, run int) error {
		for _, name := range []string{"debit", "credit"} {
			if _, err := callee.Call(idem.ContextWithStep(ctx, name), idem.NewClient(callee.server), charge{}); err != nil {
				return err
			}
		}
		if run == 1 {
			return errors.New("died")
		}
		return nil
	})
	_, err := caller.call(t, "k")
	wantError(t, err, idem.ErrInternal, idem.Unknown)
	if _, err := caller.call(t, "k"); err != nil {
		t.Error(err)
	}
	callee.wantCounts(t, 2, 2)
}

func TestStepKeysKeepTheirPartsApart(t *testing.T) {
	seen := map[string]bool{}
	for _, parts := range [][3]string{{"a", "b", "c"}, {"", "ab", "c"}, {"a", "b 1:c", "c"}, {"a", "b", "c "}, {"b", "b", "c"}} {
		s := newShop(t, idem.Dedupe{Mode: idem.ModeLease}, func(ctx context.Context, _ int) error {
			key, err := idem.StepKey(ctx, parts[2])
			if seen[key] {
				t.Errorf("%q repeats %s", parts, key)
			}
			seen[key] = true
			return err
		})
		ctx := idem.ContextWithKey(context.WithValue(t.Context(), scopeKey{}, parts[0]), parts[1])
		if _, err := s.Call(ctx, s.server, charge{}); err != nil {
			t.Error(err)
		}
	}
	if key, err := idem.StepKey(t.Context(), "pay"); err == nil {
		t.Errorf("got %s outside a handler", key)
	}
}
