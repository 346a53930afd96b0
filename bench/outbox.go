package main

// This file measures the outbox beside River, on one PostgreSQL.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

// An instantCallee counts calls and does nothing else, for either queue.
type instantCallee struct {
	river.WorkerDefaults[mailJob]
	calls atomic.Int64
}

func (c *instantCallee) RoundTrip(context.Context, idem.Request) (idem.Response, error) {
	c.calls.Add(1)
	return idem.Response{Body: []byte("{}")}, nil
}

func (c *instantCallee) Work(context.Context, *river.Job[mailJob]) error {
	c.calls.Add(1)
	return nil
}

type mailJob struct{ Entry }

func (mailJob) Kind() string { return "mail" }

// queues has an outbox and River side by side.
type queues struct {
	*field
	store  *pgxstore.Store
	callee instantCallee
}

func (q *queues) outbox(opts ...durable.Option) (*MailerOutbox, *durable.Worker) {
	worker := newWorker(q.store, opts...)
	return must(NewMailerOutbox(worker, "mails", &q.callee, MailerAnswers{})), worker
}

// river fetches as eagerly as River's own benchmark does. Its default pause of 100 ms between fetches would cap its rate.
func (q *queues) river(concurrency int) *river.Client[pgx.Tx] {
	workers := river.NewWorkers()
	river.AddWorker(workers, &q.callee)
	return must(river.NewClient(riverpgxv5.New(q.pool()), &river.Config{
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond, Logger: quiet, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: concurrency}},
	}))
}

func measureOutbox() {
	onPostgres(func(f *field) {
		q := &queues{field: f, store: f.pgxStore()}
		must(must(rivermigrate.New(riverpgxv5.New(f.pool()), nil)).Migrate(background, rivermigrate.DirectionUp, nil))
		q.compareQueueing()
		q.compareDraining()
	})
}

func (q *queues) compareQueueing() {
	mails, _ := q.outbox()
	jobs := q.river(1)
	ways := []struct {
		name  string
		queue func(context.Context, Entry)
	}{
		{"nothing", func(context.Context, Entry) {}},
		{"a call in the outbox", func(ctx context.Context, entry Entry) { must(mails.Send(ctx, entry)) }},
		{"a job in River", func(ctx context.Context, entry Entry) { must(jobs.InsertTx(ctx, q.store.Tx(ctx), mailJob{entry}, nil)) }},
	}
	trials, meters := make([]trial, len(ways)), make([]cpuMeter, len(ways))
	for i, way := range ways {
		trials[i] = meters[i].watch(throughput(8, throughIdemgen(q.store, func(ctx context.Context, entry Entry) (Receipt, error) {
			way.queue(ctx, entry)
			return q.work(ctx, pgxExecutor(q.store.DB(ctx).Exec), entry)
		}).calls(0)))
	}
	rates := interleave(trials...)
	header("A tx handler that also queues", "Calls/s", "Of queueing nothing", "CPU µs: client + server")
	for i, way := range ways {
		row(way.name, rates[i].rate(), rates[i].over(rates[0]).String(), meters[i].String())
	}
}

func (q *queues) compareDraining() {
	must(q.pool().Exec(background, "TRUNCATE idem_records_pending, river_job CASCADE"))
	mails, worker := q.outbox()
	jobs := q.river(1)
	const perTransaction = 100
	inParallel(*manyPending/perTransaction, func() {
		check(worker.InTx(background, func(ctx context.Context) error {
			batch := make([]river.InsertManyParams, perTransaction)
			for i := range batch {
				entry := randomEntry()
				must(mails.Send(ctx, entry))
				batch[i].Args = mailJob{entry}
			}
			_, err := jobs.InsertManyTx(ctx, q.store.Tx(ctx), batch)
			return err
		}))
	})
	must(q.pool().Exec(background, "CREATE TABLE idem_records_pending_full AS TABLE idem_records_pending; CREATE TABLE river_job_full AS TABLE river_job"))

	header("Draining, at once", "Outbox, calls/s", "River, jobs/s", "Outbox over River")
	for _, concurrency := range []int{16, 200, 2000} {
		var rates [2]series
		for range 3 {
			for _, i := range rand.Perm(2) {
				rates[i] = append(rates[i], []func(int) float64{q.drainOutbox, q.drainRiver}[i](concurrency))
			}
		}
		row(fmt.Sprint(concurrency), rates[0].rate(), rates[1].rate(), rates[0].over(rates[1]).String())
	}
}

func (q *queues) drainOutbox(concurrency int) float64 {
	_, worker := q.outbox(durable.WithConcurrency(concurrency))
	return q.drain("idem_records_pending", "true", func() func() { return keepRunning(worker) })
}

func (q *queues) drainRiver(concurrency int) float64 {
	client := q.river(concurrency)
	return q.drain("river_job", "state IN ('available', 'running')", func() func() {
		check(client.Start(background))
		return func() { check(client.Stop(background)) }
	})
}

// drain refills a table, and times a queue until the table shows that all is done.
func (q *queues) drain(table, unfinished string, start func() (stop func())) float64 {
	must(q.pool().Exec(background, fmt.Sprintf("TRUNCATE %[1]s CASCADE; INSERT INTO %[1]s TABLE %[1]s_full; ANALYZE %[1]s", table)))
	size := q.number("SELECT count(*) FROM " + table)
	q.callee.calls.Store(0)
	began := time.Now()
	defer start()()
	for q.callee.calls.Load() < int64(size) || q.number("SELECT count(*) FROM "+table+" WHERE "+unfinished) > 0 {
		time.Sleep(5 * time.Millisecond)
	}
	return float64(size) / time.Since(began).Seconds()
}
