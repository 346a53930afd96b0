// Package pgxstore keeps records in PostgreSQL through pgx, in the same
// transaction as the handler's own writes. The claim travels with BEGIN and the
// reply with COMMIT, so deduplication adds no round trip and no commit.
//
// Run [Migrate] once, give [New]'s store to a server, and write through
// [Store.DB] in handlers.
package pgxstore

import (
	"context"
	"errors"
	"iter"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/purge"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// A Store is an [idem.TxStore] on a [pgxpool.Pool]. It is safe for concurrent use.
type Store struct {
	pool   *pgxpool.Pool
	table  *records.Table
	purger *purge.Purger

	claimSQL, finishSQL string
}

var _ idem.TxStore = (*Store)(nil)

// New returns a store on pool, which purges in the background until [Store.Close].
// It verifies the schema and runs no DDL: see [Migrate].
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	table, config, err := newTable(pool, opts)
	if err != nil {
		return nil, err
	}
	if err := table.Verify(ctx); err != nil {
		return nil, err
	}
	return &Store{
		pool:      pool,
		table:     table,
		purger:    purge.Start(table.PurgeBatch, config.Purge),
		claimSQL:  table.Rename(records.PostgresClaim),
		finishSQL: table.Rename(records.PostgresFinish),
	}, nil
}

// Migrate creates the store's tables or brings them up to date. Any number of
// processes may call it at once.
func Migrate(ctx context.Context, pool *pgxpool.Pool, opts ...Option) error {
	table, _, err := newTable(pool, opts)
	if err != nil {
		return err
	}
	return table.Migrate(ctx)
}

func newTable(pool *pgxpool.Pool, opts []Option) (*records.Table, records.Config, error) {
	config, err := records.Configure(opts)
	if err != nil {
		return nil, config, err
	}
	if pool == nil {
		return nil, config, errors.New("pgxstore: the pool is nil")
	}
	table := records.NewTable(database{querier{pool}, pool}, records.Postgres, config)
	table.Held = table.PostgresHeld
	return table, config, nil
}

// Insert implements [idem.Store].
func (s *Store) Insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	return s.table.Claim(ctx, claim, func(ctx context.Context) (idem.Record, error) {
		return records.WriteClaim(ctx, querier{s.pool}, claim, s.claimSQL, s.table.PostgresClaimArgs(claim))
	})
}

// Begin implements [idem.TxStore].
func (s *Store) Begin(ctx context.Context, claim idem.Claim) (idem.Tx, idem.Record, error) {
	return s.table.Begin(ctx, claim, s.begin)
}

// Update implements [idem.Store].
func (s *Store) Update(ctx context.Context, update idem.Update) (bool, error) {
	return s.table.Update(ctx, update)
}

// Get implements [idem.Store].
func (s *Store) Get(ctx context.Context, id idem.RecordID) (idem.Record, error) {
	return s.table.Get(ctx, id)
}

// Scan implements [idem.Store].
func (s *Store) Scan(ctx context.Context, filter idem.Filter) iter.Seq2[idem.Record, error] {
	return s.table.Scan(ctx, filter)
}

// Purge removes all expired records, in small batches, and returns their number.
func (s *Store) Purge(ctx context.Context) (int64, error) {
	return s.purger.Purge(ctx)
}

// Close stops the background purge. It leaves the pool open.
func (s *Store) Close() error {
	s.purger.Stop()
	return nil
}
