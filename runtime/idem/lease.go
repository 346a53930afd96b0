package idem

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/retry"
)

var errLeaseLost = errors.New("idem: the lease was lost, and another attempt may be running")

// recordRetries rides out a blip in the store after a handler has had its effect.
var recordRetries = retry.Policy{Attempts: 3, Backoff: 50 * time.Millisecond, MaxBackoff: time.Second}

// serveLeased needs a ctx that is never cancelled: a claim abandoned midway would
// count as an attempt that ran.
func (c *serverCall) serveLeased(ctx context.Context) Response {
	c.claim.State, c.claim.Lease = StateRunning, c.method.dedupe.Lease
	asked := time.Now()
	record, err := c.store.Insert(ctx, c.claim)
	takeover := err == nil && record.State == StateLapsed && record.Token != c.claim.Token &&
		c.mayTakeOver() && bytes.Equal(record.Fingerprint, c.claim.Fingerprint)
	if takeover {
		asked = time.Now()
		record, err = c.update(ctx, Update{Write: c.claim.Write, IfToken: record.Token, IfState: StateLapsed})
	}
	if err != nil {
		return c.storeFailed(ctx, err)
	}
	if record.Token != c.claim.Token {
		return c.answerDuplicate(ctx, record)
	}

	answer, err := c.runLeased(ctx, asked)
	if err != nil {
		return c.giveUpLease(ctx, err)
	}
	if takeover && answer.Failed() {
		answer.Kind = reply.FailureInDoubt
	}
	record, err = c.endLease(ctx, StateAnswered, answer.Encode())
	if err != nil {
		return c.fail(ctx, ErrUnavailable, "idem: the handler finished, but its answer may not be recorded", err)
	}
	if record.Token != c.claim.Token {
		c.log(ctx, slog.LevelError, "idem: the handler finished, but its answer is not recorded", errLeaseLost)
		return c.answerDuplicate(ctx, record)
	}
	return c.replay(ctx, record)
}

func (c *serverCall) mayTakeOver() bool {
	return c.method.dedupe.Mode == ModeLease && !c.method.dedupe.NoRerun
}

// runLeased runs the handler under a lease that was asked for at the given time.
func (c *serverCall) runLeased(ctx context.Context, asked time.Time) (reply.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.method.dedupe.HandlerTimeout)
	defer cancel()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)

	// Counted from the asking, the lease ends here no later than in the store.
	lease := c.claim.Lease
	lapse := time.AfterFunc(lease-time.Since(asked), func() { lose(errLeaseLost) })
	defer lapse.Stop()
	renewal := time.AfterFunc(lease/3-time.Since(asked), func() { c.renewLease(ctx, lapse, lose) })
	defer renewal.Stop()

	if time.Since(asked) >= lease {
		return reply.Reply{}, errLeaseLost
	}
	return c.run(ctx, ModeLease)
}

// renewLease renews until ctx ends. A renewal still on its way then does no harm,
// since it matches only a record that is unanswered.
func (c *serverCall) renewLease(ctx context.Context, lapse *time.Timer, lose context.CancelCauseFunc) {
	lease := c.claim.Lease
	for ctx.Err() == nil {
		asked := time.Now()
		record, err := c.update(context.WithoutCancel(ctx), Update{Write: c.claim.Write, IfToken: c.claim.Token, IfState: StateRunning})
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

// giveUpLease ends an attempt that has no answer. The record stays, to remember
// that an attempt ran.
func (c *serverCall) giveUpLease(ctx context.Context, cause error) Response {
	response := c.fail(ctx, ErrInternal, "idem: handler failed", cause)
	state := StateLapsed
	if !c.mayTakeOver() || errors.Is(cause, errUnrecordable) {
		state = StateIndeterminate
	}
	record, err := c.endLease(ctx, state, nil)
	if err != nil {
		c.log(ctx, slog.LevelWarn, "idem: lease left to lapse", err)
	} else if record.State == StateIndeterminate {
		return c.replay(ctx, record)
	}
	return response
}

// endLease writes the attempt's last word, if it still holds the record.
func (c *serverCall) endLease(ctx context.Context, state State, encodedReply []byte) (Record, error) {
	update := Update{Write: c.claim.Write, IfToken: c.claim.Token, IfState: StateRunning}
	update.State, update.Lease, update.Reply = state, 0, encodedReply
	if state == StateLapsed {
		update.Token = reply.NewToken() // or a late renewal would take the lease back
	}
	for attempt := 1; ; attempt++ {
		record, err := c.update(ctx, update)
		if err == nil || attempt == recordRetries.Attempts {
			return record, err
		}
		time.Sleep(recordRetries.Delay(attempt, 0))
	}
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
		return inProgress() // purged and claimed anew meanwhile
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
	return c.store.Get(ctx, u.ID)
}
