-- The ledger's tables. A view in the singular shows a table's rows whole and unpacked, and is their type.

CREATE TABLE quota.accounts (
    account text PRIMARY KEY,
    plan text,  -- derived from plan_sources by quota.choose_plan
    plan_expires_at timestamptz,
    timezone text,
    billing_anchor timestamptz NOT NULL,
    stripe_customer text,
    suspended boolean NOT NULL,
    overrides jsonb NOT NULL,  -- by resource, any columns of quota.terms
    created_at timestamptz NOT NULL,
    pruned_before timestamptz,  -- earlier entries have been folded into checkpoints
    -- What time or a new policy has outdated is known from this row alone, so every call can afford to look.
    policy_version integer NOT NULL,  -- whose terms it is on
    plan_due_at timestamptz,  -- when the next source of its plan or add-ons ends
    holds_due_at timestamptz  -- no hold expires before this
) WITH (fillfactor = 80);
CREATE INDEX accounts_due ON quota.accounts (least(plan_due_at, holds_due_at))
    WHERE least(plan_due_at, holds_due_at) IS NOT NULL;
CREATE INDEX accounts_stripe_customer ON quota.accounts (stripe_customer) WHERE stripe_customer IS NOT NULL;

-- More columns of an account. They stand apart because release 0.1 has `SELECT *` prepared on the table above.
CREATE TABLE quota.account_details (
    account text PRIMARY KEY,
    overrides_plan text,
    total_addons jsonb,  -- quantities by add-on, derived from addon_sources by quota.choose_plan
    direct_addons jsonb,
    first_month_from timestamptz,  -- from here to the anchor is one billing month: a trial
    rollover_due_at timestamptz,  -- when the next period with rollover ends
    own_caps jsonb,  -- each {resource, tag, per} that has rows in quota.caps
    own_cap_count integer,
    sealed_at timestamptz  -- its past is final up to here
) WITH (fillfactor = 80);

-- The plans that an account has a claim to. Each origin keeps its own rows and never sees another's.
CREATE TABLE quota.plan_sources (
    account text,
    origin text,
    plan text,
    ends_at timestamptz,
    PRIMARY KEY (account, origin, plan)
);

-- The same for add-ons, which add up where plans compete.
CREATE TABLE quota.addon_sources (
    account text,
    origin text,
    number integer,
    addon text NOT NULL,
    quantity bigint NOT NULL,
    ends_at timestamptz,
    PRIMARY KEY (account, origin, number)
);

CREATE TABLE quota.plan_changes (
    account text,
    id bigserial,
    at timestamptz NOT NULL,
    previous_plan text,
    plan text,
    cause text NOT NULL,
    api_key text,
    PRIMARY KEY (account, id)
);

-- Whatever pays and whatever brakes is a row of this table. No key names a plan,
-- so a change of plan rewrites nothing, and changing back finds the old row.
CREATE TABLE quota.counters (
    account text,
    id bigint,  -- numbered within the account, to keep the entries that name it short
    resource text NOT NULL,
    kind quota.counter_kind NOT NULL,
    per text,  -- NULL on a grant, and once an account's own cap is gone
    grant_id text,
    member text NOT NULL,  -- the scope: see quota.scope
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL,
    size bigint,  -- the limit as of the last debit
    used bigint NOT NULL,
    held bigint NOT NULL,
    revoked bigint NOT NULL,  -- how much of a grant may no longer be spent
    alerted_percent integer NOT NULL,
    alerted_size bigint,  -- the limit that alerted_percent is of
    priority smallint,  -- of a grant
    is_rollover boolean,
    cut_short boolean,  -- by a new anchor
    PRIMARY KEY (account, id),
    UNIQUE (account, resource, member, ends_at, kind, per),
    CONSTRAINT never_overspent CHECK (used >= 0 AND held >= 0 AND used + held <= size)
) WITH (fillfactor = 50);  -- with the figures unindexed, an update stays on its page

CREATE TYPE quota.reservation_state AS ENUM ('held', 'committed', 'released', 'expired');

-- Which of a reservation's units a counter carries: from first_unit up to, but not including, end_unit.
-- Cutting all parts at the same unit gives back the last spent first, to the period that it came from.
CREATE TYPE quota.part AS (counter bigint, first_unit bigint, end_unit bigint);
-- What an entry adds to a counter.
CREATE TYPE quota.move AS (counter bigint, used bigint, held bigint);

-- Lists of either are stored as '1,0,40 2,0,40', which takes a quarter of the room of an array.
CREATE FUNCTION quota.packed(p_list anyarray) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(translate(array_to_string(p_list, ' '), '()', ''), '')
$$;
CREATE FUNCTION quota.array_literal(p_packed text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce('{"(' || replace(p_packed, ' ', ')","(') || ')"}', '{}')
$$;

-- What a reservation has of one resource. It is charged `committed - uncovered - refunded`.
CREATE TYPE quota.line AS (
    resource text, reserved bigint, committed bigint, refunded bigint, uncovered bigint, parts text
);

-- In this table and the next, wide fixed-size columns come first, to waste no bytes on alignment.
CREATE TABLE quota.reservations (
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    changed_at timestamptz,  -- of its latest entry, if it has more than one; retention counts from here
    used_so_far bigint,  -- from extend: what an expiry charges
    fingerprint bigint,  -- of the request; NULL, like resource, if a release came first
    state quota.reservation_state NOT NULL,
    reserved numeric(16) NOT NULL,  -- takes 3 bytes for zero and 5 under 10,000, where bigint takes 8
    committed numeric(16) NOT NULL,
    refunded numeric(16) NOT NULL,
    uncovered numeric(16) NOT NULL,
    account text,
    id text,
    resource text,
    member text,
    parts text,  -- packed
    metadata jsonb,
    also quota.line[],  -- its further resources; the main line is the columns above
    tags jsonb,
    rate text,  -- as reserved, which is what caps count by
    usage jsonb,
    reported_rate text,  -- by a later commit or extend
    reported_usage jsonb,
    policy_version integer,  -- whose prices apply, if its resource has rates
    PRIMARY KEY (account, id)
);
CREATE INDEX reservations_held ON quota.reservations (account, expires_at) WHERE state = 'held';
-- The rest are found by time through their entries, which saves an index. These have none.
CREATE INDEX reservations_never_made ON quota.reservations (account, created_at) WHERE resource IS NULL;
-- These few outlive their first entry's pruning, and so keep the counters that they name.
CREATE INDEX reservations_changed_late ON quota.reservations (account, created_at)
    WHERE changed_at - created_at > interval '1 day';

CREATE TYPE quota.entry_kind AS ENUM (
    'reserve', 'charge', 'commit', 'release', 'expire', 'refund', 'grant', 'revoke', 'adjust', 'checkpoint',
    'cap', 'item'
);

-- The journal, packed. Write it through quota.append, and read it through quota.entry.
CREATE TABLE quota.entries (
    at timestamptz,
    id bigserial,
    amount bigint NOT NULL,
    -- What this entry adds to the bill. NULL is zero, and takes no room.
    from_allowance bigint,
    from_grants bigint,
    from_overage bigint,
    uncovered bigint,
    kind quota.entry_kind NOT NULL,
    account text,
    resource text,
    member text,
    reservation text,
    reservation_uuid uuid,  -- instead, if the id is a UUID: 16 bytes for 37
    key text,  -- of a refund, grant, adjustment, cap or item; a checkpoint keeps its last time here
    reason text,
    api_key text,
    moves text,  -- packed
    rate text,
    usage jsonb,  -- the quantities that it charged
    tags jsonb,
    PRIMARY KEY (account, at, id)
);

CREATE VIEW quota.entry AS
SELECT account, at, id, kind, resource, member, coalesce(reservation, reservation_uuid::text) AS reservation,
       key, amount,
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

-- An account's claims to plans, numbered from the one that wins.
CREATE VIEW quota.plan_claim AS
SELECT account, plan, ends_at,
       row_number() OVER (
           PARTITION BY account ORDER BY p.rank DESC, p.retired, plan, ends_at DESC NULLS FIRST) AS precedence
  FROM quota.plan_sources JOIN quota.plans p ON p.name = plan;

-- For lists, which can neither lock nor write: each account with the plan and add-ons that catching up would give it.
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

CREATE TABLE quota.grants (
    account text,
    id text,
    counter bigint NOT NULL,
    fingerprint bigint NOT NULL,
    reason text,
    created_at timestamptz NOT NULL,
    withdrawn boolean,  -- revoked outright, so that no biller's event gives any of it back
    PRIMARY KEY (account, id)
);

-- An account's own caps.
CREATE TABLE quota.caps (
    account text,
    id text,
    resource text NOT NULL,
    tag text NOT NULL,
    per text NOT NULL,
    value text NOT NULL,  -- empty for any
    size bigint NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, id),
    UNIQUE (account, resource, tag, per, value)
);

-- What an account keeps of a stock resource.
CREATE TABLE quota.items (
    account text,
    resource text,
    id text,
    amount bigint NOT NULL,
    metadata jsonb,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, resource, id)
);

-- A row means that `balance.low` has gone out, and may not go out again yet.
CREATE TABLE quota.low_balances (
    account text,
    resource text,
    PRIMARY KEY (account, resource)
);

-- The idempotency keys of refunds and adjustments. A reservation's or a grant's key is its id.
CREATE TABLE quota.keys (
    account text,
    kind quota.entry_kind,
    key text,
    fingerprint bigint NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, kind, key)
);

CREATE TYPE quota.message_state AS ENUM ('waiting', 'done', 'failed', 'dismissed');

-- Messages for other systems, written in the transaction that caused them.
CREATE TABLE quota.outbox (
    account text,
    id uuid,
    type text NOT NULL,
    data jsonb NOT NULL,
    occurred_at timestamptz NOT NULL,
    -- The retry loop's columns, which quota.webhook_events has too.
    state quota.message_state NOT NULL DEFAULT 'waiting',
    attempts integer NOT NULL DEFAULT 0,  -- counted before each starts, so 0 means never sent
    due_at timestamptz NOT NULL DEFAULT now(),  -- the next attempt, or a lease's end; never by the test clock
    reason text,  -- why the last attempt failed
    first_tried_at timestamptz,
    finished_at timestamptz,
    PRIMARY KEY (account, id)
);
CREATE INDEX outbox_open ON quota.outbox (state, type, due_at) WHERE state IN ('waiting', 'failed');
