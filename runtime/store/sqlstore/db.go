package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// DB runs a handler's statements. It has the methods that sqlc and GORM ask
// for, and none that ends a transaction.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// contextKey finds a call's transaction by its pool, so that stores on one pool share it.
type contextKey struct{ db *sql.DB }

// DB returns the call's transaction inside a tx method, and the pool elsewhere.
// Once that transaction has ended, for whatever reason, every statement fails.
func (s *Store) DB(ctx context.Context) DB {
	if t, ok := ctx.Value(contextKey{s.pool.db}).(*transaction); ok {
		return guard{t}
	}
	return s.pool.db
}

// Tx returns the call's raw transaction, or nil outside a tx method. It is for
// libraries that need a [sql.Tx]; prefer [Store.DB], which sees every error.
// A handler that commits it or rolls it back fails its call.
func (s *Store) Tx(ctx context.Context) *sql.Tx {
	t, ok := ctx.Value(contextKey{s.pool.db}).(*transaction)
	if !ok {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.checkOpen() == nil && !t.contained {
		t.contained = true
		ctx, cancel := t.store.table.Detach(ctx)
		defer cancel()
		if err := t.store.engine.contain(ctx, t); err != nil {
			t.abort(err)
		}
	}
	return t.raw
}

// Pool returns the store's database, for work that is no part of a call.
// What a handler writes through it is not deduplicated.
func (s *Store) Pool() *sql.DB { return s.pool.db }

// A guard stands between a handler and its transaction. MySQL and SQLite end a
// transaction on some errors, and then commit each later statement by itself.
type guard struct{ t *transaction }

func (g guard) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return g.t.exec(ctx, query, func(ctx context.Context) (sql.Result, error) {
		return g.t.raw.ExecContext(ctx, query, args...)
	})
}

func (g guard) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := g.t.endedBy(); err != nil {
		return nil, err
	}
	return g.t.relay().QueryContext(ctx, query, args...)
}

func (g guard) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if g.t.endedBy() != nil {
		return g.t.raw.QueryRowContext(ctx, query, args...) // a Row with sql.ErrTxDone
	}
	return g.t.relay().QueryRowContext(ctx, query, args...)
}

func (g guard) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := g.t.endedBy(); err != nil {
		return nil, err
	}
	return g.t.relay().PrepareContext(ctx, query)
}

func (t *transaction) endedBy() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ended
}

// interruptible returns a child of ctx that Rollback cancels.
func (t *transaction) interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.running, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (t *transaction) exec(ctx context.Context, query string, run func(context.Context) (sql.Result, error)) (result sql.Result, err error) {
	ctx, cancel := t.interruptible(ctx)
	defer cancel()
	err = t.guarded(records.IsPlain(query), func() error {
		result, err = run(ctx)
		return err
	})
	return result, err
}

// guarded runs one of the handler's statements if the transaction is open.
func (t *transaction) guarded(plain bool, run func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkOpen(); err != nil {
		return err
	}
	if !plain {
		t.inDoubt, t.irregular = true, true
	}
	err := run()
	t.note(err)
	return err
}

// note learns from a statement's error, which the handler may go on to ignore.
func (t *transaction) note(err error) {
	if err == nil || t.ended != nil {
		return
	}
	t.inDoubt = true
	if t.store.engine.conflict(err) {
		t.conflicted.Store(true)
		t.abort(err)
	}
}

// checkOpen fails if the transaction has ended. It asks the database only when in doubt.
func (t *transaction) checkOpen() error {
	if t.ended == nil && t.inDoubt {
		ctx, cancel := t.store.table.Detach(context.Background())
		defer cancel()
		if err := t.store.engine.checkOpen(ctx, t); err != nil {
			t.note(err)
			t.abort(fmt.Errorf("an earlier statement ended the call's transaction: %w", err))
		}
		t.inDoubt = false
	}
	return t.ended
}
