package journal

// This file implements [Runs] in SQL.

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

func (d *database) Accept(ctx context.Context, claim idemtype.Claim, call Call, hold time.Duration) (idemtype.Record, error) {
	return d.accept(ctx, sqldb.Ordinary, claim, call, hold)
}

func (d *database) accept(ctx context.Context, priority sqldb.Priority, claim idemtype.Claim, call Call, hold time.Duration) (idemtype.Record, error) {
	return d.db.Insert(ctx, priority, neverLapsing(claim), statement(d.sql.accept, insertArgs(call, call.acceptedFor(hold))...))
}

func (d *database) TakeOver(ctx context.Context, run Call) (steps []Step, err error) {
	err = d.transact(ctx, sqldb.Begun, func(ctx context.Context, tx sqldb.Querier) ([]sqldb.Statement, error) {
		if _, err := tx.Exec(ctx, d.sql.moveFence, fenceArgs(run)...); err != nil {
			return nil, err
		}
		// The lease is checked under the record's lock, so that a worker that was paused
		// after its claim can't take the call back from an operator or a later run.
		var token int64
		if err := tx.Query(ctx, func(row sqldb.Row) error { return row.Scan(&token) }, d.sql.readToken, run.ID); err != nil {
			return nil, err
		}
		if token != run.Token {
			return nil, ErrLost
		}
		steps, err = d.readSteps(ctx, tx, run.ID)
		return nil, err
	})
	return steps, err
}

func (d *database) Record(ctx context.Context, run Call, step Step) error {
	return lostIfNoMatch(d.db.Write(ctx, sqldb.Begun, mustMatch(d.sql.recordStep, stepArgs(run, step)...)))
}

func (d *database) Answer(ctx context.Context, run Call, reply []byte) error {
	return d.write(ctx, d.answerStatements(run, reply)...)
}

func (d *database) answerStatements(run Call, reply []byte) []sqldb.Statement {
	return []sqldb.Statement{
		mustMatch(d.sql.answerRecord, fenceArgs(run, reply, delayArg(run.Keep))...),
		statement(d.sql.deleteSteps, run.ID),
		statement(d.sql.deleteCall, run.ID),
	}
}

func (d *database) Begin(ctx context.Context, priority sqldb.Priority, isolation idemtype.Isolation, timeout time.Duration) (Tx, error) {
	tx, err := d.db.Begin(ctx, priority, isolation, timeout)
	if err != nil {
		return nil, err
	}
	return databaseTx{tx, d.sql}, nil
}

type databaseTx struct {
	sqldb.Tx
	sql *statements
}

func (t databaseTx) CommitStep(ctx context.Context, run Call, step Step, discard bool) error {
	add := mustMatch(t.sql.addStep, stepArgs(run, step)...)
	add.FailsItself = t.sql.SharesCommits
	return lostIfNoMatch(t.CommitWith(ctx, discard, add))
}

func (t databaseTx) CommitRemoval(ctx context.Context, run Call) error {
	handled := Call{Record: run.HandledRecord(), Token: run.Token}
	return lostIfNoMatch(t.CommitWith(ctx, false, t.sql.onIndexes(
		mustMatch(t.sql.remove, run.ID, run.Token),
		statement(t.sql.noteHandled, fenceArgs(handled, run.Fingerprint, handledReply, delayArg(run.Keep))...))...))
}
