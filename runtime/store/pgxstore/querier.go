package pgxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A querier is a [records.Querier] on a pool or a transaction.
type querier struct{ db DB }

func (q querier) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := q.db.Exec(ctx, query, args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, each func(records.Row) error, query string, args ...any) error {
	rows, err := q.db.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return records.EachRow(rows, each)
}

// A database is a [records.DB].
type database struct {
	querier
	pool *pgxpool.Pool
}

func (d database) InTx(ctx context.Context, work func(records.Querier) error) error {
	return pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return work(querier{tx})
	})
}
