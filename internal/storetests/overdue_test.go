package storetests

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func TestALockedRecordHoldsUpNoOther(t *testing.T) {
	sqltest.Each(t, sqltest.Servers(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{Timeout: shortTimeout})
		lease := leaseClaim("locked")
		_, err := f.Insert(t.Context(), lease)
		must(t, err)
		operator, err := f.Other.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		must(t, err)
		defer func() { _ = operator.Rollback() }()
		_, err = operator.ExecContext(t.Context(), "UPDATE idem_records SET token = token")
		must(t, err)

		answer := idem.Update{Write: abortClaim("locked").Write, IfToken: lease.Token, IfState: idem.StateRunning}
		for range 2 * sqltest.PoolSize {
			if _, err := f.Update(t.Context(), answer); err == nil {
				t.Fatal("a locked record was updated")
			}
			if record, err := f.Insert(t.Context(), leaseClaim("locked")); record.State != idem.StateRunning {
				t.Fatalf("a duplicate found the record %s, %v", record.State, err)
			}
		}
		if _, err := f.Insert(t.Context(), leaseClaim("another")); err != nil {
			t.Errorf("another key: %v", err)
		}
		must(t, operator.Rollback())
		sqltest.Eventually(t, "the answer", func() bool { return f.State("locked") == idem.StateAnswered })
	})
}

// The claim waits for a lock until after the store has given up on it, and then commits.
func TestAClaimThatLandsLateLeavesNoDoubt(t *testing.T) {
	sqltest.Each(t, postgresKinds(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{Timeout: shortTimeout})
		// A statement's trigger runs before the claim takes its advisory lock, so nothing shows it.
		const stall = "UPDATE accounts SET balance = 1"
		f.Admin("CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN " + stall + "; RETURN NULL; END'")
		f.Admin("CREATE TRIGGER stall BEFORE INSERT ON idem_records EXECUTE FUNCTION stall()")
		blocker, err := f.Other.BeginTx(t.Context(), nil)
		must(t, err)
		defer func() { _ = blocker.Rollback() }()
		_, err = blocker.ExecContext(t.Context(), stall)
		must(t, err)

		once := &idem.Method[int, int]{Service: "Bank", Name: "Transfer", Dedupe: idem.Dedupe{Mode: idem.ModeLease, NoRerun: true, Lease: time.Hour}}
		server, err := idem.NewServer(f.Store, idem.Unscoped, []idem.Handler{once.Handler(func(context.Context, int) (int, error) { return 1, nil })},
			idem.WithLogger(slog.New(slog.DiscardHandler)))
		must(t, err)
		ctx := idem.ContextWithKey(t.Context(), "late")
		if _, err := once.Call(ctx, server, 0); !errors.Is(err, idem.ErrUnavailable) {
			t.Fatalf("the stalled call gave %v", err)
		}
		time.Sleep(200 * time.Millisecond) // The server's first tries to give the claim back find nothing.
		must(t, blocker.Rollback())
		sqltest.Eventually(t, "the claim to be given back", func() bool { return f.State("late") == idem.StateLapsed })
		if result, err := once.Call(ctx, server, 0); result != 1 {
			t.Errorf("the retry gave %v", err)
		}
	})
}

func TestCloseDoesNotWaitForAnOverdueWrite(t *testing.T) {
	t.Parallel()
	f := sqltest.MariaDB.Open(t, sqltest.Options{Timeout: shortTimeout})
	f.Proxy.Silence()
	defer f.Proxy.Close()
	if _, err := f.Insert(t.Context(), leaseClaim("k")); err == nil {
		t.Fatal("a silent database took a write")
	}
	wantError(t, "Close", f.Close(), "has not answered")
}

// Each connection to :memory: is a database of its own.
func TestSQLiteNeverGetsASpareConnection(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, err := sql.Open("sqlite", ":memory:")
	must(t, err)
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	must(t, sqlstore.Migrate(ctx, db, sqlstore.SQLite))
	store, err := sqlstore.New(ctx, db, sqlstore.SQLite, sqlstore.WithTimeout(shortTimeout), sqlstore.WithPurgeInterval(0))
	must(t, err)
	defer func() { must(t, store.Close()) }()
	tx, _, err := store.Begin(ctx, sqltest.Claim("k"))
	must(t, err)

	// A statement on the raw transaction keeps the rollback waiting.
	stuck, unstick := context.WithCancel(ctx)
	defer unstick()
	raw := store.Tx(tx.Context(ctx))
	go func() {
		_, _ = raw.ExecContext(stuck, "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT COUNT(*) FROM n")
	}()
	time.Sleep(200 * time.Millisecond) // If it starts later, less is tested, but nothing fails.
	_ = tx.Rollback(ctx)
	if limit := db.Stats().MaxOpenConnections; limit != 1 {
		t.Errorf("the pool's limit is %d; want 1", limit)
	}
}
