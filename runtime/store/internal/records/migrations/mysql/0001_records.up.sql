-- +goose Up
-- DDL does not roll back here, so each statement is safe to repeat.
-- Times are UTC. IDs are binary, because collations fold case or trailing spaces.
-- Every update raises the revision, so that the row always counts as changed.
CREATE TABLE IF NOT EXISTS idem_records (
    call_key    VARBINARY(255) NOT NULL,
    scope       VARBINARY(255) NOT NULL,
    service     VARBINARY(255) NOT NULL,
    method      VARBINARY(255) NOT NULL,
    token       BIGINT         NOT NULL,
    revision    BIGINT         NOT NULL DEFAULT 0,
    created     DATETIME(6)    NOT NULL,
    expires     DATETIME(6),
    lease_ends  DATETIME(6),
    fingerprint VARBINARY(64)  NOT NULL,
    reply       LONGBLOB,
    PRIMARY KEY (call_key, scope, service, method),
    INDEX (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS idem_records_schema (version integer PRIMARY KEY);

INSERT INTO idem_records_schema (version) VALUES (1) ON DUPLICATE KEY UPDATE version = 1;
