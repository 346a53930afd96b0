package idem_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func (s *shop) records(t *testing.T) (n int) {
	t.Helper()
	for _, err := range s.store.Scan(t.Context(), idem.Filter{}) {
		if n++; err != nil {
			t.Fatal(err)
		}
	}
	return n
}

func failFirstRunWith(err error) func(context.Context, int) error {
	return func(_ context.Context, run int) error {
		if run == 1 {
			return err
		}
		return nil
	}
}

func TestAnUnrecordedError(t *testing.T) {
	inBubble(t, "frees the key of a tx method", func(t *testing.T) {
		s := newShop(t, idem.Dedupe{}, failFirstRunWith(fmt.Errorf("secret: %w", errTypo)))
		ctx, client := idem.ContextWithKey(t.Context(), "k"), idem.NewClient(s.server)
		_, err := s.Call(ctx, client, charge{Card: "4243"})
		wantError(t, err, errTypo, idem.Unknown)
		if idem.Retryable(err) || strings.Contains(err.Error(), "secret") || s.records(t) != 0 || s.log.Len() != 0 {
			t.Errorf("got %v, %d records and the log %q", err, s.records(t), &s.log)
		}
		s.wantCounts(t, 1, 0)
		if _, err := s.Call(ctx, client, charge{Card: "4242"}); err != nil {
			t.Error(err)
		}
		s.wantCounts(t, 2, 1)
	})
	inBubble(t, "is unknown to a client that expects it to be recorded", func(t *testing.T) {
		s := newShop(t, idem.Dedupe{}, failFirstRunWith(errTypo))
		older := &idem.Method[charge, int]{Service: s.Service, Name: s.Name, Errors: []idem.DeclaredError{idem.DeclareSentinel(errTypo, "typo", 503)}}
		_, err := older.Call(t.Context(), idem.NewClient(s.server), charge{})
		wantError(t, err, errTypo, idem.Unknown)
	})
	inBubble(t, "is recorded by a lease method", func(t *testing.T) {
		s := newShop(t, idem.Dedupe{Mode: idem.ModeLease}, failFirstRunWith(errTypo))
		for range 2 {
			_, err := s.call(t, "k")
			wantError(t, err, errTypo, idem.Failed)
		}
	})
	inBubble(t, "is no answer after the handler's timeout", func(t *testing.T) {
		s := newShop(t, idem.Dedupe{}, func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return errTypo
		})
		_, err := s.call(t, "k")
		wantError(t, err, idem.ErrInternal, idem.Unknown)
	})
}

func TestWhatACheckIsTold(t *testing.T) {
	for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease, idem.ModeNone} {
		inBubble(t, mode.String(), func(t *testing.T) {
			var got []idem.Incoming
			s := newShop(t, idem.Dedupe{Mode: mode}, nil, idem.WithCheck(func(_ context.Context, in idem.Incoming) error {
				got = append(got, in)
				return nil
			}))
			ctx := idem.ContextWithKey(context.WithValue(t.Context(), scopeKey{}, "acme"), "k")
			for _, via := range []idem.Caller{s.server, idem.NewClient(s.server)} {
				if _, err := s.Call(ctx, via, charge{Amount: 5}); err != nil {
					t.Fatal(err)
				}
			}
			_, _ = s.Lookup(ctx, s.server, "k")
			_, _ = s.Resolve(ctx, s.server, "k")

			incoming := func(op idem.Op, key string, request any) idem.Incoming {
				return idem.Incoming{Op: op, Service: "Shop", Method: "Charge", Key: key, Scope: "acme", Request: request}
			}
			call, read := incoming(idem.OpCall, "k", charge{Amount: 5}), incoming(idem.OpCall, "", charge{Amount: 5})
			want := []idem.Incoming{call, call, incoming(idem.OpLookup, "k", nil), incoming(idem.OpResolve, "k", nil)}
			if mode == idem.ModeNone {
				want = []idem.Incoming{read, read}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestACheckLeavesAReadOpenToCallersWithoutAScope(t *testing.T) {
	s := newShop(t, idem.Dedupe{Mode: idem.ModeNone}, nil, idem.WithCheck(func(context.Context, idem.Incoming) error { return nil }))
	if _, err := s.Call(context.WithValue(t.Context(), scopeKey{}, errors.New("not signed in")), s.server, charge{}); err != nil {
		t.Error(err)
	}
	_, err := s.Call(context.WithValue(t.Context(), scopeKey{}, idem.ErrUnavailable), s.server, charge{})
	wantError(t, err, idem.ErrUnavailable, idem.Unknown)
}

func TestARefusalByACheckIsUnknownAndChangesNothing(t *testing.T) {
	slowDown := &idem.Problem{Status: 429, Code: "slow_down", RetryAfter: time.Second, Recorded: true}
	for name, c := range map[string]struct {
		err, want error // If err is nil, the check panics.
		retryable bool
	}{
		"a declared error": {fmt.Errorf("secret: %w", errDeclined), errDeclined, false},
		"a declared type":  {limitError{3}, limitError{3}, false},
		"Fail":             {idem.Fail("forbidden", "no"), idem.Fail("forbidden", ""), false},
		"a problem":        {slowDown, slowDown, true},
		"a bad request":    {fmt.Errorf("secret: %w", idem.ErrBadRequest), idem.ErrBadRequest, false},
		"an outage":        {fmt.Errorf("secret: %w", idem.ErrUnavailable), idem.ErrUnavailable, true},
		"aborted":          {idem.ErrAborted, idem.ErrInternal, true},
		"another error":    {errors.New("secret"), idem.ErrInternal, true},
		"a panic":          {nil, idem.ErrInternal, true},
	} {
		for _, mode := range []idem.Mode{idem.ModeTx, idem.ModeLease} {
			inBubble(t, name+" in "+mode.String(), func(t *testing.T) {
				allowed := true
				refuse := idem.WithCheck(func(context.Context, idem.Incoming) error {
					switch {
					case allowed:
						return nil
					case c.err == nil:
						panic("secret")
					}
					return c.err
				})
				s := newShop(t, idem.Dedupe{Mode: mode}, nil, refuse, idem.WithCheck(func(context.Context, idem.Incoming) error { return nil }))
				if _, err := s.call(t, "paid"); err != nil {
					t.Fatal(err)
				}

				allowed = false
				for _, key := range []string{"paid", "new"} {
					_, called := s.call(t, key)
					_, found := s.Lookup(t.Context(), s.server, key)
					_, resolved := s.Resolve(t.Context(), s.server, key, idem.Since(time.Now()))
					for _, err := range []error{called, found, resolved} {
						if wantError(t, err, c.want, idem.Unknown); idem.Retryable(err) != c.retryable || strings.Contains(err.Error(), "secret") {
							t.Errorf("got %v, retryable %t", err, idem.Retryable(err))
						}
					}
				}

				allowed = true
				if _, err := s.call(t, "new"); err != nil {
					t.Error(err)
				}
				s.wantCounts(t, 2, 2)
			})
		}
	}
}

func TestTheCallsOfACheckDoNotInheritTheKey(t *testing.T) {
	audit := newShop(t, idem.Dedupe{}, nil)
	s := newShop(t, idem.Dedupe{}, nil, idem.WithCheck(func(ctx context.Context, _ idem.Incoming) error {
		_, err := audit.Call(ctx, audit.server, charge{})
		wantError(t, err, idem.ErrMissingKey, idem.Failed)
		return nil
	}))
	if _, err := s.call(t, "k"); err != nil {
		t.Error(err)
	}
}

// A costly value counts the work that is done on it.
type costly struct{}

var costlyDecodings, costlyEncodings int

func (*costly) UnmarshalText([]byte) error {
	costlyDecodings++
	return nil
}

func (costly) MarshalText() ([]byte, error) {
	costlyEncodings++
	return []byte("x"), nil
}

func TestARefusedRequestCostsNoMoreWorkThanItMust(t *testing.T) {
	type request struct {
		ID   string
		Rate *costly
	}
	signedOut := context.WithValue(t.Context(), scopeKey{}, errors.New("not signed in"))
	for name, c := range map[string]struct {
		ctx       context.Context
		key       string
		keyField  func(request) string
		want      error
		decodings int
	}{
		"no key":             {ctx: t.Context(), want: idem.ErrMissingKey},
		"a bad key":          {ctx: t.Context(), key: "\n", want: idem.ErrBadKey},
		"no scope":           {ctx: signedOut, key: "k", want: idem.ErrNoScope},
		"an empty key field": {ctx: t.Context(), keyField: func(r request) string { return r.ID }, want: idem.ErrMissingKey, decodings: 1},
		"a check's refusal":  {ctx: t.Context(), key: "k", want: idem.ErrBadRequest, decodings: 1},
	} {
		method := &idem.Method[request, int]{Service: "S", Name: "M", Key: c.keyField}
		server := newServer(t, memstore.New(memstore.WithPurgeInterval(0)), method.Handler(nil), quiet,
			idem.WithCheck(func(context.Context, idem.Incoming) error { return idem.ErrBadRequest }))
		costlyDecodings, costlyEncodings = 0, 0
		response, _ := server.RoundTrip(c.ctx, idem.Request{Service: "S", Method: "M", Key: c.key, Body: []byte(`{"Rate":"x"}`)})
		_, inProcess := method.Call(idem.ContextWithKey(c.ctx, c.key), server, request{Rate: new(costly)})
		if !errors.Is(response.Problem, c.want) || !errors.Is(inProcess, c.want) || costlyDecodings != c.decodings || costlyEncodings != 0 {
			t.Errorf("%s: got %v and %v after %d decodings and %d encodings", name, response.Problem, inProcess, costlyDecodings, costlyEncodings)
		}
	}
}
