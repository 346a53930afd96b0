// Package sqldb is the way into a store's database, for packages that keep tables
// of their own beside the records. Stores know nothing of those tables, so a program
// that doesn't import such a package doesn't pay for it.
package sqldb

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
)

// A Backend is what lies under one store. Exactly one of its fields is set.
type Backend struct {
	SQL    SQL
	Memory Memory
}

// A Source is embedded in a store that has a [Backend].
type Source struct{ backend *Backend }

// NewSource returns a Source that leads to b.
func NewSource(b *Backend) Source { return Source{b} }

func (s Source) storeBackend() *Backend { return s.backend }

// Of returns the backend of a store that embeds a [Source], or nil.
func Of(store idemtype.Store) *Backend {
	if source, ok := store.(interface{ storeBackend() *Backend }); ok {
		return source.storeBackend()
	}
	return nil
}

// SQL is a SQL store's database. Its operations wait in the same queue as the store's
// own, have the same timeout, and are repeated if they only lost a race. Their commits
// are durable even on a PostgreSQL with synchronous_commit off.
type SQL interface {
	Dialect() Dialect

	// These two serve [idemtype.ManagedStore].
	CheckDurability(ctx context.Context, onlyTx bool) error
	TTLs(ctx context.Context, service, method string, add ...time.Duration) ([]time.Duration, error)

	// Migrate applies the migrations that the database lacks. If there are none it only reads.
	Migrate(ctx context.Context, schema Schema) error

	// Prepare makes statements quicker to run, on databases where that needs asking for.
	Prepare(ctx context.Context, queries ...string) error

	// Insert is [idemtype.Store.Insert], with a statement that commits together with the claim.
	// The statement may run even if the claim is not written, and must then do nothing.
	Insert(ctx context.Context, priority Priority, claim idemtype.Claim, also Statement) (idemtype.Record, error)

	// Admit lets in a new call whose claim will be written as [Begun] work. It waits, or fails, as an
	// [Ordinary] Insert would, but keeps no connection. The caller leaves once that write has ended.
	Admit(ctx context.Context, claim idemtype.Claim) (leave func(), _ error)

	// Read runs queries outside any transaction.
	Read(ctx context.Context, priority Priority, read func(context.Context, Querier) error) error

	// ReadWholeTable is Read for an operator's query that may take longer than the store's
	// timeout. It waits its turn like a transaction, and ends only with ctx.
	ReadWholeTable(ctx context.Context, read func(context.Context, Querier) error) error

	// Write commits statements together, in one round trip where the driver can.
	Write(ctx context.Context, priority Priority, statements ...Statement) error

	// Transact runs work in a READ COMMITTED transaction, and commits with the statements that it returns.
	Transact(ctx context.Context, priority Priority, work func(context.Context, Querier) ([]Statement, error)) error

	// Begin starts a transaction for a user's function, as a tx method has but without a claim.
	// Where the database can, it ends the transaction if its holder is silent for longer than timeout.
	// With no timeout the transaction is the application's own, and both that and its durability are as configured.
	Begin(ctx context.Context, priority Priority, isolation idemtype.Isolation, timeout time.Duration) (Tx, error)

	// Joined returns the transaction that ctx has on this database, or nil.
	Joined(ctx context.Context) Querier

	// Reserve keeps one connection free of transactions for the length of a lease, so that the lease can be renewed.
	Reserve(lease time.Duration)
}

// Priority says who goes first when connections are scarce.
type Priority int

// The priorities.
const (
	Ordinary Priority = iota // Ordinary work takes turns with new calls, and may be turned away.
	Begun                    // Begun work belongs to a call that has started, and goes before them.
)

// A Schema is a set of tables that are migrated together.
type Schema struct {
	// Files has migrations/DIALECT/*.sql. The nth file adds version n to the table Versions.
	Files fs.FS

	// Versions names the table of versions, and Columns defines it.
	Versions, Columns string
}

// A Statement is a write with its arguments.
type Statement struct {
	SQL  string
	Args []any

	// MustMatch makes it fail with [ErrNoMatch], and nothing commit, if it changes no row.
	MustMatch bool

	// Flushes says that it has [Dialect.Flush], which spares its transaction a statement for that.
	Flushes bool

	// FailsItself says that a statement with MustMatch divides by zero if it has no match, and has [Dialect.Flush].
	// The store then needs to add nothing to it. It needs [Dialect.SharesCommits].
	FailsItself bool

	// Into, if set, gets the one value that the statement returns. It needs [Dialect.SharesCommits].
	// A commit that has failed may still be running, so Into can be read only after one that succeeded.
	Into any
}

// ErrNoMatch is the error of a [Statement] that had to match a row.
var ErrNoMatch = errors.New("the statement matched no row")

// ErrNotSent marks the failure of a write that never left the process.
var ErrNotSent = errors.New("there is no connection to the database")

// ErrEndedEarly is matched by the error of a commit if the user's function had already
// ended the transaction. Some of that function's writes may then have been committed.
var ErrEndedEarly = errors.New("the call's transaction ended, or lost its claim, while the handler ran")

// A Tx is an open transaction in a SQL database.
type Tx interface {
	idemtype.Tx

	// CommitWith is Commit for a transaction that has no claim. The last statements run after any discarding.
	CommitWith(ctx context.Context, discard bool, last ...Statement) error
}

// A Querier runs statements.
type Querier interface {
	Exec(ctx context.Context, query string, args ...any) (affected int64, err error)
	Query(ctx context.Context, each func(Row) error, query string, args ...any) error
}

// A Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

// Memory is a store that has no database.
type Memory interface {
	idemtype.Store

	// Now reads the store's clock.
	Now() time.Time

	// Attached returns the one value that all users of this store share, which the first of them makes.
	Attached(create func() any) any

	// Answer gives a running record its reply, whatever its token.
	Answer(id idemtype.RecordID, reply []byte, keep time.Duration)

	// Open starts a transaction that has no claim. Its Commit only runs or discards its effects.
	Open() idemtype.Tx

	// InTx reports whether ctx has a transaction of this store.
	InTx(ctx context.Context) bool

	// OnCommit adds an effect to that transaction.
	OnCommit(ctx context.Context, effect func()) error

	// Joined returns that transaction, and a channel that is closed once it has committed or rolled back.
	Joined(ctx context.Context) (tx idemtype.Tx, ended <-chan struct{})
}
