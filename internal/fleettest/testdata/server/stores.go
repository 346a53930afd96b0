package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// timeout is long enough for a machine that is busy with other tests.
const timeout = time.Minute

const (
	insertEffect         = "INSERT INTO effects VALUES (?)"
	insertEffectPostgres = "INSERT INTO effects VALUES ($1)"
)

// A database is a store, and a way to write in a call's transaction if the store has them.
type database struct {
	store     idem.Store
	addEffect func(ctx context.Context, key string) error
}

// open migrates on every start, as an application does.
func open(ctx context.Context) (database, error) {
	switch *kind {
	case "sqlite":
		store, err := sqlitestore.Open(ctx, *dsn, sqlstore.WithTimeout(timeout), sqlstore.WithPurgeInterval(*purgeInterval))
		return sqlDatabase(store, insertEffect), err
	case "postgres":
		store, err := openSQL(ctx, "pgx", sqlstore.Postgres)
		return sqlDatabase(store, insertEffectPostgres), err
	case "mariadb":
		store, err := openSQL(ctx, "mysql", sqlstore.MySQL)
		return sqlDatabase(store, insertEffect), err
	case "pgxstore":
		return openPgx(ctx)
	case "redis":
		return openRedis()
	}
	return database{}, fmt.Errorf("there is no store %q", *kind)
}

func sqlDatabase(store *sqlstore.Store, insert string) database {
	return database{store, func(ctx context.Context, key string) error {
		_, err := store.DB(ctx).ExecContext(ctx, insert, key)
		return err
	}}
}

func openSQL(ctx context.Context, driver string, dialect sqlstore.Dialect) (*sqlstore.Store, error) {
	db, err := sql.Open(driver, *dsn)
	if err != nil {
		return nil, err
	}
	if err := sqlstore.Migrate(ctx, db, dialect); err != nil {
		return nil, err
	}
	return sqlstore.New(ctx, db, dialect, sqlstore.WithTimeout(timeout), sqlstore.WithPurgeInterval(*purgeInterval))
}

func openPgx(ctx context.Context) (database, error) {
	pool, err := pgxpool.New(ctx, *dsn)
	if err != nil {
		return database{}, err
	}
	if err := pgxstore.Migrate(ctx, pool); err != nil {
		return database{}, err
	}
	store, err := pgxstore.New(ctx, pool, pgxstore.WithTimeout(timeout), pgxstore.WithPurgeInterval(*purgeInterval))
	return database{store, func(ctx context.Context, key string) error {
		_, err := store.DB(ctx).Exec(ctx, insertEffectPostgres, key)
		return err
	}}, err
}

func openRedis() (database, error) {
	options, err := redis.ParseURL(*dsn)
	if err != nil {
		return database{}, err
	}
	return database{store: redisstore.New(redis.NewClient(options), redisstore.WithPrefix(*prefix), redisstore.WithTimeout(timeout))}, nil
}
