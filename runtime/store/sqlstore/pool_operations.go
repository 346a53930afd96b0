package sqlstore

// This file implements [records.DB]: the statements that run outside a handler's transaction.

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/idemgen/idemgen/runtime/store/internal/admission"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
	"github.com/idemgen/idemgen/runtime/store/sqlstore/internal/guard"
)

// withConn gives use a connection, which use must close. As [sql.DB] does itself,
// it passes over connections that turn out to have died in the pool.
func (p *pool) withConn(ctx context.Context, use func(*sql.Conn) error) error {
	for spare := p.db.Stats().Idle; ; spare-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return err
		}
		if err := use(conn); spare == 0 || !errors.Is(err, driver.ErrBadConn) {
			return err
		}
	}
}

func (p *pool) Query(ctx context.Context, each func(records.Row) error, query string, args ...any) error {
	return p.on(p.db).Query(ctx, each, query, args...)
}

// Exec gets its connection first, because that wait may be cancelled and the write may not.
func (p *pool) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	if !p.onServer { // With no replica to wait for, a cancelled write does no harm.
		return p.on(p.db).Exec(ctx, query, args...)
	}
	if err := p.gate.MayWrite(); err != nil {
		return 0, err
	}
	err = p.withConn(ctx, func(conn *sql.Conn) (err error) {
		affected, err = admission.AwaitCount(ctx, p.gate, p.setAside, func(ctx context.Context) (int64, error) {
			if p.statements.isPrepared(query) {
				// A prepared statement can only take its connection from the pool. It finds
				// this one there, unless the application's own queries are waiting for it.
				_ = conn.Close()
				return p.on(p.db).Exec(ctx, query, args...)
			}
			defer func() { _ = conn.Close() }()
			return p.on(conn).Exec(ctx, query, args...)
		})
		return err
	})
	return affected, err
}

func (p *pool) InTx(ctx context.Context, work func(records.Querier) error) error {
	if err := p.gate.MayWrite(); err != nil {
		return err
	}
	return p.inTx(ctx, sql.LevelReadCommitted, work)
}

func (p *pool) inTx(ctx context.Context, level sql.IsolationLevel, work func(records.Querier) error) error {
	t, err := p.open(ctx, level)
	if err != nil {
		return err
	}
	if err := work(t.own); err != nil {
		_ = t.Rollback(ctx) // The first error is the one to report.
		return err
	}
	return t.commit(ctx, nothingMore)
}

func (p *pool) CloseIdle(ctx context.Context) {
	for range p.db.Stats().Idle {
		if conn, err := p.db.Conn(ctx); err == nil {
			guard.Discard(conn)
		}
	}
}
