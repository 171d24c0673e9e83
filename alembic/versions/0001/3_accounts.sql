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

-- Derives the plan in force at p_at from its sources. Every change of plan is made here.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.choose_plan(p_account quota.accounts, p_at timestamptz, p_cause text, p_api_key text)
RETURNS quota.accounts
LANGUAGE plpgsql AS $$
DECLARE
    v_settings quota.settings;
    v_best quota.plan_sources;
    v_due_at timestamptz;
    v_account quota.accounts;
BEGIN
    SELECT * INTO v_settings FROM quota.settings;
    SELECT s.* INTO v_best
      FROM quota.plan_sources s JOIN quota.plans p ON p.name = s.plan
     WHERE s.account = p_account.account AND (s.ends_at IS NULL OR s.ends_at > p_at)
     ORDER BY p.rank DESC, p.retired, s.plan, s.ends_at DESC NULLS FIRST
     LIMIT 1;
    SELECT min(ends_at) INTO v_due_at FROM quota.plan_sources WHERE account = p_account.account AND ends_at > p_at;

    UPDATE quota.accounts
       SET plan = coalesce(v_best.plan, v_settings.default_plan), plan_expires_at = v_best.ends_at,
           plan_due_at = v_due_at, policy_version = v_settings.policy_version
     WHERE account = p_account.account
    RETURNING * INTO v_account;

    IF v_account.plan IS DISTINCT FROM p_account.plan THEN
        INSERT INTO quota.plan_changes (account, at, previous_plan, plan, cause, api_key)
        VALUES (p_account.account, p_at, p_account.plan, v_account.plan, p_cause, p_api_key);
        PERFORM quota.emit(p_account.account, 'plan.changed', jsonb_build_object(
            'plan', v_account.plan, 'previous_plan', p_account.plan,
            'plan_expires_at', v_account.plan_expires_at, 'cause', p_cause), p_at);
    END IF;
    RETURN v_account;
END $$;

-- Ends the plans that ran out by p_until, each dated at its own end, however late we notice.
CREATE FUNCTION quota.lapse_plans(p_account quota.accounts, p_until timestamptz) RETURNS quota.accounts
LANGUAGE plpgsql AS $$
BEGIN
    WHILE p_account.plan_due_at <= p_until LOOP
        p_account := quota.choose_plan(p_account, p_account.plan_due_at, 'expiry', NULL);
    END LOOP;
    RETURN p_account;
END $$;

-- Takes the account's lock until the transaction ends, or gives up after p_wait_ms. It is the only lock
-- that ledger calls wait for, so they cannot deadlock each other. A 'shared' one is only ever tried.
CREATE FUNCTION quota.lock(p_account text, p_mode text, p_wait_ms integer, p_sharded boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- The seed keeps these keys apart from an application's own locks on the same ids.
    v_key bigint := hashtextextended(p_account, 487196062817);
    v_locked boolean;
    v_callers_timeout text;
BEGIN
    IF p_sharded THEN
        -- Advisory locks are per node. Citus runs this query on the account's, wherever the caller is.
        SELECT quota.lock(p_account, p_mode, p_wait_ms, false) INTO v_locked
          FROM quota.accounts WHERE account = p_account HAVING count(*) >= 0;  -- one row, even for a new account
        RETURN v_locked;
    END IF;

    v_locked := CASE p_mode
        WHEN 'shared' THEN pg_try_advisory_xact_lock_shared(v_key) ELSE pg_try_advisory_xact_lock(v_key) END;
    IF v_locked OR p_wait_ms = 0 THEN
        RETURN v_locked;
    END IF;
    BEGIN
        v_callers_timeout := current_setting('lock_timeout');
        PERFORM set_config('lock_timeout', p_wait_ms::text, true);
        PERFORM pg_advisory_xact_lock(v_key);
        PERFORM set_config('lock_timeout', v_callers_timeout, true);
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;

-- An account as it opens. Pure: the caller decides whether to store it.
CREATE FUNCTION quota.new_account(p_account text, p_settings quota.settings, p_now timestamptz)
RETURNS quota.accounts
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_account quota.accounts;
BEGIN
    v_account.account := p_account;
    v_account.plan := p_settings.default_plan;
    v_account.policy_version := p_settings.policy_version;
    v_account.billing_anchor := p_now;
    v_account.created_at := p_now;
    v_account.suspended := false;
    v_account.overrides := '{}';
    RETURN v_account;
END $$;

-- Changes the fields that the call names, and the plans claimed by one origin.
-- Retry: safe. Locks: the caller holds the account.
CREATE FUNCTION quota.set_account(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_fields jsonb := p_call -> 'fields';
    v_origin text := coalesce(p_call ->> 'origin', 'direct');
    v_claims jsonb := p_call -> 'claims';  -- {plan: ends_at}; absent leaves the origin's as they are
    v_source quota.plan_sources;
    v_name text;
    v_account quota.accounts := jsonb_populate_record(p_account, v_fields - 'plan' - 'plan_expires_at');
BEGIN
    IF v_fields ?| ARRAY['plan', 'plan_expires_at'] THEN
        -- A plan that has lapsed is gone, so its old expiry does not end the next one.
        SELECT * INTO v_source FROM quota.plan_sources
         WHERE account = p_account.account AND origin = 'direct' AND (ends_at IS NULL OR ends_at > p_now);
        IF v_fields ? 'plan' THEN v_source.plan := v_fields ->> 'plan'; END IF;
        IF v_fields ? 'plan_expires_at' THEN v_source.ends_at := v_fields ->> 'plan_expires_at'; END IF;
        IF v_source.plan IS NOT NULL THEN
            v_claims := jsonb_build_object(v_source.plan, v_source.ends_at);
        ELSIF v_fields ->> 'plan_expires_at' IS NULL THEN
            v_claims := '{}';
        ELSE
            RETURN quota.refusal('invalid_request', 'plan_expires_at: there is no plan to expire; send `plan` with it');
        END IF;
    END IF;

    -- A retired plan is only for the accounts that already have it.
    FOR v_name IN SELECT jsonb_object_keys(v_claims) LOOP
        IF NOT EXISTS (SELECT FROM quota.plans WHERE name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.plan_sources WHERE account = p_account.account AND plan = v_name) THEN
            RETURN quota.refusal('unknown_plan', format('plan: the policy has no plan %L', v_name));
        END IF;
    END LOOP;
    FOR v_name IN SELECT jsonb_object_keys(v_fields -> 'overrides') LOOP
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_name AND NOT retired) THEN
            RETURN quota.refusal('unknown_resource', format('overrides: the policy has no resource %L', v_name));
        END IF;
    END LOOP;
    -- Raises if this server does not know the zone, which would otherwise fail every later call.
    PERFORM quota.period('day', coalesce(v_account.timezone, 'UTC'), p_now, p_now);

    v_account.billing_anchor := coalesce(v_account.billing_anchor, p_account.created_at);
    IF v_account.billing_anchor <> p_account.billing_anchor THEN
        PERFORM quota.end_billing_month(p_account.account, v_account.billing_anchor, p_now);
    END IF;
    UPDATE quota.accounts
       SET timezone = v_account.timezone, billing_anchor = v_account.billing_anchor,
           stripe_customer = v_account.stripe_customer, suspended = v_account.suspended,
           overrides = v_account.overrides
     WHERE account = p_account.account;

    IF v_claims IS NOT NULL THEN
        DELETE FROM quota.plan_sources WHERE account = p_account.account AND origin = v_origin;
        v_source := ROW(p_account.account, v_origin, NULL, NULL);
        FOR v_source.plan, v_source.ends_at IN SELECT * FROM jsonb_each_text(v_claims) LOOP
            INSERT INTO quota.plan_sources VALUES (v_source.*);
        END LOOP;
        v_account := quota.choose_plan(v_account, p_now, p_call ->> 'cause', p_call ->> 'api_key');
    END IF;
    RETURN to_json(v_account);
END $$;
