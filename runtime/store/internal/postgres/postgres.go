// Package postgres is PostgreSQL's SQL and errors, whichever driver carries them.
// None of its statements leaves state in the session, so they work behind a
// pooler in transaction mode.
package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/internal/records"
)

// The codes that tell the state of a transaction.
const (
	NoTransaction       = "25P01" // The statement needs a transaction, and none is open.
	InFailedTransaction = "25P02" // An earlier statement of the transaction has failed.
)

const (
	divisionByZero      = "22012"
	readOnlyTransaction = "25006"
	idleTimeout         = "25P03"
	transactionTimeout  = "25P04"
	noSuchSavepoint     = "3B001"
	serializationFailed = "40001"
	deadlock            = "40P01"
	undefinedTable      = "42P01"
)

var dialect = records.Dialect{
	Name:     "postgres",
	Quote:    `"`,
	Now:      `clock_timestamp()`,
	FromNow:  `clock_timestamp() + CAST(%s AS float8) * interval '1 microsecond'`,
	Micros:   `CAST(date_part('epoch', %s) * 1000000 AS bigint)`,
	InWindow: `WHERE clock_timestamp() BETWEEN $10 AND $11`,

	// With stale statistics, or a plan cached while the table was small, each batch
	// would read every expired record. These settings leave the planner only a walk
	// along the index, and IS TRUE keeps the outer statement off that index.
	BeforePurge: `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)`,
	Purge: `DELETE FROM idem_records WHERE (expires <= now()) IS TRUE AND ctid = ANY (ARRAY (
		SELECT ctid FROM idem_records WHERE expires <= now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`,

	MigrationLock: `SELECT pg_advisory_xact_lock(1768187245, 0)`, // The number is "idem" in ASCII.

	LostRace: IsConflict,
	NoTable:  func(err error) bool { return Code(err) == undefinedTable },
	ReadOnly: func(err error) bool { return Code(err) == readOnlyTransaction },
	Refusal:  refusal,
}

// LimitSilence returns a statement that makes the server end the transaction if its holder is
// silent for too long. The timeout must be positive.
func LimitSilence(timeout time.Duration) string {
	return `SET LOCAL idle_in_transaction_session_timeout = ` + strconv.FormatInt(records.LongestSilence(timeout).Milliseconds(), 10)
}

// Silence returns the argument that limits a transaction's silence. With no timeout
// it is NULL, which leaves the server's own setting.
func Silence(timeout time.Duration) any {
	if timeout <= 0 {
		return nil
	}
	return strconv.FormatInt(records.LongestSilence(timeout).Milliseconds(), 10)
}

// FailingWithoutMatch makes a write fail if it changes no row, by dividing by zero.
// Only an error stops a COMMIT that was sent along with the write.
func FailingWithoutMatch(write string) string {
	return `WITH matched AS (` + write + ` RETURNING 1) SELECT 1 / count(*) FROM matched`
}

// IsNoMatch reports whether err is how [FailingWithoutMatch] fails.
func IsNoMatch(err error) bool { return Code(err) == divisionByZero }

// Insert is [records.Engine.Insert] on db.
func (s SQL) Insert(ctx context.Context, db records.Querier, claim idem.Claim) (bool, error) {
	query, args := s.Claim(claim)
	affected, err := db.Exec(ctx, query, args...)
	return affected == 1, err
}

// Held is [records.Engine.Held] on db. A claim that meets this lock, in the instant
// that it lasts, finds no holder and tries again.
func (s SQL) Held(ctx context.Context, db records.Querier, id idem.RecordID) (held bool, err error) {
	err = db.Query(ctx, records.Into(&held), `SELECT NOT pg_try_advisory_xact_lock_shared($1)`, s.LockID(id))
	return held, err
}

// Code returns the SQLSTATE of an error from PostgreSQL, or "".
func Code(err error) string {
	if err == nil {
		return "" // This spares every successful statement an allocation.
	}
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// IsConflict reports whether err is a serialization failure or a deadlock.
func IsConflict(err error) bool {
	code := Code(err)
	return code == serializationFailed || code == deadlock
}

// outageClasses begin the codes that say nothing against the transaction itself:
// those of connections, conflicts, resources, shutdowns, the system and the server's own bugs.
var outageClasses = []string{"08", "40", "53", "57", "58", "XX"}

// refusal lists what is not a refusal, because a deferred trigger can raise any code.
func refusal(err error) (advice string) {
	switch code := Code(err); {
	case len(code) < 2, slices.Contains(outageClasses, code[:2]), code == readOnlyTransaction, code == idleTimeout, code == transactionTimeout:
		return ""
	case code == InFailedTransaction:
		return "nothing was committed, because the handler went on after one of its statements failed; " +
			"return that error, avoid it with ON CONFLICT, or run the statement in a savepoint"
	case code == NoTransaction, code == noSuchSavepoint, code == divisionByZero:
		return records.AdviceEnded
	case code[:2] == "23":
		return records.AdviceDeferred
	}
	return records.AdviceOther
}
