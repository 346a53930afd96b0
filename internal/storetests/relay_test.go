package storetests

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime/pprof"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/internal/sqltest"
)

// A counter's value is the number of times that it has been asked for one.
type counter struct{ calls *int64 }

func (c counter) Value() (driver.Value, error) {
	*c.calls++
	return *c.calls, nil
}

func TestAValuerIsCalledOnce(t *testing.T) {
	onEach(t, sqlstoreKinds(), func(t *testing.T, f *sqltest.Fixture) {
		_, ctx := f.Hold(sqltest.Claim("k"))
		db, query := f.SQL().DB(ctx), f.Param("SELECT id FROM accounts WHERE id = ?")
		stmt, err := db.PrepareContext(ctx, query)
		must(t, err)
		for name, run := range map[string]func(arg driver.Valuer) error{
			"Exec":          func(arg driver.Valuer) error { _, err := db.ExecContext(ctx, query, arg); return err },
			"Query":         func(arg driver.Valuer) error { return drain(db.QueryContext(ctx, query, arg)) },
			"prepared Exec": func(arg driver.Valuer) error { _, err := stmt.ExecContext(t.Context(), arg); return err },
			"prepared Query": func(arg driver.Valuer) error {
				return drain(stmt.QueryContext(t.Context(), arg))
			},
		} {
			var calls int64
			if err := run(counter{&calls}); err != nil || calls != 1 {
				t.Errorf("%s called Value %d times, and gave %v", name, calls, err)
			}
			if err := run((*sql.NullInt64)(nil)); err != nil {
				t.Errorf("%s of a nil pointer: %v", name, err)
			}
		}
	})
}

// Each sql.DB has a goroutine, which inherits the labels of the one that opens it.
// The profile has one group for each stack and set of labels.
func TestTransactionsThatQueryShareOneRelay(t *testing.T) {
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("relay", "set-up")))
	f := sqltest.Postgres.Open(t, sqltest.Options{})
	for i := range sqltest.PoolSize {
		_, ctx := f.Hold(sqltest.Claim(fmt.Sprint(i)))
		pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("relay", fmt.Sprint(i))))
		must(t, f.Read(ctx, "SELECT 1", new(int)))
	}
	pprof.SetGoroutineLabels(t.Context())
	var profile bytes.Buffer
	must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	opened := 0
	for group := range bytes.SplitSeq(profile.Bytes(), []byte("\n\n")) {
		if bytes.Contains(group, []byte(`"relay":`)) && bytes.Contains(group, []byte("connectionOpener")) {
			opened++
		}
	}
	if opened != 1 {
		t.Errorf("pools were opened at %d points; want only at set-up", opened)
	}
}

// cents has one form for pgx, and another for other drivers.
type cents int64

func (c cents) Value() (driver.Value, error) { return fmt.Sprint(int64(c), " cents"), nil }
func (c cents) Int64Value() (pgtype.Int8, error) {
	return pgtype.Int8{Int64: int64(c), Valid: true}, nil
}

func TestPgxKeepsItsOwnEncodings(t *testing.T) {
	f := sqltest.Postgres.Open(t, sqltest.Options{})
	_, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Exec(ctx, "SELECT $1::bigint", cents(3)))
	var got int
	if err := f.SQL().DB(ctx).QueryRowContext(ctx, "SELECT $1::bigint", cents(3)).Scan(&got); got != 3 {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestAPreparedStatementBesideOpenRowsFailsWithoutWaiting(t *testing.T) {
	onEach(t, sqltest.MySQL(sqltest.Postgres), func(t *testing.T, f *sqltest.Fixture) {
		_, ctx := f.Hold(sqltest.Claim("k"))
		ctx, cancel := context.WithTimeout(ctx, sqltest.Patience)
		defer cancel()
		list, err := f.SQL().DB(ctx).PrepareContext(ctx, "SELECT id FROM accounts")
		must(t, err)
		update, err := f.SQL().DB(ctx).PrepareContext(ctx, "UPDATE accounts SET balance = 1")
		must(t, err)
		rows, err := list.QueryContext(ctx)
		must(t, err)
		defer rows.Close()
		if _, err := update.ExecContext(ctx); err == nil || ctx.Err() != nil {
			t.Errorf("the statement gave %v, and its context %v; want an error before that ends", err, ctx.Err())
		}
	})
}

// A goroutine that started in the bubble and outlived it would make the test panic.
func TestAStoreOutlivesASynctestBubble(t *testing.T) {
	f := sqltest.SQLite.Open(t, sqltest.Options{})
	synctest.Test(t, func(t *testing.T) {
		tx, _, err := f.Begin(t.Context(), sqltest.Claim("k"))
		must(t, err)
		must(t, f.Read(tx.Context(t.Context()), "SELECT 1", new(int)))
		must(t, tx.Commit(t.Context(), sqltest.Reply))
	})
}
