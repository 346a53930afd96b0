package records

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
	"github.com/idemgen/idemgen/runtime/store/internal/admission"
)

// A Queue is where a table's operations wait for their database.
type Queue struct {
	Writers, Readers *admission.Gate

	// Around returns a table as a store whose operations pass those gates.
	Around func(*Table) idemtype.TxStore

	// Accept is that store's Insert, for a call whose handler will run transactions. It must
	// wait in their line, or calls would be accepted faster than they can be run.
	Accept func(context.Context, *Table, idemtype.Claim) (idemtype.Record, error)
}

// QueueAt returns the queue for a server, where readers and writers share one gate.
func QueueAt(gate *admission.Gate) Queue {
	return Queue{
		Writers: gate, Readers: gate,
		Around: func(t *Table) idemtype.TxStore { return admission.Limit(t, gate) },
		Accept: func(ctx context.Context, t *Table, claim idemtype.Claim) (idemtype.Record, error) {
			return admission.Do(ctx, gate, admission.Transaction, func(ctx context.Context) (idemtype.Record, error) { return t.Insert(ctx, claim) })
		},
	}
}

// Source returns what a store embeds to let other packages use its database.
func (t *Table) Source(queue Queue) sqldb.Source {
	return sqldb.NewSource(&sqldb.Backend{SQL: database{t, queue}})
}

func (d database) CheckDurability(ctx context.Context, onlyTx bool) error {
	return d.Read(ctx, sqldb.Ordinary, func(ctx context.Context, _ Querier) error { return d.table.engine.CheckDurability(ctx, onlyTx) })
}

// database implements [sqldb.SQL].
type database struct {
	table *Table
	queue Queue
}

func (d database) Dialect() sqldb.Dialect { return d.table.sql.Dialect }

func (d database) Migrate(ctx context.Context, schema sqldb.Schema) error {
	return d.table.migrate(ctx, schema)
}

func (d database) Prepare(ctx context.Context, queries ...string) error {
	return d.table.attempt(ctx, func(ctx context.Context) error { return d.table.engine.Prepare(ctx, queries...) })
}

func (d database) Insert(ctx context.Context, priority sqldb.Priority, claim idemtype.Claim, also sqldb.Statement) (idemtype.Record, error) {
	table := *d.table
	table.engine = alsoWriting{table.engine, also}
	if priority == sqldb.Ordinary {
		return d.queue.Accept(ctx, &table, claim)
	}
	// An insert may wait for a lock, so it must leave the connection that renewals need.
	return admission.Do(ctx, d.queue.Writers, admission.BegunTransaction, func(ctx context.Context) (idemtype.Record, error) {
		return table.Insert(ctx, claim)
	})
}

func (d database) Admit(ctx context.Context, claim idemtype.Claim) (leave func(), _ error) {
	if err := checkSize(claim.Write); err != nil {
		return nil, err
	}
	return d.queue.Writers.Admit(ctx)
}

// alsoWriting is an engine whose Insert commits a statement together with the claim.
type alsoWriting struct {
	Engine
	also sqldb.Statement
}

func (e alsoWriting) Insert(ctx context.Context, claim idemtype.Claim) (bool, error) {
	return e.InsertWith(ctx, claim, e.also)
}

func (d database) Read(ctx context.Context, priority sqldb.Priority, read func(context.Context, Querier) error) error {
	return d.admitted(ctx, d.queue.Readers, briefClasses[priority], func(ctx context.Context) error {
		return read(ctx, planningAfresh{d.table.engine, d.table.sql.PlanAfresh})
	})
}

// planningAfresh is for tables that are tiny until an outage fills them. A plan that was made
// before the outage would read the whole table, until the database next gathers statistics.
type planningAfresh struct {
	Querier
	option any
}

func (q planningAfresh) Query(ctx context.Context, each func(Row) error, query string, args ...any) error {
	if q.option != nil {
		args = append([]any{q.option}, args...)
	}
	return q.Querier.Query(ctx, each, query, args...)
}

func (d database) ReadWholeTable(ctx context.Context, read func(context.Context, Querier) error) error {
	slot, err := d.queue.Readers.Enter(ctx, admission.Transaction)
	if err != nil {
		return err
	}
	defer slot.Leave()
	return d.table.sql.Retry(ctx, func(ctx context.Context) error { return read(ctx, d.table.engine) })
}

func (d database) Write(ctx context.Context, priority sqldb.Priority, statements ...sqldb.Statement) error {
	return d.admitted(ctx, d.queue.Writers, briefClasses[priority], func(ctx context.Context) error { return d.table.write(ctx, statements) })
}

func (t *Table) write(ctx context.Context, statements []sqldb.Statement) error {
	if len(statements) == 1 && !statements[0].FailsItself { // It commits by itself.
		only := statements[0]
		only.SQL += t.sql.Durably
		return Run(ctx, t.engine, []sqldb.Statement{only})
	}
	return t.engine.Write(ctx, statements)
}

// Transact counts as brief, because no user's function runs in it.
func (d database) Transact(ctx context.Context, priority sqldb.Priority, work func(context.Context, Querier) ([]sqldb.Statement, error)) error {
	return d.admitted(ctx, d.queue.Writers, briefClasses[priority], func(ctx context.Context) error {
		tx, err := d.table.engine.Open(ctx, idemtype.IsolationReadCommitted, d.table.timeout)
		if err != nil {
			return err
		}
		last, err := work(ctx, d.Joined(tx.Context(ctx)))
		if err != nil {
			_ = tx.Rollback(ctx) // The first error is the one to report.
			return err
		}
		return tx.CommitWith(ctx, false, last...)
	})
}

var briefClasses = [...]admission.Class{sqldb.Ordinary: admission.Brief, sqldb.Begun: admission.Begun}

// admitted runs a short operation in its turn.
func (d database) admitted(ctx context.Context, gate *admission.Gate, class admission.Class, work func(context.Context) error) error {
	_, err := admission.Do(ctx, gate, class, func(ctx context.Context) (struct{}, error) { return struct{}{}, d.table.attempt(ctx, work) })
	return err
}

func (d database) Begin(ctx context.Context, priority sqldb.Priority, isolation idemtype.Isolation, timeout time.Duration) (sqldb.Tx, error) {
	slot, err := d.queue.Writers.Enter(ctx, briefClasses[priority]|admission.Transaction)
	if err != nil {
		return nil, err
	}
	admitted := &unclaimedTx{table: d.table, slot: slot}
	err = d.table.attempt(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
		admitted.Tx, err = d.table.engine.Open(ctx, isolation, timeout)
		return err
	})
	if err != nil {
		admitted.leave()
		return nil, err
	}
	return admitted, nil
}

func (d database) Joined(ctx context.Context) Querier { return d.table.engine.Joined(ctx) }

// Reserve lets all holders of the same lease share one reservation, which each extends.
func (d database) Reserve(lease time.Duration) { d.queue.Writers.NoteLease(int64(lease), lease) }

// Run runs statements one by one, until one fails.
func Run(ctx context.Context, db Querier, statements []sqldb.Statement) error {
	for _, statement := range statements {
		affected, err := db.Exec(ctx, statement.SQL, statement.Args...)
		if err != nil {
			return err
		}
		if statement.MustMatch && affected == 0 {
			return sqldb.ErrNoMatch
		}
	}
	return nil
}
