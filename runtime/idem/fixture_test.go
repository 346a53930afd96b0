package idem_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

type charge struct {
	Card   string
	Amount int
	Tags   []string
}

var (
	errDeclined = errors.New("declined")
	errTypo     = errors.New("the card number has a typo")
)

type limitError struct{ Limit int }

func (e limitError) Error() string { return fmt.Sprintf("over %d", e.Limit) }

type pointerError struct{ Field string }

func (e *pointerError) Error() string { return "bad " + e.Field }

func chargeMethod(dedupe idem.Dedupe) *idem.Method[charge, int] {
	return &idem.Method[charge, int]{
		Service: "Shop", Name: "Charge", Dedupe: dedupe,
		Errors: []idem.DeclaredError{
			idem.DeclareSentinel(errDeclined, "declined", 402),
			idem.DeclareType[limitError]("limit", 429),
			idem.DeclareType[*pointerError]("pointer", 503),
			idem.DeclareSentinel(errTypo, "typo", 503).Unrecorded(),
		},
	}
}

// A shop is one method on a memstore, with its runs and committed effects counted.
type shop struct {
	*idem.Method[charge, int]
	server        *idem.Server
	store         *memstore.Store
	runs, effects atomic.Int32
	log           bytes.Buffer
}

type scopeKey struct{}

func scopeOf(ctx context.Context) (string, error) {
	if err, ok := ctx.Value(scopeKey{}).(error); ok {
		return "", err
	}
	scope, _ := ctx.Value(scopeKey{}).(string)
	return scope, nil
}

// newShop's handler has its effect, calls then if there is one, and returns the number of its run.
func newShop(t *testing.T, dedupe idem.Dedupe, then func(ctx context.Context, run int) error, opts ...idem.ServerOption) *shop {
	t.Helper()
	s := &shop{Method: chargeMethod(dedupe), store: memstore.New(memstore.WithPurgeInterval(0))}
	handler := s.Handler(func(ctx context.Context, _ charge) (int, error) {
		run := int(s.runs.Add(1))
		err := s.store.OnCommit(ctx, func() { s.effects.Add(1) })
		if err == nil && then != nil {
			err = then(ctx, run)
		}
		return run, err
	})
	s.server = newServer(t, s.store, handler, append(opts, idem.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil))))...)
	return s
}

func newServer(t *testing.T, store idem.Store, handler idem.Handler, opts ...idem.ServerOption) *idem.Server {
	t.Helper()
	server, err := idem.NewServer(store, scopeOf, []idem.Handler{handler}, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func (s *shop) call(t *testing.T, key string) (int, error) {
	return s.Call(idem.ContextWithKey(t.Context(), key), s.server, charge{})
}

func (s *shop) wantCounts(t *testing.T, runs, effects int32) {
	t.Helper()
	if gotRuns, gotEffects := s.runs.Load(), s.effects.Load(); gotRuns != runs || gotEffects != effects {
		t.Errorf("%d runs and %d effects, want %d and %d", gotRuns, gotEffects, runs, effects)
	}
}

func wantError(t *testing.T, err, target error, outcome idem.Outcome) {
	t.Helper()
	if !errors.Is(err, target) || idem.OutcomeOf(err) != outcome {
		t.Errorf("got %v, which is %s; want %v, %s", err, idem.OutcomeOf(err), target, outcome)
	}
}

// inBubble runs a subtest in virtual time, within Snowflake's years.
func inBubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
			test(t)
		})
	})
}

type transportFunc func(context.Context, idem.Request) (idem.Response, error)

func (f transportFunc) RoundTrip(ctx context.Context, req idem.Request) (idem.Response, error) {
	return f(ctx, req)
}

var quiet = idem.WithLogger(slog.New(slog.DiscardHandler))
