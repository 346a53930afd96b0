package storetests

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

var must = sqltest.Must

// onEach runs test on a new fixture of each kind.
func onEach(t *testing.T, kinds []sqltest.Kind, test func(*testing.T, *sqltest.Fixture)) {
	sqltest.Each(t, kinds, func(t *testing.T, kind sqltest.Kind) { test(t, kind.Open(t, sqltest.Options{})) })
}

func postgresKinds() []sqltest.Kind { return []sqltest.Kind{sqltest.Postgres, sqltest.PGX} }

func TestHandlerThatEndsItsTransaction(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		endings := map[string]bool{"ROLLBACK": false, "COMMIT": true, "/* done */ commit;": true} // does it commit?
		if f.Dialect == sqlstore.MySQL {
			endings["CREATE TABLE other (n int)"] = true
		} else {
			endings["SELECT 1; COMMIT"] = true
		}
		for ending, commits := range endings {
			tx, ctx := f.Hold(sqltest.Claim(ending))
			must(t, f.Write(ctx, ending))
			must(t, f.Exec(ctx, ending))
			f.WantEnded(ctx, tx, ending)
			if commits {
				f.Want(ending, idem.StateIndeterminate, 1) // and so never rerun
			} else {
				f.Want(ending, idem.StateAbsent, 0)
			}
		}
	})
}

func TestReplyIsNotCommittedInATransactionThatTheHandlerBegan(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		chain := "COMMIT AND CHAIN"
		if f.Dialect == sqlstore.SQLite {
			chain = "COMMIT; BEGIN"
		}
		for _, discard := range []bool{false, true} {
			key := fmt.Sprint(discard)
			tx, ctx := f.Hold(sqltest.Claim(key))
			must(t, f.Write(ctx, key))
			must(t, f.Exec(ctx, chain))
			_ = f.Write(ctx, key)
			if tx.Commit(ctx, idem.Commit{Reply: []byte("reply"), Discard: discard}) == nil {
				t.Error("Commit succeeded")
			}
			f.Want(key, idem.StateIndeterminate, 1)
		}
	})
}

func TestCommitNeedsItsOwnClaim(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		for _, damage := range []string{"DELETE FROM idem_records", "UPDATE idem_records SET token = 2"} {
			tx, ctx := f.Hold(sqltest.Claim(damage))
			must(t, f.Write(ctx, damage))
			must(t, f.Exec(ctx, damage))
			if tx.Commit(ctx, sqltest.Reply) == nil {
				t.Errorf("Commit succeeded after %s", damage)
			}
			f.Want(damage, idem.StateAbsent, 0)
		}
	})
}

func TestFailedStatementLeavesRoomForAnAnswer(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		violate := func(ctx context.Context) {
			if f.Exec(ctx, "INSERT INTO accounts VALUES (1, 0)") == nil {
				t.Fatal("a duplicate account was inserted")
			}
		}
		tx, ctx := f.Hold(sqltest.Claim("declined"))
		must(t, f.Write(ctx, "declined"))
		violate(ctx)
		must(t, tx.Commit(ctx, idem.Commit{Reply: []byte("exists"), Discard: true}))
		f.Want("declined", idem.StateAnswered, 0)

		tx, ctx = f.Hold(sqltest.Claim("mended"))
		must(t, f.Exec(ctx, "SAVEPOINT mine"))
		must(t, f.Write(ctx, "mended"))
		violate(ctx)
		must(t, f.Exec(ctx, "ROLLBACK TO SAVEPOINT mine"))
		must(t, f.Write(ctx, "mended"))
		must(t, tx.Commit(ctx, sqltest.Reply))
		f.Want("mended", idem.StateAnswered, 1)
	})
}

func TestRollbackStopsAStatementThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		slow := map[sqlstore.Dialect]string{
			sqlstore.SQLite:   "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT COUNT(*) FROM n",
			sqlstore.Postgres: "SELECT 1 FROM pg_sleep(3600)",
			sqlstore.MySQL:    "SELECT SLEEP(3600)", // the server looks for a lost client every 5 seconds
		}[f.Dialect]
		tx, ctx := f.Hold(sqltest.Claim("slow"))
		must(t, f.Write(ctx, "slow"))
		stopped := make(chan error)
		go func() { stopped <- f.Read(context.WithoutCancel(ctx), slow, new(int)) }()
		time.Sleep(100 * time.Millisecond) // if it starts later, less is tested, but nothing fails
		must(t, tx.Rollback(ctx))
		if <-stopped == nil {
			t.Error("the statement succeeded")
		}
		f.WantEnded(ctx, tx, "slow")
		f.Want("slow", idem.StateAbsent, 0)
	})
}

func TestDBFindsTheTransactionOfItsOwnPoolOnly(t *testing.T) {
	onEach(t, []sqltest.Kind{sqltest.SQLite, sqltest.PGX}, func(t *testing.T, f *sqltest.Fixture) {
		elsewhere := f.Open(t, sqltest.Options{})
		outer, ctx := f.Hold(sqltest.Claim("k"))
		must(t, elsewhere.Write(ctx, "k"))
		elsewhere.Want("k", idem.StateAbsent, 1)

		inner, _ := elsewhere.Hold(sqltest.Claim("inner"))
		must(t, f.Write(inner.Context(ctx), "k"))
		must(t, outer.Rollback(ctx))
		f.Want("k", idem.StateAbsent, 0)
	})
}

func TestGetSeesAHeldID(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		tx, ctx := f.Hold(sqltest.Claim("held"))
		inserted, err := f.Insert(ctx, sqltest.Claim("held"))
		must(t, err)
		_, begun, err := f.Begin(ctx, sqltest.Claim("held"))
		must(t, err)
		if got := f.State("held"); got != idem.StateHeld || inserted.State != got || begun.State != got {
			t.Errorf("Get, Insert and Begin found %s, %s and %s; want held", got, inserted.State, begun.State)
		}
		f.Want("free", idem.StateAbsent, 0)
		must(t, tx.Commit(ctx, sqltest.Reply))
	})
}

// Looking at an ID, or replaying it, must never make it seem held to others.
func TestOnlyAClaimHoldsAnID(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		for round := range 30 {
			claim := sqltest.Claim(fmt.Sprint(round))
			var others errgroup.Group
			for range sqltest.PoolSize - 1 {
				others.Go(func() error {
					_, err := f.Get(t.Context(), claim.ID)
					return err
				})
			}
			tx, ctx := f.Hold(claim)
			must(t, tx.Commit(ctx, sqltest.Reply))
			for range sqltest.PoolSize {
				others.Go(func() error {
					_, record, err := f.Begin(t.Context(), sqltest.Claim(claim.ID.Key))
					if err == nil && record.State != idem.StateAnswered {
						return fmt.Errorf("a replay found a record that is %s", record.State)
					}
					return err
				})
			}
			must(t, others.Wait())
		}
	})
}

func TestSerializableWritersOnOneRowAllSucceed(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		method := &idem.Method[int, int]{Service: "Bank", Name: "Deposit", Dedupe: idem.Dedupe{Isolation: idem.IsolationSerializable}}
		handler := method.Handler(func(ctx context.Context, amount int) (balance int, err error) {
			if err := f.Read(ctx, "SELECT balance FROM accounts WHERE id = 1", &balance); err != nil {
				return 0, err
			}
			return balance, f.Exec(ctx, f.Param("UPDATE accounts SET balance = ? WHERE id = 1"), balance+amount)
		})
		server, err := idem.NewServer(f.Store, idem.Unscoped, []idem.Handler{handler}, idem.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
		must(t, err)
		const writers, calls = 8, 5
		var all errgroup.Group
		for range writers {
			all.Go(func() (err error) {
				for i := 0; i < calls && err == nil; i++ {
					_, err = method.Call(idem.ContextWithKey(t.Context(), idem.NewKey()), server, 1)
				}
				return err
			})
		}
		must(t, all.Wait())
		if got := f.Number("SELECT balance FROM accounts WHERE id = 1"); got != writers*calls {
			t.Errorf("the balance is %d; want %d", got, writers*calls)
		}
	})
}

func TestSerializableCallsWithDifferentKeysDoNotConflict(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		if f.Dialect == sqlstore.Postgres {
			f.Admin("ANALYZE idem_records") // the planner now knows that the table is small
		}
		var open []idem.Tx
		for key := range sqltest.PoolSize {
			claim := sqltest.Claim(fmt.Sprint(key))
			claim.Isolation = idem.IsolationSerializable
			tx, _ := f.Hold(claim)
			open = append(open, tx)
		}
		for _, tx := range open {
			must(t, tx.Commit(t.Context(), sqltest.Reply))
		}
	})
}

func TestSerializationFailureIsReportedEvenIfIgnored(t *testing.T) {
	onEach(t, postgresKinds(), func(t *testing.T, f *sqltest.Fixture) {
		claim := sqltest.Claim("k")
		claim.Isolation = idem.IsolationRepeatableRead
		tx, ctx := f.Hold(claim)
		f.Admin("UPDATE accounts SET balance = 5 WHERE id = 2")
		err := f.Read(ctx, "SELECT id FROM accounts ORDER BY id FOR UPDATE", new(int)) // it fails after the first row
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "40001" || !tx.Conflicted(nil) {
			t.Errorf("the read gave %v, and Conflicted is %t", err, tx.Conflicted(nil))
		}
		if tx.Commit(ctx, idem.Commit{Reply: []byte("declined"), Discard: true}) == nil {
			t.Error("a conflict was recorded as a final answer")
		}
		f.Want("k", idem.StateAbsent, 0)
	})
}

// Under a serializable default the store's own statements can fail with 40001.
func TestStoreRetriesItsOwnSerializationFailures(t *testing.T) {
	const serializable = "default_transaction_isolation=serializable"
	onEach(t, []sqltest.Kind{sqltest.Postgres.With(serializable), sqltest.PGX.With(serializable)}, func(t *testing.T, f *sqltest.Fixture) {
		claim := sqltest.Claim("k")
		_, err := f.Insert(t.Context(), claim)
		must(t, err)
		for name, operation := range map[string]func() error{
			"Insert": func() error { _, err := f.Insert(t.Context(), claim); return err },
			"Begin":  func() error { _, _, err := f.Begin(t.Context(), claim); return err },
			"Update": func() error {
				_, err := f.Update(t.Context(), idem.Update{Write: claim.Write, IfToken: claim.Token, IfState: claim.State})
				return err
			},
		} {
			rival, err := f.Other.BeginTx(t.Context(), nil)
			must(t, err)
			_, err = rival.ExecContext(t.Context(), "UPDATE idem_records SET created = created")
			must(t, err)
			done := make(chan error)
			go func() { done <- operation() }()
			sqltest.Eventually(t, name+" to wait for the row", func() bool {
				return f.Number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") > 0
			})
			must(t, rival.Commit())
			if err := <-done; err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestWindowIsJudgedAfterAWaitForTheTable(t *testing.T) {
	onEach(t, postgresKinds(), func(t *testing.T, f *sqltest.Fixture) {
		rival, err := f.Other.BeginTx(t.Context(), nil)
		must(t, err)
		_, err = rival.ExecContext(t.Context(), "LOCK idem_records")
		must(t, err)
		claim := sqltest.Claim("late")
		claim.NotAfter = time.Now().Add(200 * time.Millisecond)
		time.AfterFunc(400*time.Millisecond, func() { _ = rival.Rollback() })
		tx, record, err := f.Begin(t.Context(), claim)
		if must(t, err); tx != nil || record.State != idem.StateAbsent || !record.Now.After(claim.NotAfter) {
			t.Errorf("Begin gave %v and %+v; want a refusal", tx, record)
		}
	})
}

func TestClaimLeavesTheSessionAsItWas(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		lockWait := "SELECT current_setting('lock_timeout')"
		idleness := "SELECT current_setting('idle_in_transaction_session_timeout')"
		if f.Dialect == sqlstore.MySQL {
			lockWait, idleness = "SELECT @@innodb_lock_wait_timeout", "SELECT CONCAT(@@wait_timeout, ' ', @@autocommit)"
		}
		read := func(ctx context.Context, query string) (value string) {
			must(t, f.Read(ctx, query, &value))
			return value
		}
		wantLockWait, wantIdleness := read(t.Context(), lockWait), read(t.Context(), idleness)
		for name, end := range map[string]func(context.Context, idem.Tx) error{
			"rollback": func(ctx context.Context, tx idem.Tx) error { return tx.Rollback(ctx) },
			"commit":   func(ctx context.Context, tx idem.Tx) error { return tx.Commit(ctx, sqltest.Reply) },
		} {
			tx, ctx := f.Hold(sqltest.Claim(name))
			if got := read(ctx, lockWait); got != wantLockWait {
				t.Errorf("the handler's lock timeout is %s; want %s", got, wantLockWait)
			}
			if !f.PGX {
				f.SQL().Tx(ctx)
			}
			must(t, end(ctx, tx))
			if got := read(t.Context(), idleness); got != wantIdleness {
				t.Errorf("after %s the session has %s; want %s", name, got, wantIdleness)
			}
		}
	})
}

func TestOversizedIDIsRefusedAndNotCut(t *testing.T) {
	onEach(t, []sqltest.Kind{sqltest.MariaDB.With("sql_mode=%27%27")}, func(t *testing.T, f *sqltest.Fixture) {
		_, err := f.Insert(t.Context(), sqltest.Claim(strings.Repeat("k", 256)))
		if err == nil || !strings.Contains(err.Error(), "256 bytes") || f.Number("SELECT COUNT(*) FROM idem_records") != 0 {
			t.Errorf("Insert gave %v", err)
		}
	})
}

func TestUpdateThatChangesNothingStillCounts(t *testing.T) {
	onEach(t, sqltest.MySQL(sqltest.MariaDB.With("clientFoundRows=true")), func(t *testing.T, f *sqltest.Fixture) {
		claim := sqltest.Claim("k")
		claim.Keep = idem.Forever
		_, err := f.Insert(t.Context(), claim)
		must(t, err)
		if updated, err := f.Update(t.Context(), idem.Update{Write: claim.Write, IfToken: claim.Token, IfState: claim.State}); !updated {
			t.Errorf("Update gave false, %v", err)
		}
	})
}

// A handler that takes any error of a query for "no such account" must not make an outage final.
func TestFailureIsNotRecordedAfterTheConnectionIsLost(t *testing.T) {
	sqltest.Each(t, []sqltest.Kind{sqltest.Postgres, sqltest.PGX}, func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		tx, ctx := f.Hold(sqltest.Claim("key"))
		if f.Read(ctx, "SELECT pg_terminate_backend(pg_backend_pid())", new(bool)) == nil {
			t.Fatal("the connection survived")
		}
		if tx.Commit(ctx, idem.Commit{Reply: []byte("declined"), Discard: true}) == nil {
			t.Error("the failure was recorded")
		}
		f.Want("key", idem.StateAbsent, 0)
	})
}
