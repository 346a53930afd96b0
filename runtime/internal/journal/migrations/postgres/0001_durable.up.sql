-- +goose Up
-- A row is an unfinished steps call, or a call in an outbox. A worker takes it when it
-- is due. A row that is never due, or is past its deadline, is stuck.
CREATE TABLE idem_records_pending (
    queue       bigint      NOT NULL,
    token       bigint      NOT NULL,
    attempts    bigint      NOT NULL,
    keep        bigint      NOT NULL,
    recover_for bigint      NOT NULL,
    created     timestamptz NOT NULL,
    deadline    timestamptz NOT NULL,
    send_by     timestamptz NOT NULL,
    due         timestamptz,
    id          text        COLLATE "C" PRIMARY KEY,
    outbox      bytea       NOT NULL,
    call_key    bytea       NOT NULL,
    scope       bytea       NOT NULL,
    service     bytea       NOT NULL,
    method      bytea       NOT NULL,
    fingerprint bytea,
    trace       bytea,
    request     bytea,
    last_error  bytea,
    answer      bytea
);

CREATE INDEX ON idem_records_pending (queue, due);

-- A step without a result is an outside call that has started.
CREATE TABLE idem_records_steps (
    started timestamptz NOT NULL,
    updated timestamptz NOT NULL,
    kind    integer     NOT NULL,
    call_id text        COLLATE "C" NOT NULL,
    name    bytea       NOT NULL,
    result  bytea,
    PRIMARY KEY (call_id, name)
);

-- A program starts on any version whose oldest_reader it has reached.
CREATE TABLE IF NOT EXISTS idem_records_durable_schema (version integer PRIMARY KEY, oldest_reader integer NOT NULL);

INSERT INTO idem_records_durable_schema (version, oldest_reader) VALUES (1, 1);
