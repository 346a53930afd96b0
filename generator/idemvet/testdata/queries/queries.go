// Package queries has the shape of what sqlc generates.
package queries

import (
	"context"
	"database/sql"
)

type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

type Queries struct{ db DBTX }

func New(db DBTX) *Queries { return &Queries{db: db} }

func (q *Queries) WithTx(tx *sql.Tx) *Queries { return &Queries{db: tx} }

const addNote = `-- name: AddNote :one
INSERT INTO notes (text) VALUES ($1) RETURNING id`

func (q *Queries) AddNote(ctx context.Context, text string) (id string, err error) {
	err = q.db.QueryRowContext(ctx, addNote, text).Scan(&id)
	return id, err
}

func (q *Queries) GetNote(ctx context.Context, id string) (text string, err error) {
	err = q.db.QueryRowContext(ctx, "-- name: GetNote :one\nSELECT text FROM notes WHERE id = $1", id).Scan(&text)
	return text, err
}
