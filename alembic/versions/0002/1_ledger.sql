-- The ledger's tables. No large table is rewritten: every new column starts as NULL or as a constant.

ALTER TYPE quota.counter_kind ADD VALUE 'bonus';
ALTER TYPE quota.counter_kind ADD VALUE 'own_cap';
ALTER TYPE quota.entry_kind ADD VALUE 'cap';
ALTER TYPE quota.entry_kind ADD VALUE 'item';

ALTER TABLE quota.policies ADD default_plan text, ADD timezone text, ADD tags text[];
ALTER TABLE quota.resources
    ADD stock boolean NOT NULL DEFAULT false, ADD low bigint, ADD has_rates boolean NOT NULL DEFAULT false;
ALTER TABLE quota.plans ADD features text[] NOT NULL DEFAULT '{}';

CREATE TYPE quota.cap AS (
    kind quota.counter_kind,
    tag text,
    per text,
    size bigint,
    sizes jsonb
);

CREATE TABLE quota.resource_terms (LIKE quota.resources, version integer, PRIMARY KEY (version, name));

CREATE TABLE quota.terms (
    version integer,
    plan text,
    resource text,
    allowance bigint,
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
    adds jsonb NOT NULL,
    features text[] NOT NULL,
    retired boolean NOT NULL,
    PRIMARY KEY (version, name)
);

CREATE TABLE quota.rates (
    resource text,
    name text,
    since_version integer,
    until_version integer,
    prices jsonb NOT NULL,
    above_tokens bigint,
    above_prices jsonb,
    PRIMARY KEY (resource, name, since_version)
);

-- Only the latest terms were kept, so they stand for the earlier versions too.
UPDATE quota.policies SET (default_plan, timezone) = (SELECT default_plan, timezone FROM quota.settings);
INSERT INTO quota.resource_terms SELECT r.*, version FROM quota.resources r, quota.policies;
INSERT INTO quota.terms (version, plan, resource, allowance, per, overage, concurrency, caps)
SELECT version, plan, resource, allowance, per, overage, concurrency, ARRAY(
           SELECT ROW(kind, CASE kind::text WHEN 'member_cap' THEN 'member' ELSE 'account' END, per, size, NULL)::quota.cap
             FROM unnest(caps))
  FROM quota.policies, quota.budgets;
DROP TABLE quota.budgets;
DROP TYPE quota.term;
CREATE VIEW quota.budgets AS
SELECT plan, resource, allowance, per FROM quota.terms WHERE version = (SELECT policy_version FROM quota.settings);

CREATE TYPE quota.part AS (counter bigint, first_unit bigint, end_unit bigint);

CREATE TYPE quota.move AS (counter bigint, used bigint, held bigint);

CREATE TYPE quota.line AS (
    resource text, reserved bigint, committed bigint, refunded bigint, uncovered bigint, parts text
);

CREATE TABLE quota.account_details (
    account text PRIMARY KEY,
    overrides_plan text,
    total_addons jsonb,
    direct_addons jsonb,
    first_month_from timestamptz,
    rollover_due_at timestamptz,
    own_caps jsonb,
    own_cap_count integer,
    sealed_at timestamptz
) WITH (fillfactor = 80);

CREATE TABLE quota.addon_sources (
    account text,
    origin text,
    number integer,
    addon text NOT NULL,
    quantity bigint NOT NULL,
    ends_at timestamptz,
    PRIMARY KEY (account, origin, number)
);

CREATE TABLE quota.caps (
    account text,
    id text,
    resource text NOT NULL,
    tag text NOT NULL,
    per text NOT NULL,
    value text NOT NULL,
    size bigint NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, id),
    UNIQUE (account, resource, tag, per, value)
);

CREATE TABLE quota.items (
    account text,
    resource text,
    id text,
    amount bigint NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, resource, id)
);

CREATE TABLE quota.low_balances (
    account text,
    resource text,
    PRIMARY KEY (account, resource)
);

ALTER TABLE quota.counters ADD alerted_size bigint, ADD priority smallint, ADD is_rollover boolean, ADD cut_short boolean;
UPDATE quota.counters SET alerted_size = size WHERE alerted_percent > 0 AND kind = 'allowance' AND id > 0 AND ends_at > now();
ALTER TABLE quota.reservations
    ADD also quota.line[], ADD tags jsonb, ADD rate text, ADD usage jsonb, ADD reported_rate text,
    ADD reported_usage jsonb, ADD policy_version integer;
ALTER TABLE quota.entries ADD rate text, ADD usage jsonb, ADD tags jsonb;
ALTER TABLE quota.grants ADD withdrawn boolean;

-- A biller's revocations have a reason, and those made by hand have none.
UPDATE quota.grants g SET withdrawn = true FROM quota.entries e
 WHERE e.account = g.account AND e.key = g.id AND e.kind = 'revoke' AND e.reason IS NULL;

CREATE INDEX reservations_changed_late ON quota.reservations (account, created_at)
    WHERE changed_at - created_at > interval '1 day';

-- The view below needs it before the other functions are made.
CREATE FUNCTION quota.array_literal(p_packed text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce('{"(' || replace(p_packed, ' ', ')","(') || ')"}', '{}')
$$;

CREATE VIEW quota.entry AS
SELECT account, at, id, kind, resource, member, coalesce(reservation, reservation_uuid::text) AS reservation, key, amount,
       coalesce(from_allowance, 0) + coalesce(from_grants, 0) + coalesce(from_overage, 0) AS net,
       coalesce(from_allowance, 0) AS from_allowance, coalesce(from_grants, 0) AS from_grants,
       coalesce(from_overage, 0) AS from_overage, coalesce(uncovered, 0) AS uncovered,
       reason, api_key, quota.array_literal(moves)::quota.move[] AS moves, rate, usage, tags,
       CASE kind WHEN 'checkpoint' THEN key::timestamptz ELSE at END AS last_at
  FROM quota.entries;

CREATE VIEW quota.account AS
SELECT a.account, plan, plan_expires_at, timezone, billing_anchor, first_month_from, stripe_customer, suspended,
       overrides, overrides_plan, total_addons, direct_addons, own_caps, own_cap_count, created_at, pruned_before,
       policy_version, plan_due_at, holds_due_at, rollover_due_at,
       greatest(sealed_at, (SELECT max(at) FROM quota.entries e WHERE e.account = a.account)) AS seen_at
  FROM quota.accounts a LEFT JOIN quota.account_details d ON d.account = a.account;

CREATE VIEW quota.plan_claim AS
SELECT account, plan, ends_at,
       row_number() OVER (PARTITION BY account ORDER BY p.rank DESC, p.retired, plan, ends_at DESC NULLS FIRST) AS precedence
  FROM quota.plan_sources JOIN quota.plans p ON p.name = plan;

CREATE VIEW quota.account_now AS
SELECT account, timezone, billing_anchor, stripe_customer, suspended, overrides, overrides_plan, created_at,
       s.policy_version,
       CASE WHEN plan_due_at <= s.now OR a.policy_version <> s.policy_version THEN coalesce((
           SELECT plan FROM quota.plan_claim c WHERE c.account = a.account AND (ends_at IS NULL OR ends_at > s.now)
            ORDER BY precedence LIMIT 1), s.default_plan) ELSE plan END AS plan,
       CASE WHEN plan_due_at <= s.now OR a.policy_version <> s.policy_version THEN (
           SELECT ends_at FROM quota.plan_claim c WHERE c.account = a.account AND (ends_at IS NULL OR ends_at > s.now)
            ORDER BY precedence LIMIT 1) ELSE plan_expires_at END AS plan_expires_at,
       CASE WHEN plan_due_at <= s.now THEN (
           SELECT jsonb_object_agg(addon, total) FROM (
               SELECT addon, sum(quantity) AS total FROM quota.addon_sources c
                WHERE c.account = a.account AND (ends_at IS NULL OR ends_at > s.now) GROUP BY addon) live)
           ELSE total_addons END AS total_addons,
       CASE WHEN plan_due_at <= s.now THEN (
           SELECT jsonb_object_agg(addon, quantity) FROM quota.addon_sources c
            WHERE c.account = a.account AND origin = 'direct' AND (ends_at IS NULL OR ends_at > s.now))
           ELSE direct_addons END AS direct_addons
  FROM quota.account a,
       (SELECT policy_version, default_plan, coalesce(frozen_at, now()) AS now FROM quota.settings) s;

CREATE TYPE quota.slot AS (
    place integer,
    account text,
    counter bigint,
    resource text,
    kind quota.counter_kind,
    per text,
    starts_at timestamptz,
    ends_at timestamptz,
    size bigint,
    used bigint,
    held bigint,
    revoked bigint,
    tag text,
    value text,
    cap text,
    is_folded boolean,
    stored_used bigint,
    stored_held bigint,
    is_debited boolean,
    alerted_percent integer,
    alerted_size bigint
);

CREATE TYPE quota.limit AS (
    key text,
    kind quota.counter_kind,
    per text,
    size bigint,
    tag text,
    sizes jsonb
);

CREATE TYPE quota.budget AS (
    resource quota.resource_terms,
    terms quota.terms,
    limits quota.limit[],
    has_folded_grants boolean
);

CREATE TYPE quota.writes AS (
    slots quota.slot[], made quota.reservations[], changed quota.reservations[], entries quota.entry[]
);

CREATE TYPE quota.work AS (
    budgets quota.budget[],
    loaded quota.slot[],
    keys text[],
    holds_due_at timestamptz,
    entries quota.entry[],
    resource text,
    labels jsonb,
    budget quota.budget,
    slots quota.slot[]
);

CREATE TYPE quota.start AS (
    now timestamptz,
    account quota.account,
    is_open boolean,
    reservations quota.reservations[],
    work quota.work
);
