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
    applied_at timestamptz NOT NULL,
    default_plan text,
    timezone text,
    tags text[]
);

CREATE TABLE quota.resources (
    name text PRIMARY KEY,
    max_amount bigint,
    hold_seconds integer NOT NULL,
    commits_on_expiry boolean NOT NULL,
    alerts integer[] NOT NULL,
    retired boolean NOT NULL,  -- gone from the policy, kept for what is still held
    stock boolean NOT NULL DEFAULT false,
    low bigint,
    has_rates boolean NOT NULL DEFAULT false
);

CREATE TABLE quota.plans (
    name text PRIMARY KEY,
    rank integer NOT NULL,  -- of the plans in force for an account, the highest wins
    retired boolean NOT NULL,  -- gone from the policy, kept for the accounts still on it
    features text[] NOT NULL DEFAULT '{}'
);

CREATE TYPE quota.counter_kind AS ENUM
    ('allowance', 'grant', 'overage', 'cap', 'member_cap', 'concurrency', 'bonus', 'own_cap');

-- The caps that count by one tag and period. The tag may also be `account`, `member` or `rate`.
CREATE TYPE quota.cap AS (
    kind quota.counter_kind,
    tag text,
    per text,
    size bigint,  -- for any value of the tag
    sizes jsonb  -- by value, in place of `size`
);

-- The next four tables keep every version of the policy, so the terms of an earlier moment can be read.
-- A resource, plan or add-on that the policy drops is carried on with its last terms.

CREATE TABLE quota.resource_terms (LIKE quota.resources, version integer, PRIMARY KEY (version, name));

CREATE TABLE quota.terms (
    version integer,
    plan text,
    resource text,
    allowance bigint,  -- NULL is unlimited, here and in every size
    per text NOT NULL,
    overage bigint NOT NULL,
    concurrency bigint,
    caps quota.cap[] NOT NULL,
    bonus_amount bigint,
    bonus_per text,
    rollover_periods integer,
    rollover_max bigint,
    PRIMARY KEY (version, plan, resource)
);

CREATE TABLE quota.addons (
    version integer,
    name text,
    adds jsonb NOT NULL,  -- by resource
    features text[] NOT NULL,
    retired boolean NOT NULL,
    PRIMARY KEY (version, name)
);

-- There may be thousands, so a rate has a row only for each version that changed it.
CREATE TABLE quota.rates (
    resource text,
    name text,
    since_version integer,
    until_version integer,  -- the first that has other prices, or none
    prices jsonb NOT NULL,  -- by unit, as decimal strings
    above_tokens bigint,
    above_prices jsonb,  -- for a call with more input than above_tokens
    PRIMARY KEY (resource, name, since_version)
);

CREATE TABLE quota.api_keys (
    id text PRIMARY KEY,
    name text NOT NULL,
    scope text NOT NULL CHECK (scope IN ('read', 'spend', 'admin')),
    sha256 bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- These keys have the scope `support`. Their rows say `spend`, since 0.1 reads no key at all if one has a scope
-- that it does not know.
CREATE TABLE quota.support_keys (
    id text PRIMARY KEY REFERENCES quota.api_keys ON DELETE CASCADE
);
