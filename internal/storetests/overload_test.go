package storetests

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func turnedAway(err error) bool {
	return errors.Is(err, idem.ErrUnavailable) && idem.ProblemOf(err).RetryAfter > 0
}

// writers is how many transactions a fixture's store can have open at once.
func writers(f *sqltest.Fixture) int {
	if f.Dialect == sqlstore.SQLite {
		return 1
	}
	return sqltest.PoolSize
}

func leaseClaim(key string) idem.Claim {
	claim := sqltest.Claim(key)
	claim.State, claim.Lease, claim.Timeout = idem.StateRunning, time.Hour, 0
	return claim
}

// untilTurnedAway repeats an operation, with little patience each time, until it is refused.
func untilTurnedAway(t *testing.T, operation func(context.Context) error) {
	t.Helper()
	sqltest.Eventually(t, "new work to be turned away", func() bool {
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		return turnedAway(operation(brief))
	})
}

func TestExcessIsTurnedAwayWhileTheQueueIsServed(t *testing.T) {
	sqltest.Each(t, sqltest.All(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{Timeout: 10 * time.Second})
		done, ctx := f.Hold(sqltest.Claim("done"))
		must(t, done.Commit(ctx, sqltest.Reply))
		var open []idem.Tx
		for i := range writers(f) {
			tx, _ := f.Hold(sqltest.Claim(fmt.Sprint(i)))
			open = append(open, tx)
		}
		var queued errgroup.Group
		queued.Go(func() error {
			tx, _, err := f.Begin(t.Context(), sqltest.Claim("queued"))
			if err != nil {
				return err
			}
			return tx.Commit(t.Context(), sqltest.Reply)
		})
		untilTurnedAway(t, func(ctx context.Context) error {
			_, _, err := f.Begin(ctx, sqltest.Claim("excess"))
			return err
		})
		if kind.Dialect == sqlstore.SQLite {
			if _, record, err := f.Begin(t.Context(), sqltest.Claim("done")); err != nil || record.State != idem.StateAnswered {
				t.Errorf("beside an overloaded writer, a replay gave %s, %v", record.State, err)
			}
		}
		for _, tx := range open {
			must(t, tx.Commit(t.Context(), sqltest.Reply))
		}
		must(t, queued.Wait())
		f.Want("excess", idem.StateAbsent, 0)
	})
}

func TestRedisTurnsTheExcessAway(t *testing.T) {
	t.Parallel()
	db, proxy := testdb.New(t, testdb.Redis).Proxied(t)
	client := connectRedis(t, db, func(o *redis.Options) { o.ReadTimeout, o.PoolTimeout = -1, time.Minute })
	store := redisstore.New(client, redisstore.WithPrefix(db.Name), redisstore.WithTimeout(10*time.Second))
	proxy.Silence()
	var admitted errgroup.Group
	for i := range client.Options().PoolSize + 1 {
		admitted.Go(func() error { _, err := store.Insert(t.Context(), leaseClaim(fmt.Sprint(i))); return err })
	}
	sqltest.Eventually(t, "every connection to be in use", func() bool { return int(client.PoolStats().Misses) >= client.Options().PoolSize })
	untilTurnedAway(t, func(ctx context.Context) error { _, err := store.Get(ctx, idem.RecordID{Key: "excess"}); return err })
	proxy.Resume()
	must(t, admitted.Wait())
}

// A driver closes the connection of a statement that is cancelled, so callers that
// give up just after getting one would have the store do little but reconnect.
func TestCallersThatGiveUpCostNoConnections(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		session := "SELECT pg_backend_pid()"
		if f.Dialect == sqlstore.MySQL {
			session = "SELECT CONNECTION_ID()"
		}
		var sessions sync.Map
		var callers errgroup.Group
		for caller := range 4 * sqltest.PoolSize {
			callers.Go(func() error {
				for i := range 40 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*20*time.Microsecond)
					tx, _, _ := f.Begin(ctx, sqltest.Claim(fmt.Sprint(caller, "-", i)))
					if cancel(); tx == nil {
						continue
					}
					var id int
					err := f.Read(tx.Context(t.Context()), session, &id)
					sessions.Store(id, nil)
					if err := errors.Join(err, tx.Commit(t.Context(), sqltest.Reply)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		must(t, callers.Wait())
		used := 0
		for range sessions.Range {
			used++
		}
		if f.PGX { // A connection may be closed before any call has succeeded on it.
			used = max(used, int(f.Pgx().Pool().Stat().NewConnsCount()))
		}
		if used == 0 || used > sqltest.PoolSize {
			t.Errorf("a pool of %d used %d connections", sqltest.PoolSize, used)
		}
	})
}

func TestALeaseIsServedBeforeNewTransactions(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		lease := leaseClaim("lease")
		_, err := f.Insert(t.Context(), lease)
		must(t, err)
		first, _ := f.Hold(sqltest.Claim("first"))

		// Each of these keeps its connection until the end, as a slow handler would.
		crowding, disperse := context.WithCancel(t.Context())
		var crowd sync.WaitGroup
		defer crowd.Wait()
		defer disperse()
		for i := range 3 * sqltest.PoolSize {
			crowd.Go(func() {
				if tx, _, _ := f.Begin(crowding, sqltest.Claim(fmt.Sprint(i))); tx != nil {
					<-crowding.Done()
					_ = tx.Rollback(crowding)
				}
			})
		}
		time.Sleep(200 * time.Millisecond) // If they are late, less is tested, but nothing fails.

		// SQLite has no second writer, so there the lease can only be the next.
		if f.Dialect == sqlstore.SQLite {
			defer time.AfterFunc(2*time.Second, func() { _ = first.Rollback(crowding) }).Stop()
		}
		if renewed, err := f.Update(t.Context(), idem.Update{Write: lease.Write, IfToken: lease.Token, IfState: idem.StateRunning}); !renewed {
			t.Errorf("the renewal failed: %v", err)
		}
	})
}

func TestSQLiteOpensFewConnectionsForManyReaders(t *testing.T) {
	t.Parallel()
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "db"), sqlstore.WithTimeout(sqltest.Patience))
	must(t, err)
	defer func() { must(t, store.Close()) }()
	const readers = 200
	most := 0
	var all errgroup.Group
	var mu sync.Mutex
	for range readers {
		all.Go(func() error {
			conn, err := store.Pool().Conn(t.Context()) // A handler's own reads count too.
			if err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
			mu.Lock()
			most = max(most, store.Pool().Stats().OpenConnections)
			mu.Unlock()
			_ = conn.Close()
			_, err = store.Get(t.Context(), idem.RecordID{Key: "k"})
			return err
		})
	}
	if must(t, all.Wait()); most > 32 {
		t.Errorf("%d readers opened %d connections", readers, most)
	}
}
