package storetests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

const insertEffect = "INSERT INTO effects VALUES ($1)"

func openPgx(t *testing.T) *sqltest.Fixture { return sqltest.PGX.Open(t, sqltest.Options{}) }

// A pooler in transaction mode may need one of these.
func TestEveryQueryMode(t *testing.T) {
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			f := sqltest.PGX.With("default_query_exec_mode="+mode).Open(t, sqltest.Options{})
			claim := sqltest.Claim(`'); --\`)
			claim.ID.Scope, claim.Token = "\x00\xff", -1<<63
			tx, ctx := f.Hold(claim)
			must(t, tx.Commit(ctx, idem.Commit{Reply: []byte("\x00'\xfe"), Discard: true}))
			_, record, err := f.Begin(t.Context(), claim)
			if err != nil || record.Token != claim.Token || string(record.Reply) != "\x00'\xfe" {
				t.Errorf("the replay gave %+v, %v", record, err)
			}
			for name, route := range pgxRoutes {
				tx, ctx := f.Hold(claimLast(name))
				must(t, route(ctx, f.Pgx().DB(ctx), name))
				must(t, tx.Commit(ctx, sqltest.Reply))
				f.Want(name, idem.StateAnswered, 1)
			}
		})
	}
}

func TestCallAddsNoRoundTripAndNoCommit(t *testing.T) {
	f := openPgx(t)
	// Triggers note the transaction of every row that is written and then committed.
	f.Admin(`CREATE TABLE writers (xid xid8);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO writers VALUES (pg_current_xact_id()); RETURN NULL; END';
		CREATE TRIGGER note AFTER INSERT OR UPDATE ON idem_records FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TRIGGER note AFTER INSERT ON effects FOR EACH ROW EXECUTE FUNCTION note()`)
	work := func(ctx context.Context, db pgxstore.DB) error {
		_, first := db.Exec(ctx, "UPDATE accounts SET balance = balance + 1 WHERE id = $1", 1)
		_, second := db.Exec(ctx, insertEffect, "paid")
		return errors.Join(first, second)
	}
	const calls = 5 // the least counts, since the first prepares statements and a slow one pings
	roundTrips := func(call func(key string)) int {
		least := 100
		for i := range calls {
			before := f.Proxy.RoundTrips()
			call(fmt.Sprint(i))
			least = min(least, f.Proxy.RoundTrips()-before)
		}
		return least
	}
	bare := roundTrips(func(string) {
		must(t, pgx.BeginFunc(t.Context(), f.Pgx().Pool(), func(tx pgx.Tx) error { return work(t.Context(), tx) }))
	})
	first := roundTrips(func(key string) {
		tx, ctx := f.Hold(sqltest.Claim(key))
		must(t, work(ctx, f.Pgx().DB(ctx)))
		must(t, tx.Commit(ctx, sqltest.Reply))
	})
	last := roundTrips(func(key string) {
		tx, ctx := f.Hold(claimLast("last " + key))
		must(t, work(ctx, f.Pgx().DB(ctx)))
		must(t, tx.Commit(ctx, sqltest.Reply))
	})
	replay := roundTrips(func(key string) {
		_, _, err := f.Begin(t.Context(), sqltest.Claim(key))
		must(t, err)
	})
	if bare != 4 || first != bare || last != bare-1 || replay != 2 {
		t.Errorf("round trips: %d without dedupe, %d claiming first, %d claiming last, %d for a replay; want 4, 4, 3 and 2", bare, first, last, replay)
	}
	if commits := f.Number("SELECT count(DISTINCT xid) FROM writers"); commits != 3*calls {
		t.Errorf("%d transactions committed a write; want %d each without dedupe and with it, and none for replays", commits, calls)
	}
}

func TestRecordTakesAtMost300BytesBeyondItsReply(t *testing.T) {
	f := openPgx(t)
	const calls, replySize = 3000, 50
	for range calls {
		tx, ctx := f.Hold(sqltest.Claim(idem.NewKey()))
		must(t, tx.Commit(ctx, idem.Commit{Reply: []byte(strings.Repeat("r", replySize+12))}))
	}
	size := f.Number("SELECT pg_relation_size('idem_records') + pg_indexes_size('idem_records')")/calls - replySize
	if t.Logf("%d bytes", size); size > 300 {
		t.Errorf("a record takes %d bytes beyond its reply", size)
	}
}

// pgxRoutes are the ways in which a handler can write an effect.
var pgxRoutes = map[string]func(context.Context, pgxstore.DB, string) error{
	"Exec": func(ctx context.Context, db pgxstore.DB, name string) error {
		_, err := db.Exec(ctx, insertEffect, name)
		return err
	},
	"Query": func(ctx context.Context, db pgxstore.DB, name string) error {
		rows, _ := db.Query(ctx, insertEffect+" RETURNING name", name)
		_, err := pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	},
	"QueryRow": func(ctx context.Context, db pgxstore.DB, name string) error {
		return db.QueryRow(ctx, insertEffect+" RETURNING name", name).Scan(&name)
	},
	"CopyFrom": func(ctx context.Context, db pgxstore.DB, name string) error {
		_, err := db.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"name"}, pgx.CopyFromRows([][]any{{name}}))
		return err
	},
	"SendBatch": func(ctx context.Context, db pgxstore.DB, name string) error {
		var batch pgx.Batch
		batch.Queue(insertEffect, name)
		return db.SendBatch(ctx, &batch).Close()
	},
	"Exec with an option": func(ctx context.Context, db pgxstore.DB, name string) error {
		_, err := db.Exec(ctx, insertEffect, pgx.QueryExecModeSimpleProtocol, name)
		return err
	},
	"Exec with named arguments": func(ctx context.Context, db pgxstore.DB, name string) error {
		_, err := db.Exec(ctx, "INSERT INTO effects VALUES (@name)", pgx.NamedArgs{"name": name})
		return err
	},
	"Begin": func(ctx context.Context, db pgxstore.DB, name string) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insertEffect, name)
			return err
		})
	},
}

func TestEveryRouteJoinsTheCallAndEndsWithIt(t *testing.T) {
	f := openPgx(t)
	for name, route := range pgxRoutes {
		for i := range 4 {
			key, effects, discard := fmt.Sprint(name, i), i%2, i%2 == 0
			claim := sqltest.Claim(key)
			claim.Last = i >= 2
			tx, ctx := f.Hold(claim)
			db := f.Pgx().DB(ctx)
			must(t, route(ctx, db, key))
			must(t, tx.Commit(ctx, idem.Commit{Reply: []byte("reply"), Discard: discard}))
			if err := route(ctx, db, key); !errors.Is(err, pgx.ErrTxClosed) {
				t.Errorf("%s after Commit gave %v", name, err)
			}
			f.Want(key, idem.StateAnswered, effects)
		}
	}
}

func TestBeginMarksASavepoint(t *testing.T) {
	f := openPgx(t)
	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Write(ctx, "k"))
	nested, err := f.Pgx().DB(ctx).Begin(ctx)
	must(t, err)
	must(t, pgxRoutes["Begin"](ctx, nested, "k"))
	f.BreakTx(func(query string) error { return f.Exec(ctx, query) })
	must(t, nested.Rollback(ctx))
	if err := nested.Commit(ctx); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("Commit after Rollback gave %v", err)
	}
	must(t, tx.Commit(ctx, sqltest.Reply))
	f.Want("k", idem.StateAnswered, 1)
}

func TestASavepointThatIsNotReleasedLeavesNoWrites(t *testing.T) {
	f := openPgx(t)
	begin := func(key string) (idem.Tx, context.Context, pgx.Tx) {
		tx, ctx := f.Hold(sqltest.Claim(key))
		nested, err := f.Pgx().DB(ctx).Begin(ctx)
		must(t, err)
		must(t, f.Write(ctx, key))
		return tx, ctx, nested
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for key, end := range map[string]func(pgx.Tx, context.Context) error{"Commit": pgx.Tx.Commit, "Rollback": pgx.Tx.Rollback} {
		tx, ctx, nested := begin(key)
		if err := end(nested, ended); (err != nil) != (key == "Commit") {
			t.Errorf("%s with an ended context gave %v", key, err)
		}
		must(t, tx.Commit(ctx, sqltest.Reply))
		f.Want(key, idem.StateAnswered, 0)
	}

	tx, ctx, nested := begin("busy")
	rows, err := nested.Query(ctx, "SELECT 1")
	must(t, err)
	if nested.Rollback(ctx) == nil {
		t.Error("Rollback succeeded beside open rows")
	}
	rows.Close()
	f.WantEnded(ctx, tx, "busy")
	f.Want("busy", idem.StateAbsent, 0)
}

func TestAQualifiedTableSurvivesAHandlersSearchPath(t *testing.T) {
	f := sqltest.PGX.Open(t, sqltest.Options{Table: "public.idem_records"})
	tx, ctx := f.Hold(sqltest.Claim("k"))
	must(t, f.Exec(ctx, "SET LOCAL search_path = tenant"))
	must(t, tx.Commit(ctx, sqltest.Reply))
	f.Want("k", idem.StateAnswered, 0)
}

func TestHandlerCannotCommitThroughTx(t *testing.T) {
	f := openPgx(t)
	if f.Pgx().Tx(t.Context()) != nil || f.Pgx().DB(t.Context()) != pgxstore.DB(f.Pgx().Pool()) {
		t.Error("outside a call, Tx is not nil or DB is not the pool")
	}
	for key, end := range map[string]func(pgx.Tx, context.Context) error{"Commit": pgx.Tx.Commit, "Rollback": pgx.Tx.Rollback} {
		tx, ctx := f.Hold(sqltest.Claim(key))
		must(t, f.Write(ctx, key))
		if err := end(f.Pgx().Tx(ctx), ctx); (err != nil) != (key == "Commit") {
			t.Errorf("%s gave %v", key, err)
		}
		f.WantEnded(ctx, tx, key)
		f.Want(key, idem.StateAbsent, 0)
	}
}

func TestWhatBypassesTheGuardEndsWithTheCall(t *testing.T) {
	f := openPgx(t)
	tx, ctx := f.Hold(sqltest.Claim("objects"))
	objects := f.Pgx().Tx(ctx).LargeObjects()
	_, err := objects.Create(ctx, 0)
	must(t, err)
	must(t, tx.Commit(ctx, sqltest.Reply))
	if _, err := objects.Create(ctx, 0); err == nil || f.Number("SELECT count(*) FROM pg_largeobject_metadata") != 1 {
		t.Errorf("a large object after Commit gave %v, or the first is missing", err)
	}
	if f.Pgx().Tx(ctx).Conn() != nil {
		t.Error("Conn gave a connection after Commit")
	}

	tx, ctx = f.Hold(sqltest.Claim("conn"))
	conn := f.Pgx().Tx(ctx).Conn()
	must(t, pgxRoutes["Exec"](ctx, conn, "conn"))
	must(t, tx.Rollback(ctx))
	if pgxRoutes["Exec"](ctx, conn, "conn") == nil {
		t.Error("the connection took a statement after Rollback")
	}
	f.Want("conn", idem.StateAbsent, 0)
}

func TestRowsLeftOpenFailTheCallAndFreeTheConnection(t *testing.T) {
	f := openPgx(t)
	for range sqltest.PoolSize + 1 {
		tx, ctx := f.Hold(sqltest.Claim("k"))
		_, err := f.Pgx().DB(ctx).Query(ctx, "SELECT * FROM accounts")
		must(t, err)
		if err := tx.Commit(ctx, sqltest.Reply); err == nil || !strings.Contains(err.Error(), "not closed") {
			t.Errorf("Commit gave %v", err)
		}
		f.Want("k", idem.StateAbsent, 0)
	}
}

func TestRowsThatFailToScanCloseThemselves(t *testing.T) {
	f := openPgx(t)
	tx, ctx := f.Hold(sqltest.Claim("k"))
	rows, _ := f.Pgx().DB(ctx).Query(ctx, "SELECT 'text' FROM accounts")
	if !rows.Next() || rows.Scan(new(int)) == nil {
		t.Fatal("text was scanned as a number")
	}
	must(t, tx.Commit(ctx, sqltest.Reply))
}

func TestCommitFailsAfterAnIgnoredError(t *testing.T) {
	f := openPgx(t)
	first, ctx := f.Hold(sqltest.Claim("first")) // prepares the statements
	must(t, first.Commit(ctx, sqltest.Reply))
	tx, ctx := f.Hold(sqltest.Claim("k"))
	f.BreakTx(func(query string) error { return f.Exec(ctx, query) })
	f.WantEnded(ctx, tx, "k")
	f.Want("k", idem.StateAbsent, 0)
}
