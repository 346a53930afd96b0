package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type sqlDatabase struct {
	*sql.DB
	prepared map[string]*sql.Stmt
	turn     chan struct{} // for SQLite, whose own wait for the write lock is a slow poll
}

func sqlExecutor(db sqlstore.DB) executor {
	return func(ctx context.Context, query string, args ...any) (number int64, err error) {
		if strings.HasPrefix(query, "SELECT") {
			err = db.QueryRowContext(ctx, query, args...).Scan(&number)
			return number, err
		}
		return rowsAffected(db.ExecContext(ctx, query, args...))
	}
}

func rowsAffected(result sql.Result, err error) (int64, error) {
	const duplicateEntry = 1062
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && refusal.Number == duplicateEntry {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (db sqlDatabase) inTx(ctx context.Context, run func(executor) error) error {
	if db.turn != nil {
		db.turn <- struct{}{}
		defer func() { <-db.turn }()
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	err = run(func(ctx context.Context, query string, args ...any) (int64, error) {
		if statement := db.prepared[query]; statement != nil {
			return rowsAffected(tx.StmtContext(ctx, statement).ExecContext(ctx, args...))
		}
		return sqlExecutor(tx)(ctx, query, args...)
	})
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (db sqlDatabase) scan(ctx context.Context, query string, args []any, into ...any) (bool, error) {
	var err error
	if statement := db.prepared[query]; statement != nil {
		err = statement.QueryRowContext(ctx, args...).Scan(into...)
	} else {
		err = db.QueryRowContext(ctx, query, args...).Scan(into...)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

func openSQL(d testdb.Database) *sql.DB {
	if d.Driver == "mysql" {
		config := must(mysql.ParseDSN(d.DSN))
		config.InterpolateParams = true // one round trip for each statement of the work
		d.DSN = config.FormatDSN()
	}
	db := must(sql.Open(d.Driver, d.DSN))
	db.SetMaxIdleConns(poolSize)
	return db
}

func sqlField(d testdb.Database) *field {
	db, dialect, s := openSQL(d), sqlstore.Postgres, postgresStatements
	if d.Driver == "mysql" {
		dialect, s = sqlstore.MySQL, s.withQuestionMarks("VARBINARY(255)", "DATETIME(6)")
		s.claim = strings.TrimSuffix(s.claim, " ON CONFLICT DO NOTHING")
	}
	check(sqlstore.Migrate(background, db, dialect))
	return fieldOnStore(must(sqlstore.New(background, db, dialect)), s, nil)
}

func sqliteField(path string) *field {
	return fieldOnStore(must(sqlitestore.Open(background, path)), postgresStatements.withQuestionMarks("BLOB", "TEXT"), make(chan struct{}, 1))
}

func fieldOnStore(store *sqlstore.Store, s statements, turn chan struct{}) *field {
	db := sqlDatabase{store.Pool(), map[string]*sql.Stmt{}, turn}
	f := newField(db, s)
	for _, query := range []string{s.claim, s.finish, s.lookUp} {
		db.prepared[query] = must(db.PrepareContext(background, query))
	}
	f.closers = append(f.closers, func() { check(errors.Join(store.Close(), db.Close())) })
	f.contenders = append(f.contenders, contender{withIdemgen, throughIdemgen(store, func(ctx context.Context, entry Entry) (Receipt, error) {
		return f.work(ctx, sqlExecutor(store.DB(ctx)), entry)
	})})
	return f
}
