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
