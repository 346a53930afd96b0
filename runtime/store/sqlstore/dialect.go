package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A Dialect names the kind of database behind a [sql.DB].
type Dialect int

// The dialects.
const (
	SQLite Dialect = iota + 1
	Postgres
	MySQL // also MariaDB, alone or in a Galera cluster
)

// An engine is how one kind of database holds a claim.
type engine interface {
	// ready checks the database's settings and prepares statements.
	ready(ctx context.Context) error

	// insert writes a claim and commits it, as [records.Table.Claim] asks.
	insert(ctx context.Context, claim idem.Claim) (idem.Record, error)

	// claim writes t's claim and, if it could, marks the savepoint.
	claim(ctx context.Context, t *transaction) (bool, error)

	// finish writes the reply, or fails if the claim is not there.
	finish(ctx context.Context, t *transaction, reply []byte) error

	// checkOpen fails if the database has ended t without database/sql knowing.
	checkOpen(ctx context.Context, t *transaction) error

	// contain keeps statements that bypass the guard from committing by themselves.
	contain(ctx context.Context, t *transaction) error

	// restore undoes what claim and contain did to the connection, after t's end.
	restore(ctx context.Context, t *transaction) error

	// conflict reports whether err is a deadlock or a serialization failure.
	conflict(err error) bool
}

func connect(ctx context.Context, db *sql.DB, dialect Dialect, opts []Option) (*Store, error) {
	config, err := records.Configure(opts)
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("sqlstore: the database is nil")
	}
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()

	s := &Store{config: config, pool: &pool{db: db, numbered: dialect == Postgres}}
	switch dialect {
	case SQLite:
		s.engine, err = newSQLite(s)
	case Postgres:
		s.engine = newPostgres(s)
	case MySQL:
		s.engine, err = newMySQL(ctx, s)
	default:
		err = fmt.Errorf("sqlstore: unknown dialect %d; use SQLite, Postgres or MySQL", dialect)
	}
	return s, err
}

// updateReply takes [records.FinishArgs].
const updateReply = `UPDATE idem_records SET reply = $6` + records.WhereID + ` AND token = $5`

// insertAndMark runs an insert and, if that wrote a row, marks the savepoint.
func (t *transaction) insertAndMark(ctx context.Context, query string, args []any) (bool, error) {
	if affected, err := t.own.Exec(ctx, query, args...); err != nil || affected != 1 {
		return false, err
	}
	_, err := t.own.Exec(ctx, records.Savepoint)
	return err == nil, err
}

// writeReply runs a statement that takes [records.FinishArgs] and must find the claim.
func (t *transaction) writeReply(ctx context.Context, query string, reply []byte) error {
	affected, err := t.own.Exec(ctx, query, records.FinishArgs(t.claim.ID, t.claim.Token, reply)...)
	if err == nil && affected != 1 {
		return errors.New("sqlstore: the call's claim is gone from its transaction")
	}
	return err
}
