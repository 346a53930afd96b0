package idemhttp_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// serveMethod serves one method as "/S/M", and returns the base URL.
func serveMethod[Req any](t *testing.T, method *idem.Method[Req, int], handler func(context.Context, Req) (int, error), opts ...idem.ServerOption) string {
	t.Helper()
	method.Service, method.Name, method.Retry = "S", "M", retry.Policy{Attempts: 1}
	server, err := idem.NewServer(memstore.New(memstore.WithPurgeInterval(0)), idem.Unscoped, []idem.Handler{method.Handler(handler)},
		append(opts, idem.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, idemhttp.NewHandler(server))
}

// returning returns a handler that gives each error in turn, and then the number of its run.
func returning[Req any](errs ...error) func(context.Context, Req) (int, error) {
	runs := 0
	return func(context.Context, Req) (int, error) {
		if runs++; runs <= len(errs) {
			return 0, errs[runs-1]
		}
		return runs, nil
	}
}

func TestAProblemSaysItsOutcome(t *testing.T) {
	broken, declined, typo := errors.New("broken"), idem.Fail("declined", "no"), errors.New("typo")
	for _, c := range []struct {
		dedupe        idem.Dedupe
		errs          []error // one for each request; without any, the key is resolved first
		code, outcome string
	}{
		{idem.Dedupe{}, []error{declined}, "declined", "failed"},
		{idem.Dedupe{}, nil, "aborted", "failed"},
		{idem.Dedupe{}, []error{typo}, "typo", "unknown"},
		{idem.Dedupe{Mode: idem.ModeNone}, []error{declined}, "declined", "unknown"},
		{idem.Dedupe{Mode: idem.ModeLease}, []error{broken, declined}, "declined", "unknown"},
		{idem.Dedupe{Mode: idem.ModeLease, NoRerun: true}, []error{broken}, "indeterminate", "unknown"},
	} {
		method := &idem.Method[note, int]{Dedupe: c.dedupe, Errors: []idem.DeclaredError{idem.DeclareSentinel(typo, "typo", 400).Unrecorded()}}
		url := serveMethod(t, method, returning[note](c.errs...)) + "/S/M"
		if c.errs == nil {
			post(t, url+"/resolve", text(`{"key":"k","since":"`+time.Now().Format(time.RFC3339)+`"}`))
		}
		var got exchange
		for range max(len(c.errs), 1) {
			got = post(t, url, text(`{}`), "k")
		}
		var problem struct{ Code, Outcome string }
		if err := json.Unmarshal([]byte(got.body), &problem); err != nil || problem.Code != c.code || problem.Outcome != c.outcome {
			t.Errorf("got %s, want %s and %s", got.body, c.code, c.outcome)
		}
	}
}

func TestEveryRecordedFailureCanBeRead(t *testing.T) {
	const limit = 10_000
	call := func(failure error) (first, replay error) {
		method := &idem.Method[note, int]{}
		url := serveMethod(t, method, returning[note](failure, failure), idem.WithMaxReplyBytes(limit))
		client := idem.NewClient(idemhttp.NewTransport(url, idemhttp.WithMaxReplyBytes(limit)))
		_, first = method.Call(t.Context(), client, note{})
		_, replay = method.Lookup(t.Context(), client, idem.KeyOf(first))
		return first, replay
	}
	quoted := func(s string) []byte { return []byte(`"` + s + `"`) }

	for name, c := range map[string]struct {
		failure idem.Problem
		whole   bool
	}{
		"plain text at the limit": {idem.Problem{Detail: strings.Repeat("x", limit)}, true},
		"markup":                  {idem.Problem{Detail: strings.Repeat("<", limit)}, false},
		"control characters":      {idem.Problem{Detail: strings.Repeat("\x00", limit)}, false},
		"markup beside data":      {idem.Problem{Detail: strings.Repeat("<", limit/10), Data: quoted(strings.Repeat("<", limit/5))}, false},
	} {
		c.failure.Status, c.failure.Code = 400, "upstream"
		first, replay := call(&c.failure)
		for _, err := range []error{first, replay} {
			got := idem.ProblemOf(err)
			if idem.OutcomeOf(err) != idem.Failed || got.Code != "upstream" || (got.Detail == c.failure.Detail) != c.whole ||
				!strings.HasPrefix(got.Detail, c.failure.Detail[:200]) || (got.Data == nil) != (c.failure.Data == nil) {
				t.Errorf("%s: got %.300v", name, err)
			}
		}
	}

	first, replay := call(&idem.Problem{Status: 400, Code: "upstream", Data: quoted(strings.Repeat("<", limit/2))})
	if !errors.Is(first, idem.ErrInternal) || !errors.Is(replay, idem.ErrNoResult) {
		t.Errorf("data that can't be sent gives %v, and then %v", first, replay)
	}
}
