package idemtest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/testdata/checkcase"
)

var expect, newCase = checkcase.Expect, checkcase.New

func TestCheckOnMemstore(t *testing.T) {
	store := memstore.New(memstore.WithPurgeInterval(0))
	var effects atomic.Int64
	count := func(context.Context) (int, error) { return int(effects.Load()), nil }
	add := func() { effects.Add(1) }
	inTx := func(ctx context.Context) error { return store.OnCommit(ctx, add) }
	direct := func(context.Context) error { add(); return nil }
	seen := map[string]bool{}
	keyed := func(ctx context.Context) error {
		key, err := idem.StepKey(ctx, "charge")
		if !seen[key] {
			seen[key] = true
			add()
		}
		return err
	}
	lease := idem.Dedupe{Mode: idem.ModeLease}

	for name, test := range map[string]struct {
		dedupe idem.Dedupe
		effect func(context.Context) error
		want   string
	}{
		"through the transaction": {effect: inTx},
		"past the transaction":    {effect: direct, want: "Write through store.DB(ctx)"},
		"with another context":    {effect: func(context.Context) error { return inTx(t.Context()) }, want: "with the handler's ctx"},
		"no effect":               {effect: func(context.Context) error { return nil }, want: "changed by 0"},
		"two effects":             {effect: func(ctx context.Context) error { return errors.Join(inTx(ctx), inTx(ctx)) }, want: "changed by 2"},
		"a final failure":         {effect: func(context.Context) error { return idem.Fail("sold_out", "none left") }, want: "sold_out"},
		"a hidden cause":          {effect: func(context.Context) error { return errors.New("no such table") }, want: "no such table"},
		"lease with a step key":   {dedupe: lease, effect: keyed},
		"lease without one":       {dedupe: lease, effect: direct, want: "idem.StepKey"},
		"lease without reruns":    {dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}, effect: direct},
		"a read":                  {dedupe: idem.Dedupe{Mode: idem.ModeNone}, effect: direct, want: "made 0 deduplicated calls"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, newCase(store, test.dedupe, test.effect, count), test.want) })
	}

	good := newCase(store, idem.Dedupe{}, inTx, count)
	t.Run("one key", func(t *testing.T) {
		c := good
		c.Call = func(ctx context.Context, transport idem.Transport) error {
			return good.Call(idem.ContextWithKey(ctx, "order-1"), transport)
		}
		expect(t, c, "needs a new one each time")
	})
	t.Run("the store is bypassed", func(t *testing.T) {
		c := good
		c.NewServer = func(_ idem.Store, opts ...idem.ServerOption) (idem.Service, error) {
			return good.NewServer(store, opts...)
		}
		expect(t, c, "did not use the store")
	})
	t.Run("a store without transactions", func(t *testing.T) {
		plain := struct{ idem.Store }{store}
		expect(t, newCase(plain, lease, keyed, count), "")
		expect(t, newCase(plain, idem.Dedupe{}, inTx, count), "needs a store with transactions")
	})
	t.Run("an empty case", func(t *testing.T) { expect(t, idemtest.Case{}, "a Case needs") })
}

func TestCheckExplainsSQLitesLock(t *testing.T) {
	store := memstore.New(memstore.WithPurgeInterval(0))
	locked := func(context.Context) error { return errors.New("database is locked (5) (SQLITE_BUSY)") }
	expect(t, newCase(store, idem.Dedupe{}, locked, func(context.Context) (int, error) { return 0, nil }), "waits for the call's own lock")
}
