-- +goose Up
-- The fixed-width columns come first, so that no row carries padding.
CREATE TABLE idem_records (
    token       bigint      NOT NULL,
    created     timestamptz NOT NULL,
    expires     timestamptz,
    lease_ends  timestamptz,
    call_key    bytea       NOT NULL,
    scope       bytea       NOT NULL,
    service     bytea       NOT NULL,
    method      bytea       NOT NULL,
    fingerprint bytea       NOT NULL,
    reply       bytea,
    PRIMARY KEY (call_key, scope, service, method)
);

CREATE INDEX ON idem_records (expires) WHERE expires IS NOT NULL;

CREATE TABLE IF NOT EXISTS idem_records_schema (version integer PRIMARY KEY);

INSERT INTO idem_records_schema (version) VALUES (1);
