//go:build unix

package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/store/pgxstore"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

func openLedger(ctx context.Context, store, dsn string) (*ledger, error) {
	switch store {
	case "sqlite":
		s, err := sqlitestore.Open(ctx, dsn, sqlstore.WithTimeout(storeTimeout))
		if err != nil {
			return nil, err
		}
		return sqlLedger(s, sqlstore.SQLite), nil
	case "postgres":
		return openSQL(ctx, "pgx", dsn, sqlstore.Postgres)
	case "mariadb", "mysql":
		return openSQL(ctx, "mysql", dsn, sqlstore.MySQL)
	case "pgxstore":
		return openPgx(ctx, dsn)
	}
	return openRedis(dsn)
}

func openSQL(ctx context.Context, driver, dsn string, dialect sqlstore.Dialect) (*ledger, error) {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return nil, err
	}
	var store *sqlstore.Store
	if err = sqlstore.Migrate(ctx, db, dialect); err == nil {
		store, err = sqlstore.New(ctx, db, dialect, sqlstore.WithTimeout(storeTimeout))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return sqlLedger(store, dialect), nil
}

func sqlLedger(store *sqlstore.Store, dialect sqlstore.Dialect) *ledger {
	db := store.Pool()
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	l := &ledger{store: store, reader: db, close: func() error { return errors.Join(store.Close(), db.Close()) }}
	l.exec = func(ctx context.Context, statement string, args ...any) error {
		if dialect == sqlstore.Postgres {
			statement = numbered(statement)
		}
		_, err := store.DB(ctx).ExecContext(ctx, statement, args...)
		return err
	}
	l.add = l.inserting(" ON CONFLICT DO NOTHING")
	if dialect == sqlstore.MySQL {
		l.add = l.inserting(" ON DUPLICATE KEY UPDATE run = run")
	}
	l.read = func(ctx context.Context, visit func(entry)) (int64, error) { return readSQL(ctx, db, visit) }
	return l
}

func (l *ledger) inserting(unlessStepIsThere string) func(context.Context, entry) error {
	return func(ctx context.Context, e entry) error {
		return l.exec(ctx, "INSERT INTO entries VALUES (?, ?, ?, ?)"+unlessStepIsThere, e.call, e.run, e.amount, e.step)
	}
}

var placeholder = regexp.MustCompile(`\?`)

func numbered(statement string) string {
	n := 0
	return placeholder.ReplaceAllStringFunc(statement, func(string) string {
		n++
		return fmt.Sprint("$", n)
	})
}

func readSQL(ctx context.Context, db *sql.DB, visit func(entry)) (balances int64, _ error) {
	if err := db.QueryRowContext(ctx, "SELECT sum(balance) FROM accounts").Scan(&balances); err != nil {
		return 0, err
	}
	rows, err := db.QueryContext(ctx, "SELECT call_number, run, amount FROM entries")
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var e entry
		if err := rows.Scan(&e.call, &e.run, &e.amount); err != nil {
			return 0, err
		}
		visit(e)
	}
	return balances, rows.Err()
}

func openPgx(ctx context.Context, dsn string) (*ledger, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(dsn, "&pool_max_conns=", poolSize))
	if err != nil {
		return nil, err
	}
	var store *pgxstore.Store
	if err = pgxstore.Migrate(ctx, pool); err == nil {
		store, err = pgxstore.New(ctx, pool, pgxstore.WithTimeout(storeTimeout))
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	reader := stdlib.OpenDBFromPool(pool)
	l := &ledger{store: store, reader: reader}
	l.close = func() error {
		defer pool.Close()
		return errors.Join(store.Close(), reader.Close())
	}
	l.exec = func(ctx context.Context, statement string, args ...any) error {
		_, err := store.DB(ctx).Exec(ctx, numbered(statement), args...)
		return err
	}
	l.add = l.inserting(" ON CONFLICT DO NOTHING")
	l.read = func(ctx context.Context, visit func(entry)) (int64, error) { return readSQL(ctx, reader, visit) }
	return l, nil
}

func openRedis(dsn string) (*ledger, error) {
	options, err := redis.ParseURL(dsn)
	if err != nil {
		return nil, err
	}
	options.PoolSize = poolSize
	client := redis.NewClient(options)
	l := &ledger{store: redisstore.New(client, redisstore.WithTimeout(storeTimeout)), close: client.Close}
	l.add = func(ctx context.Context, e entry) error {
		// One field per run, so that the driver's own resend adds no second entry.
		return client.HSetNX(ctx, "entries", cmp.Or(e.step.String, fmt.Sprint(e.run)), fmt.Sprint(e.call, e.run)).Err()
	}
	l.read = func(ctx context.Context, visit func(entry)) (int64, error) {
		values, err := client.HVals(ctx, "entries").Result()
		for _, value := range values {
			var e entry
			if _, err := fmt.Sscan(value, &e.call, &e.run); err != nil {
				return 0, err
			}
			visit(e)
		}
		return 0, err
	}
	return l, nil
}
