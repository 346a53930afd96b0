package main

// This file measures what a worker costs when it has a backlog, and when it has nothing to do.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

var quiet = slog.New(slog.DiscardHandler)

// A backlog is a store with unfinished steps calls, whose handler does nothing once it is recovered.
type backlog struct {
	*field
	table  string
	worker *durable.Worker
	server *ShopServer
	onRun  atomic.Pointer[func()] // While it is nil, the handler fails.
}

func (f *field) newBacklog(table string, size int) *backlog {
	store := f.pgxStore(pgxstore.WithTable(table), pgxstore.WithPurgeInterval(0))
	b := &backlog{field: f, table: table, worker: newWorker(store, durable.WithLogger(quiet))}
	b.server = must(NewShopServer(shopFunc(func(_ context.Context, entry Entry) (Receipt, error) {
		onRun := b.onRun.Load()
		if onRun == nil {
			return Receipt{}, errors.New("the provider is down")
		}
		(*onRun)()
		return receiptFor(entry), nil
	}), store, idem.Unscoped, durable.WithWorker(b.worker), idem.WithLogger(quiet)))
	b.fillTo(size)
	return b
}

func (b *backlog) fillTo(size int) {
	b.onRun.Store(nil)
	inParallel(size-b.number("SELECT count(*) FROM "+b.table+"_pending"), func() {
		if _, err := b.server.Checkout(idem.ContextWithKey(background, idem.NewKey()), randomEntry()); !errors.Is(err, idem.ErrInProgress) {
			panic(fmt.Sprint("the call was not left unfinished: ", err))
		}
	})
}

// recover runs the worker until it has started so many calls, and returns what measure then gives.
func (b *backlog) recover(calls int, measure func() float64) float64 {
	var runs atomic.Int64
	figure := make(chan float64, 1)
	b.onRun.Store(new(func() {
		if runs.Add(1) == int64(calls) {
			figure <- measure()
		}
	}))
	defer keepRunning(b.worker)()
	return <-figure
}

func liveHeap() float64 {
	runtime.GC()
	return float64(memory().HeapAlloc)
}

func measureWorker() {
	server := startServer(testdb.Postgres, "max_wal_size=8GB")
	defer server.Stop()
	f := emptyPgxField(must(server.CreateDatabase(background)))
	sizes, batch := []int{*manyPending, *manyPending / 10}, *manyPending/200
	trials, heaps := make([]trial, len(sizes)), make([]float64, len(sizes))
	backlogs := make([]*backlog, len(sizes))
	for i, size := range sizes {
		backlogs[i] = f.newBacklog(fmt.Sprint("backlog", i), size)
		trials[i] = func() float64 {
			backlogs[i].fillTo(size)
			start := time.Now()
			return backlogs[i].recover(batch, func() float64 { return float64(batch) / time.Since(start).Seconds() })
		}
	}
	atFirst := interleave(trials...)
	// A worker puts each call in its line once, ahead of running it, which the first rounds pay for.
	for i, b := range backlogs {
		for b.number("SELECT count(*) FROM "+b.table+"_pending WHERE line = 0") > batch {
			trials[i]()
		}
	}
	rates := interleave(trials...)
	for i, b := range backlogs {
		heaps[i] = b.recover(5*batch, liveHeap)
	}
	header("Calls pending", "Recovered/s", "Of the smaller", "The same at first", "Live heap, MB")
	for i, size := range sizes {
		row(fmt.Sprint(size), rates[i].rate(), rates[i].over(rates[1]).String(), atFirst[i].over(atFirst[1]).String(), fmt.Sprintf("%.1f", heaps[i]/1e6))
	}
	f.close()

	proxy := must(testdb.StartProxy(server.Addr()))
	defer proxy.Close()
	f = emptyPgxField(must(server.CreateDatabase(background)).Via(proxy.Addr()))
	defer f.close()
	idle := f.newBacklog("idle", 0)
	must(NewMailerOutbox(idle.worker, "mails", new(instantCallee), MailerAnswers{}))
	defer keepRunning(idle.worker)()
	time.Sleep(time.Second / 2) // The first look prepares its query.
	before, watched := proxy.RoundTrips(), 100**roundLength
	time.Sleep(watched)
	header("An idle worker", "Queries/s")
	row("with a steps method and an outbox", fmt.Sprintf("%.2f", float64(proxy.RoundTrips()-before)/watched.Seconds()))
}
