package durable_test

// The tests here run on memstore in virtual time. Those of internal/durabletest run on every database.

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var (
	errOutage   = errors.New("the provider is down")
	errDeclined = errors.New("declined")

	declared = []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402)}
	order    = &idem.Method[string, string]{Service: "Shop", Name: "Order", Dedupe: idem.Dedupe{Mode: idem.ModeSteps}, Errors: declared}
)

type handler = func(ctx context.Context, req string) (string, error)

// A world is a store, and the log of all that use it.
type world struct {
	*testing.T
	store *memstore.Store

	mu  sync.Mutex
	log strings.Builder
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))) // Keys can't carry the year 2000, where virtual time starts.
		test(&world{T: t, store: memstore.New(memstore.WithPurgeInterval(0))})
	})
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantText(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Errorf("the error is %v; want one with %q", err, text)
	}
}

func (w *world) newWorker(opts ...durable.Option) *durable.Worker {
	worker, err := durable.New(w.Context(), w.store, append(opts, durable.WithLogger(slog.New(slog.NewTextHandler(w, nil))))...)
	w.must(err)
	return worker
}

// run keeps a worker going until the test ends.
func (w *world) run(worker *durable.Worker) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := worker.Run(w.Context()); err != nil {
			w.Error(err)
		}
	})
	w.Cleanup(running.Wait)
}

// A release is one version of the shop, with a worker of its own.
type release struct {
	*world
	server *idem.Server
	worker *durable.Worker
}

func (w *world) deploy(implementation handler, opts ...durable.Option) *release {
	worker := w.newWorker(opts...)
	return &release{w, w.newServer(order.Handler(implementation), durable.WithWorker(worker)), worker}
}

func (w *world) newServer(handler idem.Handler, opts ...idem.ServerOption) *idem.Server {
	scope := func(context.Context) (string, error) { return "tenant", nil }
	server, err := idem.NewServer(w.store, scope, []idem.Handler{handler}, append(opts, idem.WithLogger(slog.New(slog.NewTextHandler(w, nil))))...)
	w.must(err)
	return server
}

const (
	theKey     = "key"
	theRequest = "a secret request"
)

func (r *release) call() (string, error) {
	return order.Call(idem.ContextWithKey(r.Context(), theKey), r.server, theRequest)
}

// leaveUnfinished makes the call, whose first run must give no answer.
func (r *release) leaveUnfinished() {
	r.Helper()
	if _, err := r.call(); !errors.Is(err, idem.ErrInProgress) {
		r.Fatalf("the first run ended with %v; want it to leave the call in progress", err)
	}
}

// recover waits out any backoff, and lets the release's worker make one run.
func (r *release) recover() {
	r.Helper()
	time.Sleep(10 * time.Minute)
	runs, err := r.worker.RunDue(r.Context())
	if r.must(err); runs != 1 {
		r.Errorf("the worker made %d runs; want 1", runs)
	}
}

func (r *release) wantAnswer(want string, wantErr error) {
	r.Helper()
	got, err := order.Lookup(r.Context(), r.server, theKey)
	if got != want || !errors.Is(err, wantErr) || idem.OutcomeOf(err) == idem.Unknown {
		r.Errorf("the answer is %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

func (w *world) unfinished() (calls []idemops.Call) {
	for call, err := range idemops.Unfinished(w.Context(), w.store) {
		w.must(err)
		calls = append(calls, call)
	}
	return calls
}

// wantUnfinished checks the one call that has not finished.
func (w *world) wantUnfinished(status idemops.Status, lastError string) {
	w.Helper()
	calls := w.unfinished()
	if len(calls) != 1 {
		w.Fatalf("%d calls are unfinished; want 1", len(calls))
	}
	if call := calls[0]; call.Status != status || !strings.Contains(call.Progress.LastError, lastError) {
		w.Errorf("the call is %s after %q; want %s after an error with %q", call.Status, call.Progress.LastError, status, lastError)
	}
}

// txStep and callStep are steps that return their name, or err.
func txStep(ctx context.Context, name string, err error) (string, error) {
	return durable.Tx(ctx, name, func(context.Context) (string, error) { return name, err })
}

func callStep(ctx context.Context, name string, err error) (string, error) {
	return durable.Call(ctx, name, func(context.Context, string) (string, error) { return name, err })
}

func errorOf[T any](_ T, err error) error { return err }
