package durabletest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

var (
	must = sqltest.Must

	errOutage   = errors.New("the provider is down")
	errDeclined = errors.New("declined")
)

type shortage struct{ Missing int }

func (shortage) Error() string { return "out of stock" }

var declaredErrors = []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402), idem.DeclareType[shortage]("shortage", 409)}

// A fixture is a migrated store, with a way to write and count effects.
type fixture struct {
	t     *testing.T
	store sqltest.Store
	sql   *sqltest.Fixture // It is nil for memstore.
	log   logBuffer

	clockAhead atomic.Int64 // It moves memstore's clock.
	mu         sync.Mutex
	effects    map[string]int // It holds memstore's effects.
}

func onEveryStore(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("memstore", func(t *testing.T) {
		t.Parallel()
		test(t, openMemory(t))
	})
	onKinds(t, sqltest.All(), test)
}

func onKinds(t *testing.T, kinds []sqltest.Kind, test func(*testing.T, *fixture)) {
	t.Parallel()
	sqltest.Each(t, kinds, func(t *testing.T, kind sqltest.Kind) { test(t, openSQL(t, kind)) })
}

func openMemory(t *testing.T) *fixture {
	f := &fixture{t: t, effects: map[string]int{}}
	clock := func() time.Time { return time.Now().Add(time.Duration(f.clockAhead.Load())) }
	f.store = memstore.New(memstore.WithClock(clock), memstore.WithPurgeInterval(0))
	return f.migrated()
}

func openSQL(t *testing.T, kind sqltest.Kind) *fixture {
	sql := kind.Open(t, sqltest.Options{})
	return (&fixture{t: t, store: sql.Store, sql: sql}).migrated()
}

func (f *fixture) migrated() *fixture {
	must(f.t, durable.Migrate(f.t.Context(), f.store))
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("the log:\n%s", f.log.String())
		}
	})
	return f
}

// hasOneWriter reports whether an open transaction keeps all other writers waiting.
func (f *fixture) hasOneWriter() bool { return f.sql != nil && f.sql.Engine == nil }

func (f *fixture) write(ctx context.Context, effect string) error {
	if f.sql != nil {
		return f.sql.Write(ctx, effect)
	}
	return f.store.(*memstore.Store).OnCommit(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.effects[effect]++
	})
}

// txStep is a step that writes an effect with its own name.
func (f *fixture) txStep(ctx context.Context, name string) (string, error) {
	return durable.Tx(ctx, name, func(ctx context.Context) (string, error) { return name, f.write(ctx, name) })
}

func (f *fixture) count(effect string) int {
	if f.sql == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.effects[effect]
	}
	n, err := f.sql.Count(f.t.Context(), effect)
	must(f.t, err)
	return n
}

func (f *fixture) wantEffects(want int, effects ...string) {
	f.t.Helper()
	for _, effect := range effects {
		if got := f.count(effect); got != want {
			f.t.Errorf("the effect %q happened %d times; want %d", effect, got, want)
		}
	}
}

// lapse acts as if every lease and backoff had passed.
func (f *fixture) lapse() {
	if f.sql == nil {
		f.clockAhead.Add(int64(time.Hour))
		return
	}
	f.sql.Admin("UPDATE idem_records_pending SET due = " + f.longAgo() + " WHERE due IS NOT NULL")
}

// passRecoverFor acts as if every call had been retried for as long as it may be.
func (f *fixture) passRecoverFor() {
	if f.lapse(); f.sql == nil {
		f.clockAhead.Add(int64(12 * time.Hour))
		return
	}
	f.sql.Admin("UPDATE idem_records_pending SET deadline = " + f.longAgo())
}

func (f *fixture) longAgo() string {
	if f.sql.Dialect == sqlstore.SQLite {
		return "1"
	}
	return "'2001-01-01'"
}

// wantNothingStored checks that no request and no step's result is left.
func (f *fixture) wantNothingStored() {
	f.t.Helper()
	if f.sql == nil {
		return
	}
	for _, table := range []string{"idem_records_pending", "idem_records_steps"} {
		if n := f.sql.Number("SELECT COUNT(*) FROM " + table); n != 0 {
			f.t.Errorf("%s has %d rows", table, n)
		}
	}
}

func (f *fixture) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&f.log, nil)) }

func (f *fixture) wantLogged(text string) {
	f.t.Helper()
	if !strings.Contains(f.log.String(), text) {
		f.t.Errorf("the log lacks %q", text)
	}
}

func (f *fixture) newWorker(opts ...durable.Option) *durable.Worker {
	worker, err := durable.New(f.t.Context(), f.store, append(opts, durable.WithLogger(f.logger()))...)
	must(f.t, err)
	return worker
}

func (f *fixture) wantRuns(worker *durable.Worker, want int) {
	f.t.Helper()
	runs, err := worker.RunDue(f.t.Context())
	if must(f.t, err); runs != want {
		f.t.Errorf("the worker made %d runs; want %d", runs, want)
	}
}

// run keeps a worker going until the test ends or stop is called.
func (f *fixture) run(worker *durable.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := inBackground(func() error { return worker.Run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			f.t.Errorf("Run: %v", err)
		}
	})
	f.t.Cleanup(stop)
	return stop
}

func inBackground(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

// A process is a server with one steps method, and its worker.
type process[Req any] struct {
	*fixture
	method *idem.Method[Req, string]
	server *idem.Server
	worker *durable.Worker
}

// longLease keeps renewals, and a slow machine, out of the tests that are not about them.
var longLease = idem.Dedupe{Lease: 30 * time.Minute, HandlerTimeout: 30 * time.Minute}

func start[Req any](f *fixture, dedupe idem.Dedupe, handler func(context.Context, Req) (string, error), opts ...durable.Option) *process[Req] {
	dedupe.Mode = idem.ModeSteps
	p := &process[Req]{fixture: f, worker: f.newWorker(opts...)}
	p.method = &idem.Method[Req, string]{Service: "Shop", Name: "Order", Dedupe: dedupe, Errors: declaredErrors}
	p.server = f.newServer(p.method.Handler(handler), durable.WithWorker(p.worker))
	return p
}

const tenant = "tenant 'é"

func (f *fixture) newServer(handler idem.Handler, opts ...idem.ServerOption) *idem.Server {
	scope := func(context.Context) (string, error) { return tenant, nil }
	server, err := idem.NewServer(f.store, scope, []idem.Handler{handler}, append(opts, idem.WithLogger(f.logger()))...)
	must(f.t, err)
	return server
}

func (p *process[Req]) call(key string, req Req) (string, error) {
	return p.method.Call(idem.ContextWithKey(p.t.Context(), key), p.server, req)
}

// leaveUnfinished makes a call whose first run gives no answer.
func (p *process[Req]) leaveUnfinished(key string, req Req) {
	p.t.Helper()
	_, err := p.call(key, req)
	wantError(p.t, err, idem.ErrInProgress)
}

func (p *process[Req]) lookup(key string) (string, error) {
	return p.method.Lookup(p.t.Context(), p.server, key)
}

func (p *process[Req]) wantAnswer(key, want string) {
	p.t.Helper()
	if got, err := p.lookup(key); got != want || err != nil {
		p.t.Errorf("the answer for %q is %.80q, %v; want %.80q", key, got, err, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("the error is %v; want %v", got, want)
	}
}

// A pause holds a goroutine at one point, as a frozen process would be held.
type pause struct{ reached, resumed chan struct{} }

func newPause() pause { return pause{make(chan struct{}), make(chan struct{})} }

func (p pause) here() {
	close(p.reached)
	<-p.resumed
}

func (p pause) resume() { close(p.resumed) }

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
