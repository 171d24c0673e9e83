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

CREATE TABLE quota.accounts (
    account text PRIMARY KEY,
    plan text,  -- derived from plan_sources by quota.choose_plan
    plan_expires_at timestamptz,
    timezone text,
    billing_anchor timestamptz NOT NULL,
    stripe_customer text,
    suspended boolean NOT NULL,
    overrides jsonb NOT NULL,  -- by resource, any columns of quota.budgets
    created_at timestamptz NOT NULL,
    pruned_before timestamptz,  -- earlier entries have been folded into checkpoints
    -- What time or a new policy has outdated is known from this row alone, so every call can afford to look.
    policy_version integer NOT NULL,
    plan_due_at timestamptz,  -- when the next source of its plan ends
    holds_due_at timestamptz  -- no hold expires before this
) WITH (fillfactor = 80);
CREATE INDEX accounts_due ON quota.accounts (least(plan_due_at, holds_due_at))
    WHERE least(plan_due_at, holds_due_at) IS NOT NULL;
CREATE INDEX accounts_stripe_customer ON quota.accounts (stripe_customer) WHERE stripe_customer IS NOT NULL;

-- The plans that an account has a claim to. Each origin keeps its own rows and never sees another's.
CREATE TABLE quota.plan_sources (
    account text,
    origin text,
    plan text,
    ends_at timestamptz,
    PRIMARY KEY (account, origin, plan)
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

-- Allowances, grants, overage, caps and concurrency are all rows of this table. No key names a plan,
-- so a change of plan rewrites nothing, and changing back finds the old row.
CREATE TABLE quota.counters (
    account text,
    id bigint,  -- numbered within the account, to keep the entries that name it short
    resource text NOT NULL,
    kind quota.counter_kind NOT NULL,
    per text,
    grant_id text,
    member text NOT NULL,  -- empty, except on a member cap
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL,
    size bigint,  -- the limit as of the last debit
    used bigint NOT NULL,
    held bigint NOT NULL,
    revoked bigint NOT NULL,  -- how much of a grant may no longer be spent
    alerted_percent integer NOT NULL,
    PRIMARY KEY (account, id),
    UNIQUE (account, resource, member, ends_at, kind, per),
    CONSTRAINT never_overspent CHECK (used >= 0 AND held >= 0 AND used + held <= size)
) WITH (fillfactor = 50);  -- with the figures unindexed, an update stays on its page

CREATE TYPE quota.reservation_state AS ENUM ('held', 'committed', 'released', 'expired');

-- A list of triples is stored as '1,0,40 2,0,40', which takes a quarter of the room of a bigint[].
CREATE FUNCTION quota.pack(p_triples bigint[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nullif(btrim(replace(p_triples::text, '},{', ' '), '{}'), '')
$$;
CREATE FUNCTION quota.unpack(p_packed text) RETURNS bigint[]
LANGUAGE sql STABLE AS $$
    SELECT coalesce('{{' || replace(p_packed, ' ', '},{') || '}}', '{}')::bigint[]
$$;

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
    -- Packed {counter, from, to}: which of the reservation's units each counter carries. Cutting all of
    -- them at the same unit gives back the last spent first, to the period that it came from.
    parts text,
    metadata jsonb,
    PRIMARY KEY (account, id)
);
CREATE INDEX reservations_held ON quota.reservations (account, expires_at) WHERE state = 'held';
-- The rest are found by time through their entries, which saves an index. These have none.
CREATE INDEX reservations_never_made ON quota.reservations (account, created_at) WHERE resource IS NULL;

CREATE TYPE quota.entry_kind AS ENUM
    ('reserve', 'charge', 'commit', 'release', 'expire', 'refund', 'grant', 'revoke', 'adjust', 'checkpoint');

-- The journal, packed. Write it through quota.append, and read it through quota.journal.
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
    key text,  -- of a refund, grant or adjustment
    reason text,
    api_key text,
    moves text,  -- packed {counter, used, held}
    PRIMARY KEY (account, at, id)
);

CREATE VIEW quota.journal AS
SELECT account, at, id, kind, resource, member, coalesce(reservation, reservation_uuid::text) AS reservation, key, amount,
       coalesce(from_allowance, 0) + coalesce(from_grants, 0) + coalesce(from_overage, 0) AS net,
       coalesce(from_allowance, 0) AS from_allowance, coalesce(from_grants, 0) AS from_grants,
       coalesce(from_overage, 0) AS from_overage, coalesce(uncovered, 0) AS uncovered,
       reason, api_key, quota.unpack(moves) AS moves
  FROM quota.entries;

CREATE TABLE quota.grants (
    account text,
    id text,
    counter bigint NOT NULL,
    fingerprint bigint NOT NULL,
    reason text,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (account, id)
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
