package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func fixture(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	must(t, err)
	return string(data)
}

func TestTheFixturesAreUnchanged(t *testing.T) {
	const want = "8f0594e8cfff2dde4eb969327eba4d6426cfdb320ba5372ff5380d000222e5cf"
	sum, files := sha256.New(), os.DirFS("testdata/v1")
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			fmt.Fprintf(sum, "%s %q\n", path, fixture(t, path))
		}
		return err
	}))
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != want {
		t.Errorf("testdata/v1 has the hash %s: restore it, since it stands for what users have stored", got)
	}
}

func TestSQLiteFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "copy.db")
	must(t, os.WriteFile(path, []byte(fixture(t, "records.sqlite")), 0o600))
	checkRecords(t, openSQLite(t, path))
}

func TestPostgresRecords(t *testing.T) {
	t.Parallel()
	t.Run("sqlstore", func(t *testing.T) {
		checkRecords(t, openSQL(t, restore(t, testdb.Postgres, "postgres.sql"), sqlstore.Postgres))
	})
	t.Run("pgxstore", func(t *testing.T) {
		pool, err := pgxpool.New(t.Context(), restore(t, testdb.Postgres, "postgres.sql").DSN)
		must(t, err)
		t.Cleanup(pool.Close)
		must(t, pgxstore.Migrate(t.Context(), pool))
		store, err := pgxstore.New(t.Context(), pool)
		must(t, err)
		t.Cleanup(func() { must(t, store.Close()) })
		checkRecords(t, store)
	})
}

func TestMariaDBRecords(t *testing.T) {
	t.Parallel()
	checkRecords(t, openSQL(t, restore(t, testdb.MariaDB, "mariadb.sql"), sqlstore.MySQL))
}

func TestRedisRecords(t *testing.T) {
	t.Parallel()
	client := openRedis(t)
	for line := range strings.Lines(fixture(t, "redis.txt")) {
		var key, value string
		_, err := fmt.Sscanf(line, "%q %q", &key, &value)
		must(t, err)
		must(t, client.Set(t.Context(), key, value, 0).Err())
	}
	checkRecords(t, redisstore.New(client))
}

func restore(t *testing.T, engine *testdb.Engine, dump string) testdb.Database {
	db := testdb.New(t, engine)
	pool := db.Open(t)
	for statement := range strings.SplitSeq(strings.TrimSuffix(fixture(t, dump), ";\n"), ";\n") {
		_, err := pool.ExecContext(t.Context(), statement)
		must(t, err)
	}
	return db
}

func openSQLite(t *testing.T, path string) *sqlstore.Store {
	store, err := sqlitestore.Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func openSQL(t *testing.T, db testdb.Database, dialect sqlstore.Dialect) *sqlstore.Store {
	pool := db.Open(t)
	must(t, sqlstore.Migrate(t.Context(), pool, dialect))
	store, err := sqlstore.New(t.Context(), pool, dialect)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// openRedis starts a server of its own, since the default prefix is part of the format.
func openRedis(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: testdb.NewServer(t, testdb.Redis, testdb.Options{}).Addr()})
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}
