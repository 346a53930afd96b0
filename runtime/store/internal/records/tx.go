package records

// This file is how a transaction ends with a failure, which is the same for every engine.
// Rolling back to a savepoint would keep the claim, but then every success would pay for
// that savepoint. So a failure rolls all back, and is written in a transaction of its own.

import (
	"context"
	"errors"
	"sync"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
	"github.com/idemgen/idemgen/runtime/store/internal/admission"
)

// A claimedTx implements [idemtype.Tx].
type claimedTx struct {
	sqldb.Tx
	table *Table
	claim idemtype.Claim
}

var errClaimLost = errors.New("another attempt took the key before the failure was recorded")

func (t *claimedTx) Commit(ctx context.Context, commit idemtype.Commit) error {
	if !commit.Discard {
		return t.table.sql.ExplainCommit(t.Tx.Commit(ctx, commit))
	}
	return t.table.sql.ExplainCommit(t.recordFailure(ctx, commit.Reply))
}

func (t *claimedTx) recordFailure(ctx context.Context, reply []byte) error {
	if err := t.CommitWith(ctx, true); err != nil {
		return err
	}
	answered := t.claim
	answered.State, answered.Reply = idemtype.StateAnswered, reply
	switch record, err := t.table.Insert(context.WithoutCancel(ctx), answered); {
	case err != nil:
		return err
	case record.Token != t.claim.Token:
		return errClaimLost
	case record.State != idemtype.StateAnswered:
		return ErrEndedByHandler // Only the handler can have committed the claim.
	}
	return nil
}

// Conflicted includes a claim that was lost. The rerun then finds the other attempt's record.
func (t *claimedTx) Conflicted(err error) bool {
	return errors.Is(err, errClaimLost) || t.Tx.Conflicted(err)
}

// An unclaimedTx implements [sqldb.Tx].
type unclaimedTx struct {
	sqldb.Tx
	table *Table
	slot  admission.Slot
	left  sync.Once
}

func (t *unclaimedTx) leave() { t.left.Do(t.slot.Leave) }

func (t *unclaimedTx) Commit(ctx context.Context, commit idemtype.Commit) error {
	return t.CommitWith(ctx, commit.Discard)
}

func (t *unclaimedTx) CommitWith(ctx context.Context, discard bool, last ...sqldb.Statement) error {
	defer t.leave()
	if !discard {
		return t.table.sql.ExplainCommit(t.Tx.CommitWith(ctx, false, last...))
	}
	if err := t.Tx.CommitWith(ctx, true); err != nil {
		return t.table.sql.ExplainCommit(err)
	}
	return t.table.attempt(context.WithoutCancel(ctx), func(ctx context.Context) error { return t.table.write(ctx, last) })
}

func (t *unclaimedTx) Rollback(ctx context.Context) error {
	defer t.leave()
	return t.Tx.Rollback(ctx)
}

// Conflicted includes a server that has become read-only. The rerun gets a new connection, which may lead to the new primary.
func (t *unclaimedTx) Conflicted(err error) bool {
	if t.table.sql.ReadOnly(err) && t.table.mayReconnect() {
		ctx, cancel := context.WithTimeout(context.Background(), t.table.timeout)
		defer cancel()
		t.table.engine.CloseIdle(ctx)
		return true
	}
	return t.Tx.Conflicted(err)
}
