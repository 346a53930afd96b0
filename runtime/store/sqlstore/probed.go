package sqlstore

// This file lets package idemtest make each statement of a handler fail.

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/runtime/internal/probe"
)

// probed returns db itself, unless a test is watching the handler that ctx belongs to.
func probed(ctx context.Context, db DB) DB {
	through := probe.Of(ctx)
	if through == nil {
		return db
	}
	if pool, ok := db.(*sql.DB); ok {
		return probedPool{probedDB{db, through}, poolMethods{pool}}
	}
	return probedDB{db, through}
}

// A probedPool keeps the pool's other methods, since libraries such as GORM look for BeginTx.
// They are embedded one level deeper, so that those of probedDB win.
type (
	probedPool struct {
		probedDB
		poolMethods
	}
	poolMethods struct{ *sql.DB }
)

type probedDB struct {
	db      DB
	through probe.Func
}

func (p probedDB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return probe.Get(p.through, probe.Statement(query), func() (sql.Result, error) { return p.db.ExecContext(ctx, query, args...) }, nil)
}

func (p probedDB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return probe.Get(p.through, probe.Statement(query),
		func() (*sql.Rows, error) { return p.db.QueryContext(ctx, query, args...) }, //nolint:sqlclosecheck,rowserrcheck // The caller does.
		func(rows *sql.Rows) {
			rows.Next() // A driver need not run the statement before this.
			_ = rows.Close()
		})
}

func (p probedDB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row, err := probe.Get(p.through, probe.Statement(query),
		func() (*sql.Row, error) { return p.db.QueryRowContext(ctx, query, args...), nil },
		func(row *sql.Row) { _ = row.Scan() })
	if err != nil {
		// Only database/sql can put an error in a Row. It runs nothing under a context that has ended.
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return p.db.QueryRowContext(ended, query, args...)
	}
	return row
}

// PrepareContext stands for the runs of the statement too, which can't be intercepted.
func (p probedDB) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return probe.Get(p.through, "preparing "+probe.Statement(query),
		func() (*sql.Stmt, error) { return p.db.PrepareContext(ctx, query) },
		func(statement *sql.Stmt) { _ = statement.Close() })
}
