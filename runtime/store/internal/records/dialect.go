package records

import (
	"fmt"
	"slices"
	"strings"
)

// A Dialect is what one database needs said differently. Its SQL numbers
// parameters from $1, and names the table idem_records.
type Dialect struct {
	Name  string // of its folder of migrations
	Quote string // around identifiers

	Now     string // the clock
	FromNow string // format of the time that is a parameter's microseconds ahead
	Micros  string // format of a time as microseconds since 1970

	InWindow string // ends a SELECT of no table, which yields a row if the clock is between $10 and $11

	Fresh    string // prefix that makes a statement see every earlier commit
	OnUpdate string // assignments to add to each update

	Purge         string // deletes up to $1 expired records
	MigrationLock string // keeps out other migrations until the transaction ends

	Retryable func(error) bool // the statement lost a race, and wrote nothing
	NoTable   func(error) bool
}

// Fragments of SQL, with parameters in the order of [ClaimArgs].
const (
	WhereID    = ` WHERE call_key = $1 AND scope = $2 AND service = $3 AND method = $4`
	InsertInto = `INSERT INTO idem_records
		(call_key, scope, service, method, token, fingerprint, reply, lease_ends, expires, created) `
)

// Savepoint statements. The savepoint parts the claim from the handler's writes.
const (
	Savepoint           = "SAVEPOINT idem_claim"
	RollbackToSavepoint = "ROLLBACK TO " + Savepoint
	ReleaseSavepoint    = "RELEASE " + Savepoint
)

// InsertInWindow returns the start of the statement that writes a claim. It
// ends in a condition, and takes [ClaimArgs].
func (d Dialect) InsertInWindow() string {
	return InsertInto + `SELECT $1, $2, $3, $4, $5, $6, $7, ` + d.fromNow("$8") + `, ` + d.fromNow("$9") + `, ` + d.Now + ` ` + d.InWindow
}

// The outer join yields the clock even if there is no record.
func (d Dialect) read() string {
	return d.Fresh + `SELECT ` + d.micros(d.Now) + `, token, fingerprint, reply, ` +
		d.micros("lease_ends") + `, ` + d.micros("created") + `, ` + d.micros("expires") +
		` FROM (SELECT 1) AS one LEFT JOIN idem_records ON` + strings.TrimPrefix(WhereID, " WHERE")
}

// A NULL expiry is the latest of all: once set it stays, and as $9 it wins.
func (d Dialect) update() string {
	expiry := d.fromNow("$9")
	return d.Fresh + `UPDATE idem_records
		SET token = $5, fingerprint = $6, reply = $7, lease_ends = ` + d.fromNow("$8") + `,
			expires = CASE WHEN expires IS NULL OR expires > ` + expiry + ` THEN expires ELSE ` + expiry + ` END` +
		d.OnUpdate + WhereID + ` AND token = $10 AND CASE
			WHEN reply IS NOT NULL THEN 'answered'
			WHEN lease_ends IS NULL THEN 'indeterminate'
			WHEN $11 = 'lapsed' AND lease_ends <= ` + d.Now + ` THEN 'lapsed'
			ELSE 'running' END = $11`
}

// MySQL finds no index range in a row comparison, hence the condition before it.
func (d Dialect) list() string {
	return d.Fresh + fmt.Sprintf(`SELECT call_key, scope, service, method, reply IS NULL FROM idem_records
		WHERE call_key >= $1 AND (call_key, scope, service, method) > ($1, $2, $3, $4)
		ORDER BY call_key, scope, service, method LIMIT %d`, pageSize)
}

func (d Dialect) fromNow(parameter string) string { return fmt.Sprintf(d.FromNow, parameter) }
func (d Dialect) micros(time string) string       { return fmt.Sprintf(d.Micros, time) }

var plainVerbs = [...]string{"SELECT", "INSERT", "UPDATE", "DELETE", "WITH"}

// IsPlain reports whether a handler's SQL is a single statement that cannot end
// a transaction except by failing. It errs towards false, which costs a check.
func IsPlain(query string) bool {
	query = strings.Trim(query, "; \t\r\n")
	if strings.Contains(query, ";") {
		return false
	}
	for strings.HasPrefix(query, "--") { // sqlc starts each statement with a comment
		_, query, _ = strings.Cut(query, "\n")
		query = strings.TrimSpace(query)
	}
	return slices.ContainsFunc(plainVerbs[:], func(verb string) bool {
		return len(query) > len(verb) && query[len(verb)] <= ' ' && strings.EqualFold(query[:len(verb)], verb)
	})
}
