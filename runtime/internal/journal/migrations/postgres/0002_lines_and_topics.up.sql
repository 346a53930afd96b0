-- +goose Up
-- A topic has one row, with a signal's value, or with none if a timeout came first.
-- When the row is due, a worker wakes the calls that wait on it, or deletes it if it is old.
CREATE TABLE idem_records_topics (
    created     timestamptz NOT NULL,
    due         timestamptz NOT NULL,
    token       bigint      NOT NULL,
    scope       bytea       NOT NULL,
    topic       bytea       NOT NULL,
    fingerprint bytea,
    payload     bytea,
    PRIMARY KEY (scope, topic)
);

CREATE INDEX ON idem_records_topics (due);

-- Steps calls and outboxes wait from here to the end, so this gives way to a long transaction.
SET LOCAL lock_timeout = '5s';

-- part is a hash of the call's partition. line says where a call that is due queues, and is 0
-- for any other. A call waits, and its callers get its note, for as long as wakes lies ahead.
-- run_ends is when the run that a worker claimed last has ended, at the latest.
-- resumed is 1 once an operator has resumed the call.
ALTER TABLE idem_records_pending
    ADD COLUMN part      bigint  NOT NULL DEFAULT 0,
    ADD COLUMN line      bigint  NOT NULL DEFAULT 0,
    ADD COLUMN wakes     timestamptz,
    ADD COLUMN run_ends  timestamptz,
    ADD COLUMN signalled integer NOT NULL DEFAULT 0,
    ADD COLUMN resumed   integer NOT NULL DEFAULT 0,
    ADD COLUMN note      bytea;

-- A query that names this expression can't be given the index on (queue, due) by mistake.
CREATE INDEX ON idem_records_pending ((queue + 0), line, due, id);

CREATE INDEX ON idem_records_pending (call_key);

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (2, 1);
