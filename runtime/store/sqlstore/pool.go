package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/store/internal/admission"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
	"github.com/idemgen/idemgen/runtime/store/sqlstore/internal/guard"
)

// A pool is a [records.DB] on a [sql.DB]: the part that all engines have in common.
type pool struct {
	traits
	db         *sql.DB
	config     records.Config
	statements statements
	gate       *admission.Gate
	guard      guard.Config
}

// traits are what an engine tells its pool about the database.
type traits struct {
	sql        *records.SQL
	database   guard.Database
	isConflict func(error) bool

	numbered   bool                                    // The driver takes $1, and not ?.
	txOptions  func(sql.IsolationLevel) *sql.TxOptions // how to ask the driver for a level
	onServer   bool                                    // The database may have replicas, and its host may vanish.
	mostAtOnce int                                     // how many connections the store uses if the pool has no limit
}

// serverConnections is more than PostgreSQL or MySQL accepts by default, so it holds
// back only a process that has lost control of its connections.
const serverConnections = 256

func withLevel(level sql.IsolationLevel) *sql.TxOptions { return &sql.TxOptions{Isolation: level} }

func newPool(db *sql.DB, config records.Config, traits traits) *pool {
	p := &pool{traits: traits, db: db, config: config, statements: statements{numbered: traits.numbered}}
	p.gate = admission.NewGate(db, p.size, config.Timeout)
	p.guard = guard.Config{Database: traits.database, IsConflict: traits.isConflict, Relay: guard.NewRelay(traits.database), Timeout: config.Timeout}
	return p
}

func (p *pool) base() *pool { return p }

// queue suits a server, which works for as many clients at once as the pool has connections.
func (p *pool) queue() records.Queue { return records.QueueAt(p.gate) }

// close does not wait long, because a statement can't be closed while an overdue write is using it.
func (p *pool) close() error {
	p.guard.Relay.Close()
	closed := make(chan error, 1)
	go func() { closed <- p.statements.close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(p.config.Timeout):
		return errors.New("sqlstore: closed with a write that the database has not answered")
	}
}

// size is the pool's own limit, without what setAside has added to it.
func (p *pool) size() int {
	limit := p.db.Stats().MaxOpenConnections
	switch {
	case limit == 0:
		return p.mostAtOnce
	case p.onServer:
		return limit - p.gate.Overdue()
	}
	return limit
}

var resizing sync.Mutex

// setAside is an [admission.SetAside]. A connection can't be taken out of a
// [sql.DB], so the pool's limit is raised by one for as long as it is stuck.
func (p *pool) setAside() (ended func()) {
	resize := func(by int) {
		resizing.Lock()
		defer resizing.Unlock()
		if limit := p.db.Stats().MaxOpenConnections; limit > 0 && p.onServer {
			p.db.SetMaxOpenConns(max(limit+by, 1))
		}
	}
	resize(+1)
	return func() { resize(-1) }
}

func (p *pool) on(db DB) querier { return querier{&p.statements, db} }

func (p *pool) prepare(ctx context.Context, queries ...string) error {
	return p.statements.prepare(ctx, p.db, append(p.sql.Frequent(), queries...)...)
}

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
		_ = t.Rollback(ctx) // err says more.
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
