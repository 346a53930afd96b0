package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// SQLite's clock counts whole milliseconds, so a time ahead is rounded up by one.
const sqliteNow = `CAST(round((julianday() - 2440587.5) * 86400000) AS INTEGER) * 1000`

// Drivers have their own error types, but all pass on SQLite's text.
var sqliteDialect = records.Dialect{
	Name:     "sqlite",
	Quote:    `"`,
	Now:      sqliteNow,
	FromNow:  sqliteNow + ` + 1000 + %s`,
	Micros:   `%s`,
	InWindow: `WHERE ` + sqliteNow + ` BETWEEN $10 AND $11`,
	Purge: `DELETE FROM idem_records WHERE rowid IN (
		SELECT rowid FROM idem_records WHERE expires <= ` + sqliteNow + ` ORDER BY expires LIMIT $1)`,
	Retryable: func(err error) bool { return strings.Contains(err.Error(), "database is locked") },
	NoTable:   func(err error) bool { return strings.Contains(err.Error(), "no such table") },
}

// The claim is a transaction's first statement and a write, so it takes the
// write lock as BEGIN IMMEDIATE would, whichever way the driver begins.
type sqlite struct {
	*Store
	insertSQL, finishSQL string
}

func newSQLite(s *Store) (engine, error) {
	s.table = records.NewTable(s.pool, sqliteDialect, s.config)
	if schema, _ := s.table.Name(); schema != "" {
		return nil, fmt.Errorf("sqlstore: table name %q has a schema, which SQLite does not support", s.config.Table)
	}
	s.pool.writers = writerQueueOf("") // until ready finds the file's
	s.table.Held = func(_ context.Context, id idem.RecordID) (bool, error) { return s.pool.writers.holds(s.table, id), nil }
	return sqlite{s, s.table.Rename(sqliteDialect.InsertInWindow() + ` ON CONFLICT DO NOTHING`), s.table.Rename(updateReply)}, nil
}

func (s *Store) useWAL(ctx context.Context) error {
	if _, err := s.pool.Exec(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return fmt.Errorf("sqlstore: put SQLite in WAL mode: %w", err)
	}
	return nil
}

func (e sqlite) ready(ctx context.Context) error {
	var path, journal string
	const settings = `SELECT file, journal_mode FROM pragma_database_list, pragma_journal_mode WHERE name = 'main'`
	if err := e.pool.Query(ctx, records.Into(&path, &journal), settings); err != nil {
		return fmt.Errorf("sqlstore: read SQLite's settings: %w", err)
	}
	if path != "" && journal != "wal" {
		return fmt.Errorf("sqlstore: SQLite's journal mode is %s, where readers and writers block each other; "+
			"run Migrate or PRAGMA journal_mode = WAL", journal)
	}
	e.pool.writers = writerQueueOf(path)
	return e.pool.prepare(ctx, append(e.table.Statements(), e.insertSQL, e.finishSQL, records.Savepoint)...)
}

func (e sqlite) insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	if record, err := e.pool.writers.enterFor(ctx, e.table, claim.ID, false); err != nil || record.State != idem.StateAbsent {
		return record, err
	}
	defer e.pool.writers.leave()
	return records.WriteClaim(ctx, session{e.pool, e.pool.db}, claim, e.insertSQL, records.ClaimArgs(claim))
}

func (e sqlite) claim(ctx context.Context, t *transaction) (bool, error) {
	return t.insertAndMark(ctx, e.insertSQL, records.ClaimArgs(t.claim))
}

func (e sqlite) finish(ctx context.Context, t *transaction, reply []byte) error {
	// The writer waits for nobody, and drivers pay a goroutine to watch a context.
	if err := t.writeReply(context.WithoutCancel(ctx), e.finishSQL, reply); err != nil {
		return err
	}
	return e.restore(ctx, t)
}

// checkOpen begins a transaction, which works only if there is none.
func (sqlite) checkOpen(ctx context.Context, t *transaction) error {
	_, err := t.own.Exec(ctx, "BEGIN")
	if err != nil && strings.Contains(err.Error(), "within a transaction") {
		return nil
	}
	return cmp.Or(err, errors.New("no transaction is active"))
}

func (sqlite) contain(_ context.Context, t *transaction) error {
	t.tuned = true
	return t.conn.Raw(func(conn any) error { return forbidCommits(conn, true) })
}

func (sqlite) restore(_ context.Context, t *transaction) error {
	if !t.tuned {
		return nil
	}
	t.tuned = false
	return t.conn.Raw(func(conn any) error { return forbidCommits(conn, false) })
}

// forbidCommits sets or clears a hook that turns every commit into a rollback,
// if the driver has such hooks. Only reflection can call the method without
// importing the driver, because its parameter has a type of the driver's own.
func forbidCommits(conn any, forbid bool) error {
	register := reflect.ValueOf(conn).MethodByName("RegisterCommitHook")
	if !register.IsValid() || register.Type().NumIn() != 1 {
		return nil
	}
	want := register.Type().In(0)
	for _, veto := range []reflect.Value{reflect.ValueOf(func() int32 { return 1 }), reflect.ValueOf(func() int { return 1 })} {
		if veto.Type().AssignableTo(want) {
			if !forbid {
				veto = reflect.Zero(want)
			}
			register.Call([]reflect.Value{veto})
		}
	}
	return nil
}

// conflict is never true of the only writer.
func (sqlite) conflict(error) bool { return false }
