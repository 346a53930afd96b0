//go:build unix

package main

// This file has the faults that no call may suffer from: overload and short outages.
// They get a round of their own, in which no process dies, so that a lease call
// has no excuse for ending in doubt.

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

const (
	storeTimeout = 2 * time.Second
	crowd        = 200
	slowWork     = 100 * time.Millisecond
)

// mildFaults returns one cycle of them.
func (r *run) mildFaults() []fault {
	faults := []fault{{"overload", r.overload}}
	if r.proxy == nil {
		return append(faults, fault{"file locked", r.lockFile})
	}
	faults = append(faults, fault{"database unreachable", func(ctx context.Context) error { return r.silenceFor(ctx, time.Second) }})
	if r.hasSQLServer() {
		faults = append(faults, fault{"database restarted", func(ctx context.Context) error {
			r.database.Shutdown()
			return r.database.Restart(ctx)
		}})
	}
	return faults
}

// overload adds a crowd of callers, each of which sends once and waits for the answer.
// On a SQL store their handlers are slow, and they ask for several times what it can do.
func (r *run) overload(ctx context.Context) error {
	m := slowInTx
	if !r.target.hasTransactions() {
		m = stepped
	}
	client := idem.NewClient(&r.cluster, idem.WithRetry(retry.Policy{Attempts: 1}))
	end := time.Now().Add(storeTimeout)
	var callers errgroup.Group
	for range crowd {
		callers.Go(func() (err error) {
			for err == nil && pause(ctx, rand.N(slowWork)) && time.Now().Before(end) {
				err = r.call(ctx, client, m)
			}
			return err
		})
	}
	return callers.Wait()
}

// lockFile is SQLite's outage: another process keeps the write lock past the store's timeout.
func (r *run) lockFile(ctx context.Context) error {
	store, err := sqlitestore.Open(ctx, r.dsn)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	for start := time.Now(); ; {
		tx, err := store.Pool().BeginTx(ctx, nil)
		if err == nil {
			pause(ctx, storeTimeout+time.Second)
			return tx.Rollback()
		}
		if time.Since(start) > time.Minute || ctx.Err() != nil {
			return err
		}
	}
}

func (l *ledger) depositSlowly(ctx context.Context, call int64) (int64, error) {
	time.Sleep(slowWork)
	return l.deposit(ctx, call)
}

// payToFile has an effect that no outage of the database can make fail.
func payToFile(ctx context.Context, call int64) (int64, error) {
	if !pause(ctx, rand.N(slowWork)) {
		return 0, ctx.Err()
	}
	run := rand.Int64()
	return run, appendLine(os.Getenv(paymentsVariable), call, run)
}

func readPayments(path string) (entries []entry, _ error) {
	lines, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(lines)) {
		var e entry
		if _, err := fmt.Sscan(line, &e.call, &e.run); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}
