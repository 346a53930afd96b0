package idem

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/idemgen/idemgen/runtime/retry"
)

// A Client makes calls over a transport: one key and one encoding per call,
// however many attempts it takes. It is safe for concurrent use.
type Client struct {
	transport Transport
	policy    retry.Policy
	budget    *retry.Budget
	keys      KeySource
	observer  Observer
}

// NewClient returns a client for generated code to wrap.
func NewClient(transport Transport, opts ...ClientOption) *Client {
	c := &Client{transport: transport, budget: retry.NewBudget(200, 1)}
	for _, opt := range opts {
		opt.applyToClient(c)
	}
	return c
}

var errBudgetExhausted = errors.New("the retry budget is exhausted")

func (c *Client) exchange(ctx context.Context, d *declaration, req Request, info *CallInfo) ([]byte, error) {
	call := clientCall{Client: c, method: d, req: req, policy: retry.Default().With(d.retry).With(c.policy)}
	call.named = req.Key != "" || req.Op != OpCall
	failure := call.prepare(ctx)

	ctx, end := observe(ctx, c.observer, call.activity(ActivityCall))
	if failure == nil {
		failure = call.retryUntilAnswered(ctx)
	}
	*info = CallInfo{Key: call.req.Key, Replayed: call.response.Replayed, Attempts: call.requests}
	if failure != nil {
		end(Ending{Err: failure, Replayed: info.Replayed, BudgetExhausted: errors.Is(failure, errBudgetExhausted)})
		return nil, failure
	}
	end(Ending{Replayed: info.Replayed})
	return call.response.Body, nil
}

// A clientCall is one call on its way through its attempts.
type clientCall struct {
	*Client
	method *declaration
	policy retry.Policy
	req    Request
	named  bool // the key is the caller's, so it may have been used before

	requests int
	sent     bool // some byte may have left
	response Response
}

// prepare gives the call a valid key.
func (c *clientCall) prepare(ctx context.Context) *callError {
	dedupe := c.method.dedupe
	if dedupe.Mode == ModeNone {
		return nil
	}
	if c.req.Op == OpCall && c.policy.Deadline >= dedupe.TTL {
		return c.refuse(explain(ErrBadRequest, "the deadline of %s must be shorter than the ttl of %s, or a retry could outlive the record",
			c.policy.Deadline, dedupe.TTL))
	}
	if !c.named {
		key, err := c.newKey(ctx)
		if err != nil {
			return c.unanswered(fmt.Errorf("%w: no key could be made: %w", ErrNotSent, err))
		}
		c.req.Key = key
	}
	if problem := checkKey(c.req.Key); problem != nil {
		return c.refuse(problem)
	}
	return nil
}

func (c *clientCall) newKey(ctx context.Context) (string, error) {
	if c.keys == nil {
		return NewKey(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(c.policy.AttemptTimeout, c.policy.Deadline))
	defer cancel()
	return c.keys.NewKey(ctx)
}

func (c *clientCall) retryUntilAnswered(ctx context.Context) *callError {
	if err := ctx.Err(); err != nil {
		return c.unanswered(fmt.Errorf("%w: %w", ErrNotSent, err))
	}
	deadline := time.Now().Add(c.policy.Deadline)
	if callers, ok := ctx.Deadline(); ok && callers.Before(deadline) {
		deadline = callers
	}

	var failure *callError
	for failures, polls := 0, 0; ; {
		failure = c.attempt(ctx, deadline, failure)
		if failure == nil || !failure.retryable {
			return failure
		}

		// A call that is running is no outage, so waiting for it costs no attempt or budget.
		problem := c.response.Problem
		running := problem != nil && problem.Is(ErrInProgress)
		if running && c.req.Op == OpLookup {
			return failure
		}
		var wait time.Duration
		if running {
			polls++
			wait = c.policy.Delay(polls, c.jitter())
		} else {
			failures++
			wait = c.policy.Delay(failures, c.jitter())
		}
		if problem != nil {
			wait = max(wait, min(problem.RetryAfter, c.policy.MaxBackoff))
		}

		var stop error
		switch {
		case ctx.Err() != nil:
			stop = ctx.Err()
		case failures >= c.policy.Attempts:
			stop = fmt.Errorf("no attempt is left of %d", c.policy.Attempts)
		case wait >= time.Until(deadline):
			stop = context.DeadlineExceeded
		case !running && c.budget != nil && !c.budget.Spend():
			stop = errBudgetExhausted
		default:
			stop = sleep(ctx, wait)
		}
		if stop != nil {
			failure.cause = fmt.Errorf("%w; gave up: %w", failure.cause, stop)
			return failure
		}
	}
}

// attempt sends the request once, and returns how the call stands after that.
func (c *clientCall) attempt(ctx context.Context, deadline time.Time, previous *callError) *callError {
	ctx, cancel := context.WithTimeout(ctx, min(c.policy.AttemptTimeout, time.Until(deadline)))
	defer cancel()
	c.requests++
	if c.observer != nil {
		c.req.Header = map[string][]string{}
	}
	ctx, end := observe(ctx, c.observer, c.activity(ActivityAttempt))
	response, err := c.transport.RoundTrip(ctx, c.req)
	if err != nil {
		end(Ending{Err: err})
		c.response = Response{}
		if !errors.Is(err, ErrNotSent) {
			c.sent = true
		} else if c.sent {
			return previous // "not sent" would be untrue of the call
		}
		return c.unanswered(err)
	}
	end(Ending{Err: response.err(), Replayed: response.Replayed})
	c.sent, c.response = true, response

	var failure *callError
	if response.Problem != nil {
		failure = errorFromProblem(c.method, c.req.Key, response.Problem)
	}
	if c.budget != nil && (failure == nil || failure.declared != nil || response.Problem.Recorded) {
		c.budget.Refill()
	}
	return failure
}

func (c *clientCall) refuse(cause error) *callError {
	return refuseLocally(c.method, c.req.Key, c.named, cause)
}

// unanswered is the error of a call that has no response to go by.
func (c *clientCall) unanswered(cause error) *callError {
	failure := c.refuse(cause)
	if c.sent {
		failure.outcome = Unknown
	}
	failure.retryable = ProblemOf(cause) == nil || Retryable(cause)
	return failure
}

// jitter follows from the key, so that a seeded run repeats exactly.
func (c *clientCall) jitter() float64 {
	if c.req.Key == "" {
		return rand.Float64()
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(c.req.Key))
	return rand.New(rand.NewPCG(hash.Sum64(), uint64(c.requests))).Float64()
}

func (c *clientCall) activity(kind ActivityKind) Activity {
	activity := c.req.activity(kind)
	activity.Attempt = c.requests
	return activity
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
