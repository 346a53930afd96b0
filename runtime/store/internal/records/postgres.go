package records

import (
	"context"
	"errors"
	"hash/fnv"
	"math"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
)

// Postgres is the dialect of PostgreSQL. None of its SQL leaves state in the
// session, so it works behind a pooler in transaction mode.
var Postgres = Dialect{
	Name:     "postgres",
	Quote:    `"`,
	Now:      `clock_timestamp()`,
	FromNow:  `clock_timestamp() + CAST(%s AS float8) * interval '1 microsecond'`,
	Micros:   `CAST(date_part('epoch', %s) * 1000000 AS bigint)`,
	InWindow: `WHERE clock_timestamp() BETWEEN $10 AND $11`,
	Purge: `DELETE FROM idem_records WHERE expires <= now() AND ctid = ANY (ARRAY (
		SELECT ctid FROM idem_records WHERE expires <= now() ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`,
	MigrationLock: `SELECT pg_advisory_xact_lock(1768187245, 0)`, // "idem" in ASCII
	Retryable:     PostgresConflict,
	NoTable:       func(err error) bool { return SQLState(err) == "42P01" },
}

// PostgresClaim inserts a record, and takes [Table.PostgresClaimArgs]. A second
// insert of an uncommitted key would wait, so each takes a lock that never does.
// The timeout frees the key if the holder's host goes silent.
var PostgresClaim = Postgres.InsertInWindow() + ` AND pg_try_advisory_xact_lock($12)
	ON CONFLICT DO NOTHING RETURNING set_config('idle_in_transaction_session_timeout', $13, true)`

// PostgresFinish gives a claim its reply, and takes [FinishArgs].
//
// It is an upsert because that reaches the row through the primary key whatever
// the statistics say, and takes no predicate lock: an UPDATE scans a small
// table, which makes serializable calls with different keys fail each other.
// If the row is gone or has another token, it divides by zero, and that error
// stops a COMMIT that was sent along with it.
const PostgresFinish = InsertInto + `VALUES ($1, $2, $3, $4, 0, '', $6, NULL, NULL, 'epoch')
	ON CONFLICT (call_key, scope, service, method) DO UPDATE SET reply = excluded.reply
	RETURNING 1 / CAST(token = $5 AS integer)`

// PostgresClaimArgs is [ClaimArgs] for [PostgresClaim].
func (t *Table) PostgresClaimArgs(claim idem.Claim) []any {
	var silence any // NULL leaves the server's own setting
	if claim.Timeout > 0 {
		silence = strconv.FormatInt(LongestSilence(claim).Milliseconds(), 10)
	}
	first, last := window(claim) // as times, which the server compares most cheaply
	return append(writeArgs(claim.Write), time.UnixMicro(first).UTC(), time.UnixMicro(last).UTC(), t.LockID(claim.ID), silence)
}

// PostgresHeld reports whether a transaction holds an ID. A claim that meets
// this lock, in the instant that it lasts, finds no holder and tries again.
func (t *Table) PostgresHeld(ctx context.Context, id idem.RecordID) (held bool, err error) {
	err = t.db.Query(ctx, Into(&held), `SELECT NOT pg_try_advisory_xact_lock_shared($1)`, t.LockID(id))
	return held, err
}

// PostgresConflict reports whether err is a serialization failure or a deadlock.
func PostgresConflict(err error) bool {
	state := SQLState(err)
	return state == "40001" || state == "40P01"
}

// SQLState returns the code of an error from PostgreSQL, or "".
func SQLState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// LongestSilence is how long a database lets a claim's holder stay silent: a
// little past its timeout, and no more than every database can be set to.
func LongestSilence(claim idem.Claim) time.Duration {
	return min(claim.Timeout, math.MaxInt32*time.Millisecond-2*time.Second) + time.Second
}

// LockID numbers the lock that stands for an ID. Two IDs that share a number
// only take turns, as the primary key decides who has a claim.
func (t *Table) LockID(id idem.RecordID) int64 {
	hash := fnv.New64a()
	for _, part := range [...]string{t.name, id.Key, id.Scope, id.Service, id.Method} {
		_, _ = hash.Write([]byte{byte(len(part) & math.MaxUint8)})
		_, _ = hash.Write([]byte(part))
	}
	return int64(hash.Sum64() >> 1)
}
