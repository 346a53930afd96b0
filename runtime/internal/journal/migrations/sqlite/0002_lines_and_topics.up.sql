-- +goose Up
-- A topic has one row, with a signal's value, or with none if a timeout came first.
-- When the row is due, a worker wakes the calls that wait on it, or deletes it if it is old.
CREATE TABLE idem_records_topics (
    scope       BLOB    NOT NULL,
    topic       BLOB    NOT NULL,
    token       INTEGER NOT NULL,
    created     INTEGER NOT NULL,
    due         INTEGER NOT NULL,
    fingerprint BLOB,
    payload     BLOB,
    PRIMARY KEY (scope, topic)
);

CREATE INDEX idem_records_topics_due ON idem_records_topics (due);

-- part is a hash of the call's partition. line says where a call that is due queues, and is 0
-- for any other. A call waits, and its callers get its note, for as long as wakes lies ahead.
-- run_ends is when the run that a worker claimed last has ended, at the latest.
-- resumed is 1 once an operator has resumed the call.
ALTER TABLE idem_records_pending ADD COLUMN part      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE idem_records_pending ADD COLUMN line      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE idem_records_pending ADD COLUMN wakes     INTEGER;
ALTER TABLE idem_records_pending ADD COLUMN run_ends  INTEGER;
ALTER TABLE idem_records_pending ADD COLUMN signalled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE idem_records_pending ADD COLUMN resumed   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE idem_records_pending ADD COLUMN note      BLOB;

CREATE INDEX idem_records_pending_line ON idem_records_pending (queue, line, due, id);

CREATE INDEX idem_records_pending_key ON idem_records_pending (call_key);

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (2, 1);
