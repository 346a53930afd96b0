// Package wiring is where handlers meet their servers, and where some mistakes first show.
package wiring

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/plain"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/repo"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/shop"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func serve(db *sql.DB, store *sqlstore.Store) {
	api.NewPaymentsServer(shop.WithQueries(queries.New(db)), store, idem.Unscoped) // want through a pool, so the write survives a rollback and a retry repeats it (withQueries.Pay at shop/shop.go:18 → Queries.AddNote at queries/queries.go:24)
	api.NewPaymentsServer(shop.WithQueries(queries.New(repo.ByContext{Store: store})), store, idem.Unscoped)

	serveLogged(shop.WithRepository{Orders: repo.OnPool(db)}, store) // want onPool.Store at repo/repo.go
	serveLogged(shop.WithRepository{Orders: repo.OnStore(store)}, store)

	api.NewLedgerServer(shop.EitherLedger{DB: db}, store, idem.Unscoped) // want the tx handler of Ledger.Post
	api.NewRemoteLedgerServer(shop.EitherLedger{DB: db}, store, idem.Unscoped)

	api.NewCounterServer(plain.Counter{DB: db}, store, idem.Unscoped)     // want Counter.Add at plain/plain.go:12
	api.NewPaymentsServer(shop.AlwaysWrong{DB: db}, store, idem.Unscoped) // Its own package has the finding.
}

func serveLogged(impl api.Payments, store idem.Store) {
	api.NewPaymentsServer(shop.Logged{Payments: impl}, store, idem.Unscoped)
}

// holdsPool asks the store for its database once, before any call, and so gets the pool.
type holdsPool struct{ db sqlstore.DB }

func (h holdsPool) Add(ctx context.Context, name string) error {
	_, err := h.db.ExecContext(ctx, "DELETE FROM counters") // want with a context that is not its own
	return err
}

func serveEarly(ctx context.Context, store *sqlstore.Store) {
	api.NewCounterServer(holdsPool{store.DB(ctx)}, store, idem.Unscoped)
}

var byHand = &idem.Method[string, string]{Service: "Notes", Name: "Add"}

func handlerByHand(db *sql.DB) idem.Handler {
	return byHand.Handler(func(ctx context.Context, text string) (string, error) {
		return queries.New(db).AddNote(ctx, text) // want the tx handler of Notes.Add
	})
}
