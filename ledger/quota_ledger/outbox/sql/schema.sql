-- Messages for other systems, written in the transaction that caused them.
CREATE TABLE quota.outbox (
    account text,
    id uuid,
    type text NOT NULL,
    data jsonb NOT NULL,
    occurred_at timestamptz NOT NULL,
    PRIMARY KEY (account, id)
);
