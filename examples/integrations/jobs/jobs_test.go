package jobs_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/idemgen/idemgen/examples/integrations/jobs"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

func TestJobCommitsOnceWithItsCall(t *testing.T) {
	ctx, quiet := t.Context(), slog.New(slog.DiscardHandler)
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pool, err := pgxpool.New(ctx, testdb.New(t, testdb.Postgres).DSN)
	must(nil, err)
	defer pool.Close()
	must(pool.Exec(ctx, `CREATE TABLE trials (customer text PRIMARY KEY, ends timestamptz)`))
	must(nil, pgxstore.Migrate(ctx, pool))
	store, err := pgxstore.New(ctx, pool, pgxstore.WithPurgeInterval(0))
	must(nil, err)
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
	must(nil, err)
	must(migrator.Migrate(ctx, rivermigrate.DirectionUp, nil))

	reminded, workers := make(chan string, 10), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[jobs.Reminder]) error {
		reminded <- job.Args.Customer
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		Logger: quiet, Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
	})
	must(nil, err)

	trials := &jobs.Trials{Store: store, Jobs: client}
	start := &idem.Method[string, int64]{Service: "Trials", Name: "Start"}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{start.Handler(trials.Start)}, idem.WithLogger(quiet))
	must(nil, err)
	for range 2 {
		must(start.Call(idem.ContextWithKey(ctx, "first"), server, "ada"))
	}
	if _, err := start.Call(idem.ContextWithKey(ctx, "second"), server, "ada"); err == nil {
		t.Error("a second trial was started, so no call was rolled back after queueing its job")
	}

	var queued int
	must(nil, pool.QueryRow(ctx, `SELECT count(*) FROM river_job`).Scan(&queued))
	must(nil, client.Start(ctx))
	defer func() { must(nil, client.Stop(ctx)) }()
	select {
	case customer := <-reminded:
		if queued != 1 || customer != "ada" {
			t.Errorf("%d jobs were queued, and the first is for %q; want one for ada", queued, customer)
		}
	case <-time.After(time.Minute):
		t.Error("the job was not worked")
	}
}
