package journal

// This file turns a group of writes into PostgreSQL statements, one for each kind of write.
// Each takes the rows of its writes, and returns the positions of those that it has made, counted from 1.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/idemtype"
	"github.com/idemgen/idemgen/runtime/internal/sqldb"
)

type writeKind int

const (
	acceptWrite writeKind = iota
	recordWrite
	answerWrite
	writeKinds
)

// A sharedWrite is one row for a statement. Its values are in the order of its kind's [layout].
type sharedWrite struct {
	kind    writeKind
	token   int64
	id      string
	blobs   [][]byte
	numbers []int64
}

// A layout names the values of a kind of row. Every row's blobs start with the four that name its record.
type layout struct{ blobs, numbers string }

func newRow(kind writeKind, run *Call, numbers []int64, blobs ...[]byte) sharedWrite {
	id := &run.Record
	all := append(make([][]byte, 0, 4+len(blobs)), []byte(id.Key), []byte(id.Scope), []byte(id.Service), []byte(id.Method))
	return sharedWrite{kind, run.Token, run.ID, append(all, blobs...), numbers}
}

var acceptLayout = layout{"fingerprint route request trace", "lock not_before not_after queue keep recover_for attempts part line hold"}

func acceptRow(claim idemtype.Claim, lock int64, call *Call, hold time.Duration) sharedWrite {
	notBefore, notAfter := sqldb.Window(claim)
	return newRow(acceptWrite, call, []int64{
		lock, notBefore, notAfter, int64(call.Queue), int64(call.Keep), int64(call.RecoverFor), int64(call.Attempts),
		int64(call.Partition), call.firstLine(hold).number(), hold.Microseconds(),
	}, claim.Fingerprint, []byte(claim.Route), call.Request, call.Trace)
}

var recordLayout = layout{"name result", "kind"}

func recordRow(run *Call, step Step) sharedWrite {
	return newRow(recordWrite, run, []int64{int64(step.Kind)}, []byte(step.Name), step.Result)
}

var answerLayout = layout{"answer", "keep"}

func answerRow(run *Call, reply []byte) sharedWrite {
	return newRow(answerWrite, run, []int64{run.Keep.Microseconds()}, reply)
}

func (w sharedWrite) size() (bytes int) {
	for _, blob := range w.blobs {
		bytes += len(blob)
	}
	return bytes
}

// everyPosition is a table with the position n of each row.
const everyPosition = `(SELECT generate_subscripts($1::bigint[], 1) AS n) AS positions`

// rowsAt returns the table w, which has the rows at some positions. The rows travel end to end, in one array for each
// type, since an array for each column costs both sides more. OFFSET 0 has each row cut out once, and not for each column.
func (l layout) rowsAt(positions string) string {
	var columns []string
	cutOut := func(array, as, names string) string {
		fields := strings.Fields(names)
		for i, name := range fields {
			columns = append(columns, fmt.Sprintf(`%s[%d] AS %s`, as, i+1, name))
		}
		return fmt.Sprintf(`(%s)[%d * n - %d : %[2]d * n] AS %[4]s`, array, len(fields), len(fields)-1, as)
	}
	blobs, numbers := cutOut(`$3::bytea[]`, `blobs`, `call_key scope service method `+l.blobs), cutOut(`$4::bigint[]`, `numbers`, l.numbers)
	return `(SELECT n, ($1::bigint[])[n] AS token, ($2::text[])[n] AS id, ` + strings.Join(columns, ", ") + `
		FROM (SELECT n, ` + blobs + `, ` + numbers + ` FROM ` + positions + ` OFFSET 0) AS packed) AS w`
}

// groupSettings starts a group's transaction. A lock that the statements can't pass over makes them give up
// almost at once, so that a group neither waits for one call nor deadlocks with another process's group.
// Their plans are made once, and use indexes even if the tables were tiny at that time.
const groupSettings = noScans + `, set_config('lock_timeout', '10ms', true)`

// fencedRecord finds the record of the write w, if that is behind its fence. As a subquery
// that locks, it is run for each write in turn, and never turned into a scan of all records.
// A ctid is unique only within one partition of a table, and the alias keeps a table named w from hiding the write.
const fencedRecord = `SELECT tableoid AS home, ctid AS place FROM idem_records AS f WHERE call_key = w.call_key AND scope = w.scope
	AND service = w.service AND method = w.method AND reply IS NULL AND token = w.token`

type sharedStatements struct {
	settings string
	writes   [writeKinds]string
}

func newSharedStatements(s *statements) sharedStatements {
	forever := fmt.Sprint(idemtype.Forever.Microseconds())
	unlessNever := func(micros string) string { return s.fromNow(`NULLIF(` + micros + `, ` + forever + `)`) }
	return sharedStatements{groupSettings + `, ` + s.Flush, [...]string{
		// Of two calls with one key, only the first is inserted. Its token tells which that is.
		acceptWrite: s.Rename(`WITH claimed AS (
				INSERT INTO idem_records (call_key, scope, service, method, token, fingerprint, route, lease_ends, created)
				SELECT call_key, scope, service, method, token, fingerprint, NULLIF(route, ''), ` + s.fromNow(forever) + `, ` + s.Now + `
				FROM ` + acceptLayout.rowsAt(everyPosition) + `
				WHERE ` + s.micros(s.Now) + ` BETWEEN not_before AND not_after AND pg_try_advisory_xact_lock(lock)
				ON CONFLICT DO NOTHING RETURNING array_position($1::bigint[], token) AS n
			), stored AS (
				INSERT INTO idem_records_pending (call_key, scope, service, method, token, id, queue, outbox, request, fingerprint,
					trace, keep, recover_for, attempts, part, line, due, deadline, send_by, created)
				SELECT call_key, scope, service, method, token, id, queue, '', request, fingerprint, trace, keep, recover_for, attempts, part, line, ` +
			unlessNever("hold") + `, ` + s.fromNow("recover_for / 1000") + `, ` + s.fromNow(forever) + `, ` + s.Now + `
				FROM ` + acceptLayout.rowsAt(`claimed`) + `
			) SELECT ARRAY (SELECT n FROM claimed)`),

		recordWrite: s.Rename(`WITH fenced AS (
				SELECT n, id, name, kind, result FROM ` + recordLayout.rowsAt(everyPosition) + `,
				LATERAL (` + fencedRecord + ` FOR SHARE SKIP LOCKED) AS record
			), stored AS (
				INSERT INTO idem_records_steps (call_id, name, kind, result, started, updated)
				SELECT id, name, kind, NULLIF(result, ''), ` + s.Now + `, ` + s.Now + ` FROM fenced
				ON CONFLICT (call_id, name) DO UPDATE SET result = excluded.result, updated = excluded.updated
			) SELECT ARRAY (SELECT n FROM fenced)`),

		answerWrite: s.Rename(`WITH answered AS (
				UPDATE idem_records AS r SET reply = w.answer, lease_ends = NULL, expires = ` + unlessNever("w.keep") + `
				FROM ` + answerLayout.rowsAt(everyPosition) + `,
				LATERAL (` + fencedRecord + ` FOR NO KEY UPDATE SKIP LOCKED) AS record
				WHERE r.ctid = record.place AND r.tableoid = record.home RETURNING w.n, w.id
			), steps AS (
				DELETE FROM idem_records_steps WHERE call_id = ANY (ARRAY (SELECT id FROM answered))
			), calls AS (
				DELETE FROM idem_records_pending WHERE id = ANY (ARRAY (SELECT id FROM answered))
			) SELECT ARRAY (SELECT n FROM answered)`),
	}}
}

// A group holds the arguments of one shared commit, and then its results.
type group [writeKinds]rowArrays

// rowArrays has the rows of one statement.
type rowArrays struct {
	// indexes says where in the group each row is.
	indexes []int

	tokens  []int64
	ids     []string
	blobs   [][]byte
	numbers []int64

	// positions gets the statement's result.
	positions []int32
}

func groupOf(writes []sharedWrite) *group {
	var g group
	var counts [writeKinds]int
	for _, w := range writes {
		counts[w.kind]++
	}
	for index, w := range writes {
		k, n := &g[w.kind], counts[w.kind]
		if k.indexes == nil {
			k.indexes, k.tokens, k.ids = make([]int, 0, n), make([]int64, 0, n), make([]string, 0, n)
			k.blobs, k.numbers = make([][]byte, 0, n*len(w.blobs)), make([]int64, 0, n*len(w.numbers))
		}
		if w.kind == acceptWrite && slices.Contains(k.tokens, w.token) {
			continue // The statement could not tell the two apart, so this one is made alone.
		}
		k.indexes, k.tokens, k.ids = append(k.indexes, index), append(k.tokens, w.token), append(k.ids, w.id)
		k.blobs, k.numbers = append(k.blobs, w.blobs...), append(k.numbers, w.numbers...)
	}
	return &g
}

func (g *group) statements(sql sharedStatements) []sqldb.Statement {
	all := append(make([]sqldb.Statement, 0, 1+writeKinds), sqldb.Statement{SQL: sql.settings, Flushes: true})
	for kind, query := range sql.writes {
		if k := &g[kind]; len(k.indexes) > 0 {
			all = append(all, sqldb.Statement{SQL: query, Args: []any{k.tokens, k.ids, k.blobs, k.numbers}, Into: &k.positions})
		}
	}
	return all
}

// written returns the indexes of the writes that have been made.
func (g *group) written() (indexes []int) {
	for _, k := range g {
		for _, position := range k.positions {
			indexes = append(indexes, k.indexes[position-1])
		}
	}
	return indexes
}
