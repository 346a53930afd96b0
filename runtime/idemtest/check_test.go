package idemtest_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// verdict is a test that keeps its failure to itself.
type verdict struct {
	testing.TB
	message string
}

func (v *verdict) Fatalf(format string, args ...any) { v.message = fmt.Sprintf(format, args...) }

// expect runs Check, which must fail with want in its message, or pass if want is empty.
func expect(t *testing.T, c idemtest.Case, want string) {
	t.Helper()
	v := &verdict{TB: t}
	idemtest.Check(v, c)
	if !strings.Contains(v.message, want) || want == "" && v.message != "" {
		t.Errorf("Check said %q, want %q", v.message, want)
	}
}

type counter = func(context.Context) (int, error)

func newCase(store idem.Store, dedupe idem.Dedupe, effect func(context.Context) error, count counter) idemtest.Case {
	method := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: dedupe}
	handler := method.Handler(func(ctx context.Context, n int) (int, error) { return n, effect(ctx) })
	return idemtest.Case{
		Store: store,
		NewServer: func(store idem.Store, opts ...idem.ServerOption) (idem.Service, error) {
			return idem.NewServer(store, idem.Unscoped, []idem.Handler{handler}, opts...)
		},
		Call: func(ctx context.Context, transport idem.Transport) error {
			_, err := method.Call(ctx, idem.NewClient(transport), 1)
			return err
		},
		Effects: count,
	}
}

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

func TestCheckOnSQL(t *testing.T) {
	onServer := func(engine *testdb.Engine, dialect sqlstore.Dialect) func(*testing.T) (*sqlstore.Store, error) {
		return func(t *testing.T) (*sqlstore.Store, error) {
			db := testdb.New(t, engine).Open(t)
			testdb.Check(t, sqlstore.Migrate(t.Context(), db, dialect))
			return sqlstore.New(t.Context(), db, dialect)
		}
	}
	for name, open := range map[string]func(*testing.T) (*sqlstore.Store, error){
		"sqlite": func(t *testing.T) (*sqlstore.Store, error) {
			// So long a wait for the lock that only Check can end it in time.
			return sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "shop.db"), sqlstore.WithTimeout(time.Hour))
		},
		"postgres": onServer(testdb.Postgres, sqlstore.Postgres),
		"mariadb":  onServer(testdb.MariaDB, sqlstore.MySQL),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, err := open(t)
			testdb.Check(t, err)
			defer func() { testdb.Check(t, store.Close()) }()
			exec := func(ctx context.Context, db sqlstore.DB, statement string) error {
				_, err := db.ExecContext(ctx, statement)
				return err
			}
			testdb.Check(t, exec(t.Context(), store.Pool(), "CREATE TABLE stock (sold INTEGER, touched INTEGER)"))
			testdb.Check(t, exec(t.Context(), store.Pool(), "INSERT INTO stock VALUES (0, 0)"))
			count := func(ctx context.Context) (n int, err error) {
				err = store.Pool().QueryRowContext(ctx, "SELECT sold FROM stock").Scan(&n)
				return n, err
			}
			const sell, advice = "UPDATE stock SET sold = sold + 1", "Write through store.DB(ctx)"

			expect(t, newCase(store, idem.Dedupe{}, func(ctx context.Context) error { return exec(ctx, store.DB(ctx), sell) }, count), "")
			expect(t, newCase(store, idem.Dedupe{}, func(ctx context.Context) error { return exec(ctx, store.Pool(), sell) }, count), advice)
			expect(t, newCase(store, idem.Dedupe{}, func(ctx context.Context) error {
				// The second write waits for a row that the first has locked.
				return errors.Join(exec(ctx, store.DB(ctx), "UPDATE stock SET touched = touched + 1"), exec(ctx, store.Pool(), sell))
			}, count), advice)
			expect(t, newCase(store, idem.Dedupe{Mode: idem.ModeLease}, func(ctx context.Context) error { return exec(ctx, store.DB(ctx), sell) }, count), "idem.StepKey")
		})
	}
}

func TestCheckExplainsSQLitesLock(t *testing.T) {
	store := memstore.New(memstore.WithPurgeInterval(0))
	locked := func(context.Context) error { return errors.New("database is locked (5) (SQLITE_BUSY)") }
	expect(t, newCase(store, idem.Dedupe{}, locked, func(context.Context) (int, error) { return 0, nil }), "waits for the call's own lock")
}
