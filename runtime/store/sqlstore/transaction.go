package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

var isolationLevels = map[idem.Isolation]sql.IsolationLevel{
	idem.IsolationReadCommitted:  sql.LevelReadCommitted,
	idem.IsolationRepeatableRead: sql.LevelRepeatableRead,
	idem.IsolationSerializable:   sql.LevelSerializable,
}

// A transaction holds a claim. It implements [idem.Tx].
type transaction struct {
	store *Store
	claim idem.Claim
	conn  *sql.Conn
	raw   *sql.Tx
	own   session

	kill       context.CancelFunc // makes database/sql roll back
	running    context.Context    // of the handler's statements
	interrupt  context.CancelFunc // ends running
	conflicted atomic.Bool
	relay      func() *sql.DB

	mu        sync.Mutex // held for each statement, and guards what follows
	ended     error      // why statements fail; nil while the transaction is open
	inDoubt   bool       // the last statement may have ended the transaction
	irregular bool       // some statement may have ended it and begun another
	contained bool       // the handler has the raw transaction
	tuned     bool       // the connection has settings for the engine to restore
	openRows  map[*sql.Rows]struct{}
}

// begin tries once to write a claim in a new transaction, as [records.Table.Begin] asks.
func (s *Store) begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	if record, err := s.pool.writers.enterFor(ctx, s.table, claim.ID, true); err != nil || record.State != idem.StateAbsent {
		return nil, record, err
	}
	t := &transaction{store: s, claim: claim}
	if err := t.open(ctx); err != nil {
		s.pool.writers.release(s.table, claim.ID)
		return nil, idem.Record{}, err
	}
	if claimed, err := s.engine.claim(ctx, t); !claimed {
		// Only outside this transaction is the winner's row sure to be visible.
		return nil, idem.Record{}, cmp.Or(err, t.conclude(ctx, t.rollback))
	}
	return t, records.Written(claim), nil
}

func (t *transaction) open(ctx context.Context) (err error) {
	pool := t.store.pool
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, kill)()

	// As DB.BeginTx does, pass over connections that died in the pool.
	for range pool.db.Stats().Idle + 1 {
		if t.conn, err = pool.db.Conn(ctx); err != nil {
			break
		}
		if t.raw, err = t.conn.BeginTx(life, pool.txOptions(isolationLevels[t.claim.Isolation])); err == nil {
			t.own, t.kill, t.relay = session{pool, t.raw}, kill, sync.OnceValue(t.openRelay)
			t.running, t.interrupt = context.WithCancel(context.Background())
			return nil
		}
		_ = t.conn.Close() // err says more
		if !errors.Is(err, driver.ErrBadConn) {
			break
		}
	}
	kill()
	return cmp.Or(ctx.Err(), err)
}

// Context implements [idem.Tx].
func (t *transaction) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{t.store.pool.db}, t)
}

// Commit implements [idem.Tx].
func (t *transaction) Commit(ctx context.Context, commit idem.Commit) error {
	ctx, cancel := t.store.table.Detach(ctx)
	defer cancel()
	return t.conclude(ctx, func() error {
		if err := t.record(ctx, commit); err != nil {
			t.note(err)
			t.abort(err)
			return err
		}
		return t.end(t.raw.Commit, nil)
	})
}

func (t *transaction) record(ctx context.Context, commit idem.Commit) (err error) {
	for rows := range t.openRows { // left open by the handler, they keep the connection busy
		t.note(cmp.Or(rows.Close(), rows.Err()))
	}
	if err := t.checkOpen(); err != nil {
		return err
	}
	// Either statement fails if this is not the transaction that marked the savepoint.
	if commit.Discard {
		_, err = t.own.Exec(ctx, records.RollbackToSavepoint)
	} else if t.irregular || t.contained {
		_, err = t.own.Exec(ctx, records.ReleaseSavepoint)
	}
	if err != nil {
		return err
	}
	return t.store.engine.finish(ctx, t, commit.Reply)
}

// Rollback implements [idem.Tx].
func (t *transaction) Rollback(ctx context.Context) error {
	ctx, cancel := t.store.table.Detach(ctx)
	defer cancel()
	t.interrupt()
	// A statement on the raw transaction cannot be interrupted, and may keep this waiting.
	return within(ctx, func() error { return t.conclude(ctx, t.rollback) })
}

func (t *transaction) rollback() error {
	t.abort(nil)
	return nil
}

// conclude runs the transaction's last step, and abandons it if ctx ends first.
func (t *transaction) conclude(ctx context.Context, step func() error) error {
	locked := func() error {
		defer context.AfterFunc(ctx, func() {
			t.interrupt()
			t.kill()
		})()
		t.mu.Lock()
		defer t.mu.Unlock()
		return step()
	}
	if t.store.pool.deaf {
		return within(ctx, locked)
	}
	return locked()
}

// Conflicted implements [idem.Tx].
func (t *transaction) Conflicted(err error) bool {
	return t.conflicted.Load() || t.store.engine.conflict(err)
}

// abort rolls back. That cannot fail, as end closes a connection that it is unsure of.
func (t *transaction) abort(cause error) {
	_ = t.end(t.raw.Rollback, cause)
}

// end finishes the transaction, once, and gives up all that it holds.
func (t *transaction) end(finish func() error, cause error) error {
	if t.ended != nil {
		return t.ended
	}
	t.ended = sql.ErrTxDone
	if cause != nil {
		t.ended = fmt.Errorf("%w: %w", sql.ErrTxDone, cause)
	}
	t.interrupt()
	err := finish()
	if err != nil && !t.store.engine.conflict(err) || t.restore() != nil {
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
	}
	_ = t.conn.Close() // fails only if closed already
	t.kill()
	t.store.pool.writers.release(t.store.table, t.claim.ID)
	return err
}

func (t *transaction) restore() error {
	if !t.tuned {
		return nil
	}
	ctx, cancel := t.store.table.Detach(context.Background())
	defer cancel()
	return t.store.engine.restore(ctx, t)
}
