package pgxstore

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/backend"
	"github.com/idemgen/idemgen/runtime/store/internal/postgres"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

var isolationLevels = map[idem.Isolation]pgx.TxIsoLevel{
	idem.IsolationReadCommitted:  pgx.ReadCommitted,
	idem.IsolationRepeatableRead: pgx.RepeatableRead,
	idem.IsolationSerializable:   pgx.Serializable,
}

// The statuses of a session, as PostgreSQL reports them after each statement.
const (
	statusIdle   = 'I'
	statusFailed = 'E'
)

var errBusy = errors.New("pgxstore: the connection is busy with a statement, or with results that were not closed")

// A transaction holds a claim. It implements [idem.Tx].
type transaction struct {
	engine *engine
	id     idem.RecordID
	token  int64
	conn   *pgxpool.Conn
	pg     *pgconn.PgConn
	raw    pgx.Tx

	mu         sync.Mutex
	ended      error // why statements fail; nil while the transaction is open
	busy       bool  // the handler is using the connection
	exposed    bool  // the handler can use the connection without the guard
	irregular  bool  // some statement may have ended the transaction and begun another
	conflicted bool
	savepoints int
}

func (e *engine) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	t, err := e.newTransaction(ctx)
	if err != nil {
		return nil, idem.Record{}, err
	}
	t.id, t.token = claim.ID, claim.Token

	var record idem.Record
	claimed, err := t.begin(ctx, claim.Isolation, e.sql.Claim, e.sql.ClaimArgs(claim)...)
	if err == nil {
		if claimed == 1 {
			return t, idem.Record{}, nil
		}
		record, err = t.readInstead(ctx)
	}
	t.release(ctx)
	return nil, record, err
}

func (e *engine) newTransaction(ctx context.Context) (*transaction, error) {
	conn, err := e.acquireToWrite(ctx)
	if err != nil {
		return nil, err
	}
	return &transaction{engine: e, conn: conn, pg: conn.Conn().PgConn()}, nil
}

// begin sends BEGIN, the first statement and the savepoint in one round trip.
func (t *transaction) begin(ctx context.Context, isolation idem.Isolation, first string, args ...any) (affected int64, err error) {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 3)}
	batch.BeginTx(pgx.TxOptions{IsoLevel: isolationLevels[isolation]})
	batch.Queue(first, args...).Exec(func(tag pgconn.CommandTag) error {
		affected = tag.RowsAffected()
		return nil
	})
	batch.Queue(records.Savepoint)
	results := t.conn.SendBatch(ctx, batch)
	t.raw = results.Tx()
	err = results.Close()
	return affected, err
}

// readInstead rolls back and reads what was in the claim's way, which the
// transaction's own snapshot might not show.
func (t *transaction) readInstead(ctx context.Context) (record idem.Record, err error) {
	var batch pgx.Batch
	batch.Queue("ROLLBACK")
	batch.Queue(t.engine.sql.Read, records.IDArgs(t.id)...).QueryRow(func(row pgx.Row) (err error) {
		record, err = records.ReadRecord(t.id, row)
		return err
	})
	err = t.conn.SendBatch(ctx, &batch).Close()
	return record, err
}

// Context implements [idem.Tx].
func (t *transaction) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{t.engine.pool}, t)
}

// Commit implements [idem.Tx].
func (t *transaction) Commit(ctx context.Context, commit idem.Commit) error {
	return t.commit(ctx, commit.Discard, []backend.Statement{{SQL: t.engine.sql.Finish, Args: records.FinishArgs(t.id, t.token, commit.Reply)}})
}

func (t *transaction) commit(ctx context.Context, discard bool, last []backend.Statement) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy {
		t.abort(ctx, records.Refused(errBusy, "a handler must close its rows and batches before it returns"))
	}
	if t.ended != nil {
		return t.engine.sql.ExplainCommit(t.ended)
	}
	t.ended = pgx.ErrTxClosed
	ctx, cancel := t.engine.detach(ctx)
	defer cancel()
	defer t.conn.Release()
	err := t.engine.gate.Await(ctx, t.engine.setAside(t.conn), func(ctx context.Context) error {
		defer t.rollBackIfOpen(ctx)
		return t.finish(ctx, discard, last)
	})
	t.conflicted = postgres.IsConflict(err)
	return t.engine.sql.ExplainCommit(err)
}

// finish sends the last statements and COMMIT in one round trip.
func (t *transaction) finish(ctx context.Context, discard bool, last []backend.Statement) error {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, 3)}
	// Either savepoint statement fails if this is not the transaction that marked it.
	switch status := t.pg.TxStatus(); {
	case status == statusIdle:
		return records.ErrEndedByHandler
	case discard && status == statusFailed: // where the batch could not be prepared
		if _, err := t.raw.Exec(ctx, records.RollbackToSavepoint); err != nil {
			return err
		}
	case discard:
		batch.Queue(records.RollbackToSavepoint)
	case t.irregular || t.exposed:
		batch.Queue(records.ReleaseSavepoint)
	}
	queue(batch, last)
	if !t.exposed {
		batch.Queue("COMMIT")
	}
	if err := t.raw.SendBatch(ctx, batch).Close(); err != nil || !t.exposed {
		return err
	}
	return t.raw.Commit(ctx) // after a batched COMMIT, raw would go on taking statements
}

// Rollback implements [idem.Tx].
func (t *transaction) Rollback(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.abort(ctx, nil)
	return nil
}

// Conflicted implements [idem.Tx].
func (t *transaction) Conflicted(err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.conflicted || postgres.IsConflict(err)
}

// abort ends the transaction if it is open. It needs mu.
func (t *transaction) abort(ctx context.Context, cause error) {
	if t.ended != nil {
		return
	}
	t.ended = pgx.ErrTxClosed
	if cause != nil {
		t.ended = fmt.Errorf("%w: %w", pgx.ErrTxClosed, cause)
	}
	ctx, cancel := t.engine.detach(ctx)
	defer cancel()
	if !t.busy && !t.exposed {
		t.release(ctx)
		return
	}
	// The handler may be inside pgx, where only these calls are safe beside it.
	// The server rolls back when the socket closes, once its statement is cancelled.
	socket := t.conn.Hijack().PgConn().Conn()
	_ = t.pg.CancelRequest(ctx)
	_ = socket.Close()
}

func (t *transaction) release(ctx context.Context) {
	t.rollBackIfOpen(ctx)
	t.conn.Release()
}

// rollBackIfOpen needs no error: the pool closes a connection that is still in a transaction.
func (t *transaction) rollBackIfOpen(ctx context.Context) {
	if t.pg.TxStatus() != statusIdle {
		_ = t.raw.Rollback(ctx)
	}
}

// enter reserves the connection for the handler, until leave.
func (t *transaction) enter(plain bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil && t.busy {
		return errBusy
	}
	t.checkOpen()
	if t.ended == nil {
		t.busy, t.irregular = true, t.irregular || !plain
	}
	return t.ended
}

// leave learns from a statement's error, which the handler may go on to ignore.
func (t *transaction) leave(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.busy = false
	if t.ended == nil && postgres.IsConflict(err) {
		t.conflicted = true
		t.abort(context.Background(), err)
	}
}

func (t *transaction) checkOpen() {
	if t.ended == nil && t.pg.TxStatus() == statusIdle {
		t.abort(context.Background(), records.ErrEndedByHandler)
	}
}
