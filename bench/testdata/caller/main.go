// Caller makes deduplicated calls on pgxstore, in rounds. It is built once from the release and
// once from today's code. Its arguments are a DSN, the work's two statements and the length
// of a round. Each line of its input has a method, a number of callers and a share of retries.
// It answers with a rate, and with the CPU microseconds and the allocations of one call.
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

type entry struct {
	Account, Amount       int64
	Currency, Payer, Memo string
}

type receipt struct {
	Account int64
	Status  string
}

var methods = map[string]*idem.Method[entry, receipt]{
	"Post":     {Service: "Ledger", Name: "Post"},
	"Checkout": {Service: "Ledger", Name: "Checkout", Dedupe: idem.Dedupe{Mode: idem.ModeSteps}},
}

func main() {
	ctx, credit, insert := context.Background(), os.Args[2], os.Args[3]
	config := must(pgxpool.ParseConfig(os.Args[1]))
	config.MaxConns, config.ShouldPing = 20, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	// Each build has tables of its own, as its migrations make them.
	pool, table := must(pgxpool.NewWithConfig(ctx, config)), pgxstore.WithTable(filepath.Base(os.Args[0]))
	must(0, pgxstore.Migrate(ctx, pool, table))
	store := must(pgxstore.New(ctx, pool, table))
	must(0, durable.Migrate(ctx, store))
	reserve := func(ctx context.Context, e entry) (entry, error) {
		_, err := store.DB(ctx).Exec(ctx, credit, e.Amount, e.Account)
		return e, err
	}
	confirm := func(ctx context.Context, e entry) (receipt, error) {
		_, err := store.DB(ctx).Exec(ctx, insert, e.Account, e.Amount, e.Memo)
		return receipt{e.Account, "posted"}, err
	}
	server := must(idem.NewServer(store, idem.Unscoped, []idem.Handler{
		methods["Post"].Handler(func(ctx context.Context, e entry) (receipt, error) { return confirm(ctx, must(reserve(ctx, e))) }),
		methods["Checkout"].Handler(func(ctx context.Context, e entry) (receipt, error) {
			e = must(durable.Tx(ctx, "reserve", func(ctx context.Context) (entry, error) { return reserve(ctx, e) }))
			e.Memo = must(durable.Call(ctx, "charge", func(_ context.Context, key string) (string, error) { return key, nil }))
			return durable.Tx(ctx, "confirm", func(ctx context.Context) (receipt, error) { return confirm(ctx, e) })
		}),
	}, durable.WithWorker(must(durable.New(ctx, store)))))
	for {
		var l load
		if _, err := fmt.Scanln(&l.method, &l.callers, &l.retryShare); err != nil {
			return
		}
		fmt.Println(l.round(server, must(time.ParseDuration(os.Args[4]))))
	}
}

type load struct {
	method     string
	callers    int
	retryShare float64
}

func (l load) round(server *idem.Server, length time.Duration) (rate, micros, allocations float64) {
	var calls atomic.Int64
	var callers sync.WaitGroup
	microsBefore, allocationsBefore := used()
	start := time.Now()
	for range l.callers {
		callers.Go(func() {
			var key string
			var e entry
			for ; time.Since(start) < length; calls.Add(1) {
				if key == "" || rand.Float64() >= l.retryShare {
					key, e = idem.NewKey(), entry{rand.Int64N(10_000), 1 + rand.Int64N(10_000), "EUR", "customer-1042", "invoice 2026-117"}
				}
				ctx, cancel := context.WithCancel(context.Background())
				must(methods[l.method].Call(idem.ContextWithKey(ctx, key), server, e))
				cancel()
			}
		})
	}
	callers.Wait()
	made := float64(calls.Load())
	rate = made / time.Since(start).Seconds()
	micros, allocations = used()
	return rate, (micros - microsBefore) / made, (allocations - allocationsBefore) / made
}

// used returns what this process has used so far.
func used() (micros, allocations float64) {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e3, float64(stats.Mallocs)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
