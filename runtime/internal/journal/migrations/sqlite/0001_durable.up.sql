-- +goose Up
-- Times are microseconds since 1970 UTC.

-- A row is an unfinished steps call, or a call in an outbox. A worker takes it when it
-- is due. A row that is never due, or is past its deadline, is stuck.
CREATE TABLE idem_records_pending (
    id          TEXT    NOT NULL PRIMARY KEY,
    queue       INTEGER NOT NULL,
    token       INTEGER NOT NULL,
    attempts    INTEGER NOT NULL,
    keep        INTEGER NOT NULL,
    recover_for INTEGER NOT NULL,
    created     INTEGER NOT NULL,
    deadline    INTEGER NOT NULL,
    send_by     INTEGER NOT NULL,
    due         INTEGER,
    outbox      BLOB    NOT NULL,
    call_key    BLOB    NOT NULL,
    scope       BLOB    NOT NULL,
    service     BLOB    NOT NULL,
    method      BLOB    NOT NULL,
    fingerprint BLOB,
    trace       BLOB,
    request     BLOB,
    last_error  BLOB,
    answer      BLOB
);

CREATE INDEX idem_records_pending_due ON idem_records_pending (queue, due);

-- A step without a result is an outside call that has started.
CREATE TABLE idem_records_steps (
    call_id TEXT    NOT NULL,
    name    BLOB    NOT NULL,
    kind    INTEGER NOT NULL,
    started INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    result  BLOB,
    PRIMARY KEY (call_id, name)
);

-- A program starts on any version whose oldest_reader it has reached.
CREATE TABLE IF NOT EXISTS idem_records_durable_schema (version integer PRIMARY KEY, oldest_reader integer NOT NULL);

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (1, 1);
