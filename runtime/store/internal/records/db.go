package records

import "context"

// A Querier runs statements.
type Querier interface {
	Exec(ctx context.Context, query string, args ...any) (affected int64, err error)
	Query(ctx context.Context, each func(Row) error, query string, args ...any) error
}

// A DB is a pool of connections.
type DB interface {
	Querier

	// InTx runs work in a READ COMMITTED transaction, and commits unless it fails.
	InTx(ctx context.Context, work func(Querier) error) error
}

// A Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

// Rows are a result, from either driver.
type Rows interface {
	Row
	Next() bool
	Err() error
}

// EachRow calls each for every row, until it fails.
func EachRow(rows Rows, each func(Row) error) error {
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Into returns a reader of rows that scans into dest.
func Into(dest ...any) func(Row) error {
	return func(row Row) error { return row.Scan(dest...) }
}
