package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const (
	smallPool      = 4
	slowHandler    = 10 * time.Millisecond
	overloadLength = 15 * time.Second // three times the store's timeout, so that a collapse has time to set in
)

// measureOverload offers each store three times its capacity. Redis has no handler
// to keep its connections busy, so it gets a link that is as slow as the others' handlers.
func measureOverload() {
	header("Store", "Peak calls/s", "At 3 times that, of the peak", "Refused with Retry-After", "99th percentile of a refusal", "New connections")
	inScratchFolder(func(folder string) {
		store := must(sqlitestore.Open(background, filepath.Join(folder, "overload.db")))
		overload("SQLite", store, func() int64 { return int64(store.Pool().Stats().OpenConnections) + store.Pool().Stats().MaxIdleClosed })
		check(store.Close())
	})
	onServer := func(name string, engine *testdb.Engine, delay time.Duration, open func(testdb.Database) idem.Store) {
		server := startServer(engine)
		defer server.Stop()
		link := startLink(server.Addr(), delay)
		defer func() { check(link.Close()) }()
		overload(name, open(must(server.CreateDatabase(background)).Via(link.Addr().String())), link.dials.Load)
	}
	onServer("pgxstore", testdb.Postgres, 0, func(d testdb.Database) idem.Store {
		pool := must(pgxpool.New(background, fmt.Sprint(d.DSN, "&pool_max_conns=", smallPool)))
		check(pgxstore.Migrate(background, pool))
		return must(pgxstore.New(background, pool, pgxstore.WithPurgeInterval(0)))
	})
	throughSQL := func(dialect sqlstore.Dialect) func(testdb.Database) idem.Store {
		return func(d testdb.Database) idem.Store {
			db := openSQL(d)
			db.SetMaxOpenConns(smallPool)
			check(sqlstore.Migrate(background, db, dialect))
			return must(sqlstore.New(background, db, dialect, sqlstore.WithPurgeInterval(0)))
		}
	}
	onServer("sqlstore, PostgreSQL", testdb.Postgres, 0, throughSQL(sqlstore.Postgres))
	onServer("sqlstore, MariaDB", testdb.MariaDB, 0, throughSQL(sqlstore.MySQL))
	onServer("Redis", testdb.Redis, slowHandler/2, func(d testdb.Database) idem.Store {
		return redisstore.New(redis.NewClient(&redis.Options{Addr: d.Addr, PoolSize: smallPool}))
	})
}

func overload(name string, store idem.Store, connectionsMade func() int64) {
	method := &idem.Method[int, int]{Service: "Ledger", Name: "Post"}
	if _, ok := store.(idem.TxStore); !ok {
		method.Dedupe.Mode = idem.ModeLease
	}
	server := must(idem.NewServer(store, idem.Unscoped, []idem.Handler{method.Handler(func(context.Context, int) (int, error) {
		time.Sleep(slowHandler)
		return 0, nil
	})}, idem.WithLogger(slog.New(slog.DiscardHandler))))
	call := func() error {
		_, err := method.Call(idem.ContextWithKey(background, idem.NewKey()), server, 0)
		return err
	}
	peak := interleave(throughput(4*smallPool, func() func() { return func() { check(call()) } }))[0].median()

	madeBefore := connectionsMade()
	var mu sync.Mutex
	var succeeded, failed, withRetryAfter float64
	var refusals series
	var calls sync.WaitGroup
	start, interval := time.Now(), time.Duration(float64(time.Second)/(3*peak))
	for due := time.Duration(0); due < overloadLength; due += interval {
		time.Sleep(due - time.Since(start))
		calls.Go(func() {
			sent := time.Now()
			err := call()
			mu.Lock()
			defer mu.Unlock()
			switch elapsed := time.Since(start); {
			case err != nil:
				failed, refusals = failed+1, append(refusals, time.Since(sent).Seconds())
				if errors.Is(err, idem.ErrUnavailable) && idem.ProblemOf(err).RetryAfter > 0 {
					withRetryAfter++
				}
			case elapsed > overloadLength/2 && elapsed < overloadLength: // Only the second half counts.
				succeeded++
			}
		})
	}
	calls.Wait()
	row(name, fmt.Sprintf("%.0f", peak), fmt.Sprintf("%.2f", succeeded/(overloadLength/2).Seconds()/peak),
		fmt.Sprintf("%.0f of %.0f", withRetryAfter, failed), fmt.Sprintf("%.1f ms", 1000*refusals.quantile(0.99)), fmt.Sprint(connectionsMade()-madeBefore))
}

// A link relays connections to a server, delays what the server sends, and counts them.
type link struct {
	net.Listener
	dials atomic.Int64
}

func startLink(target string, delay time.Duration) *link {
	l := &link{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	relay := func(to, from net.Conn, delay time.Duration) {
		defer func() { _ = to.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			time.Sleep(delay)
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			l.dials.Add(1)
			server := must(net.Dial("tcp", target))
			go relay(server, client, 0)
			go relay(client, server, delay)
		}
	}()
	return l
}
