package storetests

import (
	"fmt"
	"testing"

	"github.com/idemgen/idemgen/internal/sqltest"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// A trigger stands in for large replies: it makes each record take 10 ms to delete,
// so that 500 of them can't be deleted within the store's timeout.
func TestThePurgeGetsThroughRecordsThatAreSlowToDelete(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, sqltest.Servers(), func(t *testing.T, kind sqltest.Kind) {
		f := kind.Open(t, sqltest.Options{Timeout: 2 * shortTimeout})
		const due = 500
		for i := range due {
			expire(t, f, fmt.Sprint(i))
		}
		if f.Dialect == sqlstore.MySQL {
			f.Admin("CREATE TRIGGER slow AFTER DELETE ON idem_records FOR EACH ROW SET @slept = SLEEP(0.01)")
		} else {
			f.Admin("CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NULL; END'")
			f.Admin("CREATE TRIGGER slow AFTER DELETE ON idem_records FOR EACH ROW EXECUTE FUNCTION slow()")
		}
		if purged, err := f.Purge(t.Context()); purged != due || err != nil {
			t.Errorf("Purge gave %d, %v; want %d", purged, err, due)
		}
	})
}

func TestThePurgeReadsLittleWhateverTheStatisticsSay(t *testing.T) {
	const due = 20_000
	fill := func(f *sqltest.Fixture, count int, from string) {
		f.Admin(fmt.Sprintf(`INSERT INTO idem_records SELECT i, now(), now() + interval '%[2]s' + i * interval '1 microsecond', NULL,
			('%[2]s' || i)::bytea, '', 'S', 'M', '', 'r' FROM generate_series(1, %[1]d) AS i`, count, from))
	}
	for name, mislead := range map[string]func(*testing.T, *sqltest.Fixture){
		"nothing was due when they were taken": func(_ *testing.T, f *sqltest.Fixture) {
			fill(f, due, "1 day")
			f.Admin("ANALYZE idem_records")
		},
		"a plan was cached while the table was empty": func(t *testing.T, f *sqltest.Fixture) {
			f.Admin("ANALYZE idem_records")
			for range 10 {
				_, err := f.Purge(t.Context())
				must(t, err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := sqltest.PGX.Open(t, sqltest.Options{})
			f.Admin("ALTER TABLE idem_records SET (autovacuum_enabled = off)")
			mislead(t, f)
			fill(f, due, "-1 hour")
			if purged, err := f.Purge(t.Context()); purged != due || err != nil {
				t.Fatalf("Purge gave %d, %v; want %d", purged, err, due)
			}
			f.Pgx().Pool().Reset() // A session reports its counts when it ends.
			const counts = " FROM pg_stat_user_tables WHERE relname = 'idem_records'"
			sqltest.Eventually(t, "the counts", func() bool { return f.Number("SELECT n_tup_del"+counts) == due })
			if read := f.Number("SELECT seq_tup_read + idx_tup_fetch" + counts); read > 3*due {
				t.Errorf("purging %d records read %d", due, read)
			}
		})
	}
}
