// Package datalayer holds recipes with which sqlc, sqlx and GORM write through
// a call's transaction. Copy the one that you need.
package datalayer

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// QueriesOf returns queries on the call's transaction, or on the pool outside a call.
func QueriesOf(ctx context.Context, store *sqlstore.Store) *Queries {
	return New(store.DB(ctx))
}

// The rest stands in for a package that sqlc generates.

// DBTX is what sqlc asks of a database.
type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// Queries has a method for each query.
type Queries struct{ db DBTX }

// New returns queries on db.
func New(db DBTX) *Queries { return &Queries{db} }

const addNote = `-- name: AddNote :one
INSERT INTO notes (text) VALUES ($1) RETURNING id`

// AddNote inserts a note.
func (q *Queries) AddNote(ctx context.Context, text string) (id int64, err error) {
	err = q.db.QueryRowContext(ctx, addNote, text).Scan(&id)
	return id, err
}
