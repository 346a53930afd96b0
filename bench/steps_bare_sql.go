package main

// This file has the two sets of statements that steps_bare.go can send.

import "strings"

// The kinds of write that share commits.
const (
	bareAccept = iota
	bareRecord
	bareAnswer
	bareKinds
)

type bareStatements struct {
	table string

	// guarded also gives each call and each commit a timeout.
	guarded bool

	// begin and addStep go around the statement of a Tx step.
	begin   []string
	addStep string

	// settings starts a shared commit.
	settings string
	shared   [bareKinds]string
}

const (
	bareWrites = `unnest($1::bytea[], $2::text[], $3::bigint[], $4::bytea[]) AS w (key, id, token, data)`
	bareFence  = `scope = '' AND service = 'Shop' AND method = 'Checkout' AND reply IS NULL`
	bareFenced = `FROM {table} WHERE call_key = key AND token = w.token AND ` + bareFence

	// bareSettings keeps a plan that was made for empty tables from scanning full ones.
	bareSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

	bareClaim = `INSERT INTO {table} (call_key, scope, service, method, token, fingerprint, lease_ends, created)
		SELECT key, '', 'Shop', 'Checkout', token, sha256(data), 'infinity', now() FROM ` + bareWrites
	bareCallRow = `INSERT INTO {table}_pending (call_key, scope, service, method, token, id, queue, outbox, request, fingerprint,
			keep, recover_for, attempts, due, deadline, send_by, created)
		SELECT key, '', 'Shop', 'Checkout', token, id, 1, '', data, sha256(data), 0, 0, 1, now(), now(), now(), now() FROM ` + bareWrites
	bareIntoSteps = `INSERT INTO {table}_steps (call_id, name, kind, result, started, updated) `
	bareStepRows  = bareIntoSteps + `SELECT id, 'charge', 2, data, now(), now() FROM ` + bareWrites
	bareUpsert    = ` ON CONFLICT (call_id, name) DO UPDATE SET result = excluded.result, updated = now()`
	bareReply     = `UPDATE {table} SET reply = data, lease_ends = NULL, expires = now() + interval '1 day' FROM ` + bareWrites
	bareFlush     = `set_config('synchronous_commit', 'on', true)`
)

// unguarded is right only while nothing goes wrong.
var unguarded = bareStatements{
	begin:    []string{"BEGIN"},
	addStep:  bareIntoSteps + `SELECT $2, $4, 1, $5, now(), now() FROM {table} WHERE call_key = $1 AND token = $3 AND ` + bareFence + ` FOR SHARE`,
	settings: bareSettings,
	shared: [...]string{
		bareAccept: `WITH claimed AS (` + bareClaim + ` ON CONFLICT DO NOTHING) ` + bareCallRow,
		bareRecord: bareStepRows + `, LATERAL (SELECT ` + bareFenced + ` FOR SHARE) AS record` + bareUpsert,
		bareAnswer: `WITH steps AS (DELETE FROM {table}_steps WHERE call_id = ANY ($2::text[])),
			calls AS (DELETE FROM {table}_pending WHERE id = ANY ($2::text[]))
			` + bareReply + `, LATERAL (SELECT ctid AS place ` + bareFenced + ` LIMIT 1) AS record WHERE {table}.ctid = place`,
	},
}.on("bare")

// guarded adds what the database must do for idemgen's promises. A host that goes silent loses its locks, a run that was taken over
// commits nothing, and each commit is durable. A shared commit passes over a duplicate or a locked row, and says which writes it has made.
var guarded = bareStatements{
	guarded: true,
	begin:   []string{"BEGIN", "SET LOCAL idle_in_transaction_session_timeout = 31000"},
	addStep: bareIntoSteps + `VALUES ($2, $4, 1 / COALESCE((SELECT 1 FROM {table}
		WHERE call_key = $1 AND token = $3 AND ` + bareFence + ` AND ` + bareFlush + ` = 'on' FOR SHARE), 0), $5, now(), now())`,
	settings: bareSettings + `, set_config('lock_timeout', '10ms', true), ` + bareFlush,
	shared: [...]string{
		bareAccept: `WITH claimed AS (` + bareClaim + ` WHERE pg_try_advisory_xact_lock(token) ON CONFLICT DO NOTHING RETURNING token)
			` + bareCallRow + ` WHERE token = ANY (ARRAY (SELECT token FROM claimed)) RETURNING token`,
		bareRecord: bareStepRows + `, LATERAL (SELECT ` + bareFenced + ` FOR SHARE SKIP LOCKED) AS record` + bareUpsert + ` RETURNING call_id, name`,
		bareAnswer: `WITH answered AS (` + bareReply + `, LATERAL (SELECT ctid AS place ` + bareFenced + ` FOR NO KEY UPDATE SKIP LOCKED) AS record
				WHERE {table}.ctid = place RETURNING id),
			steps AS (DELETE FROM {table}_steps WHERE call_id = ANY (ARRAY (SELECT id FROM answered)))
			DELETE FROM {table}_pending WHERE id = ANY (ARRAY (SELECT id FROM answered)) RETURNING id`,
	},
}.on("guarded")

func (s bareStatements) on(table string) bareStatements {
	s.table, s.addStep = table, strings.ReplaceAll(s.addStep, "{table}", table)
	for kind, statement := range s.shared {
		s.shared[kind] = strings.ReplaceAll(statement, "{table}", table)
	}
	return s
}
