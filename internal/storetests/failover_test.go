package storetests

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// shortTimeout is for tests that wait for a store to give up.
const shortTimeout = 2 * time.Second

func abortClaim(key string) idem.Claim {
	claim := sqltest.Claim(key)
	claim.State, claim.Reply = idem.StateAnswered, []byte("aborted")
	return claim
}

// wantCommitsToWait makes each kind of commit while no replica acknowledges any.
// None may be seen before comeBack, and the store must stop opening connections.
func wantCommitsToWait(t *testing.T, f *sqltest.Fixture, countSessions string, goAway, comeBack func()) {
	lease := leaseClaim("lease")
	_, err := f.Insert(t.Context(), lease)
	must(t, err)
	_, err = f.Insert(t.Context(), abortClaim("replicated"))
	must(t, err)
	tx, ctx := f.Hold(sqltest.Claim("tx"))
	must(t, f.Write(ctx, "tx"))
	goAway()

	answer := idem.Update{Write: abortClaim("lease").Write, IfToken: lease.Token, IfState: idem.StateRunning}
	var writes errgroup.Group
	for name, write := range map[string]func() error{
		"Commit": func() error { return tx.Commit(ctx, sqltest.Reply) },
		"Insert": func() error { _, err := f.Insert(ctx, abortClaim("resolved")); return err },
		"Update": func() error { _, err := f.Update(ctx, answer); return err },
	} {
		writes.Go(func() error {
			if err := write(); err == nil || errors.Is(err, idem.ErrInternal) {
				return fmt.Errorf("with no replica, %s gave %v; want an outage", name, err) //nolint:errorlint // It may be nil.
			}
			return nil
		})
	}
	must(t, writes.Wait())

	for round := range 4 {
		for i := range sqltest.PoolSize {
			writes.Go(func() error {
				if _, err := f.Insert(t.Context(), abortClaim(fmt.Sprint(round, "-", i))); round == 3 && !turnedAway(err) {
					return fmt.Errorf("with many writes unanswered, another was not turned away: %w", err)
				}
				return nil
			})
		}
		if err := writes.Wait(); err != nil {
			t.Error(err)
		}
	}
	for key, want := range map[string]idem.State{"tx": idem.StateHeld, "resolved": idem.StateHeld, "lease": idem.StateRunning} {
		if got := f.State(key); got != want {
			t.Errorf("before any replica has it, key %q is %s; want %s", key, got, want)
		}
	}
	if record, err := f.Insert(t.Context(), leaseClaim("replicated")); record.State != idem.StateAnswered {
		t.Errorf("a replay found the record %s, %v", record.State, err)
	}
	if sessions := f.Number(countSessions); sessions > 3*sqltest.PoolSize {
		t.Errorf("a pool of %d has %d sessions", sqltest.PoolSize, sessions)
	}

	comeBack()
	f.Want("tx", idem.StateAnswered, 1)
	f.Want("resolved", idem.StateAnswered, 0)
	sqltest.Eventually(t, "the lease's retried answer", func() bool { _, err := f.Update(t.Context(), answer); return err == nil })
	f.Want("lease", idem.StateAnswered, 0)
	wantRecovery(t, f)
	if !f.PGX {
		sqltest.Eventually(t, "the pool's own limit", func() bool { return f.SQL().Pool().Stats().MaxOpenConnections == sqltest.PoolSize })
	}
}

func TestCommitsWaitForASynchronousStandby(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, postgresKinds(), func(t *testing.T, kind sqltest.Kind) {
		primary, standby := testdb.NewPostgresPair(t, true)
		database, err := primary.CreateDatabase(t.Context())
		must(t, err)
		wantCommitsToWait(t, kind.OpenOn(t, database, sqltest.Options{Timeout: shortTimeout}),
			"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
			standby.Shutdown, func() { must(t, standby.Restart(t.Context())) })
	})
}

func TestCommitsWaitForASemiSynchronousReplica(t *testing.T) {
	t.Parallel()
	server := testdb.NewServer(t, testdb.MariaDB, testdb.Options{Settings: []string{
		"log_bin=binlog", "rpl_semi_sync_master_wait_point=AFTER_SYNC", "rpl_semi_sync_master_timeout=3600000",
	}})
	database, err := server.CreateDatabase(t.Context())
	must(t, err)
	f := sqltest.MariaDB.OpenOn(t, database, sqltest.Options{Timeout: shortTimeout})
	wantCommitsToWait(t, f, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()",
		func() { f.Admin("SET GLOBAL rpl_semi_sync_master_enabled = ON") },
		func() { f.Admin("SET GLOBAL rpl_semi_sync_master_enabled = OFF") })
}

// Commits are never cancelled, so those to a host that has vanished must not keep the pool.
func TestCommitsToAVanishedHostLeaveRoomForTheNext(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, postgresKinds(), func(t *testing.T, kind sqltest.Kind) {
		database := kind.NewDatabase(t)
		f := kind.OpenOn(t, database, sqltest.Options{})
		viaOld, old := database.Proxied(t)
		viaOld.DSN = strings.Replace(viaOld.DSN, old.Addr(), old.Addr()+","+database.Addr, 1) + "&connect_timeout=1"
		_, open := kind.Connect(t, viaOld, sqltest.Options{Timeout: 2 * shortTimeout})
		var err error
		f.Store, err = open()
		must(t, err)

		var commits errgroup.Group
		var held []idem.Tx
		for i := range sqltest.PoolSize {
			tx, _ := f.Hold(sqltest.Claim(fmt.Sprint(i)))
			held = append(held, tx)
		}
		old.Silence()
		defer old.Close()
		for _, tx := range held {
			commits.Go(func() error { return tx.Commit(t.Context(), sqltest.Reply) })
		}
		if commits.Wait() == nil {
			t.Error("commits to a silent host succeeded")
		}
		wantRecovery(t, f)
	})
}

func TestConnectionsToADemotedPrimaryAreReplaced(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		lease := leaseClaim("lease")
		_, err := f.Insert(t.Context(), lease)
		must(t, err)
		for name, write := range map[string]func() error{
			"Insert": func() error { _, err := f.Insert(t.Context(), sqltest.Claim("insert")); return err },
			"Update": func() error {
				_, err := f.Update(t.Context(), idem.Update{Write: lease.Write, IfToken: lease.Token, IfState: idem.StateRunning})
				return err
			},
			"Begin": func() error {
				tx, _, err := f.Begin(t.Context(), sqltest.Claim("begin"))
				if err == nil {
					err = tx.Commit(t.Context(), sqltest.Reply)
				}
				return err
			},
		} {
			demoteSessions(t, f)
			time.Sleep(300 * time.Millisecond) // The store does not reconnect more often than this.
			if err := write(); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

// demoteSessions makes every connection of the pool read-only. New ones can write.
func demoteSessions(t *testing.T, f *sqltest.Fixture) {
	demote := "SET default_transaction_read_only = on"
	if f.Dialect == sqlstore.MySQL {
		demote = "SET SESSION TRANSACTION READ ONLY"
	}
	for range sqltest.PoolSize {
		if f.PGX {
			conn, err := f.Pgx().Pool().Acquire(t.Context())
			must(t, err)
			defer conn.Release()
			_, err = conn.Exec(t.Context(), demote)
			must(t, err)
		} else {
			conn, err := f.SQL().Pool().Conn(t.Context())
			must(t, err)
			defer func() { _ = conn.Close() }()
			_, err = conn.ExecContext(t.Context(), demote)
			must(t, err)
		}
	}
}

func TestAFinishedAnswerIsRecordedAfterARestart(t *testing.T) {
	t.Parallel()
	ridesOut := func(t *testing.T, server *testdb.Server, store idem.Store) {
		m := newMailer(t, store)
		var restart errgroup.Group
		m.during = func() error {
			server.Shutdown()
			restart.Go(func() error {
				time.Sleep(time.Second)
				return server.Restart(t.Context())
			})
			return nil
		}
		_, _ = m.call("k") // On a slow machine the answer is recorded after this returns.
		must(t, restart.Wait())
		m.during = func() error { return nil }
		sqltest.Eventually(t, "the answer", func() bool { _, err := m.call("k"); return err == nil })
		m.wantRun("k", 1)
	}
	sqltest.Each(t, []sqltest.Kind{sqltest.PGX, sqltest.MariaDB}, func(t *testing.T, kind sqltest.Kind) {
		server := testdb.NewServer(t, kind.Engine, testdb.Options{})
		database, err := server.CreateDatabase(t.Context())
		must(t, err)
		ridesOut(t, server, kind.OpenOn(t, database, sqltest.Options{}).Store)
	})
	t.Run("Redis", func(t *testing.T) {
		server := testdb.NewServer(t, testdb.Redis, testdb.Options{Durable: true})
		ridesOut(t, server, openRedis(t, server.Admin()))
	})
}

func TestRedisTakesAStartedCallsAnswerWhenFull(t *testing.T) {
	t.Parallel()
	client := connectRedis(t, testdb.NewServer(t, testdb.Redis, testdb.Options{}).Admin())
	m := newMailer(t, redisstore.New(client))
	m.during = func() error { return client.ConfigSet(t.Context(), "maxmemory", "1").Err() }
	m.wantRun("k", 1)
	m.wantUnavailable("new")
	if ttl := client.TTL(t.Context(), "idem:k::Mail:Send").Val(); ttl < time.Hour {
		t.Errorf("the record lives for %s; want its expiry back", ttl)
	}
}

func TestAClaimWhoseReplyIsLostLeavesNoDoubt(t *testing.T) {
	onEach(t, []sqltest.Kind{sqltest.Postgres, sqltest.PGX, sqltest.MariaDB}, func(t *testing.T, f *sqltest.Fixture) {
		once := &idem.Method[int, int]{Service: "Bank", Name: "PayOut", Dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true, Lease: time.Hour}}
		runs := 0
		server, err := idem.NewServer(f.Store, idem.Unscoped, []idem.Handler{once.Handler(func(context.Context, int) (int, error) {
			runs++
			return runs, nil
		})}, idem.WithLogger(slog.New(slog.DiscardHandler)))
		must(t, err)
		call := func() (int, error) { return once.Call(idem.ContextWithKey(t.Context(), "lost-reply"), server, 0) }
		f.Proxy.LoseReply("lost-reply")
		if _, err := call(); !errors.Is(err, idem.ErrUnavailable) {
			t.Fatalf("with the claim's reply lost, the call gave %v", err)
		}
		sqltest.Eventually(t, "the retry to run", func() bool { run, _ := call(); return run == 1 })
	})
}
