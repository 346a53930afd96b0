package idem

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// WithResolve makes a client end its own doubt. When a call has used up its
// attempts on an outage, the client tries to resolve the key, so that the call
// ends with its recorded answer or with [ErrAborted], which is [Failed]. Resolving
// has as many attempts again, within the same deadline and retry budget.
//
// It applies only to a key that the call made itself, and never to a [ModeLease]
// method that can be rerun. A call that is not resolved stays [Unknown], and
// [Retryable] says whether to send it again under its key.
func WithResolve() ClientOption {
	return clientOption(func(c *Client) { c.resolves = true })
}

// mayResolve reports whether Resolve would tell the truth about this call, and
// take nothing from its caller. Whoever names a key means to use it again, and may
// have used it for other arguments. A lease that can be rerun would be sealed as
// indeterminate, where a later retry could finish it.
func (c *clientCall) mayResolve() bool {
	dedupe := c.method.dedupe
	rerunnable := dedupe.Mode == ModeLease && !dedupe.NoRerun
	return c.resolves && c.sent && !c.named && dedupe.Mode != ModeNone && !rerunnable
}

// resolve asks what became of a call that ended in an outage. Only a recorded
// answer takes the outage's place: a refusal of the Resolve says nothing of the call.
func (c *clientCall) resolve(ctx context.Context, outage *callError, firstSent time.Time) *callError {
	stop := c.pause(ctx, c.delay(c.policy.Attempts), true)
	if stop != nil {
		outage.cause = fmt.Errorf("%w; not resolved: %w", outage.cause, stop)
		return outage
	}
	c.req.Op, c.req.Body, c.req.Since = OpResolve, nil, firstSent
	answer, stop := c.retryUntilAnswered(ctx, outage)
	if problem := c.response.Problem; answer == nil || problem != nil && problem.Recorded {
		return answer
	}
	if stop == nil {
		stop = errors.New(answer.cause.Error()) // as text, so that its code is not taken for the call's
	}
	outage.cause = fmt.Errorf("%w; not resolved: %w", outage.cause, stop)
	return outage
}
