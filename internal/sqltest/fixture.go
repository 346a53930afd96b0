package sqltest

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
	"github.com/idemgen/idemgen/runtime/store/storetest"
)

// A Fixture is a store, with a table of effects and two accounts beside it.
type Fixture struct {
	Store
	Kind
	T     *testing.T
	Other *sql.DB       // a pool that the store knows nothing of
	Proxy *testdb.Proxy // between the store and its server
}

// Open returns a fixture on a new database.
func (k Kind) Open(t *testing.T, options Options) *Fixture {
	return k.OpenOn(t, k.NewDatabase(t), options)
}

// OpenOn returns a fixture on an empty database.
func (k Kind) OpenOn(t *testing.T, database testdb.Database, options Options) *Fixture {
	f := &Fixture{Kind: k, T: t}
	if k.Engine == nil {
		f.Other = withParams(database, "_pragma=busy_timeout(60000)").Open(t)
	} else {
		f.Other = database.Open(t)
		database, f.Proxy = database.Proxied(t)
	}
	migrate, open := k.Connect(t, database, options)
	Must(t, migrate())
	var err error
	f.Store, err = open()
	Must(t, err)
	t.Cleanup(func() { Must(t, f.Close()) })

	f.Admin("CREATE TABLE effects (name varchar(64) NOT NULL)")
	f.Admin("CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL)")
	f.Admin("INSERT INTO accounts VALUES (1, 0), (2, 0)")
	return f
}

// Conform runs the conformance suite.
func Conform(t *testing.T, kind Kind) {
	storetest.Run(t, storetest.Config{SingleWriter: kind.Engine == nil, Open: func(t *testing.T) storetest.Fixture {
		f := kind.Open(t, Options{})
		fixture := storetest.Fixture{
			Store: f.Store, Purge: f.Purge, Write: f.Write, Count: f.Count,
			BreakTx: func(ctx context.Context) {
				f.BreakTx(func(query string) error { return f.Exec(ctx, query) })
			},
		}
		if f.Proxy != nil {
			fixture.LoseCommitReply = f.LoseCommitReply
		}
		return fixture
	}})
}

// LoseCommitReply cuts the connection of the next COMMIT when the server replies. The test fails if there is none.
func (f *Fixture) LoseCommitReply() {
	commit := "commit"
	if f.PGX { // In a batch, pgx sends only the name under which it has prepared the statement.
		digest := sha256.Sum256([]byte("COMMIT"))
		commit = hex.EncodeToString(digest[:24])
	}
	lost := f.Proxy.LoseReply(commit)
	f.T.Cleanup(func() {
		select {
		case <-lost:
		default:
			f.T.Error("no reply to a commit was lost")
		}
	})
}

// SQL returns the store as a sqlstore.
func (f *Fixture) SQL() *sqlstore.Store { return f.Store.(*sqlstore.Store) }

// Pgx returns the store as a pgxstore.
func (f *Fixture) Pgx() *pgxstore.Store { return f.Store.(*pgxstore.Store) }

// Admin runs a statement outside the store.
func (f *Fixture) Admin(query string) {
	f.T.Helper()
	_, err := f.Other.ExecContext(f.T.Context(), query)
	Must(f.T, err)
}

// Number reads one outside the store.
func (f *Fixture) Number(query string) (n int) {
	f.T.Helper()
	Must(f.T, f.Other.QueryRowContext(f.T.Context(), query).Scan(&n))
	return n
}

// Exec runs a statement as a handler does.
func (f *Fixture) Exec(ctx context.Context, query string, args ...any) (err error) {
	if f.PGX {
		_, err = f.Pgx().DB(ctx).Exec(ctx, query, args...)
	} else {
		_, err = f.SQL().DB(ctx).ExecContext(ctx, query, args...)
	}
	return err
}

// Read scans one value as a handler does.
func (f *Fixture) Read(ctx context.Context, query string, dest any) error {
	if f.PGX {
		return f.Pgx().DB(ctx).QueryRow(ctx, query).Scan(dest)
	}
	return f.SQL().DB(ctx).QueryRowContext(ctx, query).Scan(dest)
}

// Param puts a statement's one parameter in the dialect's form.
func (k Kind) Param(query string) string {
	if k.Dialect == sqlstore.Postgres {
		return strings.Replace(query, "?", "$1", 1)
	}
	return query
}

// Write adds an effect as a handler does.
func (f *Fixture) Write(ctx context.Context, name string) error {
	return f.Exec(ctx, f.Param("INSERT INTO effects VALUES (?)"), name)
}

// Count returns how many effects of a name have committed.
func (f *Fixture) Count(ctx context.Context, name string) (n int, err error) {
	err = f.Other.QueryRowContext(ctx, f.Param("SELECT COUNT(*) FROM effects WHERE name = ?"), name).Scan(&n)
	return n, err
}

// BreakTx makes the database end or abort the transaction that run works in.
// The last statement is the one that fails, and on MySQL it is a query.
func (f *Fixture) BreakTx(run func(query string) error) {
	f.T.Helper()
	var err error
	switch f.Dialect {
	case sqlstore.SQLite:
		err = run("UPDATE OR ROLLBACK accounts SET balance = NULL RETURNING id")
	case sqlstore.Postgres:
		err = run("SELECT 1 / (2 - id) FROM accounts")
	case sqlstore.MySQL:
		err = f.loseDeadlock(run)
	}
	if err == nil {
		f.T.Error("the statement that should break the transaction succeeded")
	}
}

// Whoever closes the cycle, InnoDB's victim is the one that has written less.
func (f *Fixture) loseDeadlock(run func(query string) error) error {
	ctx := f.T.Context()
	rival, err := f.Other.BeginTx(ctx, nil)
	Must(f.T, err)
	defer func() { _ = rival.Rollback() }()
	_, err = rival.ExecContext(ctx, "INSERT INTO effects VALUES ('rival')"+strings.Repeat(", ('rival')", 100))
	Must(f.T, err)
	_, err = rival.ExecContext(ctx, "UPDATE accounts SET balance = 2 WHERE id = 2")
	Must(f.T, err)
	Must(f.T, run("SELECT id FROM accounts WHERE id = 1 FOR UPDATE"))

	won := make(chan error)
	go func() {
		_, err := rival.ExecContext(ctx, "UPDATE accounts SET balance = 2 WHERE id = 1")
		won <- err
	}()
	defer func() { Must(f.T, <-won) }()
	return run("SELECT id FROM accounts ORDER BY id FOR UPDATE")
}

// Claim returns a claim such as a tx method makes.
func Claim(key string) idem.Claim {
	return idem.Claim{Timeout: 5 * Patience, Write: idem.Write{
		ID:    idem.RecordID{Key: key, Service: "Bank", Method: "Transfer"},
		State: idem.StateIndeterminate, Token: rand.Int64() | 1, Fingerprint: make([]byte, 33), Keep: time.Hour,
	}}
}

// Reply is a commit that keeps the handler's writes.
var Reply = idem.Commit{Reply: []byte("reply")}

// Hold begins a transaction on a free ID, and returns it with a handler's context.
func (f *Fixture) Hold(claim idem.Claim) (idem.Tx, context.Context) {
	f.T.Helper()
	tx, existing, err := f.Begin(f.T.Context(), claim)
	if Must(f.T, err); tx == nil {
		f.T.Fatalf("key %q is %s", claim.ID.Key, existing.State)
	}
	f.T.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx, tx.Context(f.T.Context())
}

// State returns that of a key's record.
func (f *Fixture) State(key string) idem.State {
	f.T.Helper()
	record, err := f.Get(f.T.Context(), Claim(key).ID)
	Must(f.T, err)
	return record.State
}

// Want waits until no transaction holds a key, and checks its record and the effects named after it.
func (f *Fixture) Want(key string, state idem.State, effects int) {
	f.T.Helper()
	Eventually(f.T, "the key to be let go", func() bool { return f.State(key) != idem.StateHeld })
	count, err := f.Count(f.T.Context(), key)
	if Must(f.T, err); f.State(key) != state || count != effects {
		f.T.Errorf("key %q is %s with %d effects; want %s with %d", key, f.State(key), count, state, effects)
	}
}

// WantEnded checks that the transaction takes neither a write nor a reply.
func (f *Fixture) WantEnded(ctx context.Context, tx idem.Tx, key string) {
	f.T.Helper()
	if f.Write(ctx, key) == nil {
		f.T.Error("a write succeeded after the transaction had ended")
	}
	if f.Read(ctx, "SELECT 1", new(int)) == nil {
		f.T.Error("a read succeeded after the transaction had ended")
	}
	if tx.Commit(ctx, Reply) == nil {
		f.T.Error("Commit succeeded after the transaction had ended")
	}
}
