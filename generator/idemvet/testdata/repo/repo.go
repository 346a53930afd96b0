// Package repo has helpers, and repositories that only an interface shows.
package repo

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func Audit(ctx context.Context, db *sql.DB) error { return insert(ctx, db, "audit") }

func insert(ctx context.Context, db *sql.DB, table string) error {
	_, err := db.ExecContext(ctx, "INSERT INTO "+table+" DEFAULT VALUES")
	return err
}

func Touch(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "UPDATE seen SET at = now()") //idemvet:ignore Writing the time twice does no harm.
	return err
}

type Orders interface {
	Store(ctx context.Context, id string) error
}

func OnPool(db *sql.DB) Orders             { return &onPool{db} }
func OnStore(store *sqlstore.Store) Orders { return onStore{store} }

type onPool struct{ db *sql.DB }

func (r *onPool) Store(ctx context.Context, id string) error { return insert(ctx, r.db, "orders") }

type onStore struct{ store *sqlstore.Store }

func (r onStore) Store(ctx context.Context, id string) error {
	_, err := r.store.DB(ctx).ExecContext(ctx, "INSERT INTO orders VALUES (?)", id)
	return err
}

// ByContext is a DBTX that finds the transaction anew for each statement.
type ByContext struct{ Store *sqlstore.Store }

func (b ByContext) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return b.Store.DB(ctx).ExecContext(ctx, query, args...)
}

func (b ByContext) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return b.Store.DB(ctx).QueryRowContext(ctx, query, args...)
}

// Base gives its method to the structs that embed it.
type Base struct{ DB *sql.DB }

func (b Base) Add(ctx context.Context, name string) error { return insert(ctx, b.DB, "base") }
