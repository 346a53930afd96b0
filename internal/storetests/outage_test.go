package storetests

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
)

func TestSilentHolderLosesItsKey(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, sqltest.Servers(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		claim := sqltest.Claim("silent")
		claim.Timeout = time.Second
		tx, ctx := f.Hold(claim)
		sqltest.Eventually(t, "the database to end the transaction", func() bool { return f.State("silent") == idem.StateAbsent })
		f.WantEnded(ctx, tx, "silent")
		f.Want("silent", idem.StateAbsent, 0)
	})
}

func TestStatementWhoseReplyIsLostIsNotResent(t *testing.T) {
	onEach(t, sqltest.Servers(), func(t *testing.T, f *sqltest.Fixture) {
		tx, ctx := f.Hold(sqltest.Claim("k"))
		must(t, f.Write(ctx, "warm"))
		lost := f.Proxy.LoseReply("only-once")
		if f.Write(ctx, "only-once") == nil {
			t.Error("a statement whose reply was lost succeeded")
		}
		<-lost
		f.WantEnded(ctx, tx, "k")
		f.Want("only-once", idem.StateAbsent, 0)
		f.Want("k", idem.StateAbsent, 0)
	})
}

func TestCommitOutlivesItsCaller(t *testing.T) {
	onEach(t, sqltest.All(), func(t *testing.T, f *sqltest.Fixture) {
		tx, ctx := f.Hold(sqltest.Claim("k"))
		must(t, f.Write(ctx, "k"))
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		must(t, tx.Commit(ctx, sqltest.Reply))
		f.Want("k", idem.StateAnswered, 1)
	})
}

func TestSilentDatabaseFailsEveryOperationAndThenRecovers(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, sqltest.Servers(), func(t *testing.T, kind sqltest.Kind) {
		const timeout = 3 * time.Second
		f := kind.Open(t, sqltest.Options{Timeout: timeout})
		committing, _ := f.Hold(sqltest.Claim("committing"))
		leaving, _ := f.Hold(sqltest.Claim("leaving"))
		ctx, claim := context.Background(), sqltest.Claim("k")
		operations := map[string]func() error{
			"Insert":   func() error { _, err := f.Insert(ctx, claim); return err },
			"Begin":    func() error { _, _, err := f.Begin(ctx, claim); return err },
			"Get":      func() error { _, err := f.Get(ctx, claim.ID); return err },
			"Update":   func() error { _, err := f.Update(ctx, idem.Update{Write: claim.Write}); return err },
			"Purge":    func() error { _, err := f.Purge(ctx); return err },
			"Commit":   func() error { return committing.Commit(ctx, sqltest.Reply) },
			"Rollback": func() error { _ = leaving.Rollback(ctx); return context.DeadlineExceeded }, // it need only return
		}
		f.Proxy.Silence()
		var all errgroup.Group
		for name, operation := range operations {
			all.Go(func() error {
				if start := time.Now(); operation() == nil || time.Since(start) > 4*timeout {
					return fmt.Errorf("%s succeeded, or took long: %v", name, time.Since(start))
				}
				return nil
			})
		}
		must(t, all.Wait())
		f.Proxy.Cut()
		f.Proxy.Resume()
		wantRecovery(t, f)
	})
}

func TestKilledDatabaseFailsAtOnceAndThenRecovers(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, sqltest.Servers(), func(t *testing.T, kind sqltest.Kind) {
		server := testdb.NewServer(t, kind.Engine, testdb.Options{Durable: true})
		database, err := server.CreateDatabase(t.Context())
		must(t, err)
		f := kind.OpenOn(t, database, sqltest.Options{})
		tx, ctx := f.Hold(sqltest.Claim("paid"))
		must(t, f.Write(ctx, "paid"))
		must(t, tx.Commit(ctx, sqltest.Reply))

		server.Kill()
		f.Proxy.Cut()
		start := time.Now()
		if _, _, err := f.Begin(t.Context(), sqltest.Claim("k")); err == nil || time.Since(start) > sqltest.Patience/2 {
			t.Errorf("Begin gave %v after %v; want an error before the timeout", err, time.Since(start))
		}
		must(t, server.Restart(t.Context()))
		wantRecovery(t, f)
		sqltest.Eventually(t, "the other pool to recover", func() bool { return f.Other.PingContext(t.Context()) == nil })
		f.Want("paid", idem.StateAnswered, 1)
	})
}

// wantRecovery checks that the whole pool can be used again.
func wantRecovery(t *testing.T, f *sqltest.Fixture) {
	for i := range sqltest.PoolSize {
		var tx idem.Tx
		sqltest.Eventually(t, "the store to recover", func() bool {
			tx, _, _ = f.Begin(t.Context(), sqltest.Claim(fmt.Sprint("recovered", i)))
			return tx != nil
		})
		defer func() { must(t, tx.Commit(t.Context(), sqltest.Reply)) }()
	}
}
