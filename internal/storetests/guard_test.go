package storetests

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

// Each place where a user's code runs is named by one of these, for whether it has a transaction.
const inTransaction, outsideTransaction = "in ", "outside: "

// serveOrder returns a server whose one method runs handle, and a function that calls it under a key.
func serveOrder(t *testing.T, store idem.Store, dedupe idem.Dedupe, handle func(context.Context) error, opts ...idem.ServerOption) (*idem.Server, func(key string) error) {
	order := &idem.Method[int, int]{Service: "Shop", Name: "Order", Dedupe: dedupe}
	handler := order.Handler(func(ctx context.Context, n int) (int, error) { return n, handle(ctx) })
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{handler}, append(opts, idem.WithLogger(slog.New(slog.DiscardHandler)))...)
	sqltest.Must(t, err)
	return server, func(key string) error {
		_, err := order.Call(idem.ContextWithKey(t.Context(), key), server, 1)
		return err
	}
}

// tryEverywhere runs work once in each place where a user's code can run, and returns its errors by place.
func tryEverywhere(t *testing.T, store idem.Store, work func(context.Context) error) map[string]error {
	ctx, errs := t.Context(), map[string]error{}
	at := func(place string) func(context.Context) error {
		return func(ctx context.Context) error { errs[place] = work(ctx); return nil }
	}
	afterCommit := func(place string) func(context.Context) error {
		return func(ctx context.Context) error {
			idem.AfterCommit(ctx, func(ctx context.Context) { _ = at(place)(ctx) })
			return nil
		}
	}
	sqltest.Must(t, durable.Migrate(ctx, store))
	worker, err := durable.New(ctx, store)
	sqltest.Must(t, err)
	serve := func(mode idem.Mode, handle func(context.Context) error) {
		server, call := serveOrder(t, store, idem.Dedupe{Mode: mode}, handle, durable.WithWorker(worker))
		sqltest.Must(t, cmp.Or(call(idem.NewKey()), server.Drain(ctx)))
	}
	asStep := func(fn func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error { return inTxStep(ctx, "write", fn) }
	}

	serve(idem.ModeTx, at(inTransaction+"a tx handler"))
	serve(idem.ModeTx, afterCommit(outsideTransaction+"after a tx handler"))
	serve(idem.ModeLease, at(outsideTransaction+"a lease handler"))
	serve(idem.ModeNone, at(outsideTransaction+"a read"))
	serve(idem.ModeSteps, asStep(at(inTransaction+"a Tx step")))
	serve(idem.ModeSteps, asStep(afterCommit(outsideTransaction+"after a Tx step")))
	serve(idem.ModeSteps, func(ctx context.Context) error {
		_, err := durable.Call(ctx, "charge", func(ctx context.Context, _ string) (bool, error) {
			return true, at(outsideTransaction + "a Call step")(ctx)
		})
		return err
	})
	outbox, err := newMailOutbox(worker, func(context.Context) error { return nil }, at(inTransaction+"an answer function"))
	sqltest.Must(t, err)
	sqltest.Must(t, worker.InTx(ctx, func(ctx context.Context) error {
		_, err := durable.Enqueue(ctx, outbox, sendReceipt, "ann")
		return cmp.Or(err, at(inTransaction+"InTx")(ctx))
	}))
	sqltest.Must(t, idemtest.Drain(ctx, store, worker))
	if len(errs) != 9 {
		t.Fatalf("not every place was reached: %v", errs)
	}
	return errs
}

// wantRefused checks that work was refused with a text in the places with a prefix, and
// succeeded in the others. It returns how many those are.
func wantRefused(t *testing.T, errs map[string]error, prefix, text string) (succeeded int) {
	t.Helper()
	for place, err := range errs {
		if refused := strings.HasPrefix(place, prefix); refused != (err != nil) || refused && !strings.Contains(err.Error(), text) {
			t.Errorf("%s: got %v", place, err)
		}
		if err == nil {
			succeeded++
		}
	}
	return succeeded
}

func guardedStore(t *testing.T, database testdb.Database, configure func(*pgxpool.Config)) *pgxstore.Store {
	config, err := pgxpool.ParseConfig(database.DSN)
	sqltest.Must(t, err)
	configure(config)
	pgxstore.Guard(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	sqltest.Must(t, err)
	t.Cleanup(pool.Close)
	store, err := pgxstore.New(t.Context(), pool, pgxstore.WithPurgeInterval(0), pgxstore.WithTimeout(sqltest.Patience))
	sqltest.Must(t, err)
	return store
}

func TestGuardedPool(t *testing.T) {
	t.Parallel()
	database := sqltest.PGX.NewDatabase(t)
	f := sqltest.PGX.OpenOn(t, database, sqltest.Options{})
	var prepared, acquired atomic.Int32
	store := guardedStore(t, database, func(config *pgxpool.Config) {
		config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) { return prepared.Add(1) > 0, nil }
	})
	other := guardedStore(t, database, func(config *pgxpool.Config) {
		config.BeforeAcquire = func(context.Context, *pgx.Conn) bool { return acquired.Add(1) > 0 } //nolint:staticcheck // Users still set it.
	})
	if prepared.Load() == 0 || acquired.Load() == 0 {
		t.Error("the guard has replaced a hook of the application")
	}

	write := func(name string, db func(context.Context) pgxstore.DB) map[string]error {
		return tryEverywhere(t, store, func(ctx context.Context) error {
			_, err := db(ctx).Exec(ctx, "INSERT INTO effects VALUES ($1)", name)
			return err
		})
	}
	const refusal, nowhere = "whose rollback could not undo work on this pool", "nowhere"
	f.Want("pool", idem.StateAbsent, wantRefused(t, write("pool", func(context.Context) pgxstore.DB { return store.Pool() }), inTransaction, refusal))
	f.Want("other", idem.StateAbsent, wantRefused(t, write("other", other.DB), inTransaction, refusal))
	f.Want("sound", idem.StateAbsent, wantRefused(t, write("sound", store.DB), nowhere, ""))

	// A handler may ask after another call, or do an operator's work.
	wantRefused(t, tryEverywhere(t, store, func(ctx context.Context) error {
		claim := sqltest.Claim(idem.NewKey())
		_, insertErr := store.Insert(ctx, claim)
		_, getErr := other.Get(ctx, claim.ID)
		_, purgeErr := store.Purge(ctx)
		for _, err := range store.Scan(ctx, idem.Filter{Key: claim.ID.Key}) {
			getErr = errors.Join(getErr, err)
		}
		return errors.Join(insertErr, getErr, purgeErr)
	}), nowhere, "")
	if lost := store.Pool().Stat().NewConnsCount() - int64(store.Pool().Stat().TotalConns()); lost != 0 {
		t.Errorf("the refusals cost %d connections", lost)
	}
}

func TestTxDB(t *testing.T) {
	sqltest.Each(t, sqltest.All(), func(t *testing.T, kind sqltest.Kind) {
		f, other := kind.Open(t, sqltest.Options{}), kind.Open(t, sqltest.Options{})
		writeTo := func(f *sqltest.Fixture) func(context.Context) error {
			return func(ctx context.Context) error {
				const insert = "INSERT INTO effects VALUES ('strict')"
				if f.PGX {
					db, err := f.Pgx().TxDB(ctx)
					if err == nil {
						_, err = db.Exec(ctx, insert)
					}
					return err
				}
				db, err := f.SQL().TxDB(ctx)
				if err == nil {
					_, err = db.ExecContext(ctx, insert)
				}
				return err
			}
		}
		written := wantRefused(t, tryEverywhere(t, f.Store, writeTo(f)), outsideTransaction, "the context has no transaction")

		var otherErr error
		_, call := serveOrder(t, f.Store, idem.Dedupe{}, func(ctx context.Context) error {
			otherErr = writeTo(other)(ctx)
			return cmp.Or(writeTo(f)(ctx), idem.Fail("sold_out", "none left"))
		})
		if err := call("order-1"); idem.OutcomeOf(err) != idem.Failed || otherErr == nil || !strings.Contains(otherErr.Error(), "on another pool") {
			t.Errorf("the call got %v, and its write through another store %v", err, otherErr)
		}
		f.Want("strict", idem.StateAbsent, written)
		other.Want("strict", idem.StateAbsent, 0)
	})
}

// A cardProvider counts its charges.
type cardProvider struct {
	url     string
	charges atomic.Int32
}

func newCardProvider(t *testing.T) *cardProvider {
	p := &cardProvider{}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { p.charges.Add(1) }))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *cardProvider) charge(ctx context.Context, client *http.Client) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, strings.NewReader("100"))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestGuardedTransport(t *testing.T) {
	sqltest.Each(t, sqltest.All(), func(t *testing.T, kind sqltest.Kind) {
		f, provider := kind.Open(t, sqltest.Options{}), newCardProvider(t)
		client := &http.Client{Transport: idemhttp.Guard(nil)}
		errs := tryEverywhere(t, f.Store, func(ctx context.Context) error { return provider.charge(ctx, client) })
		if sent := wantRefused(t, errs, inTransaction, "could not undo this request"); sent != int(provider.charges.Load()) {
			t.Errorf("%d requests passed the guard, and %d arrived", sent, provider.charges.Load())
		}
	})
}

func TestGuardedTransportStopsChargesThatARerunWouldRepeat(t *testing.T) {
	t.Parallel()
	f := sqltest.PGX.Open(t, sqltest.Options{})
	chargesOfOneOrder := func(client *http.Client) (int32, error) {
		provider, runs := newCardProvider(t), 0
		_, call := serveOrder(t, f.Store, idem.Dedupe{Isolation: idem.IsolationSerializable}, func(ctx context.Context) error {
			const debit = "UPDATE accounts SET balance = balance - 1 WHERE id = 1"
			if runs++; runs == 1 {
				f.Admin(debit) // Another order gets there first.
			}
			return cmp.Or(provider.charge(ctx, client), f.Exec(ctx, debit))
		})
		err := call(idem.NewKey())
		return provider.charges.Load(), err
	}
	if charges, err := chargesOfOneOrder(&http.Client{}); charges != 2 || err != nil {
		t.Errorf("without the guard, an order had %d charges and the error %v; want 2 and none", charges, err)
	}
	if charges, err := chargesOfOneOrder(&http.Client{Transport: idemhttp.Guard(nil)}); charges != 0 || !errors.Is(err, idem.ErrInternal) {
		t.Errorf("with the guard, an order had %d charges and the error %v; want none, and an internal error", charges, err)
	}
}
