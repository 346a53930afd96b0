package writes

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/repo"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type direct struct {
	db    *sql.DB
	store *sqlstore.Store
	text  string
}

func (d *direct) Pay(ctx context.Context, order api.Order) (id string, err error) {
	d.db.ExecContext(ctx, "INSERT INTO orders VALUES (?)", order.ID)                      // want the tx handler of Payments.Pay writes with INSERT through a pool, so the write survives a rollback and a retry repeats it (direct.Pay); write through the store's DB(ctx)
	d.store.Pool().Exec("update stock set n = n - 1")                                     // want with UPDATE through a pool
	d.db.QueryRowContext(ctx, "INSERT INTO orders DEFAULT VALUES RETURNING id").Scan(&id) // want with INSERT through a pool
	d.db.Query(fmt.Sprintf("DELETE FROM %s RETURNING id", order.ID))                      // want with DELETE through a pool
	d.db.Exec(d.text)                                                                     // want writes through a pool

	own, _ := d.db.BeginTx(ctx, nil)
	own.Exec("DELETE FROM carts") // want through a pool
	prepared, _ := d.db.PrepareContext(ctx, "DELETE FROM holds")
	prepared.ExecContext(ctx) // want with DELETE through a pool
	exec := d.db.ExecContext
	exec(ctx, "DELETE FROM locks") // want through a pool
	return id, nil
}

type withPgx struct {
	pool  *pgxpool.Pool
	store *pgxstore.Store
}

func (p withPgx) Pay(ctx context.Context, order api.Order) (string, error) {
	p.pool.Exec(ctx, "DELETE FROM carts")                                                                   // want through a pool
	p.store.Pool().QueryRow(ctx, "WITH gone AS (DELETE FROM carts RETURNING id) SELECT count(*) FROM gone") // want with DELETE
	p.pool.CopyFrom(ctx, pgx.Identifier{"items"}, nil, nil)                                                 // want with COPY
	conn, _ := p.pool.Acquire(ctx)
	conn.Exec(ctx, "DELETE FROM holds") // want through a pool

	writes, reads := &pgx.Batch{}, &pgx.Batch{}
	writes.Queue("SELECT 1")
	writes.Queue("UPDATE stock SET n = 0")
	reads.Queue("SELECT 1")
	p.pool.SendBatch(ctx, writes) // want with UPDATE
	p.pool.SendBatch(ctx, reads)
	p.store.DB(ctx).SendBatch(ctx, writes)
	tx, _ := p.store.TxDB(ctx)
	tx.Exec(ctx, "DELETE FROM carts")

	pgx.BeginFunc(ctx, p.store.DB(ctx), func(savepoint pgx.Tx) error {
		_, err := savepoint.Exec(ctx, "DELETE FROM carts")
		return err
	})
	return "", pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "DELETE FROM carts") // want through a pool
		return err
	})
}

type indirect struct {
	db    *sql.DB
	store *sqlstore.Store
}

func (s *indirect) Pay(ctx context.Context, order api.Order) (string, error) {
	s.reserve(ctx, 3)
	s.reserve(ctx, 4)
	repo.Audit(ctx, s.db) // want (indirect.Pay → Audit at repo/repo.go:11 → insert at repo/repo.go:14)
	repo.Touch(ctx, s.db)
	queries.New(s.db).AddNote(ctx, "") // want Queries.AddNote at queries/queries.go
	twice(ctx, s.release)
	scanOne[int](ctx, s.db, "UPDATE counters SET n = n + 1 RETURNING n")
	storeIn(ctx, archive{s.db})

	go func() { s.db.Exec("DELETE FROM a") }() // want through a pool
	defer s.db.Exec("DELETE FROM b")           // want through a pool
	var group errgroup.Group
	group.Go(func() error {
		_, err := s.db.Exec("DELETE FROM c") // want through a pool
		return err
	})
	new(sync.WaitGroup).Go(func() { s.db.Exec("DELETE FROM d") }) // want through a pool
	for id := range pending() {
		s.db.Exec("DELETE FROM e WHERE id = ?", id) // want through a pool
	}
	return "", group.Wait()
}

func pending() iter.Seq[string] { return func(yield func(string) bool) { yield("a") } }

func (s *indirect) reserve(ctx context.Context, attempts int) {
	if _, err := s.db.ExecContext(ctx, "UPDATE stock SET n = n - 1"); err != nil && attempts > 0 { // want (indirect.Pay → indirect.reserve)
		s.reserve(ctx, attempts-1)
	}
}

func (s *indirect) release(ctx context.Context) {
	s.db.ExecContext(ctx, "UPDATE stock SET n = n + 1") // want (indirect.Pay → twice → indirect.release)
}

func twice(ctx context.Context, do func(context.Context)) {
	do(ctx)
	do(ctx)
}

func scanOne[T any](ctx context.Context, db queries.DBTX, query string) (result T) {
	db.QueryRowContext(ctx, query).Scan(&result) // want (indirect.Pay → scanOne)
	return result
}

type archive struct{ db *sql.DB }

func (a archive) Store(ctx context.Context, id string) error {
	_, err := a.db.ExecContext(ctx, "INSERT INTO archive VALUES (?)", id) // want (indirect.Pay → storeIn → archive.Store)
	return err
}

func storeIn[R repo.Orders](ctx context.Context, orders R) error { return orders.Store(ctx, "") }

type embedding struct{ repo.Base } // want Base.Add at repo/repo.go

type embedsPool struct{ *sql.DB }

func (e embedsPool) Pay(ctx context.Context, order api.Order) (string, error) {
	e.ExecContext(ctx, "DELETE FROM carts") // want through a pool
	return queries.New(e).AddNote(ctx, "")  // want through a pool
}

type generic[T any] struct{ db *sql.DB }

func (g *generic[T]) Pay(ctx context.Context, order api.Order) (string, error) {
	_, err := g.db.Exec("DELETE FROM carts") // want (generic.Pay)
	return "", err
}

type table[T any] struct{ db *sql.DB }

func (t table[T]) clear(ctx context.Context) {
	t.db.ExecContext(ctx, "DELETE FROM items") // want (genericValue.Pay → twice → table.clear)
}

func (t *table[T]) vacate(ctx context.Context) {
	t.db.ExecContext(ctx, "DELETE FROM items") // want (genericValue.Pay → table.vacate)
}

type genericValue struct{ items *table[api.Item] }

func (g genericValue) Pay(ctx context.Context, order api.Order) (string, error) {
	twice(ctx, g.items.clear)
	vacate := (*table[api.Item]).vacate
	vacate(g.items, ctx)
	return "", nil
}

// These lead the analysis in circles.

type selfApplied func(selfApplied)

func circles(db *sql.DB) {
	var again func(int)
	again = func(n int) { again(n - 1) }
	again(1)
	apply := func(f selfApplied) { f(f); f(f) }
	apply(apply)
}

// manyWrites has more sound writes through one helper than a summary keeps variants of, and then a faulty one.
type manyWrites struct{ store *sqlstore.Store }

func run(ctx context.Context, db queries.DBTX, query string) {
	db.ExecContext(ctx, query) // want (manyWrites.Pay → run)
}

func clearFive(ctx context.Context, db queries.DBTX, table string) {
	run(ctx, db, "DELETE FROM a"+table)
	run(ctx, db, "DELETE FROM b"+table)
	run(ctx, db, "DELETE FROM c"+table)
	run(ctx, db, "DELETE FROM d"+table)
	run(ctx, db, "DELETE FROM e"+table)
}

func (m manyWrites) Pay(ctx context.Context, order api.Order) (string, error) {
	clearFive(ctx, m.store.DB(ctx), "1")
	clearFive(ctx, m.store.DB(ctx), "2")
	clearFive(ctx, m.store.DB(ctx), "3")
	clearFive(ctx, m.store.DB(ctx), "4")
	clearFive(ctx, m.store.DB(ctx), "5")
	run(ctx, m.store.Pool(), "DELETE FROM f")
	return "", nil
}
