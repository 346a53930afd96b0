package pgxstore

// This file lets package idemtest make each statement of a handler fail.

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/probe"
)

// probed returns db itself, unless a test is watching the handler that ctx belongs to.
func probed(ctx context.Context, db DB) DB {
	through := probe.Of(ctx)
	if through == nil {
		return db
	}
	if tx, ok := db.(pgx.Tx); ok {
		return probedTx{probedDB{db, through}, txMethods{tx}}
	}
	return probedDB{db, through}
}

// A probedTx keeps the other methods of a transaction. They are embedded one level deeper, so that those of probedDB win.
type (
	probedTx struct {
		probedDB
		txMethods
	}
	txMethods struct{ pgx.Tx }
)

type probedDB struct {
	db      DB
	through probe.Func
}

func (p probedDB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return probe.Get(p.through, probe.Statement(sql), func() (pgconn.CommandTag, error) { return p.db.Exec(ctx, sql, args...) }, nil)
}

func (p probedDB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := probe.Get(p.through, probe.Statement(sql), func() (pgx.Rows, error) { return p.db.Query(ctx, sql, args...) }, pgx.Rows.Close)
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query() // Callers may leave the error to the rows.
	}
	return rows, nil
}

func (p probedDB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	row, err := probe.Get(p.through, probe.Statement(sql),
		func() (pgx.Row, error) { return p.db.QueryRow(ctx, sql, args...), nil },
		func(row pgx.Row) { _ = row.Scan() })
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).QueryRow()
	}
	return row
}

func (p probedDB) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return probe.Get(p.through, "the copy into "+table.Sanitize(), func() (int64, error) { return p.db.CopyFrom(ctx, table, columns, rows) }, nil)
}

func (p probedDB) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	results, err := probe.Get(p.through, fmt.Sprintf("the batch of %d statements", batch.Len()),
		func() (pgx.BatchResults, error) { return p.db.SendBatch(ctx, batch), nil },
		func(results pgx.BatchResults) { _ = results.Close() })
	if err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	return results
}

// Begin stands for the statements of the new transaction too.
func (p probedDB) Begin(ctx context.Context) (pgx.Tx, error) {
	return probe.Get(p.through, probe.Statement("BEGIN"),
		func() (pgx.Tx, error) { return p.db.Begin(ctx) },
		func(tx pgx.Tx) { _ = tx.Rollback(ctx) })
}
