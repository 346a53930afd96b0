package simulation

// This file gives memstore the two ways in which the SQL stores write a claim late.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

type lateClaims struct{ *memstore.Store }

// Begin holds no ID for a claim that comes last, which allows more than pgxstore's lock does.
// Sometimes it claims first, as a server with another setting would.
func (s lateClaims) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	p := processOf(ctx)
	first := claim
	claim.Last = claim.Last && p.dice("claim", time.Now()).IntN(4) > 0
	if claim.Last {
		first = idem.Claim{Write: idem.Write{ID: idem.RecordID{Key: fmt.Sprint("unclaimed ", time.Now().UnixNano())}}}
	}
	tx, record, err := s.Store.Begin(ctx, first)
	if tx == nil {
		return nil, record, err
	}
	return lateTx{tx, s.Store, p, claim}, record, err
}

type lateTx struct {
	idem.Tx
	store   *memstore.Store
	process *process
	claim   idem.Claim
}

func (t lateTx) Commit(ctx context.Context, commit idem.Commit) error {
	switch {
	case commit.Discard:
		_ = t.Rollback(ctx) // It can't fail.
		if err := t.process.step("between rollback and failure"); err != nil {
			return err
		}
		return t.claimAndCommit(ctx, "failure", commit, func() error { return nil })
	case t.claim.Last:
		defer func() { _ = t.Rollback(ctx) }()
		return t.claimAndCommit(ctx, "last claim", commit, func() error { return t.Tx.Commit(ctx, commit) })
	}
	return t.Tx.Commit(ctx, commit)
}

func (t lateTx) claimAndCommit(ctx context.Context, what string, commit idem.Commit, commitEffects func() error) error {
	key, _, err := t.store.Begin(ctx, t.claim)
	if key == nil {
		t.process.count(what + " loses its key")
		if t.process.flaw.ignoresLostKey {
			return commitEffects()
		}
		return errors.Join(errConflict, err)
	}
	if err := commitEffects(); err != nil {
		return errors.Join(err, key.Rollback(ctx))
	}
	return key.Commit(ctx, commit)
}
