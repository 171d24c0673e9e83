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

-- Makes a compiled policy the one in force, and returns its version.
-- Retry: safe; the text that is already in force makes no new version.
-- Locks: the settings row, which ledger calls only read.
CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_version integer;
    v_now timestamptz := quota.now();
BEGIN
    PERFORM quota.make_durable();
    SELECT policy_version INTO v_version FROM quota.settings FOR UPDATE;
    IF EXISTS (SELECT FROM quota.policies WHERE version = v_version AND source = p_policy ->> 'source') THEN
        RETURN v_version;
    END IF;

    -- Raises if this server does not know the zone, which would otherwise fail every call.
    PERFORM quota.period('day', p_policy ->> 'timezone', v_now, v_now);

    v_version := v_version + 1;
    INSERT INTO quota.policies VALUES (v_version, p_policy ->> 'source', v_now);
    UPDATE quota.settings
       SET policy_version = v_version,
           default_plan = p_policy ->> 'default_plan',
           timezone = p_policy ->> 'timezone';

    UPDATE quota.resources SET retired = true;
    INSERT INTO quota.resources
    SELECT * FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources')
    ON CONFLICT (name) DO UPDATE
    SET max_amount = excluded.max_amount, hold_seconds = excluded.hold_seconds,
        commits_on_expiry = excluded.commits_on_expiry, alerts = excluded.alerts, retired = false;

    UPDATE quota.plans SET retired = true;
    INSERT INTO quota.plans
    SELECT * FROM jsonb_populate_recordset(NULL::quota.plans, p_policy -> 'plans')
    ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, retired = false;

    DELETE FROM quota.budgets WHERE plan IN (SELECT name FROM quota.plans WHERE NOT retired);
    INSERT INTO quota.budgets SELECT * FROM jsonb_populate_recordset(NULL::quota.budgets, p_policy -> 'budgets');
    RETURN v_version;
END $$;

-- What is acknowledged must be on disk, whatever the server's default. Lasts for the transaction.
CREATE FUNCTION quota.make_durable() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$$;

-- The ledger's time: the database's clock, unless the test clock holds it still.
CREATE FUNCTION quota.now() RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    v_frozen_at timestamptz := (SELECT frozen_at FROM quota.settings);
BEGIN
    RETURN coalesce(v_frozen_at, clock_timestamp());
END $$;

-- The period of kind p_per that contains p_now. Pure.
CREATE FUNCTION quota.period(
    p_per text, p_zone text, p_anchor timestamptz, p_now timestamptz,
    OUT starts_at timestamptz, OUT ends_at timestamptz
)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_months integer;
BEGIN
    IF p_per = 'lifetime' THEN
        starts_at := '-infinity';
        ends_at := 'infinity';
    ELSIF p_per = 'billing_month' THEN
        -- Counted from the anchor each time, so that a short month does not pull the later ones back.
        v_months := 12 * (extract(year FROM p_now) - extract(year FROM p_anchor))
                    + extract(month FROM p_now) - extract(month FROM p_anchor);
        IF p_anchor + make_interval(months => v_months) > p_now THEN
            v_months := v_months - 1;
        END IF;
        starts_at := p_anchor + make_interval(months => v_months);
        ends_at := p_anchor + make_interval(months => v_months + 1);
    ELSE
        -- Not AT TIME ZONE, which reads names such as CET as fixed offsets. Undone on return.
        PERFORM set_config('timezone', p_zone, true);
        starts_at := date_trunc(p_per, p_now);
        IF starts_at > p_now THEN  -- where midnight comes twice, the second one counts
            starts_at := date_trunc(p_per, p_now - interval '3 hours');
        END IF;
        ends_at := starts_at + ('1 ' || p_per)::interval;
        IF p_per <> 'hour' THEN  -- a day that skipped midnight still ends at the next
            ends_at := date_trunc(p_per, ends_at);
        END IF;
    END IF;
END $$;

-- A refusal is an answer, because RAISE would abort the other calls of the batch.
CREATE FUNCTION quota.refusal(p_code text, p_detail text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT json_build_object('refused', p_code, 'detail', p_detail)
$$;
