package pgxstore

// This file is the part of the engine that serves tables other than the records.

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
	"github.com/idemgen/idemgen/runtime/store/internal/admission"
	"github.com/idemgen/idemgen/runtime/store/internal/postgres"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// Prepare leaves it to pgx, whose settings say if a pooler allows it.
func (*engine) Prepare(context.Context, ...string) error { return nil }

func (e *engine) InsertWith(ctx context.Context, claim idemtype.Claim, also sqldb.Statement) (bool, error) {
	query, args := e.sql.Claim(claim)
	affected, err := e.write(ctx, []sqldb.Statement{{SQL: query, Args: args}, also})
	return affected == 1, err
}

func (e *engine) Write(ctx context.Context, statements []sqldb.Statement) error {
	_, err := e.write(ctx, durably(statements))
	return err
}

// durably adds a statement that makes the commit survive a crash, unless one of them sees to that.
func durably(statements []sqldb.Statement) []sqldb.Statement {
	if slices.ContainsFunc(statements, func(s sqldb.Statement) bool { return s.MustMatch || s.Flushes }) {
		return statements
	}
	return append(slices.Clip(statements), sqldb.Statement{SQL: postgres.FlushCommit})
}

// write sends statements as one batch, which PostgreSQL runs as one transaction.
// It returns how many rows the first of them affected, unless that has a result of its own to check.
func (e *engine) write(ctx context.Context, statements []sqldb.Statement) (int64, error) {
	conn, err := e.acquireToWrite(ctx)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", sqldb.ErrNotSent, err)
	}
	defer conn.Release()
	session := conn.Conn()
	return admission.AwaitCount(ctx, e.gate, e.setAside(conn), func(ctx context.Context) (affected int64, err error) {
		var batch pgx.Batch
		queue(&batch, statements)
		if first := batch.QueuedQueries[0]; first.Fn == nil {
			first.Exec(func(tag pgconn.CommandTag) error {
				affected = tag.RowsAffected()
				return nil
			})
		}
		err = session.SendBatch(ctx, &batch).Close()
		return affected, err
	})
}

func queue(batch *pgx.Batch, statements []sqldb.Statement) {
	for _, statement := range statements {
		if statement.Into != nil {
			batch.Queue(statement.SQL, statement.Args...).QueryRow(func(row pgx.Row) error { return row.Scan(statement.Into) })
			continue
		}
		if !statement.MustMatch {
			batch.Queue(statement.SQL, statement.Args...)
			continue
		}
		if !statement.FailsItself {
			statement.SQL = postgres.FailingWithoutMatch(statement.SQL)
		}
		batch.Queue(statement.SQL, statement.Args...).Fn = func(results pgx.BatchResults) error {
			_, err := results.Exec()
			if postgres.IsNoMatch(err) {
				return sqldb.ErrNoMatch
			}
			return err
		}
	}
}

func (e *engine) Joined(ctx context.Context) records.Querier {
	if t, ok := ctx.Value(contextKey{e.pool}).(*transaction); ok {
		return querier{&t.guard}
	}
	return nil
}
