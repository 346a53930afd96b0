package storetests

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func sqlstoreKinds() []sqltest.Kind { return sqltest.MySQL(sqltest.SQLite, sqltest.Postgres) }

func TestSQLConformance(t *testing.T) { sqltest.Each(t, sqltest.All(), sqltest.Conform) }

func drain(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		_ = rows.Scan(new(any))
	}
	return rows.Err()
}

// sqlRoutes are the ways in which a handler can run a query and meet its error.
var sqlRoutes = map[string]func(context.Context, sqlstore.DB, string) error{
	"Exec": func(ctx context.Context, db sqlstore.DB, query string) error {
		_, err := db.ExecContext(ctx, query)
		return err
	},
	"Query": func(ctx context.Context, db sqlstore.DB, query string) error {
		return drain(db.QueryContext(ctx, query))
	},
	"QueryRow": func(ctx context.Context, db sqlstore.DB, query string) error {
		return db.QueryRowContext(ctx, query).Scan(new(any))
	},
	"Prepare": func(ctx context.Context, db sqlstore.DB, query string) error {
		stmt, err := db.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		return errors.Join(drain(stmt.QueryContext(ctx)), stmt.Close())
	},
}

func TestNothingCommitsAfterAnIgnoredFatalError(t *testing.T) {
	sqltest.Each(t, sqlstoreKinds(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		for key, route := range sqlRoutes {
			tx, ctx := f.Hold(sqltest.Claim(key))
			db := f.SQL().DB(ctx)
			insert, err := db.PrepareContext(ctx, f.Param("INSERT INTO effects VALUES (?)"))
			must(t, err)
			_, err = insert.ExecContext(ctx, key)
			must(t, err)

			f.BreakTx(func(query string) error { return route(ctx, db, query) })
			if _, err := insert.ExecContext(ctx, key); err == nil {
				t.Errorf("after an error in %s, a prepared statement succeeded", key)
			}
			for name, route := range sqlRoutes {
				if route(ctx, db, "SELECT 1") == nil {
					t.Errorf("after an error in %s, %s succeeded", key, name)
				}
			}
			if got, want := tx.Conflicted(nil), kind.Dialect == sqlstore.MySQL; got != want {
				t.Errorf("after an error in %s, Conflicted is %t", key, got)
			}
			f.WantEnded(ctx, tx, key)
			f.Want(key, idem.StateAbsent, 0)
		}
	})
}

type nilDereference struct{ cents *int64 }

func (n nilDereference) Value() (driver.Value, error) { return *n.cents, nil }

func TestAnArgumentThatPanicsLetsTheTransactionEnd(t *testing.T) {
	sqltest.Each(t, sqlstoreKinds(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		tx, ctx := f.Hold(sqltest.Claim("k"))
		db, query := f.SQL().DB(ctx), f.Param("SELECT id FROM accounts WHERE balance < ?")
		stmt, err := db.PrepareContext(ctx, query)
		must(t, err)
		for name, run := range map[string]func() error{
			"Exec":     func() error { return f.Exec(ctx, query, nilDereference{}) },
			"Query":    func() error { return drain(db.QueryContext(ctx, query, nilDereference{})) },
			"Prepared": func() error { return drain(stmt.QueryContext(ctx, nilDereference{})) },
		} {
			func() {
				defer func() { _ = recover() }()
				t.Errorf("%s returned %v without the panic", name, run())
			}()
		}
		must(t, tx.Rollback(ctx))
		f.Want("k", idem.StateAbsent, 0)
		if n := f.SQL().Pool().Stats().InUse; n != 0 {
			t.Errorf("%d connections are still in use", n)
		}
	})
}

func TestRawTx(t *testing.T) {
	sqltest.Each(t, sqlstoreKinds(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		if f.SQL().Tx(t.Context()) != nil || f.SQL().DB(t.Context()) != sqlstore.DB(f.SQL().Pool()) {
			t.Error("outside a call, Tx is not nil or DB is not the pool")
		}
		insert, err := f.SQL().Pool().PrepareContext(t.Context(), f.Param("INSERT INTO effects VALUES (?)"))
		must(t, err)
		hold := func(key string) (idem.Tx, context.Context, *sql.Tx) {
			tx, ctx := f.Hold(sqltest.Claim(key))
			raw := f.SQL().Tx(ctx)
			_, err := raw.StmtContext(ctx, insert).ExecContext(ctx, key)
			must(t, err)
			return tx, ctx, raw
		}

		tx, ctx, _ := hold("sound")
		must(t, tx.Commit(ctx, sqltest.Reply))
		f.Want("sound", idem.StateAnswered, 1)

		tx, ctx, raw := hold("broken")
		f.BreakTx(func(query string) error { return sqlRoutes["Exec"](ctx, raw, query) })
		_, _ = raw.StmtContext(ctx, insert).ExecContext(ctx, "broken")
		if tx.Commit(ctx, sqltest.Reply) == nil {
			t.Error("Commit succeeded after a fatal error")
		}
		f.Want("broken", idem.StateAbsent, 0)

		tx, ctx, raw = hold("early")
		err = raw.Commit()
		f.WantEnded(ctx, tx, "early")
		// Only SQLite has a hook that can refuse the commit.
		if refused := kind.Dialect == sqlstore.SQLite; refused != (err != nil) {
			t.Errorf("the handler's Commit gave %v", err)
		} else if refused {
			f.Want("early", idem.StateAbsent, 0)
		} else {
			f.Want("early", idem.StateIndeterminate, 1)
		}

		must(t, f.Write(t.Context(), "later")) // the pool commits by itself again
		f.Want("later", idem.StateAbsent, 1)
	})
}

// The guard relays rows through a driver of its own, which must change nothing.
func TestRowsAreAsThePoolGivesThem(t *testing.T) {
	sqltest.Each(t, sqlstoreKinds(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{})
		f.Admin("CREATE TABLE things (id integer, price decimal(6, 2), note varchar(9), made date, weight real)")
		f.Admin("INSERT INTO things VALUES (1, 9.95, 'blåbær', '2026-03-01', 0.5), (2, NULL, '', NULL, NULL)")
		tx, inCall := f.Hold(sqltest.Claim("k"))
		describe := func(ctx context.Context) (all []any) {
			rows, err := f.SQL().DB(ctx).QueryContext(ctx, f.Param("SELECT * FROM things WHERE id >= ? ORDER BY id"), sql.NullInt32{Int32: 1, Valid: true})
			must(t, err)
			defer rows.Close()
			types, err := rows.ColumnTypes()
			must(t, err)
			for all = append(all, types); rows.Next(); {
				var row [5]any
				must(t, rows.Scan(&row[0], &row[1], &row[2], &row[3], &row[4]))
				all = append(all, row)
			}
			must(t, rows.Err())
			return all
		}
		if got, want := describe(inCall), describe(t.Context()); !reflect.DeepEqual(got, want) || len(got) != 3 {
			t.Errorf("in a call: %v\non the pool: %v", got, want)
		}
		if err := f.Read(inCall, "SELECT id FROM things WHERE id = 3", new(int)); !errors.Is(err, sql.ErrNoRows) {
			t.Errorf("a missing row gave %v", err)
		}

		_, err := f.SQL().DB(inCall).QueryContext(inCall, "SELECT * FROM things") // and never closed
		must(t, err)
		must(t, tx.Commit(inCall, sqltest.Reply))
	})
}

func TestRowsHaveEveryResultSet(t *testing.T) {
	f := sqltest.MariaDB.With("multiStatements=true").Open(t, sqltest.Options{})
	_, ctx := f.Hold(sqltest.Claim("k"))
	rows, err := f.SQL().DB(ctx).QueryContext(ctx, "SELECT 1 AS a; SELECT 2 AS b")
	must(t, err)
	defer rows.Close()
	got := ""
	for more := true; more; more = rows.NextResultSet() {
		for rows.Next() {
			var n int
			must(t, rows.Scan(&n))
			columns, _ := rows.Columns()
			got += fmt.Sprint(columns, n)
		}
	}
	if must(t, rows.Err()); got != "[a] 1[b] 2" {
		t.Errorf("got %q", got)
	}
}

func TestSQLiteWriteInterruptedByItsContextEndsTheCall(t *testing.T) {
	f := sqltest.SQLite.Open(t, sqltest.Options{})
	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Exec(ctx, "INSERT INTO effects VALUES (:name)", sql.Named("name", "k")))
	brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	const endless = "UPDATE accounts SET balance = (WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT COUNT(*) FROM n)"
	if f.Exec(brief, endless) == nil {
		t.Fatal("the endless write ended")
	}
	f.WantEnded(ctx, tx, "k")
	f.Want("k", idem.StateAbsent, 0)
}

func TestSQLiteServesReadsAndReplaysBesideAWriter(t *testing.T) {
	f := sqltest.SQLite.Open(t, sqltest.Options{})
	first, ctx := f.Hold(sqltest.Claim("done"))
	must(t, first.Commit(ctx, sqltest.Reply))
	f.Hold(sqltest.Claim("slow"))

	must(t, f.Read(t.Context(), "SELECT COUNT(*) FROM accounts", new(int)))
	if _, record, err := f.Begin(t.Context(), sqltest.Claim("done")); err != nil || record.State != idem.StateAnswered {
		t.Errorf("a replay gave %s, %v", record.State, err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, _, err := f.Begin(brief, sqltest.Claim("new")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second writer got %v", err)
	}
	f.Want("new", idem.StateAbsent, 0)
}

func TestMySQLLockTimeoutUndoesOnlyItsStatement(t *testing.T) {
	f := sqltest.MariaDB.Open(t, sqltest.Options{})
	_, rival := f.Hold(sqltest.Claim("rival"))
	must(t, f.Exec(rival, "UPDATE accounts SET balance = 1 WHERE id = 1"))

	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Write(ctx, "k"))
	if err := f.Read(ctx, "SELECT balance FROM accounts WHERE id = 1 FOR UPDATE NOWAIT", new(int)); err == nil || tx.Conflicted(err) {
		t.Errorf("the locked row gave %v; want an error that is no conflict", err)
	}
	must(t, f.Write(ctx, "k"))
	must(t, tx.Commit(ctx, sqltest.Reply))
	f.Want("k", idem.StateAnswered, 2)
}

func TestMariaDBSnapshotConflictEndsTheCall(t *testing.T) {
	f := sqltest.MariaDB.With("innodb_snapshot_isolation=ON").Open(t, sqltest.Options{})
	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Read(ctx, "SELECT balance FROM accounts WHERE id = 1", new(int)))
	f.Admin("UPDATE accounts SET balance = 5")
	err := f.Exec(ctx, "UPDATE accounts SET balance = 1 WHERE id = 1")
	if !tx.Conflicted(nil) {
		t.Errorf("Conflicted is false after %v", err)
	}
	f.WantEnded(ctx, tx, "k")
	f.Want("k", idem.StateAbsent, 0)

	// An error from the raw transaction is known only as the handler returns it.
	fresh, _ := f.Hold(sqltest.Claim("k"))
	if !fresh.Conflicted(errors.Join(errors.New("pay"), fmt.Errorf("debit: %w", err))) || fresh.Conflicted(errors.New("memo: Error 1213")) {
		t.Error("Conflicted misjudges a wrapped error")
	}
}

func TestMySQLSettingsThatWouldLoseRecordsAreRefused(t *testing.T) {
	database := sqltest.MariaDB.NewDatabase(t)
	f := sqltest.MariaDB.OpenOn(t, database, sqltest.Options{})
	f.Admin("ALTER TABLE idem_records DROP PRIMARY KEY, ENGINE = MyISAM")
	for kind, want := range map[sqltest.Kind]string{sqltest.MariaDB: "MyISAM", sqltest.MariaDB.With("autocommit=0"): "autocommit"} {
		_, open := kind.Connect(t, database, sqltest.Options{})
		if _, err := open(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New gave %v; want an error with %q", err, want)
		}
	}
}

func TestSQLStoreRoundTrips(t *testing.T) {
	const want = 4 // These are BEGIN, the claim, the reply and COMMIT.
	for _, kind := range []sqltest.Kind{sqltest.Postgres, sqltest.MariaDB} {
		t.Run(kind.Name, func(t *testing.T) {
			f := kind.Open(t, sqltest.Options{})
			least := 100 // over several calls, since the first prepares and a slow one pings
			for i := range 5 {
				before := f.Proxy.RoundTrips()
				tx, ctx := f.Hold(sqltest.Claim(fmt.Sprint(i)))
				must(t, tx.Commit(ctx, sqltest.Reply))
				least = min(least, f.Proxy.RoundTrips()-before)
			}
			if least != want {
				t.Errorf("a call takes %d round trips; want %d", least, want)
			}
		})
	}
}

func TestCloseLeavesABorrowedDatabaseOpen(t *testing.T) {
	f := sqltest.SQLite.Open(t, sqltest.Options{})
	must(t, f.Close())
	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, tx.Commit(ctx, sqltest.Reply))
}

func TestNewRefusesBadArguments(t *testing.T) {
	db := sqltest.SQLite.NewDatabase(t).Open(t)
	_, noDB := sqlstore.New(t.Context(), nil, sqlstore.SQLite)
	_, noDialect := sqlstore.New(t.Context(), db, 0)
	_, schema := sqlstore.New(t.Context(), db, sqlstore.SQLite, sqlstore.WithTable("main.records"))
	for want, err := range map[string]error{"is nil": noDB, "unknown dialect": noDialect, "has a schema": schema} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New gave %v; want an error with %q", err, want)
		}
	}
}
