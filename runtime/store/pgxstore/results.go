package pgxstore

import "github.com/jackc/pgx/v5"

// Results keep the connection busy until they are closed. Each type here tells
// the transaction when that happens, once, and then forgets it.

func leaveOnce(t **transaction, err error) {
	if *t != nil {
		(*t).leave(err)
		*t = nil
	}
}

type guardedRows struct {
	pgx.Rows
	t *transaction
}

func (r *guardedRows) Close() {
	r.Rows.Close()
	leaveOnce(&r.t, r.Err())
}

func (r *guardedRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *guardedRows) Scan(dest ...any) error {
	defer r.closeIfFailed()
	return r.Rows.Scan(dest...)
}

func (r *guardedRows) Values() ([]any, error) {
	defer r.closeIfFailed()
	return r.Rows.Values()
}

// pgx has closed failed rows already, so the handler need not.
func (r *guardedRows) closeIfFailed() {
	if r.Err() != nil {
		r.Close()
	}
}

type guardedRow struct {
	row pgx.Row
	t   *transaction
}

func (r *guardedRow) Scan(dest ...any) error {
	err := r.row.Scan(dest...)
	leaveOnce(&r.t, err)
	return err
}

type guardedBatch struct {
	pgx.BatchResults
	t *transaction
}

func (b *guardedBatch) Close() error {
	err := b.BatchResults.Close()
	leaveOnce(&b.t, err)
	return err
}
