//go:build cluster

package clustertest

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

const (
	poolSize = 4
	patience = time.Minute
)

// A target says which store to open, and where. It travels to an application as JSON.
type target struct {
	Store   string // a key of openers
	DSN     string
	Prefix  string        // for Redis
	Timeout time.Duration // of a SQL store; patience if zero
}

// A backend is an open, migrated store.
type backend struct {
	store idem.Store
	exec  func(ctx context.Context, statement string) error // in the call's transaction
	purge func(ctx context.Context) (int64, error)
	close func()
}

var openers = map[string]func(context.Context, target) (backend, error){
	"pgxstore":          openPgx,
	"sqlstore.Postgres": sqlOpener("pgx", sqlstore.Postgres),
	"sqlstore.MySQL":    sqlOpener("mysql", sqlstore.MySQL),
	"redisstore":        openRedis,
}

func (t target) open(ctx context.Context) (backend, error) { return openers[t.Store](ctx, t) }

func sqlOpener(driver string, dialect sqlstore.Dialect) func(context.Context, target) (backend, error) {
	return func(ctx context.Context, t target) (backend, error) {
		db, err := sql.Open(driver, t.DSN)
		if err != nil {
			return backend{}, err
		}
		db.SetMaxOpenConns(poolSize)
		db.SetMaxIdleConns(poolSize)
		if err := sqlstore.Migrate(ctx, db, dialect, sqlstore.WithTimeout(patience)); err != nil {
			return backend{}, err
		}
		store, err := sqlstore.New(ctx, db, dialect, sqlstore.WithPurgeInterval(0), sqlstore.WithTimeout(cmp.Or(t.Timeout, patience)))
		if err != nil {
			return backend{}, err
		}
		exec := func(ctx context.Context, statement string) error {
			_, err := store.DB(ctx).ExecContext(ctx, statement)
			return err
		}
		return backend{store, exec, store.Purge, func() { _, _ = store.Close(), db.Close() }}, nil
	}
}

func openPgx(ctx context.Context, t target) (backend, error) {
	config, err := pgxpool.ParseConfig(t.DSN)
	if err != nil {
		return backend{}, err
	}
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return backend{}, err
	}
	if err := pgxstore.Migrate(ctx, pool, pgxstore.WithTimeout(patience)); err != nil {
		return backend{}, err
	}
	store, err := pgxstore.New(ctx, pool, pgxstore.WithPurgeInterval(0), pgxstore.WithTimeout(cmp.Or(t.Timeout, patience)))
	if err != nil {
		return backend{}, err
	}
	exec := func(ctx context.Context, statement string) error {
		_, err := store.DB(ctx).Exec(ctx, statement)
		return err
	}
	return backend{store, exec, store.Purge, func() { _ = store.Close(); pool.Close() }}, nil
}

func openRedis(_ context.Context, t target) (backend, error) {
	options, err := redis.ParseClusterURL(t.DSN)
	if err != nil {
		return backend{}, err
	}
	options.PoolSize = poolSize
	client := redis.NewClusterClient(options)
	return backend{store: redisstore.New(client, redisstore.WithPrefix(t.Prefix)), close: func() { _ = client.Close() }}, nil
}
