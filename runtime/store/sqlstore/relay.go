package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A relay is a database/sql driver that passes statements to a transaction's
// guard. [sql.Rows], [sql.Row] and [sql.Stmt] cannot be wrapped, so being their
// driver is the only way to see their errors and to stop them.
type relay struct{ t *transaction }

var errNoContext = errors.New("sqlstore: unexpected driver call without a context")

func (t *transaction) openRelay() *sql.DB {
	db := sql.OpenDB(relay{t})
	context.AfterFunc(t.running, func() { _ = db.Close() })
	return db
}

func (r relay) Connect(context.Context) (driver.Conn, error) { return r, nil }
func (r relay) Open(string) (driver.Conn, error)             { return r, nil }
func (r relay) Driver() driver.Driver                        { return r }
func (relay) Close() error                                   { return nil }
func (relay) Begin() (driver.Tx, error)                      { return nil, errNoContext }
func (relay) Prepare(string) (driver.Stmt, error)            { return nil, errNoContext }

// CheckNamedValue leaves arguments for the real driver to convert. It tries a
// Valuer first, since after a panic in its query a [sql.Tx] can never end.
func (relay) CheckNamedValue(arg *driver.NamedValue) error {
	if valuer, ok := arg.Value.(driver.Valuer); ok {
		_, _ = driver.DefaultParameterConverter.ConvertValue(valuer)
	}
	return nil
}

func (r relay) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return r.t.query(ctx, query, func(ctx context.Context) (*sql.Rows, error) {
		return r.t.raw.QueryContext(ctx, query, arguments(args)...)
	})
}

func (r relay) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	ctx, cancel := r.t.interruptible(ctx)
	defer cancel()
	s := &relayStmt{t: r.t, query: query}
	return s, r.t.guarded(true, func() (err error) {
		s.stmt, err = r.t.raw.PrepareContext(ctx, query)
		return err
	})
}

func arguments(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

type relayStmt struct {
	t     *transaction
	query string
	stmt  *sql.Stmt
}

func (s *relayStmt) Close() error                             { return s.stmt.Close() }
func (*relayStmt) NumInput() int                              { return -1 }
func (*relayStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (*relayStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

func (s *relayStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.t.exec(ctx, s.query, func(ctx context.Context) (sql.Result, error) {
		return s.stmt.ExecContext(ctx, arguments(args)...)
	})
}

func (s *relayStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.t.query(ctx, s.query, func(ctx context.Context) (*sql.Rows, error) {
		return s.stmt.QueryContext(ctx, arguments(args)...)
	})
}

type relayRows struct {
	t      *transaction
	rows   *sql.Rows
	cancel context.CancelFunc
	types  []*sql.ColumnType // of the current result set
	dest   []any
}

func (t *transaction) query(ctx context.Context, query string, run func(context.Context) (*sql.Rows, error)) (driver.Rows, error) {
	ctx, cancel := t.interruptible(ctx)
	r := &relayRows{t: t, cancel: cancel}
	err := t.guarded(records.IsPlain(query), func() (err error) {
		if r.rows, err = run(ctx); err != nil {
			return err
		}
		if t.openRows == nil {
			t.openRows = map[*sql.Rows]struct{}{}
		}
		t.openRows[r.rows] = struct{}{}
		r.types, err = r.rows.ColumnTypes()
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	return r, nil
}

// advance takes one step through the rows, or says why it could not.
func (r *relayRows) advance(step func() bool) error {
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	if step() {
		return nil
	}
	r.t.note(r.rows.Err())
	return cmp.Or(r.rows.Err(), r.t.ended, io.EOF)
}

func (r *relayRows) Next(values []driver.Value) error {
	if err := r.advance(r.rows.Next); err != nil {
		return err
	}
	r.dest = r.dest[:0]
	for i := range values {
		r.dest = append(r.dest, (*any)(&values[i]))
	}
	return r.rows.Scan(r.dest...)
}

// HasNextResultSet relies on rows closing themselves after their last result set.
func (r *relayRows) HasNextResultSet() bool {
	_, err := r.rows.Columns()
	return err == nil
}

func (r *relayRows) NextResultSet() (err error) {
	if err = r.advance(r.rows.NextResultSet); err == nil {
		r.types, err = r.rows.ColumnTypes()
	}
	return err
}

func (r *relayRows) Close() error {
	defer r.cancel()
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	delete(r.t.openRows, r.rows)
	err := r.rows.Close()
	r.t.note(cmp.Or(err, r.rows.Err()))
	return err
}

func (r *relayRows) Columns() []string {
	names := make([]string, len(r.types))
	for i, column := range r.types {
		names[i] = column.Name()
	}
	return names
}

func (r *relayRows) ColumnTypeDatabaseTypeName(i int) string      { return r.types[i].DatabaseTypeName() }
func (r *relayRows) ColumnTypeScanType(i int) reflect.Type        { return r.types[i].ScanType() }
func (r *relayRows) ColumnTypeLength(i int) (int64, bool)         { return r.types[i].Length() }
func (r *relayRows) ColumnTypeNullable(i int) (nullable, ok bool) { return r.types[i].Nullable() }

func (r *relayRows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	return r.types[i].DecimalSize()
}
