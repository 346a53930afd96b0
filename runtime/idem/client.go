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
	resolves  bool
}

// NewClient returns a client for generated code to wrap.
func NewClient(transport Transport, opts ...ClientOption) *Client {
	c := &Client{transport: transport, budget: retry.NewBudget(200, 1)}
	for _, opt := range opts {
		opt.applyToClient(c)
	}
	return c
}

// These are reasons to stop retrying.
var (
	errNoAttemptLeft   = errors.New("no attempt is left")
	errBudgetExhausted = errors.New("the retry budget is exhausted")
	errRetryForbidden  = errors.New("the server asked not to be retried")
)

func (c *Client) exchange(ctx context.Context, d *declaration, req Request, info *CallInfo) ([]byte, error) {
	call := clientCall{Client: c, method: d, req: req, policy: retry.Default().With(d.retry).With(c.policy)}
	call.keyFromCaller = req.Key != "" || req.Op != OpCall
	failure := call.prepare(ctx)

	ctx, end := observe(ctx, c.observer, call.activity(ActivityCall))
	if failure == nil {
		failure = call.send(ctx)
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

	// keyFromCaller is set if the client did not make the key, which may then have been used before.
	keyFromCaller bool

	deadline    time.Time
	requests    int
	mayHaveSent bool // It is set once any part of a request may have left this process.
	response    Response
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
	if !c.keyFromCaller {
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

// send makes the call's attempts, and then resolves it if [WithResolve] applies.
func (c *clientCall) send(ctx context.Context) *callError {
	if err := ctx.Err(); err != nil {
		return c.unanswered(fmt.Errorf("%w: %w", ErrNotSent, err))
	}
	began := time.Now()
	c.deadline = began.Add(c.policy.Deadline)
	if callers, ok := ctx.Deadline(); ok && callers.Before(c.deadline) {
		c.deadline = callers
	}
	failure, stop := c.retryUntilAnswered(ctx, nil)
	if errors.Is(stop, errNoAttemptLeft) && c.mayResolve() {
		return c.resolve(ctx, failure.gaveUp(stop), began)
	}
	return failure.gaveUp(stop)
}

// retryUntilAnswered makes attempts until one gets a final answer, and returns the call's error,
// which is nil on success. If it had to stop while another attempt might have helped, stop says
// why. The argument failure is the call's error so far, if there have been attempts before.
func (c *clientCall) retryUntilAnswered(ctx context.Context, failure *callError) (_ *callError, stop error) {
	for failures, polls := 0, 0; ; {
		failure = c.attempt(ctx, failure)
		if failure == nil || !failure.retryable {
			return failure, nil
		}

		// A call that is running is no outage, so waiting for it costs no attempt or budget.
		problem := c.response.Problem
		running := problem != nil && problem.Is(ErrInProgress)
		if !running {
			failures++
		}
		switch {
		case running && c.req.Op == OpLookup:
			return failure, nil
		case ctx.Err() != nil:
			stop = ctx.Err()
		case problem != nil && problem.RetryAfter < 0:
			stop = errRetryForbidden
		case running:
			polls++
			stop = c.pause(ctx, c.delay(polls), false)
		case failures >= c.policy.Attempts:
			stop = fmt.Errorf("%w of %d", errNoAttemptLeft, c.policy.Attempts)
		default:
			stop = c.pause(ctx, c.delay(failures), true)
		}
		if stop != nil {
			return failure, stop
		}
	}
}

// delay returns the wait before retry number n, which the last response may lengthen.
func (c *clientCall) delay(n int) time.Duration {
	wait := c.policy.Delay(n, c.jitter())
	if problem := c.response.Problem; problem != nil {
		wait = max(wait, min(problem.RetryAfter, c.policy.MaxBackoff))
	}
	return wait
}

// pause waits before another request, or returns why there can be none.
func (c *clientCall) pause(ctx context.Context, wait time.Duration, costsBudget bool) error {
	switch {
	case wait >= time.Until(c.deadline):
		return context.DeadlineExceeded
	case costsBudget && c.budget != nil && !c.budget.Spend():
		return errBudgetExhausted
	}
	return sleep(ctx, wait)
}

// attempt sends the request once, and returns the call's error after that, which is nil on
// success. previous is the call's error before this attempt.
func (c *clientCall) attempt(ctx context.Context, previous *callError) *callError {
	ctx, cancel := context.WithTimeout(ctx, min(c.policy.AttemptTimeout, time.Until(c.deadline)))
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
			c.mayHaveSent = true
		} else if c.mayHaveSent {
			return previous // An earlier attempt may have arrived, so the call must not report ErrNotSent.
		}
		return c.unanswered(err)
	}
	end(Ending{Err: response.err(), Replayed: response.Replayed})
	c.mayHaveSent, c.response = true, response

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
	return refuseLocally(c.method, c.req.Key, c.keyFromCaller, cause)
}

// unanswered returns the error of a call that has got no response.
func (c *clientCall) unanswered(cause error) *callError {
	failure := c.refuse(cause)
	if c.mayHaveSent {
		failure.outcome = Unknown
	}
	failure.retryable = ProblemOf(cause) == nil || Retryable(cause)
	return failure
}

// jitter returns a number from 0 to 1. It is derived from the key, so that a simulation
// with the same keys has the same pauses every time.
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
