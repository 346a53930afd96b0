package journal

import (
	"fmt"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

// statements holds the SQL for one store's tables.
type statements struct {
	sqldb.Dialect
	flavor

	// These take a record's key, scope, service and method, and a token, before their own arguments.
	accept, enqueue, addStep, recordStep, moveFence, answerRecord, noteHandled string

	// These take a call's ID first.
	readToken, lockCall, readSteps, renew, release, restart, deleteCall, deleteSteps, resume, giveStep, storeTerms, forgetStep string

	// remove takes the IDs that [statements.forEach] gives it.
	remove string

	selectCalls, isStuck, survey, hasten, ageSends, version string

	lineStatements
	waitStatements
}

// These conditions take a record's key, scope, service and method, and a token.
const (
	unanswered = ` WHERE call_key = $1 AND scope = $2 AND service = $3 AND method = $4 AND reply IS NULL`
	fence      = unanswered + ` AND token = $5`
)

func newStatements(dialect sqldb.Dialect) *statements {
	s := &statements{Dialect: dialect, flavor: flavors[dialect.Name]}
	if s.indexableNow == "" {
		s.indexableNow = s.Now
	}
	fromNow, micros := s.fromNow, s.micros

	insertCall := `INSERT INTO idem_records_pending (call_key, scope, service, method, token, id, queue, outbox, request, fingerprint,
			trace, keep, recover_for, attempts, due, deadline, send_by, part, line, wakes, created)
		SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, ` +
		fromNow("$15") + `, ` + fromNow("$16") + `, ` + fromNow("$17") + `, $18, $19, ` + fromNow("$20") + `, ` + s.Now
	intoSteps := `INSERT INTO idem_records_steps (call_id, name, kind, result, started, updated) `
	// The lock makes a takeover wait until this transaction ends, and then see its step.
	addStep := intoSteps + `SELECT $6, $7, $8, $9, ` + s.Now + `, ` + s.Now + ` FROM idem_records` + fence + s.shareLock
	recordStep := addStep + ` ` + s.onSameStep + ` result = $9, updated = ` + s.Now
	if s.SharesCommits {
		// For a run that was taken over this divides by zero, which stops the COMMIT that is sent along with it.
		// That is cheaper than counting the rows that were inserted.
		isFenced := `COALESCE((SELECT 1 FROM idem_records` + fence + ` AND ` + s.Flush + ` IS NOT NULL` + s.shareLock + `), 0)`
		addStep = intoSteps + `VALUES ($6, $7, $8 / ` + isFenced + `, $9, ` + s.Now + `, ` + s.Now + `)`
	}
	selectCalls := `SELECT id, queue, outbox, call_key, scope, service, method, request, fingerprint, trace, keep, recover_for,
		token, attempts, last_error, answer, note, part, line, resumed, ` +
		micros("created", "due", "deadline", "send_by", "wakes", "run_ends", s.Now) + ` FROM idem_records_pending`
	s.isStuck = `(due IS NULL OR deadline <= ` + s.Now + `)`
	isWaiting := `wakes > ` + s.Now

	s.define(map[*string]string{
		&s.enqueue:      insertCall,
		&s.accept:       insertCall + ` FROM idem_records` + fence,
		&s.addStep:      addStep,
		&s.recordStep:   recordStep,
		&s.moveFence:    `UPDATE idem_records SET token = $5` + unanswered,
		&s.answerRecord: `UPDATE idem_records SET reply = $6, lease_ends = NULL, expires = ` + fromNow("$7") + fence,
		&s.noteHandled: `INSERT INTO idem_records (call_key, scope, service, method, token, fingerprint, reply, created, expires)
			VALUES ($1, $2, $3, $4, $5, $6, $7, ` + s.Now + `, ` + fromNow("$8") + `)`,

		&s.readToken: `SELECT token FROM idem_records_pending WHERE id = $1`,
		&s.lockCall:  selectCalls + ` WHERE id = $1` + s.updateLock,
		&s.readSteps: `SELECT name, kind, result, topic, terms, ` + micros("started", "updated", "wakes") + `
			FROM idem_records_steps WHERE call_id = $1 ORDER BY ` + s.stepOrder,
		&s.renew: `UPDATE idem_records_pending SET line = 0, due = ` + fromNow("$3") + ` WHERE id = $1 AND token = $2`,
		&s.release: `UPDATE idem_records_pending SET token = $3, line = 0, due = ` + fromNow("$4") + `, queue = COALESCE($5, queue), last_error = $6, answer = $7,
			wakes = COALESCE(` + fromNow("$8") + `, wakes) WHERE id = $1 AND token = $2`,
		&s.deleteCall:  `DELETE FROM idem_records_pending WHERE id = $1`,
		&s.deleteSteps: `DELETE FROM idem_records_steps WHERE call_id = $1`,
		&s.restart:     `UPDATE idem_records_pending SET attempts = 1, deadline = ` + fromNow("$3") + ` WHERE id = $1 AND token = $2`,
		&s.resume: `UPDATE idem_records_pending SET token = $2, attempts = 0, line = 0, wakes = NULL, due = ` + fromNow("$3") + `, deadline = ` + fromNow("$4") + `,
			resumed = 1, last_error = NULL, answer = COALESCE($5, answer) WHERE id = $1`,
		&s.giveStep:   `UPDATE idem_records_steps SET kind = $3, result = $4, updated = ` + s.Now + ` WHERE call_id = $1 AND name = $2`,
		&s.storeTerms: `UPDATE idem_records_steps SET terms = $3 WHERE call_id = $1 AND name = $2`,
		&s.forgetStep: `DELETE FROM idem_records_steps WHERE call_id = $1 AND name = $2`,

		&s.remove: `DELETE FROM idem_records_pending WHERE ` + s.ids + ` AND token = $2`,

		&s.selectCalls: selectCalls,
		// A call's age counts from when it stopped waiting.
		&s.survey: `SELECT outbox, service, method, COUNT(*), COUNT(CASE WHEN ` + s.isStuck + ` THEN 1 END), COUNT(CASE WHEN ` + isWaiting + ` THEN 1 END), ` +
			micros("MIN(COALESCE(wakes, created))", s.Now) + `
			FROM idem_records_pending GROUP BY outbox, service, method ORDER BY outbox, service, method`,
		&s.hasten: `UPDATE idem_records_pending SET due = ` + fromNow("$1") + `
			WHERE id > '' AND due > ` + fromNow("$1") + ` AND (wakes IS NULL OR NOT ` + isWaiting + ` OR last_error IS NOT NULL)`,
		&s.ageSends: `UPDATE idem_records_steps SET updated = ` + fromNow("$1") + ` WHERE result IS NULL`,
		&s.version:  `SELECT COALESCE(MAX(version), 0), COALESCE(MAX(oldest_reader), 0) FROM ` + schema.Versions,
	})
	s.defineLines(selectCalls)
	s.defineWaits()
	return s
}

func (s *statements) define(texts map[*string]string) {
	for statement, text := range texts {
		*statement = s.Rename(text)
	}
}

func (s *statements) fromNow(parameter string) string { return fmt.Sprintf(s.FromNow, parameter) }

func (s *statements) micros(times ...string) string {
	for i, time := range times {
		times[i] = fmt.Sprintf(s.Micros, time)
	}
	return strings.Join(times, ", ")
}

// frequent returns the statements that healthy calls use, which are worth preparing.
func (s *statements) frequent() []string {
	return []string{s.accept, s.enqueue, s.addStep, s.recordStep, s.answerRecord, s.deleteCall, s.deleteSteps, s.claimOldest, s.hold, s.remove, s.noteHandled}
}

// onIndexes returns the statements, after any that keeps them from reading a whole table.
func (s *statements) onIndexes(statements ...sqldb.Statement) []sqldb.Statement {
	if s.byIndex == "" {
		return statements
	}
	return append([]sqldb.Statement{statement(s.byIndex)}, statements...)
}

// forEach returns statements that apply query to all the IDs.
func (s *statements) forEach(ids []string, query string, args ...any) []sqldb.Statement {
	if s.hasArrays && len(ids) > 0 {
		ids = []string{strings.Join(ids, ",")}
	}
	each := make([]sqldb.Statement, len(ids))
	for i, id := range ids {
		each[i] = statement(query, append([]any{id}, args...)...)
	}
	return each
}

func statement(query string, args ...any) sqldb.Statement {
	return sqldb.Statement{SQL: query, Args: args}
}

// mustMatch returns a statement that fails its transaction if it changes no row.
func mustMatch(query string, args ...any) sqldb.Statement {
	return sqldb.Statement{SQL: query, Args: args, MustMatch: true}
}
