package records

import (
	"context"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/internal/backend"
	"github.com/idemgen/idemgen/runtime/store/internal/admission"
)

// A Queue is where a table's operations wait for their database.
type Queue struct {
	Writers, Readers *admission.Gate

	// Around returns a table as a store whose operations pass those gates.
	Around func(*Table) idem.TxStore
}

// QueueAt returns the queue for a server, where readers and writers share one gate.
func QueueAt(gate *admission.Gate) Queue {
	return Queue{Writers: gate, Readers: gate, Around: func(t *Table) idem.TxStore { return admission.Limit(t, gate) }}
}

// Source returns what a store embeds to let other packages use its database.
func (t *Table) Source(queue Queue) backend.Source {
	return backend.NewSource(&backend.Backend{SQL: database{t, queue}})
}

// database implements [backend.SQL].
type database struct {
	table *Table
	queue Queue
}

func (d database) Dialect() backend.Dialect {
	s := d.table.sql
	return backend.Dialect{
		Name: s.Name, Now: s.Now, FromNow: s.FromNow, Micros: s.Micros,
		Rename: s.Rename, NoTable: s.NoTable, LocalLocks: s.LocalLocks,
	}
}

func (d database) Migrate(ctx context.Context, schema backend.Schema) error {
	return d.table.migrate(ctx, schema)
}

func (d database) Prepare(ctx context.Context, queries ...string) error {
	return d.table.attempt(ctx, func(ctx context.Context) error { return d.table.engine.Prepare(ctx, queries...) })
}

func (d database) Insert(ctx context.Context, claim idem.Claim, also backend.Statement) (idem.Record, error) {
	table := *d.table
	table.engine = alsoWriting{table.engine, also}
	return d.queue.Around(&table).Insert(ctx, claim)
}

// alsoWriting is an engine whose Insert commits a statement together with the claim.
type alsoWriting struct {
	Engine
	also backend.Statement
}

func (e alsoWriting) Insert(ctx context.Context, claim idem.Claim) (bool, error) {
	return e.InsertWith(ctx, claim, e.also)
}

func (d database) Read(ctx context.Context, priority backend.Priority, read func(context.Context, Querier) error) error {
	return d.admitted(ctx, d.queue.Readers, priority, func(ctx context.Context) error { return read(ctx, d.table.engine) })
}

func (d database) ReadWholeTable(ctx context.Context, read func(context.Context, Querier) error) error {
	if err := d.queue.Readers.Enter(ctx, admission.Transaction); err != nil {
		return err
	}
	defer d.queue.Readers.Leave(admission.Transaction)
	return d.table.sql.Retry(ctx, func(ctx context.Context) error { return read(ctx, d.table.engine) })
}

func (d database) Write(ctx context.Context, priority backend.Priority, statements ...backend.Statement) error {
	return d.admitted(ctx, d.queue.Writers, priority, func(ctx context.Context) error { return d.table.write(ctx, statements) })
}

func (t *Table) write(ctx context.Context, statements []backend.Statement) error {
	if len(statements) == 1 { // It commits by itself.
		return Run(ctx, t.engine, statements)
	}
	return t.engine.Write(ctx, statements)
}

func (d database) Transact(ctx context.Context, priority backend.Priority, work func(context.Context, Querier) ([]backend.Statement, error)) error {
	return d.admitted(ctx, d.queue.Writers, priority, func(ctx context.Context) error {
		tx, err := d.table.engine.Open(ctx, idem.IsolationReadCommitted, d.table.timeout)
		if err != nil {
			return err
		}
		last, err := work(ctx, d.Joined(tx.Context(ctx)))
		if err != nil {
			_ = tx.Rollback(ctx) // err says more.
			return err
		}
		return tx.Commit(ctx, last...)
	})
}

// admitted runs a short operation in its turn.
func (d database) admitted(ctx context.Context, gate *admission.Gate, priority backend.Priority, work func(context.Context) error) error {
	class := admission.Brief
	if priority == backend.Begun {
		class = admission.Begun
	}
	_, err := admission.Do(ctx, gate, class, func(ctx context.Context) (struct{}, error) { return struct{}{}, d.table.attempt(ctx, work) })
	return err
}

func (d database) Begin(ctx context.Context, priority backend.Priority, isolation idem.Isolation, timeout time.Duration) (backend.Tx, error) {
	class := admission.Transaction
	if priority == backend.Begun {
		class = admission.BegunTransaction
	}
	if err := d.queue.Writers.Enter(ctx, class); err != nil {
		return nil, err
	}
	admitted := &unclaimedTx{table: d.table, leave: sync.OnceFunc(func() { d.queue.Writers.Leave(class) })}
	err := d.table.attempt(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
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

func (d database) Reserve(holder int64, lease time.Duration) {
	d.queue.Writers.NoteLease(holder, lease)
}

// Run runs statements one by one, until one fails.
func Run(ctx context.Context, db Querier, statements []backend.Statement) error {
	for _, statement := range statements {
		affected, err := db.Exec(ctx, statement.SQL, statement.Args...)
		if err != nil {
			return err
		}
		if statement.MustMatch && affected == 0 {
			return backend.ErrNoMatch
		}
	}
	return nil
}
