// Package notes uses sqlx, whose code the analyzer has to read to know what it does.
package notes

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

//idem:service
type Notes interface {
	Add(ctx context.Context, text string) (int64, error)
}

type notes struct {
	db    *sqlx.DB
	store *sqlstore.Store
}

func (n notes) Add(ctx context.Context, text string) (id int64, err error) {
	n.db.MustExecContext(ctx, "DELETE FROM drafts")                            // mistake
	n.db.NamedExec("INSERT INTO notes VALUES (:text)", nil)                    // mistake
	n.db.GetContext(ctx, &id, "INSERT INTO notes DEFAULT VALUES RETURNING id") // mistake
	n.db.Get(&id, "UPDATE counters SET n = n + 1 RETURNING n")                 // mistake
	n.db.MustBegin().MustExec("DELETE FROM holds")                             // mistake

	n.db.Get(&id, "SELECT count(*) FROM notes")
	n.db.SelectContext(ctx, new([]int64), "SELECT id FROM notes")
	tx := &sqlx.Tx{Tx: n.store.Tx(ctx), Mapper: n.db.Mapper}
	tx.MustExecContext(ctx, "DELETE FROM drafts")
	return id, tx.GetContext(ctx, &id, "INSERT INTO notes DEFAULT VALUES RETURNING id")
}
