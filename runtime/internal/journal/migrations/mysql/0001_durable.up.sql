-- +goose Up
-- DDL does not roll back here, so each statement is safe to repeat. Times are UTC.

-- A row is an unfinished steps call, or a call in an outbox. A worker takes it when it
-- is due. A row that is never due, or is past its deadline, is stuck.
CREATE TABLE IF NOT EXISTS idem_records_pending (
    id          VARBINARY(32)  NOT NULL PRIMARY KEY,
    queue       BIGINT         NOT NULL,
    token       BIGINT         NOT NULL,
    attempts    BIGINT         NOT NULL,
    keep        BIGINT         NOT NULL,
    recover_for BIGINT         NOT NULL,
    created     DATETIME(6)    NOT NULL,
    deadline    DATETIME(6)    NOT NULL,
    send_by     DATETIME(6)    NOT NULL,
    due         DATETIME(6),
    outbox      VARBINARY(255) NOT NULL,
    call_key    VARBINARY(255) NOT NULL,
    scope       VARBINARY(255) NOT NULL,
    service     VARBINARY(255) NOT NULL,
    method      VARBINARY(255) NOT NULL,
    fingerprint VARBINARY(64),
    trace       LONGBLOB,
    request     LONGBLOB,
    last_error  BLOB,
    answer      LONGBLOB,
    INDEX queue_due (queue, due)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A step without a result is an outside call that has started.
CREATE TABLE IF NOT EXISTS idem_records_steps (
    call_id VARBINARY(32)  NOT NULL,
    name    VARBINARY(255) NOT NULL,
    kind    INTEGER        NOT NULL,
    started DATETIME(6)    NOT NULL,
    updated DATETIME(6)    NOT NULL,
    result  LONGBLOB,
    PRIMARY KEY (call_id, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A program starts on any version whose oldest_reader it has reached.
CREATE TABLE IF NOT EXISTS idem_records_durable_schema (version integer PRIMARY KEY, oldest_reader integer NOT NULL);

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (1, 1) ON DUPLICATE KEY UPDATE version = 1;
