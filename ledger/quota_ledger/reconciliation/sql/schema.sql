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

-- `withheld` never reached Stripe, and `unconfirmed` may have. Neither is sent again.
CREATE TYPE quota.meter_event_state AS ENUM ('pending', 'sent', 'withheld', 'unconfirmed');

-- What Stripe is to be told, and what became of it. Each pending row has a message in the outbox.
CREATE TABLE quota.meter_events (
    account text,
    at timestamptz,  -- of the last entry in the sum; Stripe dates the event by it
    id uuid,  -- Stripe's `identifier`
    value bigint NOT NULL,
    in_doubt_since timestamptz,  -- the first attempt that Stripe may have accepted
    ended_at timestamptz,
    attempts integer NOT NULL DEFAULT 0,
    state quota.meter_event_state NOT NULL DEFAULT 'pending',
    resource text NOT NULL,
    event_name text NOT NULL,
    customer text NOT NULL,
    reason text,  -- why it is withheld or unconfirmed
    PRIMARY KEY (account, at, id)
);
CREATE INDEX meter_events_unsent ON quota.meter_events (account, state) WHERE state <> 'sent';
