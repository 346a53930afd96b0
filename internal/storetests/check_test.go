package storetests

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
	"github.com/idemgen/idemgen/testdata/checkcase"
)

func TestCheckOnSQL(t *testing.T) {
	onServer := func(engine *testdb.Engine, dialect sqlstore.Dialect) func(*testing.T) (*sqlstore.Store, error) {
		return func(t *testing.T) (*sqlstore.Store, error) {
			db := testdb.New(t, engine).Open(t)
			testdb.Check(t, sqlstore.Migrate(t.Context(), db, dialect))
			return sqlstore.New(t.Context(), db, dialect)
		}
	}
	for name, open := range map[string]func(*testing.T) (*sqlstore.Store, error){
		"sqlite": func(t *testing.T) (*sqlstore.Store, error) {
			// So long a wait for the lock that only Check can end it in time.
			return sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "shop.db"), sqlstore.WithTimeout(time.Hour))
		},
		"postgres": onServer(testdb.Postgres, sqlstore.Postgres),
		"mariadb":  onServer(testdb.MariaDB, sqlstore.MySQL),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, err := open(t)
			testdb.Check(t, err)
			defer func() { testdb.Check(t, store.Close()) }()
			exec := func(ctx context.Context, db sqlstore.DB, statement string) error {
				_, err := db.ExecContext(ctx, statement)
				return err
			}
			testdb.Check(t, exec(t.Context(), store.Pool(), "CREATE TABLE stock (sold INTEGER, touched INTEGER)"))
			testdb.Check(t, exec(t.Context(), store.Pool(), "INSERT INTO stock VALUES (0, 0)"))
			count := func(ctx context.Context) (n int, err error) {
				err = store.Pool().QueryRowContext(ctx, "SELECT sold FROM stock").Scan(&n)
				return n, err
			}
			const sell, advice = "UPDATE stock SET sold = sold + 1", "Write through store.DB(ctx)"

			checkcase.Expect(t, checkcase.New(store, idem.Dedupe{}, func(ctx context.Context) error { return exec(ctx, store.DB(ctx), sell) }, count), "")
			checkcase.Expect(t, checkcase.New(store, idem.Dedupe{}, func(ctx context.Context) error { return exec(ctx, store.Pool(), sell) }, count), advice)
			checkcase.Expect(t, checkcase.New(store, idem.Dedupe{}, func(ctx context.Context) error {
				// The second write waits for a row that the first has locked.
				return errors.Join(exec(ctx, store.DB(ctx), "UPDATE stock SET touched = touched + 1"), exec(ctx, store.Pool(), sell))
			}, count), advice)
			checkcase.Expect(t, checkcase.New(store, idem.Dedupe{Mode: idem.ModeLease}, func(ctx context.Context) error { return exec(ctx, store.DB(ctx), sell) }, count), "idem.StepKey")
		})
	}
}
