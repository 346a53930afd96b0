package idem_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/retry"
)

func (s *script) resolves() (n int) {
	for _, req := range s.requests {
		if req.Op == idem.OpResolve {
			n++
		}
	}
	return n
}

func TestWhenAClientResolves(t *testing.T) {
	var (
		down    = answer(idem.Problem{Status: 503, Code: "unavailable"})
		aborted = answer(idem.Problem{Status: 410, Code: "aborted", Recorded: true})
		sealed  = answer(idem.Problem{Status: 410, Code: "indeterminate", Recorded: true})
		refused = answer(idem.Problem{Status: 402, Code: "declined", Recorded: true})
	)
	outageThen := func(steps ...step) []step { return append(slices.Repeat([]step{down}, 5), steps...) }
	for name, c := range map[string]struct {
		dedupe idem.Dedupe
		key    string
		option idem.ClientOption
		steps  []step

		resolves  int
		want      error
		outcome   idem.Outcome
		retryable bool
	}{
		"it had succeeded":           {steps: outageThen(success), resolves: 1, outcome: idem.Succeeded},
		"it had failed":              {steps: outageThen(refused), resolves: 1, want: errDeclined, outcome: idem.Failed},
		"it had not arrived":         {steps: outageThen(lost, notSent, aborted), resolves: 3, want: idem.ErrAborted, outcome: idem.Failed},
		"it is still running":        {steps: outageThen(running, running, success), resolves: 3, outcome: idem.Succeeded},
		"the outage goes on":         {steps: outageThen(lost), resolves: 5, want: idem.ErrUnavailable, retryable: true},
		"the Resolve is not sent":    {steps: outageThen(notSent), resolves: 5, want: idem.ErrUnavailable, retryable: true},
		"the Resolve is refused":     {steps: outageThen(answer(idem.Problem{Status: 404, Code: "no_method"})), resolves: 1, want: idem.ErrUnavailable, retryable: true},
		"a lease that has no reruns": {dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}, steps: outageThen(sealed), resolves: 1, want: idem.ErrIndeterminate},

		"a lease that can be rerun":  {dedupe: idem.Dedupe{Mode: idem.ModeLease}, steps: outageThen(sealed), want: idem.ErrUnavailable, retryable: true},
		"a read":                     {dedupe: idem.Dedupe{Mode: idem.ModeNone}, steps: outageThen(success), want: idem.ErrUnavailable, retryable: true},
		"the caller's key":           {key: "k", steps: outageThen(success), want: idem.ErrUnavailable, retryable: true},
		"a reused key":               {steps: []step{answer(idem.Problem{Status: 422, Code: "key_reused"}), success}, want: idem.ErrKeyReused},
		"an unrecorded error":        {steps: []step{answer(idem.Problem{Status: 402, Code: "declined"}), success}, want: errDeclined},
		"nothing was sent":           {steps: []step{notSent}, want: idem.ErrNotSent, outcome: idem.Failed, retryable: true},
		"it outlasts the deadline":   {steps: []step{running}, want: idem.ErrInProgress, retryable: true},
		"the server forbids a retry": {steps: []step{answer(idem.Problem{Status: 503, Code: "unavailable", RetryAfter: -1}), success}, want: idem.ErrUnavailable, retryable: true},
		"no budget is left":          {option: idem.WithBudget(retry.NewBudget(4, 1)), steps: outageThen(success), want: idem.ErrUnavailable, retryable: true},
	} {
		inBubble(t, name, func(t *testing.T) {
			var info idem.CallInfo
			ctx, transport := idem.ContextWithCallInfo(t.Context(), &info), &script{steps: c.steps}
			if c.key != "" {
				ctx = idem.ContextWithKey(ctx, c.key)
			}
			opts := []idem.ClientOption{idem.WithResolve()}
			if c.option != nil {
				opts = append(opts, c.option)
			}
			_, err := chargeMethod(c.dedupe).Call(ctx, idem.NewClient(transport, opts...), charge{})
			wantError(t, err, c.want, c.outcome)
			if transport.resolves() != c.resolves || idem.Retryable(err) != c.retryable || info.Attempts != len(transport.requests) {
				t.Errorf("got %v, retryable %t, after %d resolves, with %+v", err, idem.Retryable(err), transport.resolves(), info)
			}
			if errors.Is(err, idem.ErrNoMethod) || errors.Is(err, idem.ErrNotSent) != errors.Is(c.want, idem.ErrNotSent) {
				t.Errorf("%v reports the Resolve's fate as the call's", err)
			}
		})
	}
}

func TestResolvingEndsWithTheCall(t *testing.T) {
	steps := append(slices.Repeat([]step{lost}, 5), step{hang: true})
	inBubble(t, "at its deadline", func(t *testing.T) {
		start := time.Now()
		client := idem.NewClient(&script{steps: steps}, idem.WithResolve(), idem.WithRetry(retry.Policy{Deadline: 7 * time.Second}))
		_, err := chargeMethod(idem.Dedupe{}).Call(t.Context(), client, charge{})
		if wantError(t, err, context.DeadlineExceeded, idem.Unknown); time.Since(start) != 7*time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
	inBubble(t, "when its caller has left", func(t *testing.T) {
		ctx, leave := context.WithCancel(t.Context())
		transport := transportFunc(func(_ context.Context, req idem.Request) (idem.Response, error) {
			if leave(); req.Op != idem.OpCall {
				t.Errorf("the client sent a %s", req.Op)
			}
			return idem.Response{}, lost.err
		})
		_, err := chargeMethod(idem.Dedupe{}).Call(ctx, idem.NewClient(transport, idem.WithResolve(), idem.WithRetry(retry.Policy{Attempts: 1})), charge{})
		wantError(t, err, context.Canceled, idem.Unknown)
	})
}

func TestAResolvedCallCanNeverRun(t *testing.T) {
	inBubble(t, "under a key that carries no time", func(t *testing.T) {
		s := newShop(t, idem.Dedupe{}, nil)
		var delayed idem.Request
		transport := transportFunc(func(ctx context.Context, req idem.Request) (idem.Response, error) {
			if req.Op == idem.OpCall {
				delayed = req
				return idem.Response{}, lost.err
			}
			return s.server.RoundTrip(ctx, req)
		})
		undated := idem.WithKeySource(idem.KeySourceFunc(func(context.Context) (string, error) { return "undated", nil }))
		_, err := s.Call(t.Context(), idem.NewClient(transport, idem.WithResolve(), undated), charge{})
		wantError(t, err, idem.ErrAborted, idem.Failed)
		if response, _ := s.server.RoundTrip(t.Context(), delayed); !errors.Is(response.Problem, idem.ErrAborted) {
			t.Errorf("the delayed request got %+v", response)
		}
		s.wantCounts(t, 0, 0)
	})
}
