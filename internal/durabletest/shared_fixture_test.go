package durabletest

// This file puts chosen writes of chosen calls into one shared commit. Its tests use a real PostgreSQL from inside
// a synctest bubble. There they can tell when a write has queued, and no timeout passes however busy the machine is.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

// A wiretap is a pgx tracer that notes what a pool sends, and can hold it back.
type wiretap struct {
	mu sync.Mutex

	// sent has the number of statements in each round trip, and groups the keys in each shared commit.
	sent   []int
	groups [][]string

	// codes has the errors that the server has given.
	codes []string

	// hold, if set, is called before each round trip, with its keys if it is a shared commit.
	hold func(group []string)
}

func (w *wiretap) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	w.sending(1, nil)
	return ctx
}

func (w *wiretap) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	var group []string
	for _, query := range data.Batch.QueuedQueries {
		if strings.Contains(query.SQL, "SELECT ARRAY (SELECT n FROM") {
			ids, blobs := query.Arguments[1].([]string), query.Arguments[2].([][]byte)
			for row := range slices.Chunk(blobs, len(blobs)/len(ids)) {
				group = append(group, string(row[0]))
			}
		}
	}
	w.sending(data.Batch.Len(), group)
	return ctx
}

func (w *wiretap) TraceBatchEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceBatchEndData) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if refused, ok := errors.AsType[*pgconn.PgError](data.Err); ok {
		w.codes = append(w.codes, refused.Code)
	}
}

func (*wiretap) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*wiretap) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (w *wiretap) sending(statements int, group []string) {
	w.mu.Lock()
	hold := w.hold
	if w.sent = append(w.sent, statements); group != nil {
		w.groups = append(w.groups, group)
	}
	w.mu.Unlock()
	if hold != nil {
		hold(group)
	}
}

// reset forgets what has been sent.
func (w *wiretap) reset(hold func(group []string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent, w.groups, w.codes, w.hold = nil, nil, nil, hold
}

func (w *wiretap) seen() (sent []int, groups [][]string, codes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sent), slices.Clone(w.groups), slices.Clone(w.codes)
}

// openTapped returns a fixture on pgxstore, in a database that other fixtures may share.
func openTapped(t *testing.T, database testdb.Database, configure func(*pgxpool.Config)) (*fixture, *wiretap) {
	config, err := pgxpool.ParseConfig(database.DSN)
	must(t, err)
	tap := &wiretap{}
	config.MaxConns, config.ConnConfig.Tracer = 16, tap
	if configure != nil {
		configure(config)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	must(t, pgxstore.Migrate(t.Context(), pool))
	store, err := pgxstore.New(t.Context(), pool, pgxstore.WithPurgeInterval(0), pgxstore.WithTimeout(sqltest.Patience))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	sql := &sqltest.Fixture{Store: store, Kind: sqltest.PGX, T: t, Other: database.Open(t)}
	return (&fixture{t: t, store: store, sql: sql}).migrated(), tap
}

// A write is one of the four that a call with one outside step makes.
type write int

const (
	accepting write = iota
	starting
	recording
	answering
	finished
)

var allWrites = []write{accepting, starting, recording, answering}

func (w write) String() string {
	return [...]string{"accepting", "starting", "recording", "answering", "finished"}[w]
}

// A puppeteer is a process whose calls stop before each write, until the test lets them make it.
type puppeteer struct {
	*process[string]
	tap *wiretap
}

func withPuppets(t *testing.T, configure func(*pgxpool.Config), test func(*testing.T, *puppeteer)) {
	t.Parallel()
	database := sqltest.PGX.NewDatabase(t)
	synctest.Test(t, func(t *testing.T) { test(t, newPuppeteer(t, database, configure)) })
}

type puppetKey struct{}

func newPuppeteer(t *testing.T, database testdb.Database, configure func(*pgxpool.Config)) *puppeteer {
	f, tap := openTapped(t, database, configure)
	return &puppeteer{tap: tap, process: start(f, longLease, puppetHandler)}
}

// withTimeout returns the same process, with another handler-timeout for the calls that are made through it.
func (p *puppeteer) withTimeout(timeout time.Duration) *puppeteer {
	method := &idem.Method[string, string]{Service: "Shop", Name: "Order", Dedupe: p.method.Dedupe}
	method.Dedupe.HandlerTimeout = timeout
	server := p.newServer(method.Handler(puppetHandler), durable.WithWorker(p.worker))
	return &puppeteer{&process[string]{p.fixture, method, server, p.worker}, p.tap}
}

func puppetHandler(ctx context.Context, key string) (string, error) {
	c, _ := ctx.Value(puppetKey{}).(*puppet)
	c.stopBefore(starting)
	result, err := durable.Call(ctx, "charge", func(context.Context, string) (string, error) {
		c.stopBefore(recording)
		return "paid " + key, nil
	})
	if err == nil {
		c.stopBefore(answering)
	}
	return result, err
}

// A puppet is the first run of a call. A worker's runs have none, and don't stop.
type puppet struct {
	key       string
	next      write
	proceed   chan struct{}
	stopped   chan write
	abandoned <-chan struct{}

	// These are set once the call has finished.
	answer string
	err    error
}

func (c *puppet) stopBefore(w write) {
	if c != nil {
		c.stopped <- w
		select {
		case <-c.proceed:
		case <-c.abandoned:
		}
	}
}

// step lets the call make its next write, and await waits until it has stopped again or finished.
func (c *puppet) step() { c.proceed <- struct{}{} }

func (c *puppet) await() write {
	c.next = <-c.stopped
	return c.next
}

// before returns a call that has stopped before a write.
func (p *puppeteer) before(w write, key string) *puppet {
	c := &puppet{key: key, proceed: make(chan struct{}), stopped: make(chan write, finished+1), abandoned: p.t.Context().Done()}
	ended := inBackground(func() error {
		c.stopBefore(accepting)
		c.answer, c.err = p.method.Call(idem.ContextWithKey(context.WithValue(p.t.Context(), puppetKey{}, c), key), p.server, key)
		c.stopped <- finished
		return nil
	})
	p.t.Cleanup(func() { must(p.t, <-ended) })
	for c.await() < w {
		c.step()
	}
	if c.next != w {
		p.t.Fatalf("the call %q ended before %v: %v", key, w, c.err)
	}
	return c
}

// oneOfEach returns a call before each kind of write.
func (p *puppeteer) oneOfEach(prefix string) (calls []*puppet) {
	for _, w := range allWrites {
		calls = append(calls, p.before(w, fmt.Sprint(prefix, " ", w)))
	}
	return calls
}

// gather queues the calls' next writes behind a lone write and a group, which it holds back. Once those are
// released, the writes form one group, whose size is checked. It calls sending, if it is set, when the server has not yet got it.
func (p *puppeteer) gather(sending func(), calls ...*puppet) (release func(size int)) {
	ahead := []*puppet{p.before(answering, "lone "+rand.Text()), p.before(answering, "ahead "+rand.Text())}
	released, formed := make(chan struct{}), make(chan []string, 1)
	p.tap.reset(func(group []string) {
		if <-released; group != nil && group[0] != ahead[1].key {
			select {
			case formed <- group:
			default:
			}
			if sending != nil {
				sending()
			}
		}
	})
	for _, c := range slices.Concat(ahead, calls) {
		c.step()
		synctest.Wait()
	}
	return func(size int) {
		p.t.Helper()
		close(released)
		p.wantWritten(ahead...)
		if group := <-formed; len(group) != size {
			p.t.Fatalf("the group has %q; want %d writes", group, size)
		}
	}
}

func (p *puppeteer) together(calls ...*puppet) { p.gather(nil, calls...)(len(calls)) }

// wantWritten checks that each call is told that its write has succeeded.
func (p *puppeteer) wantWritten(calls ...*puppet) {
	p.t.Helper()
	for _, c := range calls {
		if w := c.next; c.await() != w+1 || c.next == finished && (c.err != nil || c.answer != "paid "+c.key) {
			p.t.Errorf("%v, the call %q got %q, %v", w, c.key, c.answer, c.err)
		} else if got := p.stored(c.key); got <= w {
			p.t.Errorf("%v, the call %q was told of success, but the database has it before %v", w, c.key, got)
		}
	}
}

// wantStopped checks that a call goes no further than its write, and what its caller is told.
func (p *puppeteer) wantStopped(c *puppet, want error) {
	p.t.Helper()
	if w := c.next; c.await() != finished || !errors.Is(c.err, want) {
		p.t.Errorf("%v, the call %q went on to %v with %v; want %v", w, c.key, c.next, c.err, want)
	}
}

// stored returns the first write that the database lacks for a key.
func (p *puppeteer) stored(key string) write {
	return write(p.sql.Number(`SELECT COALESCE((
		SELECT CASE WHEN reply IS NOT NULL THEN 4 WHEN result IS NOT NULL THEN 3 WHEN name IS NOT NULL THEN 2 WHEN id IS NOT NULL THEN 1 END
		FROM idem_records LEFT JOIN idem_records_pending USING (call_key) LEFT JOIN idem_records_steps ON call_id = id
		WHERE call_key = '` + key + `'), 0)`))
}

// wantOneCommit checks that no write of the last group was made again alone.
func (p *puppeteer) wantOneCommit() {
	p.t.Helper()
	const ahead = 2
	if sent, _, codes := p.tap.seen(); len(sent) != ahead+1 || len(codes) > 0 {
		p.t.Errorf("after the writes ahead, %v statements were sent, with the errors %v", sent[ahead:], codes)
	}
}

// onWriteOf has the server run some PL/pgSQL when a write of a key commits, or else when it is made.
func (p *puppeteer) onWriteOf(key string, atCommit bool, code string) {
	when := map[bool]string{true: "DEFERRED", false: "IMMEDIATE"}[atCommit]
	p.sql.Admin(`CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF TG_TABLE_NAME = 'idem_records' THEN
				IF NEW.call_key NOT LIKE '` + key + `' THEN RETURN NULL; END IF;
			ELSIF NOT EXISTS (SELECT FROM idem_records_pending WHERE id = NEW.call_id AND call_key LIKE '` + key + `') THEN
				RETURN NULL;
			END IF;
			` + code + `; RETURN NULL;
		END $$`)
	for _, table := range []string{"idem_records", "idem_records_steps"} {
		p.sql.Admin(`CREATE CONSTRAINT TRIGGER trouble AFTER INSERT OR UPDATE ON ` + table +
			` DEFERRABLE INITIALLY ` + when + ` FOR EACH ROW EXECUTE FUNCTION trouble()`)
	}
}

// locking runs a statement in a transaction that stays open until unlock.
func (p *puppeteer) locking(statement string) (unlock func()) {
	tx, err := p.sql.Other.BeginTx(p.t.Context(), nil)
	must(p.t, err)
	must(p.t, errorOf(tx.ExecContext(p.t.Context(), statement)))
	return func() { must(p.t, tx.Rollback()) }
}

// awaitLockWaits can't sleep between its queries, since the bubble's clock stands still while a statement runs.
func (p *puppeteer) awaitLockWaits(n int) {
	for range sqltest.Patience / (5 * time.Millisecond) {
		if p.sql.Number(`SELECT count(*) FROM pg_sleep(0.005), pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) == n {
			return
		}
	}
	p.t.Fatalf("%d statements never waited for locks", n)
}
