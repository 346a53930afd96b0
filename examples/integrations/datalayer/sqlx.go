package datalayer

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// SQLX returns the call's transaction, without Commit or Rollback, or db outside
// a call. Make db with sqlx.NewDb(store.Pool(), driverName).
func SQLX(ctx context.Context, store *sqlstore.Store, db *sqlx.DB) sqlx.ExtContext {
	if tx := store.Tx(ctx); tx != nil {
		statements := &sqlx.Tx{Tx: tx, Mapper: db.Mapper}
		return sqlxTx{statements, statements, db}
	}
	return db
}

// A sqlxTx takes its placeholders from the pool, since only sqlx itself can tell
// a [sqlx.Tx] its driver.
type sqlxTx struct {
	sqlx.QueryerContext
	sqlx.ExecerContext
	binder
}

type binder interface {
	DriverName() string
	Rebind(query string) string
	BindNamed(query string, arg any) (string, []any, error)
}
