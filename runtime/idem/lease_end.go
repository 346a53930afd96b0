package idem

// This file writes a lease's last word: an answer, or that the attempt gave up or
// never started. To lose that write could repeat an effect, so it is retried.

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/reply"
	"github.com/idemgen/idemgen/runtime/internal/seam"
)

const (
	// longestWaitInRequest is how long a caller is kept waiting for the last write.
	// After that the caller is told "unavailable", and the retries go on without it.
	longestWaitInRequest = 10 * time.Second

	// longestRetry keeps an answer that the store will never take from staying in memory.
	longestRetry = time.Hour

	// maxLateReleases bounds the background retries of release. In an outage every
	// call fails, but only those that were on their way when it began wrote a claim.
	maxLateReleases = 256

	// unstartedToken marks a lapsed record under which no handler has ever run.
	// A server that does not know the mark sees an ordinary lapsed lease, which is safe.
	unstartedToken = reply.UnstartedToken
)

func neverStarted(record Record) bool {
	return record.State == StateLapsed && record.Token == unstartedToken
}

func (c *serverCall) recordLeased(ctx context.Context, answer reply.Reply) Response {
	record, err := c.endLease(ctx, c.lastUpdate(StateAnswered, c.claim.Token, answer.Encode()))
	if err != nil {
		return c.fail(ctx, ErrUnavailable, "idem: the handler finished, but its answer is not recorded yet; still trying", err)
	}
	if record.Token != c.claim.Token {
		return c.answerDuplicate(ctx, record)
	}
	return c.replay(ctx, record)
}

// giveUpLease ends an attempt that has no answer. The record stays, to remember
// that an attempt ran. If every attempt has only turned its caller away, as with a 401,
// the record is marked as one that needs no operator.
func (c *serverCall) giveUpLease(ctx context.Context, cause error, unfinishedBefore bool) Response {
	var response Response
	token := reply.NewToken() // The token changes, or a late renewal would take the lease back.

	if refusal, ok := cause.(*finalError); ok { //nolint:errorlint // run returns it unwrapped.
		response.Problem = refusal.Problem
		if refusal.Status < 500 && !unfinishedBefore {
			token = reply.NewRefusedToken()
		}
	} else {
		response = c.fail(ctx, ErrInternal, "idem: handler failed", cause)
	}
	update := c.lastUpdate(StateLapsed, token, nil)
	if !c.mayRerun() || errors.Is(cause, seam.ErrUnrecordable) {
		update = c.lastUpdate(StateIndeterminate, c.claim.Token, nil)
	}
	record, err := c.endLease(ctx, update)
	if err != nil {
		c.log(ctx, slog.LevelWarn, "idem: the lease is not given up yet; still trying", err)
	} else if record.State == StateIndeterminate {
		return c.replay(ctx, record)
	}
	return response
}

// release gives back a claim that the store may have written, though the handler
// did not start. Left to lapse, it would count as a run that did not finish.
func (c *serverCall) release(ctx context.Context, ranBefore bool, cause error) {
	update := c.lastUpdate(StateLapsed, unstartedToken, nil)
	if ranBefore {
		update.Token = reply.NewToken()
	}
	write := c.newLastWrite(update)
	// One try at once frees the key for the caller's retry. After a timeout it would only double the wait.
	if !errors.Is(cause, context.DeadlineExceeded) {
		if _, err := write.retryFor(ctx, 0); err == nil {
			return
		}
	}
	if c.lateReleases.Add(1) > maxLateReleases {
		c.lateReleases.Add(-1)
		return
	}
	c.inFlight.detach(func() {
		defer c.lateReleases.Add(-1)
		_, _ = write.retryFor(ctx, min(c.claim.Keep, longestRetry)) // The claim's own failure has been logged.
	})
}

// lastUpdate matches the record only while this attempt still holds it.
func (c *serverCall) lastUpdate(state State, token int64, encodedReply []byte) Update {
	update := Update{Write: c.claim.Write, IfToken: c.claim.Token, IfState: StateRunning}
	update.State, update.Token, update.Lease, update.Reply = state, token, 0, encodedReply
	return update
}

// endLease returns the record as it is after the update. If it fails, the update
// is still being retried in the background. A lease that has lapsed does not stop
// that: the update can succeed until another attempt takes the record.
func (c *serverCall) endLease(ctx context.Context, update Update) (Record, error) {
	write := c.newLastWrite(update)
	record, err := write.retryFor(ctx, min(c.claim.Lease, longestWaitInRequest))
	if err != nil {
		late := *write // With this copy, a write that succeeds needs no allocation.
		c.inFlight.detach(func() {
			if _, err := late.retryFor(ctx, min(c.claim.Keep, longestRetry)); err != nil {
				c.log(ctx, slog.LevelError, "idem: gave up recording the end of a call", err)
			}
		})
	}
	return record, err
}

// A lastWrite is an update that is being retried.
type lastWrite struct {
	call   *serverCall
	update Update
	began  time.Time
	due    time.Time // of the next try
}

func (c *serverCall) newLastWrite(update Update) *lastWrite {
	return &lastWrite{call: c, update: update, began: time.Now()}
}

var errClaimUncommitted = errors.New("the claim has not committed yet")

// retryFor tries at least once, and then until the given time has passed since the very first try.
func (w *lastWrite) retryFor(ctx context.Context, limit time.Duration) (Record, error) {
	for {
		time.Sleep(time.Until(w.due))
		// The pause stays short, to reach a store that has come back before a caller's retry
		// does. It counts from the start of a try, so one that waited in a queue rejoins it at once.
		w.due = time.Now().Add(min(10*time.Millisecond+time.Since(w.began)/16, time.Second))
		record, err := w.try(ctx)
		if err == nil || time.Since(w.began) >= limit {
			return record, err
		}
	}
}

func (w *lastWrite) try(ctx context.Context) (Record, error) {
	record, err := w.call.update(ctx, w.update)
	stillLeased := record.Token == w.update.IfToken && (record.State == StateRunning || record.State == StateLapsed)
	switch {
	case err != nil:
		return Record{}, err
	case !w.call.executed && (record.State == StateHeld || stillLeased):
		return Record{}, errClaimUncommitted // The update came too early to match the claim that it releases.
	case w.update.State == StateAnswered && record.Token != w.update.Token:
		w.call.log(ctx, slog.LevelError, "idem: the handler finished, but its answer is not recorded", errLeaseLost)
	case w.update.State == StateAnswered && record.State == StateAnswered:
		w.call.answerRecorded(ctx)
	}
	return record, nil
}
