package guard

import (
	"cmp"
	"context"
	"database/sql"
	"reflect"
	"strings"

	"github.com/idemgen/idemgen/runtime/store/internal/postgres"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A Database is how the guard deals with one kind of database.
type Database interface {
	// probe fails with [records.ErrEndedByHandler] if no transaction is open.
	probe(ctx context.Context, tx *sql.Tx) error

	// contain keeps statements that bypass the guard from committing by themselves.
	// It returns a function that lets the store commit, and may be called twice.
	contain(ctx context.Context, t *Tx) (uncontain func() error, _ error)
}

func nothingToUndo() error { return nil }

// Postgres is the [Database] for PostgreSQL.
type Postgres struct{}

// probe counts a failed transaction as open: PostgreSQL refuses its statements,
// until a rollback to a savepoint revives it.
func (Postgres) probe(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "SAVEPOINT idem_probe; RELEASE idem_probe")
	switch postgres.Code(err) {
	case postgres.InFailedTransaction:
		return nil
	case postgres.NoTransaction:
		return records.ErrEndedByHandler
	}
	return err
}

// contain has nothing to do, because no error makes PostgreSQL leave a transaction.
func (Postgres) contain(context.Context, *Tx) (func() error, error) { return nothingToUndo, nil }

// MySQL is the [Database] for MySQL and MariaDB. Any statement that is given to
// [Tx.ResetSession] must also turn autocommit on, which saves a round trip.
type MySQL struct{}

// probe relies on a savepoint being forgotten at once outside a transaction.
func (MySQL) probe(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT idem_probe"); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "RELEASE SAVEPOINT idem_probe")
	if err != nil && strings.Contains(err.Error(), "idem_probe") { // The server names the savepoint that it lacks.
		return records.ErrEndedByHandler
	}
	return err
}

// contain makes statements after a deadlock join a new transaction, which lacks
// the savepoint and so is never committed. Turning autocommit on again would commit
// that transaction, so it is left until the end.
func (MySQL) contain(ctx context.Context, t *Tx) (func() error, error) {
	t.reset = cmp.Or(t.reset, "SET autocommit = 1")
	_, err := t.raw.ExecContext(ctx, "SET autocommit = 0")
	return nothingToUndo, err
}

// SQLite is the [Database] for SQLite.
type SQLite struct{}

// probe begins a transaction, which works only if there is none.
func (SQLite) probe(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "BEGIN")
	if err != nil && strings.Contains(err.Error(), "within a transaction") {
		return nil
	}
	return cmp.Or(err, records.ErrEndedByHandler)
}

func (SQLite) contain(_ context.Context, t *Tx) (func() error, error) {
	forbid := func(forbidden bool) error {
		return t.conn.Raw(func(conn any) error {
			forbidCommits(conn, forbidden)
			return nil
		})
	}
	return func() error { return forbid(false) }, forbid(true)
}

// forbidCommits sets or clears a hook that turns every commit into a rollback,
// if the driver has such hooks. Only reflection can call the method without
// importing the driver, because its parameter has a type of the driver's own.
func forbidCommits(conn any, forbidden bool) {
	register := reflect.ValueOf(conn).MethodByName("RegisterCommitHook")
	if !register.IsValid() || register.Type().NumIn() != 1 {
		return
	}
	want := register.Type().In(0)
	for _, veto := range []reflect.Value{reflect.ValueOf(func() int32 { return 1 }), reflect.ValueOf(func() int { return 1 })} {
		if veto.Type().AssignableTo(want) {
			if !forbidden {
				veto = reflect.Zero(want)
			}
			register.Call([]reflect.Value{veto})
		}
	}
}
