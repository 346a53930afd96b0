package main

// This file measures a checkout of three steps: a transaction, an outside call and a transaction.

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
)

const plainCode = "plain code"

var checkoutCallers = []int{1, 8, 64}

// charge stands for a provider that answers at once, so that only the bookkeeping is measured.
func charge(_ context.Context, key string) (string, error) { return "ch_" + key, nil }

func (f *field) reserve(ctx context.Context, exec executor, entry Entry) (Entry, error) {
	_, err := exec(ctx, f.credit, entry.Amount, entry.Account)
	return entry, err
}

func (f *field) confirm(ctx context.Context, exec executor, entry Entry, chargeID string) (Receipt, error) {
	_, err := exec(ctx, f.post, entry.Account, entry.Amount, chargeID)
	return receiptFor(entry), err
}

func checkoutField(d testdb.Database) *field { return emptyPgxField(d).withCheckouts() }

func (f *field) withCheckouts() *field {
	f.contenders = []contender{
		{plainCode, f.checkOutPlainly}, {withIdemgen, f.checkoutWithSteps()},
		{guardedSQL, f.checkoutInBareSQL(guarded)}, {bareSQL, f.checkoutInBareSQL(unguarded)}, {withDBOS, f.checkoutWithDBOS()},
	}
	return f
}

func (f *field) checkOutPlainly(ctx context.Context, key string, entry Entry) (receipt Receipt, err error) {
	check(f.db.inTx(ctx, func(exec executor) error {
		_, err := f.reserve(ctx, exec, entry)
		return err
	}))
	chargeID := must(charge(ctx, key))
	err = f.db.inTx(ctx, func(exec executor) (err error) {
		receipt, err = f.confirm(ctx, exec, entry, chargeID)
		return err
	})
	return receipt, err
}

func (f *field) checkoutWithSteps() poster {
	store := f.pgxStore()
	worker := newWorker(store)
	server := must(NewShopServer(shopFunc(func(ctx context.Context, entry Entry) (Receipt, error) {
		order := must(durable.Tx(ctx, "reserve", func(ctx context.Context) (Entry, error) {
			return f.reserve(ctx, pgxExecutor(store.DB(ctx).Exec), entry)
		}))
		chargeID := must(durable.Call(ctx, "charge", charge))
		return durable.Tx(ctx, "confirm", func(ctx context.Context) (Receipt, error) {
			return f.confirm(ctx, pgxExecutor(store.DB(ctx).Exec), order, chargeID)
		})
	}), store, idem.Unscoped, durable.WithWorker(worker)))
	f.closers = append(f.closers, keepRunning(worker))
	return func(ctx context.Context, key string, entry Entry) (Receipt, error) {
		return server.Checkout(idem.ContextWithKey(ctx, key), entry)
	}
}

func (f *field) checkoutWithDBOS() poster {
	return f.dbosWorkflow(func(ctx dbos.Context, source *dbos.DataSource, entry Entry) (Receipt, error) {
		order := must(dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (Entry, error) {
			return f.reserve(ctx, dbosExecutor(tx), entry)
		}))
		key := must(dbos.GetWorkflowID(ctx))
		chargeID := must(dbos.RunAsStep(ctx, func(ctx context.Context) (string, error) { return charge(ctx, key) }))
		return dbos.RunAsTransaction(ctx, source, func(ctx context.Context, tx dbos.Tx) (Receipt, error) {
			return f.confirm(ctx, dbosExecutor(tx), order, chargeID)
		})
	})
}

func (f *field) compareCheckouts(title string, callers int) {
	trials, meters := make([]trial, len(f.contenders)), make([]cpuMeter, len(f.contenders))
	for i, c := range f.contenders {
		trials[i] = meters[i].watch(throughput(callers, c.post.calls(0)))
	}
	rates := interleave(trials...)
	header(title, "Checkouts/s", "Over DBOS", "CPU µs: client + server")
	for i, c := range f.contenders {
		row(c.name, rates[i].rate(), rates[i].over(rates[f.index(withDBOS)]).String(), meters[i].String())
	}
}

func measureSteps() {
	server := startServer(testdb.Postgres)
	defer server.Stop()
	f := checkoutField(must(server.CreateDatabase(background)))
	for _, callers := range checkoutCallers {
		f.compareCheckouts(fmt.Sprintf("%d at once, on the database's own two cores, with a pool of %d", callers, poolSize), callers)
	}
	f.close()
	overALink(server, checkoutField, func(f *field, title string) { f.compareCheckouts(title, 8) })
	countCheckouts(server)
}

// countCheckouts gives figures that need no quiet machine, though how many calls share a commit depends on timing.
func countCheckouts(server *testdb.Server) {
	database, proxy := must(server.CreateDatabase(background)), must(testdb.StartProxy(server.Addr()))
	defer proxy.Close()
	f := emptyPgxField(database.Via(proxy.Addr()))
	defer f.close()
	config, statements := f.pool().Config(), &statementCounter{}
	config.ConnConfig.Tracer = statements
	f.db = pgxDatabase{must(pgxpool.NewWithConfig(background, config))}
	f.closers = append(f.closers, f.pool().Close)

	commits := postgresCommits(database)
	header("Per checkout", "At once", "Commits", "Round trips", "Statements", "Allocations")
	for _, c := range f.withCheckouts().contenders {
		for _, callers := range checkoutCallers {
			counts := perConcurrentCall(callers, c.post.calls(0), commits, proxy.RoundTrips, statements.count, allocations)
			row(append([]string{c.name, fmt.Sprint(callers)}, counts...)...)
		}
	}
}

// A statementCounter is a pgx tracer. It counts BEGIN and COMMIT too.
type statementCounter struct{ sent atomic.Int64 }

func (c *statementCounter) count() int { return int(c.sent.Load()) }

func (c *statementCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.sent.Add(1)
	return ctx
}

func (c *statementCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	c.sent.Add(int64(data.Batch.Len()))
	return ctx
}

func (*statementCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*statementCounter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*statementCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// perConcurrentCall is [perCall] for several callers, whose calls may share what is counted.
func perConcurrentCall(callers int, work workload, counters ...func() int) []string {
	var calls atomic.Int64
	round := throughput(callers, func() func() {
		call := work()
		return func() {
			call()
			calls.Add(1)
		}
	})
	round()
	calls.Store(0)
	before, rises := make([]int, len(counters)), make([]string, len(counters))
	for i, count := range counters {
		before[i] = count()
	}
	for calls.Load() < 500 {
		round()
	}
	for i, count := range slices.Backward(counters) {
		rises[i] = fmt.Sprintf("%.1f", float64(count()-before[i])/float64(calls.Load()))
	}
	return rises
}
