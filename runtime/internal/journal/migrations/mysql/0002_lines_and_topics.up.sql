-- +goose Up
-- DDL does not roll back here. If the columns are there after a failure, leave their statement out.

-- A topic has one row, with a signal's value, or with none if a timeout came first.
-- When the row is due, a worker wakes the calls that wait on it, or deletes it if it is old.
CREATE TABLE IF NOT EXISTS idem_records_topics (
    scope       VARBINARY(255) NOT NULL,
    topic       VARBINARY(255) NOT NULL,
    token       BIGINT         NOT NULL,
    created     DATETIME(6)    NOT NULL,
    due         DATETIME(6)    NOT NULL,
    fingerprint VARBINARY(255),
    payload     LONGBLOB,
    PRIMARY KEY (scope, topic),
    INDEX topic_due (due)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Calls wait while an ALTER waits for a long transaction. So it gives way after a second, and Migrate tries again.
SET SESSION lock_wait_timeout = 1;

-- part is a hash of the call's partition. line says where a call that is due queues, and is 0
-- for any other. A call waits, and its callers get its note, for as long as wakes lies ahead.
-- run_ends is when the run that a worker claimed last has ended, at the latest.
-- resumed is 1 once an operator has resumed the call.
ALTER TABLE idem_records_pending
    ADD COLUMN part      BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN line      BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN wakes     DATETIME(6),
    ADD COLUMN run_ends  DATETIME(6),
    ADD COLUMN signalled INTEGER NOT NULL DEFAULT 0,
    ADD COLUMN resumed   INTEGER NOT NULL DEFAULT 0,
    ADD COLUMN note      BLOB,
    ADD INDEX queue_line (queue, line, due, id),
    ADD INDEX by_key (call_key);

SET SESSION lock_wait_timeout = DEFAULT;

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (2, 1) ON DUPLICATE KEY UPDATE version = 2;
