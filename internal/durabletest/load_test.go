package durabletest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func TestOverloadTurnsStepsCallsAwayBeforeAcceptingThem(t *testing.T) {
	sql := sqltest.PGX.Open(t, sqltest.Options{Timeout: time.Second})
	f := (&fixture{t: t, store: sql.Store, sql: sql}).migrated()
	p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
		return durable.Tx(ctx, "step", func(context.Context) (string, error) {
			time.Sleep(100 * time.Millisecond) // This stands for the step's statements.
			return "", nil
		})
	})
	var callers sync.WaitGroup
	var refused, spoiled atomic.Int32
	for _, key := range numbered(200) {
		time.Sleep(10 * time.Millisecond)
		callers.Go(func() {
			switch _, err := p.call(key, ""); {
			case errors.Is(err, idem.ErrUnavailable):
				refused.Add(1)
			case errors.Is(err, idem.ErrInProgress):
				spoiled.Add(1)
			}
		})
	}
	if callers.Wait(); spoiled.Load() > refused.Load() {
		t.Errorf("%d calls were turned away, and %d were accepted and then got no connection", refused.Load(), spoiled.Load())
	}
}

func openWithPoolSize(t *testing.T, kind sqltest.Kind, size int) *fixture {
	database := kind.NewDatabase(t)
	sql := kind.OpenOn(t, database, sqltest.Options{})
	var err error
	if kind.PGX {
		config := sql.Pgx().Pool().Config()
		config.MaxConns = int32(size)
		pgxstore.Guard(config)
		var pool *pgxpool.Pool
		pool, err = pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(pool.Close)
		must(t, sql.Close())
		sql.Store, err = pgxstore.New(t.Context(), pool)
	} else {
		db := database.Open(t)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		must(t, sql.Close())
		sql.Store, err = sqlstore.New(t.Context(), db, kind.Dialect)
	}
	must(t, err)
	return (&fixture{t: t, store: sql.Store, sql: sql}).migrated()
}

func TestEveryPoolSizeAndIsolationFinishesItsCalls(t *testing.T) {
	sqltest.Each(t, sqltest.All(), func(t *testing.T, kind sqltest.Kind) {
		for size, isolation := range map[int]idem.Isolation{1: idem.IsolationReadCommitted, 2: idem.IsolationRepeatableRead, 8: idem.IsolationSerializable} {
			f, dedupe := openWithPoolSize(t, kind, size), longLease
			dedupe.Isolation = isolation
			s := f.newSender("mails", newCallee(t), func(ctx context.Context, _, _ string, _ error) error { return f.write(ctx, "answered") })
			var runs atomic.Int32
			p := start(f, dedupe, func(ctx context.Context, mail string) (string, error) {
				_, _ = durable.Tx(ctx, "queue", func(ctx context.Context) (string, error) { runs.Add(1); return "", s.send(ctx, mail) })
				_, _ = durable.Tx(ctx, "decline", func(context.Context) (string, error) { return "", errDeclined })
				_, _ = durable.Call(ctx, "call", func(context.Context, string) (string, error) { return "", nil })
				return f.txStep(ctx, "last")
			})
			stop := f.run(s.worker)
			var callers sync.WaitGroup
			for _, key := range numbered(24) {
				callers.Go(func() {
					if _, err := p.call(key, key); err != nil {
						t.Errorf("pool of %d: %v", size, err)
					}
				})
			}
			callers.Wait()
			sqltest.Eventually(t, fmt.Sprint("the answers on a pool of ", size), func() bool { return f.count("answered") >= 24 })
			stop()
			f.wantEffects(24, "last", "answered")
			if runs.Load() != 24 {
				t.Errorf("pool of %d: 24 steps that share no data took %d runs", size, runs.Load())
			}
		}
	})
}

func TestBacklogLeavesRoomForNewCalls(t *testing.T) {
	onKinds(t, []sqltest.Kind{sqltest.PGX, sqltest.MariaDB}, func(t *testing.T, f *fixture) {
		const entries = 300
		var answered atomic.Int32
		s := f.newSender("mails", newCallee(t), func(ctx context.Context, _, _ string, _ error) error {
			answered.Add(1)
			time.Sleep(50 * time.Millisecond) // This stands for the function's statements.
			return f.write(ctx, "answered")
		})
		s.queue(numbered(entries)...)
		f.run(s.worker)
		sqltest.Eventually(t, "the drain to start", func() bool { return answered.Load() > 20 })

		pay := &idem.Method[string, string]{Service: "Bank", Name: "Pay"}
		var overtook int32
		before := answered.Load()
		server := f.newServer(pay.Handler(func(context.Context, string) (string, error) {
			overtook = answered.Load() - before
			return "paid", nil
		}))
		_, err := pay.Call(idem.ContextWithKey(t.Context(), "key"), server, "")
		if must(t, err); overtook > 64 {
			t.Errorf("%d of %d entries went ahead of one new call", overtook, entries)
		}
	})
}

func TestAnswersDoNotScanABacklog(t *testing.T) {
	onKinds(t, []sqltest.Kind{sqltest.PGX}, func(t *testing.T, f *fixture) {
		s := f.newSender("mails", newCallee(t), f.noteAnswer, durable.WithConcurrency(1))
		f.sql.Admin("ALTER TABLE idem_records_pending SET (autovacuum_enabled = off)")
		s.queue("first")
		f.sql.Admin("VACUUM ANALYZE idem_records_pending") // This is how autovacuum leaves a healthy table.
		s.queue(numbered(40)...)
		f.wantRuns(s.worker, 41)

		const backlog, entries = 20000, 20
		f.sql.Admin(fmt.Sprintf(`INSERT INTO idem_records_pending (queue, token, attempts, keep, recover_for, created, deadline, send_by, due,
			id, outbox, call_key, scope, service, method) SELECT 1, 0, 0, 0, 0, now(), now(), now(), now(), n, '', '', '', '', ''
			FROM generate_series(1, %d) n`, backlog))
		s.queue(numbered(entries)...)
		f.wantRuns(s.worker, entries)
		f.sql.Pgx().Pool().Reset() // A session reports its counts when it ends.
		sqltest.Eventually(t, "the counts", func() bool {
			return f.sql.Number("SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 'idem_records_pending'") == 41+entries
		})
		if read := f.sql.Number("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'idem_records_pending'"); read > backlog {
			t.Errorf("%d answers read %d rows in scans of the whole table", entries, read)
		}
	})
}

func numbered(n int) (mails []string) {
	for i := range n {
		mails = append(mails, fmt.Sprint(i))
	}
	return mails
}
