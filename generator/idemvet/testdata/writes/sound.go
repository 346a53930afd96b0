package writes

import (
	"context"
	"database/sql"
	"sync"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/repo"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type sound struct {
	db      *sql.DB
	store   *sqlstore.Store
	queries *queries.Queries
	query   string
	once    sync.Once
}

func (s *sound) Pay(ctx context.Context, order api.Order) (string, error) {
	s.db.QueryRowContext(ctx, "SELECT price FROM items WHERE id = ? FOR UPDATE", order.ID)
	s.db.QueryContext(ctx, s.query)
	s.db.ExecContext(ctx, "SELECT pg_sleep(1)")
	queries.New(s.db).GetNote(ctx, "")
	scanOne[int](ctx, s.db, "SELECT 1")

	s.store.DB(ctx).ExecContext(ctx, "DELETE FROM carts")
	s.store.Tx(ctx).Exec("DELETE FROM carts")
	queries.New(s.store.DB(ctx)).AddNote(ctx, "")
	queries.New(s.db).WithTx(s.store.Tx(ctx)).AddNote(ctx, "")
	queries.New(repo.ByContext{Store: s.store}).AddNote(ctx, "")
	prepared, _ := s.db.Prepare("DELETE FROM holds")
	s.store.Tx(ctx).StmtContext(ctx, prepared).Exec()

	s.handle(ctx).ExecContext(ctx, "DELETE FROM carts")
	s.inEither(ctx)
	s.inOwnContext(ctx)
	s.transact(ctx, func(tx *sql.Tx) { tx.Exec("DELETE FROM carts") })
	moved := &movable{db: s.db}
	moved.use(s.store.Tx(ctx))
	moved.db.ExecContext(ctx, "DELETE FROM carts")

	s.once.Do(func() { s.db.Exec("CREATE TABLE IF NOT EXISTS carts (id TEXT)") })
	idem.AfterCommit(ctx, func(ctx context.Context) { s.db.ExecContext(ctx, "DELETE FROM cache") })
	s.later(ctx, func(ctx context.Context) { repo.Audit(ctx, s.db) })
	return "", nil
}

func (s *sound) later(ctx context.Context, work func(context.Context)) { idem.AfterCommit(ctx, work) }

func (s *sound) handle(ctx context.Context) queries.DBTX {
	if tx := s.store.Tx(ctx); tx != nil {
		return tx
	}
	return s.db
}

func (s *sound) inEither(ctx context.Context) {
	if tx := s.store.Tx(ctx); tx != nil {
		tx.Exec("DELETE FROM carts")
	} else {
		s.db.Exec("DELETE FROM carts")
	}
}

func (s *sound) transact(ctx context.Context, do func(*sql.Tx)) {
	if tx := s.store.Tx(ctx); tx != nil {
		do(tx)
		return
	}
	own, _ := s.db.BeginTx(ctx, nil)
	do(own)
	own.Commit()
}

type txKey struct{}

func (s *sound) inOwnContext(ctx context.Context) {
	if tx, ok := ctx.Value(txKey{}).(*sql.Tx); ok && tx != nil {
		tx.Exec("DELETE FROM carts")
		return
	}
	s.db.Exec("DELETE FROM carts")
}

type movable struct{ db queries.DBTX }

func (m *movable) use(tx *sql.Tx) { m.db = tx }

// The other modes have no transaction to leave.
type payouts struct{ db *sql.DB }

func (p payouts) Send(ctx context.Context, item api.Item) error     { return repo.Audit(ctx, p.db) }
func (p payouts) SendByID(ctx context.Context, item api.Item) error { return repo.Audit(ctx, p.db) }
func (p payouts) Status(ctx context.Context, id string) (string, error) {
	return "", repo.Audit(ctx, p.db)
}

func migrate(store *sqlstore.Store) {
	store.DB(context.Background()).ExecContext(context.Background(), "CREATE TABLE t (n INT)")
}
