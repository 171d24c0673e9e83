-- The refusal log. Most of its rows have no account, so it is never sharded.

CREATE TABLE quota.refusals (
    at timestamptz NOT NULL,  -- of the first refusal that the row stands for
    id uuid NOT NULL,
    last_at timestamptz NOT NULL,
    count bigint NOT NULL CHECK (count > 0),
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    operation text,
    -- Left out, from the last to the first, as a flood grows.
    account text,
    address text,
    member text,
    method text,
    path text COLLATE "C",  -- so that its index serves a search by prefix
    metadata jsonb,
    PRIMARY KEY (at, id)
);
CREATE INDEX refusals_by_account ON quota.refusals (account, at) WHERE account IS NOT NULL;
CREATE INDEX refusals_by_address ON quota.refusals (address, at);
CREATE INDEX refusals_by_code ON quota.refusals (code, at);
CREATE INDEX refusals_by_operation ON quota.refusals (operation, at);
CREATE INDEX refusals_by_path ON quota.refusals (path, at);
CREATE INDEX refusals_by_plan ON quota.refusals (plan, at);
CREATE INDEX refusals_by_rule ON quota.refusals (rule, at);
CREATE INDEX refusals_of_dry_runs ON quota.refusals (at) WHERE dry_run;

-- What a row's refusals asked for, and what stopped them. It is apart because 0.1 reads the log with SELECT *.
CREATE TABLE quota.refusal_grounds (
    at timestamptz,
    id uuid,
    lifts_at timestamptz,
    amount bigint,
    "limit" bigint,
    available bigint,
    command text,
    resource text,
    terms text,
    PRIMARY KEY (at, id),
    FOREIGN KEY (at, id) REFERENCES quota.refusals ON DELETE CASCADE
);

-- The same counts by cause, every 5 minutes and again every 60, so that a chart never reads the log itself.
CREATE TABLE quota.refusal_totals (
    at timestamptz NOT NULL,
    count bigint NOT NULL,
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    minutes integer NOT NULL,
    UNIQUE NULLS NOT DISTINCT (minutes, at, dry_run, code, rule, plan)
);

-- What the gate saw, allowed or not. These are statistics: nothing is decided or billed from them.

CREATE TABLE quota.traffic (
    at timestamptz,  -- the start of five minutes
    plan text,  -- empty if the request was decided before a plan was known
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, plan)
) WITH (fillfactor = 70);

-- Only the busiest of each hour are kept.
CREATE TABLE quota.traffic_addresses (
    at timestamptz,  -- the start of an hour
    address text COLLATE "C",
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, address)
) WITH (fillfactor = 70);

-- The last batch of each process, so that one sent again after a lost reply is not added twice.
CREATE TABLE quota.traffic_writers (
    writer uuid PRIMARY KEY,
    batch bigint NOT NULL,
    written_at timestamptz NOT NULL
);
