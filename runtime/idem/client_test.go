package idem_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/retry"
)

type step struct {
	response idem.Response
	err      error
	hang     bool
}

var (
	success = step{response: idem.Response{Body: []byte("1")}}
	lost    = step{err: errors.New("connection reset")}
	notSent = step{err: fmt.Errorf("%w: refused", idem.ErrNotSent)}
	running = answer(idem.Problem{Status: 409, Code: "in_progress", RetryAfter: time.Second})
)

func answer(p idem.Problem) step { return step{response: idem.Response{Problem: &p}} }

// A script plays its steps, the last one for ever, and keeps what it was sent and when.
type script struct {
	steps    []step
	requests []idem.Request
	times    []time.Time
}

func (s *script) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	next := s.steps[min(len(s.requests), len(s.steps)-1)]
	s.requests, s.times = append(s.requests, req), append(s.times, time.Now())
	if next.hang {
		<-ctx.Done()
		return idem.Response{}, ctx.Err()
	}
	return next.response, next.err
}

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		steps     []step
		key       string
		requests  int
		outcome   idem.Outcome
		retryable bool
	}{
		"success after losses":           {steps: []step{lost, {hang: true}, notSent, success}, requests: 4, outcome: idem.Succeeded},
		"all lost":                       {steps: []step{lost}, requests: 5, retryable: true},
		"never sent":                     {steps: []step{notSent}, requests: 5, outcome: idem.Failed, retryable: true},
		"never sent under a given key":   {steps: []step{notSent}, key: "k", requests: 5, retryable: true},
		"sent once":                      {steps: []step{notSent, lost, notSent}, requests: 5, retryable: true},
		"refused once, then not sent":    {steps: []step{answer(idem.Problem{Status: 429}), notSent}, requests: 5, retryable: true},
		"401":                            {steps: []step{answer(idem.Problem{Status: 401})}, requests: 1},
		"502":                            {steps: []step{answer(idem.Problem{Status: 502})}, requests: 5, retryable: true},
		"recorded 503":                   {steps: []step{lost, answer(idem.Problem{Status: 503, Code: "x", Recorded: true})}, requests: 2, outcome: idem.Failed},
		"declared but not recorded":      {steps: []step{answer(idem.Problem{Status: 402, Code: "declined"})}, requests: 1},
		"in doubt":                       {steps: []step{answer(idem.Problem{Status: 402, Code: "declined", Recorded: true, InDoubt: true})}, requests: 1},
		"aborted":                        {steps: []step{answer(idem.Problem{Status: 410, Code: "aborted", Recorded: true})}, requests: 1, outcome: idem.Failed},
		"a gateway's aborted":            {steps: []step{answer(idem.Problem{Status: 409, Code: "aborted"})}, requests: 1},
		"indeterminate":                  {steps: []step{answer(idem.Problem{Status: 410, Code: "indeterminate", Recorded: true})}, requests: 1},
		"erased":                         {steps: []step{answer(idem.Problem{Status: 410, Code: "erased", Recorded: true})}, requests: 1},
		"a reply that is not the result": {steps: []step{{response: idem.Response{Body: []byte("<html>")}}}, requests: 1},
		"a reply over the limit":         {steps: []step{{err: idem.ErrTooLarge}}, requests: 1},
		"waiting costs no attempt":       {steps: append(slices.Repeat([]step{running}, 9), success), requests: 10, outcome: idem.Succeeded},
		"a malformed key":                {steps: []step{success}, key: "\n"},
	} {
		inBubble(t, name, func(t *testing.T) {
			ctx, transport := t.Context(), &script{steps: c.steps}
			if c.key != "" {
				ctx = idem.ContextWithKey(ctx, c.key)
			}
			var info idem.CallInfo
			_, err := chargeMethod(idem.Dedupe{}).Call(idem.ContextWithCallInfo(ctx, &info), idem.NewClient(transport), charge{})
			if idem.OutcomeOf(err) != c.outcome || idem.Retryable(err) != c.retryable || len(transport.requests) != c.requests || info.Attempts != c.requests {
				t.Errorf("got %v, retryable %v, after %d requests", err, idem.Retryable(err), len(transport.requests))
			}
			if errors.Is(err, idem.ErrNotSent) != (errors.Is(c.steps[0].err, idem.ErrNotSent) && len(c.steps) == 1) {
				t.Errorf("%v is wrong about being sent", err)
			}
			for _, req := range transport.requests {
				if req.Key == "" || req.Key != info.Key || err != nil && req.Key != idem.KeyOf(err) || &req.Body[0] != &transport.requests[0].Body[0] {
					t.Errorf("sent %+v for key %q", req, info.Key)
				}
			}
		})
	}
}

func TestOutcomeOfOtherErrors(t *testing.T) {
	s := newShop(t, idem.Dedupe{}, func(context.Context, int) error { return errDeclined })
	_, failed := s.call(t, "k")
	_, unknown := s.call(t, "")
	for err, want := range map[error]idem.Outcome{
		errDeclined: idem.Unknown, idem.ErrAborted: idem.Unknown, fmt.Errorf("wrapped: %w", failed): idem.Failed,
		errors.Join(failed, unknown): idem.Unknown, errors.Join(unknown, failed): idem.Unknown, errors.Join(failed, failed): idem.Failed,
	} {
		if got := idem.OutcomeOf(err); got != want {
			t.Errorf("%v is %s, want %s", err, got, want)
		}
	}
}

func TestTiming(t *testing.T) {
	play := func(ctx context.Context, steps []step, opts ...idem.ClientOption) (waits []time.Duration, total time.Duration, err error) {
		transport, start := &script{steps: steps}, time.Now()
		method := chargeMethod(idem.Dedupe{})
		method.Retry = retry.Policy{Attempts: 4, Backoff: time.Second, MaxBackoff: 3 * time.Second}
		_, err = method.Call(ctx, idem.NewClient(transport, opts...), charge{})
		for i := 1; i < len(transport.times); i++ {
			waits = append(waits, transport.times[i].Sub(transport.times[i-1]))
		}
		return waits, time.Since(start), err
	}
	inBubble(t, "backoff has jitter", func(t *testing.T) {
		distinct := map[time.Duration]bool{}
		for range 20 {
			waits, _, _ := play(t.Context(), []step{lost})
			for i, ceiling := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
				if distinct[waits[i]] = true; waits[i] < ceiling/2 || waits[i] > ceiling {
					t.Fatalf("waited %v", waits)
				}
			}
		}
		if len(distinct) < 55 {
			t.Errorf("only %d distinct waits of 60", len(distinct))
		}
	})
	inBubble(t, "Retry-After holds up to max-backoff", func(t *testing.T) {
		waits, _, _ := play(t.Context(), []step{
			answer(idem.Problem{Status: 429, RetryAfter: 2 * time.Second}), answer(idem.Problem{Status: 503, RetryAfter: time.Hour}), success,
		})
		if !slices.Equal(waits, []time.Duration{2 * time.Second, 3 * time.Second}) {
			t.Errorf("waited %v", waits)
		}
	})
	inBubble(t, "options override the declaration, and the deadline cuts an attempt", func(t *testing.T) {
		waits, total, err := play(t.Context(), []step{{hang: true}}, idem.WithRetry(retry.Policy{AttemptTimeout: 4 * time.Second, Deadline: 7 * time.Second}))
		if wantError(t, err, context.DeadlineExceeded, idem.Unknown); len(waits) != 1 || total != 7*time.Second {
			t.Errorf("waited %v, and %v in all", waits, total)
		}
	})
	inBubble(t, "the deadline ends a wait for a running call", func(t *testing.T) {
		_, total, err := play(t.Context(), []step{running})
		if wantError(t, err, idem.ErrInProgress, idem.Unknown); total < 57*time.Second || total > time.Minute {
			t.Errorf("took %v", total)
		}
	})
	inBubble(t, "cancelling ends a wait", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, total, err := play(ctx, []step{lost})
		if wantError(t, err, context.Canceled, idem.Unknown); total != time.Millisecond {
			t.Errorf("took %v", total)
		}
		_, _, err = play(ctx, []step{success})
		wantError(t, err, context.Canceled, idem.Failed)
	})
	inBubble(t, "a deadline beyond the ttl is refused", func(t *testing.T) {
		_, _, err := play(t.Context(), []step{success}, idem.WithRetry(retry.Policy{Deadline: 24 * time.Hour}))
		wantError(t, err, idem.ErrBadRequest, idem.Failed)
	})
}

func TestAnOutageDoesNotMultiplyTheLoad(t *testing.T) {
	inBubble(t, "default budget", func(t *testing.T) {
		transport := &script{}
		client, method := idem.NewClient(transport), chargeMethod(idem.Dedupe{})
		requestsFor := func(calls int, steps ...step) int {
			*transport = script{steps: steps}
			for range calls {
				_, _ = method.Call(t.Context(), client, charge{})
			}
			return len(transport.requests)
		}
		if got := requestsFor(10_000, answer(idem.Problem{Status: 503, Code: "unavailable"})); got != 10_200 {
			t.Errorf("10,000 calls made %d requests", got)
		}
		if got := requestsFor(1, lost, success); got != 1 {
			t.Errorf("%d requests with no budget", got)
		}
		requestsFor(4, success)
		if got := requestsFor(1, lost); got != 5 {
			t.Errorf("%d requests after the recovery", got)
		}
	})
}

func TestRequestsThatJSONWouldChange(t *testing.T) {
	type note struct {
		Text string
		Raw  json.RawMessage
	}
	method := &idem.Method[note, int]{Service: "S", Name: "M"}
	client := idem.NewClient(&script{steps: []step{success}})
	info := idem.CallInfo{Key: "an earlier call's", Attempts: 1}
	_, err := method.Call(idem.ContextWithCallInfo(t.Context(), &info), client, note{Text: "a\xffb"})
	if wantError(t, err, idem.ErrBadRequest, idem.Failed); info != (idem.CallInfo{}) {
		t.Errorf("nothing was sent, but the info is %+v", info)
	}
	if _, err := method.Call(t.Context(), client, note{Text: "\ufffd \\ufffd", Raw: json.RawMessage(`"\ufffd"`)}); err != nil {
		t.Error(err)
	}
}

func TestLookupDoesNotWaitAndResolveDoes(t *testing.T) {
	inBubble(t, "running", func(t *testing.T) {
		method := chargeMethod(idem.Dedupe{})
		_, err := method.Lookup(t.Context(), idem.NewClient(&script{steps: []step{running, success}}), "k")
		wantError(t, err, idem.ErrInProgress, idem.Unknown)
		if _, err := method.Resolve(t.Context(), idem.NewClient(&script{steps: []step{running, success}}), "k"); err != nil {
			t.Error(err)
		}
		_, err = method.Resolve(t.Context(), idem.NewClient(&script{steps: []step{notSent}}), "k")
		wantError(t, err, idem.ErrNotSent, idem.Unknown)
		_, err = method.Resolve(t.Context(), idem.NewClient(&script{steps: []step{success}}), "")
		wantError(t, err, idem.ErrMissingKey, idem.Unknown)
	})
}
