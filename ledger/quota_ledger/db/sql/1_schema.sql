-- What every account shares: the policy in force, compiled into rows, and the clock.

CREATE TABLE quota.settings (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    policy_version integer NOT NULL DEFAULT 0,
    default_plan text,
    timezone text NOT NULL DEFAULT 'UTC',
    frozen_at timestamptz,  -- the test clock
    distributed boolean NOT NULL DEFAULT false,
    -- Releases built for this revision or a later one can use the schema. A revision that drops
    -- something raises it; one that only adds leaves it, so old instances outlive a rollout.
    oldest_served_revision text NOT NULL DEFAULT '0001'
);
INSERT INTO quota.settings DEFAULT VALUES;

CREATE TABLE quota.policies (
    version integer PRIMARY KEY,
    source text NOT NULL,
    applied_at timestamptz NOT NULL
);

CREATE TABLE quota.resources (
    name text PRIMARY KEY,
    max_amount bigint,
    hold_seconds integer NOT NULL,
    commits_on_expiry boolean NOT NULL,
    alerts integer[] NOT NULL,
    retired boolean NOT NULL  -- gone from the policy, kept for what is still held
);

CREATE TABLE quota.plans (
    name text PRIMARY KEY,
    rank integer NOT NULL,  -- of the plans in force for an account, the highest wins
    retired boolean NOT NULL  -- gone from the policy, kept for the accounts still on it
);

-- In the order of spending: the first three pay, the rest brake.
CREATE TYPE quota.counter_kind AS ENUM ('allowance', 'grant', 'overage', 'cap', 'member_cap', 'concurrency');
CREATE TYPE quota.term AS (kind quota.counter_kind, per text, size bigint);

CREATE TABLE quota.budgets (
    plan text,
    resource text,
    allowance bigint,  -- NULL is unlimited, here and in every size
    per text NOT NULL,
    overage bigint NOT NULL,
    concurrency bigint,
    caps quota.term[] NOT NULL,
    PRIMARY KEY (plan, resource)
);

CREATE TABLE quota.api_keys (
    id text PRIMARY KEY,
    name text NOT NULL,
    scope text NOT NULL CHECK (scope IN ('read', 'spend', 'admin')),
    sha256 bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
