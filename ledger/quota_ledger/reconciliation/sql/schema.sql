-- How the latest audit, and the latest of each reconciliation, came out.
CREATE TABLE quota.last_runs (
    name text PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    findings bigint NOT NULL,
    summary text NOT NULL
);

-- The stretch of an account's journal that has been summed into meter events.
CREATE TABLE quota.metered (
    account text PRIMARY KEY,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL
) WITH (fillfactor = 70);

-- Meter events stay in the outbox once they are sent, as the record of what Stripe was told.
CREATE INDEX outbox_by_time ON quota.outbox (account, occurred_at);
