package storetests

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime/pprof"
	"testing"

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
func TestTransactionsThatQueryShareOneRelay(t *testing.T) {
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
		t.Errorf("%d transactions opened %d pools; want 1", sqltest.PoolSize, opened)
	}
}
