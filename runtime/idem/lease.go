package idem

// This file claims a key under a lease, and keeps the lease while the handler runs.

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reply"
)

var errLeaseLost = errors.New("idem: the lease was lost, and another attempt may be running")

// serveLeased needs a ctx that is never cancelled, so that a caller who leaves
// does not abandon a claim midway.
func (c *serverCall) serveLeased(ctx context.Context) Response {
	c.claim.State, c.claim.Lease = StateRunning, c.method.dedupe.Lease
	asked := time.Now()
	record, err := c.store.Insert(ctx, c.claim)
	ranBefore, unfinishedBefore := false, false
	if err == nil && c.canTakeOver(record) {
		asked, ranBefore = time.Now(), !neverStarted(record)
		unfinishedBefore = ranBefore && !reply.IsRefusedToken(record.Token)
		record, err = c.update(ctx, Update{Write: c.claim.Write, IfToken: record.Token, IfState: StateLapsed})
	}
	if err == nil && record.Token == c.claim.Token && time.Since(asked) > c.claim.Lease/3 {
		// The claim waited for the store, so there is no telling how much of its lease is left.
		asked = time.Now()
		if record, err = c.renew(ctx); turnedAway(err) || err == nil && time.Since(asked) >= c.claim.Lease {
			err = errors.New("the store is too slow to grant a lease before it ends")
		}
	}
	if err != nil {
		if !turnedAway(err) {
			c.release(ctx, ranBefore, err)
		}
		return c.storeFailed(ctx, err)
	}
	if record.Token != c.claim.Token {
		return c.answerDuplicate(ctx, record)
	}

	answer, err := c.runLeased(ctx, asked)
	if err != nil {
		return c.giveUpLease(ctx, err, unfinishedBefore)
	}
	if ranBefore && answer.Failed() {
		answer.Kind = reply.FailureInDoubt
	}
	return c.recordLeased(ctx, answer)
}

func (c *serverCall) mayRerun() bool {
	return c.method.dedupe.Mode == ModeLease && !c.method.dedupe.NoRerun
}

// mayRunAfter reports whether the method may run under a record whose lease has lapsed.
func (c *serverCall) mayRunAfter(lapsed Record) bool {
	return c.mayRerun() || c.method.dedupe.Mode == ModeLease && neverStarted(lapsed)
}

func (c *serverCall) canTakeOver(record Record) bool {
	return record.State == StateLapsed && record.Token != c.claim.Token &&
		c.mayRunAfter(record) && bytes.Equal(record.Fingerprint, c.claim.Fingerprint)
}

// runLeased runs the handler under a lease that was asked for at the given time.
func (c *serverCall) runLeased(ctx context.Context, asked time.Time) (reply.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.method.dedupe.HandlerTimeout)
	defer cancel()
	leased, lose := context.WithCancelCause(ctx)
	defer lose(nil)

	renewal := time.AfterFunc(c.claim.Lease/3-time.Since(asked), func() { c.keepRenewing(leased, asked, lose) })
	defer renewal.Stop()
	return c.run(leased, ModeLease)
}

// keepRenewing renews until ctx ends. A renewal still on its way then does no harm,
// since it matches only a record that is unanswered.
func (c *serverCall) keepRenewing(ctx context.Context, firstAsked time.Time, lose context.CancelCauseFunc) {
	// The timer starts from when the lease was requested, not granted, so that the
	// handler is cancelled before another server can take over.
	lease := c.claim.Lease
	lapse := time.AfterFunc(lease-time.Since(firstAsked), func() { lose(errLeaseLost) })
	defer lapse.Stop()
	for ctx.Err() == nil {
		asked := time.Now()
		record, err := c.renew(context.WithoutCancel(ctx))
		pause := lease / 3
		switch {
		case ctx.Err() != nil:
		case err != nil:
			c.log(ctx, slog.LevelWarn, "idem: lease not renewed", err)
			pause = lease / 10
		case record.Token != c.claim.Token || record.State != StateRunning:
			lose(errLeaseLost)
		default:
			lapse.Reset(lease - time.Since(asked))
		}
		_ = sleep(ctx, pause-time.Since(asked))
	}
}

func (c *serverCall) renew(ctx context.Context) (Record, error) {
	return c.update(ctx, Update{Write: c.claim.Write, IfToken: c.claim.Token, IfState: StateRunning})
}

// seal makes a lapsed lease final. The new token shuts its holder out.
func (c *serverCall) seal(ctx context.Context, lapsed Record) Response {
	record, err := c.update(ctx, Update{
		Write:   Write{ID: c.claim.ID, State: StateIndeterminate, Token: c.claim.Token, Fingerprint: lapsed.Fingerprint, Keep: c.claim.Keep},
		IfToken: lapsed.Token, IfState: StateLapsed,
	})
	if err != nil {
		return c.storeFailed(ctx, err)
	}
	if len(record.Fingerprint) > 0 && !bytes.Equal(record.Fingerprint, lapsed.Fingerprint) {
		return inProgress() // The record was purged, and the key claimed anew, in the meantime.
	}
	return c.replay(ctx, record)
}

// update returns the record as it is afterwards. One that did not match is read,
// since a driver that resends may have been beaten by its own first copy.
func (c *serverCall) update(ctx context.Context, u Update) (Record, error) {
	matched, err := c.store.Update(ctx, u)
	switch {
	case err != nil:
		return Record{}, err
	case matched:
		return Record{ID: u.ID, State: u.State, Token: u.Token, Fingerprint: u.Fingerprint, Reply: u.Reply}, nil
	}
	record, err := c.store.Get(ctx, u.ID)
	if turnedAway(err) {
		// The update was tried, so this must not pass for a refusal of it.
		err = errors.New("the record could not be read after an update: " + err.Error())
	}
	return record, err
}
