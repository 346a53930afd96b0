package durabletest

import (
	"context"
	"errors"
	"testing"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/durable"
)

var onPostgres = []sqltest.Kind{sqltest.Postgres, sqltest.PGX}

const loseConnection = "SELECT pg_terminate_backend(pg_backend_pid())"

func TestConnectionLostInAStepsFirstStatementIsAnOutage(t *testing.T) {
	onKinds(t, onPostgres, func(t *testing.T, f *fixture) {
		p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
			return durable.Tx(ctx, "step", func(ctx context.Context) (string, error) {
				return "", errors.Join(f.sql.Exec(ctx, loseConnection), f.write(ctx, "step"))
			})
		})
		p.leaveUnfinished("key", "")
		if f.sql.Number("SELECT COUNT(*) FROM idem_records_pending WHERE due IS NULL") != 0 {
			t.Error("the call is stuck")
		}
	})
}

func TestStepsAndEntriesWithEveryDriverSetting(t *testing.T) {
	var kinds []sqltest.Kind
	for _, mode := range []string{"simple_protocol", "exec", "cache_describe", "describe_exec"} {
		kinds = append(kinds, sqltest.PGX.With("default_query_exec_mode="+mode))
	}
	kinds = append(kinds, sqltest.Postgres.With("default_query_exec_mode=exec"), sqltest.PGX.With("default_transaction_isolation=serializable"),
		sqltest.MariaDB.With("interpolateParams=true"), sqltest.MariaDB.With("clientFoundRows=true"), sqltest.MariaDB.With("sql_safe_updates=1"))
	onKinds(t, kinds, func(t *testing.T, f *fixture) {
		s, outage := f.newSender("mails", newCallee(t), f.noteAnswer), errOutage
		p := start(f, longLease, func(ctx context.Context, _ string) (string, error) {
			_, _ = durable.Tx(ctx, "queue", func(ctx context.Context) (string, error) { return "", s.send(ctx, "mail") })
			_, _ = durable.Tx(ctx, "decline", func(context.Context) (string, error) { return "", errDeclined })
			return durable.Call(ctx, "call", func(context.Context, string) (string, error) { return "done", outage })
		})
		p.leaveUnfinished("key", "")
		outage = nil
		f.lapse()
		f.wantRuns(p.worker, 1)
		f.wantRuns(s.worker, 1)
		p.wantAnswer("key", "done")
		f.wantEffects(1, "sent mail")
		f.wantNothingStored()
	})
}

func TestInTxLooksForTheNewPrimary(t *testing.T) {
	f := openSQL(t, sqltest.PGX)
	s := f.newSender("mails", newCallee(t), nil)
	for _, conn := range f.sql.Pgx().Pool().AcquireAllIdle(t.Context()) { // Only new connections lead to a server that takes writes.
		must(t, errorOf(conn.Exec(t.Context(), "SET default_transaction_read_only = on")))
		conn.Release()
	}
	var err error
	for range 10 {
		if err = s.worker.InTx(t.Context(), func(ctx context.Context) error { return s.send(ctx, "mail") }); err == nil {
			return
		}
	}
	t.Error(err)
}
