// Package records is the SQL table of records: its schema, its statements, and
// all work on it that does not depend on the driver. It serves pgxstore and sqlstore.
package records

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// A Table is the records of one store.
type Table struct {
	// Held reports whether an open transaction holds an ID. The store sets it.
	Held func(context.Context, idem.RecordID) (bool, error)

	// Read takes [IDArgs], and yields a row for [ReadRecord].
	Read string

	db                  DB
	dialect             Dialect
	schema, name        string
	timeout             time.Duration
	update, list, purge string
}

// NewTable returns the table that config names. It does not touch the database.
func NewTable(db DB, dialect Dialect, config Config) *Table {
	t := &Table{db: db, dialect: dialect, name: config.Table, timeout: config.Timeout}
	if schema, name, ok := strings.Cut(config.Table, "."); ok {
		t.schema, t.name = schema, name
	}
	t.Read, t.update = t.Rename(dialect.read()), t.Rename(dialect.update())
	t.list, t.purge = t.Rename(dialect.list()), t.Rename(dialect.Purge)
	return t
}

// Name returns the table's schema, which may be empty, and its name.
func (t *Table) Name() (schema, name string) { return t.schema, t.name }

// Statements returns those that calls use, which are worth preparing.
func (t *Table) Statements() []string { return []string{t.Read, t.update} }

var defaultNames = regexp.MustCompile(`\b` + defaultTable + `\w*`)

// Rename rewrites SQL for this table, and for the objects named after it.
func (t *Table) Rename(query string) string {
	quote := t.dialect.Quote
	return defaultNames.ReplaceAllStringFunc(query, func(name string) string {
		name = quote + t.name + strings.TrimPrefix(name, defaultTable) + quote
		if t.schema != "" {
			return quote + t.schema + quote + "." + name
		}
		return name
	})
}

// Detach returns a context for ending a transaction: the caller's leaving must
// not cut that short, but a silent database must.
func (t *Table) Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), t.timeout)
}

// Claim calls insert until the claim is written, or there is a reason why not.
// insert returns [Written], or the record in its way, or else the zero Record.
func (t *Table) Claim(ctx context.Context, claim idem.Claim, insert func(context.Context) (idem.Record, error)) (record idem.Record, err error) {
	if err := checkSize(claim.Write); err != nil {
		return record, err
	}
	first, last := window(claim)
	err = t.attempt(ctx, func(ctx context.Context) error {
		record, err = insert(ctx)
		if err != nil && !t.dialect.Retryable(err) {
			return err
		}
		if err == nil && record.State != idem.StateAbsent {
			return nil
		}
		if record, err = t.get(ctx, claim.ID); err != nil {
			return err
		}
		if now := record.Now.UnixMicro(); record.State == idem.StateAbsent && first <= now && now <= last {
			return errRaced // what was in the way has been purged or rolled back
		}
		return nil
	})
	return record, err
}

// Begin is [Table.Claim] for an insert that returns its open transaction if it wrote the claim.
func (t *Table) Begin(ctx context.Context, claim idem.Claim,
	begin func(context.Context, idem.Claim) (idem.Tx, idem.Record, error),
) (tx idem.Tx, record idem.Record, err error) {
	record, err = t.Claim(ctx, claim, func(ctx context.Context) (record idem.Record, err error) {
		tx, record, err = begin(ctx, claim)
		return record, err
	})
	return tx, record, err
}

// WriteClaim runs an insert, and returns what [Table.Claim] asks for.
func WriteClaim(ctx context.Context, db Querier, claim idem.Claim, query string, args []any) (idem.Record, error) {
	if affected, err := db.Exec(ctx, query, args...); err != nil || affected != 1 {
		return idem.Record{}, err
	}
	return Written(claim), nil
}

// Get implements [idem.Store].
func (t *Table) Get(ctx context.Context, id idem.RecordID) (record idem.Record, err error) {
	err = t.attempt(ctx, func(ctx context.Context) error {
		record, err = t.get(ctx, id)
		return err
	})
	return record, err
}

func (t *Table) get(ctx context.Context, id idem.RecordID) (idem.Record, error) {
	record, err := t.Committed(ctx, id)
	if err != nil || record.State != idem.StateAbsent {
		return record, err
	}
	if held, err := t.Held(ctx, id); err != nil || held {
		return idem.Record{ID: id, State: idem.StateHeld}, err
	}
	return t.Committed(ctx, id) // a holder may have committed since the first read
}

// Committed reads an ID's record once, with no regard for open transactions.
func (t *Table) Committed(ctx context.Context, id idem.RecordID) (record idem.Record, err error) {
	err = t.db.Query(ctx, func(row Row) error {
		record, err = ReadRecord(id, row)
		return err
	}, t.Read, IDArgs(id)...)
	return record, err
}

// Update implements [idem.Store].
func (t *Table) Update(ctx context.Context, update idem.Update) (bool, error) {
	if err := checkSize(update.Write); err != nil {
		return false, err
	}
	args := append(writeArgs(update.Write), update.IfToken, update.IfState.String())
	var affected int64
	err := t.attempt(ctx, func(ctx context.Context) (err error) {
		affected, err = t.db.Exec(ctx, t.update, args...)
		return err
	})
	return err == nil && affected == 1, err
}

// PurgeBatch removes up to limit expired records. It reads committed, since
// under REPEATABLE READ InnoDB would lock the gaps that new keys go into.
func (t *Table) PurgeBatch(ctx context.Context, limit int) (int64, error) {
	var removed int64
	err := t.attempt(ctx, func(ctx context.Context) error {
		return t.db.InTx(ctx, func(tx Querier) (err error) {
			removed, err = tx.Exec(ctx, t.purge, limit)
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return removed, nil
}

var errRaced = errors.New("the key was taken, then free again")

// attempt is [Table.Retry] within the store's timeout.
func (t *Table) attempt(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	return t.Retry(ctx, work)
}

// Retry repeats work for as long as it only loses races, until ctx ends.
func (t *Table) Retry(ctx context.Context, work func(context.Context) error) error {
	const longestPause = 20 * time.Millisecond
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, longestPause) {
		err := work(ctx)
		if err == nil || !errors.Is(err, errRaced) && !t.dialect.Retryable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(rand.N(pause)):
		}
	}
}
