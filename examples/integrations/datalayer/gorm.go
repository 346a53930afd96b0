package datalayer

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"

	"gorm.io/gorm"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// ErrNoContext refuses a statement that might have escaped a call's transaction.
var ErrNoContext = errors.New("GORM was given no context; use db.WithContext(ctx), with a ctx other than context.Background()")

// GORMPool returns a connection pool for a GORM dialector's Conn. Inside a call,
// statements run in its transaction, and GORM's transactions are savepoints.
func GORMPool(store *sqlstore.Store) gorm.ConnPool { return gormPool{store} }

type gormPool struct{ store *sqlstore.Store }

// forgotten reports whether ctx is the one that GORM uses when it was given none.
func forgotten(ctx context.Context) bool { return ctx == context.Background() }

func (p gormPool) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if forgotten(ctx) {
		return nil, ErrNoContext
	}
	return p.store.DB(ctx).ExecContext(ctx, query, args...)
}

func (p gormPool) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if forgotten(ctx) {
		return nil, ErrNoContext
	}
	return p.store.DB(ctx).QueryContext(ctx, query, args...)
}

func (p gormPool) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if forgotten(ctx) { // only database/sql can put an error in a Row
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	return p.store.DB(ctx).QueryRowContext(ctx, query, args...)
}

func (gormPool) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, errors.New("turn GORM's PrepareStmt off: a cached statement would run outside the call's transaction")
}

func (p gormPool) BeginTx(ctx context.Context, opts *sql.TxOptions) (gorm.ConnPool, error) {
	if forgotten(ctx) {
		return p, ErrNoContext
	}
	db := p.store.DB(ctx)
	if pool, outsideCall := db.(*sql.DB); outsideCall {
		return pool.BeginTx(ctx, opts)
	}
	s := &savepoint{DB: db, ctx: ctx, name: "gorm_" + rand.Text()}
	_, err := db.ExecContext(ctx, "SAVEPOINT "+s.name)
	return s, err
}

// A savepoint is what GORM takes for a transaction of its own.
type savepoint struct {
	sqlstore.DB
	ctx   context.Context
	name  string
	ended bool
}

func (s *savepoint) Commit() error   { return s.end("RELEASE SAVEPOINT ") }
func (s *savepoint) Rollback() error { return s.end("ROLLBACK TO SAVEPOINT ") }

// end acts once, or a deferred Rollback after Commit would abort the call's transaction.
func (s *savepoint) end(verb string) error {
	if s.ended {
		return sql.ErrTxDone
	}
	s.ended = true
	_, err := s.ExecContext(context.WithoutCancel(s.ctx), verb+s.name)
	return err
}
