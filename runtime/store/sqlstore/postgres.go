package sqlstore

import (
	"context"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

type postgres struct {
	*Store
	insertSQL, finishSQL string
}

func newPostgres(s *Store) engine {
	s.table = records.NewTable(s.pool, records.Postgres, s.config)
	s.table.Held = s.table.PostgresHeld
	return postgres{s, s.table.Rename(records.PostgresClaim), s.table.Rename(records.PostgresFinish)}
}

// ready leaves preparing to the driver, whose settings say if a pooler allows it.
func (postgres) ready(context.Context) error { return nil }

func (e postgres) insert(ctx context.Context, claim idem.Claim) (idem.Record, error) {
	return records.WriteClaim(ctx, e.pool, claim, e.insertSQL, e.table.PostgresClaimArgs(claim))
}

func (e postgres) claim(ctx context.Context, t *transaction) (bool, error) {
	return t.insertAndMark(ctx, e.insertSQL, e.table.PostgresClaimArgs(t.claim))
}

func (e postgres) finish(ctx context.Context, t *transaction, reply []byte) error {
	return t.writeReply(ctx, e.finishSQL, reply)
}

// checkOpen counts a failed transaction as open: PostgreSQL refuses its
// statements, until a rollback to a savepoint revives it.
func (postgres) checkOpen(ctx context.Context, t *transaction) error {
	const inFailedTransaction = "25P02"
	if _, err := t.own.Exec(ctx, "SAVEPOINT idem_probe; RELEASE idem_probe"); records.SQLState(err) != inFailedTransaction {
		return err
	}
	return nil
}

// No error makes PostgreSQL leave a transaction, so there is nothing to contain.
func (postgres) contain(context.Context, *transaction) error { return nil }
func (postgres) restore(context.Context, *transaction) error { return nil }

func (postgres) conflict(err error) bool { return records.PostgresConflict(err) }
