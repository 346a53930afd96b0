-- +goose Up
-- Times are microseconds since 1970 UTC.
CREATE TABLE idem_records (
    call_key    BLOB    NOT NULL,
    scope       BLOB    NOT NULL,
    service     BLOB    NOT NULL,
    method      BLOB    NOT NULL,
    token       INTEGER NOT NULL,
    created     INTEGER NOT NULL,
    expires     INTEGER,
    lease_ends  INTEGER,
    fingerprint BLOB    NOT NULL,
    reply       BLOB,
    PRIMARY KEY (call_key, scope, service, method)
);

CREATE INDEX idem_records_expires ON idem_records (expires) WHERE expires IS NOT NULL;

CREATE TABLE IF NOT EXISTS idem_records_schema (version integer PRIMARY KEY);

INSERT INTO idem_records_schema (version) VALUES (1);
