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

// serveLeased serves a ModeLease call. It commits the claim, or takes over one whose lease
// has lapsed, then runs the handler, and then records the answer. ctx must never be
// cancelled, or a caller who leaves could abandon a claim midway.
func (c *serverCall) serveLeased(ctx context.Context) Response {
	c.claim.State, c.claim.Lease = StateRunning, c.method.dedupe.Lease
	asked := time.Now()
	record, err := c.store.Insert(ctx, c.claim)
	// ranBefore is set if an earlier attempt started the handler. unfinishedBefore is set
	// as well unless all such attempts only refused the request, as with a 401.
	ranBefore, unfinishedBefore := false, false
	if err == nil && c.canTakeOver(record) {
		asked, ranBefore = time.Now(), !neverStarted(record)
		unfinishedBefore = ranBefore && !reply.IsRefusedToken(record.Token)
		record, err = c.update(ctx, Update{Write: c.claim.Write, IfToken: record.Token, IfState: StateLapsed})
	}
	if err == nil && record.Token == c.claim.Token && time.Since(asked) > c.claim.Lease/3 {
		// The store was slow to answer, so much of the lease may be gone. Renew it before the handler starts.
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

// runLeased runs the handler, and keeps renewing its lease, which was requested at the time
// asked. The handler's context is cancelled if the lease is lost.
func (c *serverCall) runLeased(ctx context.Context, asked time.Time) (reply.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.method.dedupe.HandlerTimeout)
	defer cancel()
	leased, lose := context.WithCancelCause(ctx)
	defer lose(nil)

	renewal := time.AfterFunc(c.claim.Lease/3-time.Since(asked), func() { c.keepRenewing(leased, asked, lose) })
	defer renewal.Stop()
	return c.run(leased, ModeLease)
}

// keepRenewing renews the lease until ctx ends, and calls lose if it can't. A renewal that
// reaches the store late does no harm, since it matches only a record that has no answer.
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

// seal turns a record whose lease has lapsed into an indeterminate one, so that the call
// never runs again. It writes a new token, so the attempt that held the lease can no longer
// record an answer.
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

// update applies u, and returns the record as it is afterwards. If u did not match, it reads
// the record, because the update may have happened all the same: some drivers send a command
// twice, and then report only that the second copy matched nothing.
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
		// To our callers, "turned away" means that nothing was tried. But the update was, so keep only the text.
		err = errors.New("the record could not be read after an update: " + err.Error())
	}
	return record, err
}
