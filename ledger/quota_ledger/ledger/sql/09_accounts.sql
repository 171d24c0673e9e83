-- An account: its lock, its fields, and the plan and add-ons that its sources give it.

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

-- An account as it opens. The caller decides whether to store it.
CREATE FUNCTION quota.new_account(p_account text, p_settings quota.settings, p_now timestamptz) RETURNS quota.account
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_account quota.account;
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

-- Stores an account as it stands at p_at, but for the fields that holds and pruning keep.
-- Locks: the caller holds the account, here and below.
CREATE FUNCTION quota.save_account(p_account quota.account, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO quota.accounts (
        account, plan, plan_expires_at, timezone, billing_anchor, stripe_customer, suspended, overrides, created_at,
        policy_version, plan_due_at)
    VALUES (
        p_account.account, p_account.plan, p_account.plan_expires_at, p_account.timezone, p_account.billing_anchor,
        p_account.stripe_customer, p_account.suspended, p_account.overrides, p_account.created_at,
        p_account.policy_version, p_account.plan_due_at)
    ON CONFLICT (account) DO UPDATE
    SET plan = excluded.plan, plan_expires_at = excluded.plan_expires_at, timezone = excluded.timezone,
        billing_anchor = excluded.billing_anchor, stripe_customer = excluded.stripe_customer,
        suspended = excluded.suspended, overrides = excluded.overrides, policy_version = excluded.policy_version,
        plan_due_at = excluded.plan_due_at;

    INSERT INTO quota.account_details (
        account, overrides_plan, total_addons, direct_addons, first_month_from, rollover_due_at, own_caps,
        own_cap_count, sealed_at)
    VALUES (
        p_account.account, p_account.overrides_plan, p_account.total_addons, p_account.direct_addons,
        p_account.first_month_from, p_account.rollover_due_at, p_account.own_caps, p_account.own_cap_count, p_at)
    ON CONFLICT (account) DO UPDATE
    SET overrides_plan = excluded.overrides_plan, total_addons = excluded.total_addons,
        direct_addons = excluded.direct_addons, first_month_from = excluded.first_month_from,
        rollover_due_at = excluded.rollover_due_at, own_caps = excluded.own_caps,
        own_cap_count = excluded.own_cap_count, sealed_at = excluded.sealed_at;
END $$;

-- Derives the plan and add-ons in force at p_at from their sources, and stores the account. Every change of
-- terms ends here.
CREATE FUNCTION quota.choose_plan(p_account quota.account, p_at timestamptz, p_cause text, p_api_key text)
RETURNS quota.account
LANGUAGE plpgsql AS $$
DECLARE
    v_previous_plan text := p_account.plan;
    v_best quota.plan_claim;
    v_addons_due_at timestamptz;
BEGIN
    SELECT * INTO v_best FROM quota.plan_claim
     WHERE account = p_account.account AND (ends_at IS NULL OR ends_at > p_at) ORDER BY precedence LIMIT 1;
    p_account.plan := coalesce(
        v_best.plan, (SELECT default_plan FROM quota.policies WHERE version = p_account.policy_version));
    p_account.plan_expires_at := v_best.ends_at;

    SELECT jsonb_object_agg(addon, total), jsonb_object_agg(addon, direct) FILTER (WHERE direct > 0), min(ends_at)
      INTO p_account.total_addons, p_account.direct_addons, v_addons_due_at
      FROM (SELECT addon, least(sum(quantity), quota.max_amount()) AS total,
                   sum(quantity) FILTER (WHERE origin = 'direct') AS direct, min(ends_at) AS ends_at
              FROM quota.addon_sources
             WHERE account = p_account.account AND (ends_at IS NULL OR ends_at > p_at) GROUP BY addon) live;
    SELECT least(min(ends_at), v_addons_due_at) INTO p_account.plan_due_at
      FROM quota.plan_sources WHERE account = p_account.account AND ends_at > p_at;

    p_account.rollover_due_at := quota.schedule_rollover(p_account, p_at);
    PERFORM quota.save_account(p_account, p_at);
    IF p_account.plan IS DISTINCT FROM v_previous_plan THEN
        INSERT INTO quota.plan_changes (account, at, previous_plan, plan, cause, api_key)
        VALUES (p_account.account, p_at, v_previous_plan, p_account.plan, p_cause, p_api_key);
        IF p_cause <> 'import' THEN
            PERFORM quota.emit(p_account.account, 'plan.changed', jsonb_build_object(
                'plan', p_account.plan, 'previous_plan', v_previous_plan,
                'plan_expires_at', p_account.plan_expires_at, 'cause', p_cause), p_at);
        END IF;
    END IF;
    RETURN p_account;
END $$;

-- Changes the `fields` that the call names, and what one `origin` claims: `claims` are {plan: ends_at}, and
-- `addon_claims` a list of {addon, quantity, ends_at}. Either is left as it is if absent. Retry: safe.
CREATE FUNCTION quota.set_account(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_fields jsonb := p_call -> 'fields';
    v_origin text := coalesce(p_call ->> 'origin', 'direct');
    v_claims jsonb := p_call -> 'claims';
    v_addon_claims jsonb := p_call -> 'addon_claims';
    v_direct quota.plan_sources;
    v_account quota.account := jsonb_populate_record(p_account, v_fields - 'plan' - 'plan_expires_at');
    v_refusal json;
    v_claim record;
BEGIN
    IF v_fields ?| '{plan, plan_expires_at, addons}' THEN
        -- A plan that has lapsed is gone, so its old expiry does not end the next one.
        SELECT * INTO v_direct FROM quota.plan_sources
         WHERE account = p_account.account AND origin = 'direct' AND (ends_at IS NULL OR ends_at > p_now);
        IF v_fields ? 'plan' THEN v_direct.plan := v_fields ->> 'plan'; END IF;
        IF v_fields ? 'plan_expires_at' THEN v_direct.ends_at := v_fields ->> 'plan_expires_at'; END IF;
        IF v_direct.plan IS NOT NULL THEN
            v_claims := jsonb_build_object(v_direct.plan, v_direct.ends_at);
        ELSIF v_fields ->> 'plan_expires_at' IS NULL THEN
            v_claims := '{}';
            v_direct.ends_at := NULL;
        ELSE
            RETURN quota.refusal('invalid_request', 'plan_expires_at: there is no plan to expire; send `plan` with it');
        END IF;
        SELECT coalesce(
            jsonb_agg(jsonb_build_object('addon', key, 'quantity', value, 'ends_at', v_direct.ends_at)), '[]')
          INTO v_addon_claims FROM jsonb_each(coalesce(v_fields -> 'addons', p_account.direct_addons));
    END IF;

    v_refusal := coalesce(
        quota.refuse_names(p_account, v_claims, v_fields),
        quota.refuse_overrides(p_account, v_fields -> 'overrides'));
    IF v_refusal IS NOT NULL THEN
        RETURN v_refusal;
    END IF;
    -- Raises if this server does not know the zone, which would otherwise fail every later call.
    PERFORM quota.period('day', coalesce(v_account.timezone, 'UTC'), p_now, p_now);

    IF p_call ? 'reopen' THEN
        DELETE FROM quota.erased_accounts WHERE sha256 = quota.hash_of(p_account.account);
    END IF;

    v_account.billing_anchor := coalesce(v_account.billing_anchor, p_account.created_at);
    IF v_account.billing_anchor <> p_account.billing_anchor AND NOT v_fields ? 'first_month_from' THEN
        v_account.first_month_from := NULL;
    END IF;
    IF v_account.billing_anchor <> p_account.billing_anchor OR p_call ? 'running' THEN
        PERFORM quota.move_billing_periods(v_account, p_call ->> 'running', p_now);
    END IF;

    IF v_claims IS NOT NULL THEN
        DELETE FROM quota.plan_sources WHERE account = p_account.account AND origin = v_origin;
        FOR v_claim IN SELECT key AS plan, value::timestamptz AS ends_at FROM jsonb_each_text(v_claims) LOOP
            INSERT INTO quota.plan_sources (account, origin, plan, ends_at)
            VALUES (p_account.account, v_origin, v_claim.plan, v_claim.ends_at);
        END LOOP;
    END IF;
    IF v_addon_claims IS NOT NULL THEN
        DELETE FROM quota.addon_sources WHERE account = p_account.account AND origin = v_origin;
        FOR v_claim IN
            SELECT addon, quantity, ends_at, row_number() OVER () AS number
              FROM jsonb_populate_recordset(NULL::quota.addon_sources, v_addon_claims) WHERE quantity > 0
        LOOP
            INSERT INTO quota.addon_sources (account, origin, number, addon, quantity, ends_at)
            VALUES (p_account.account, v_origin, v_claim.number, v_claim.addon, v_claim.quantity, v_claim.ends_at);
        END LOOP;
    END IF;
    RETURN to_json(quota.choose_plan(v_account, p_now, p_call ->> 'cause', p_call ->> 'api_key'));
END $$;

-- A retired plan or add-on is only for the accounts that already have it.
CREATE FUNCTION quota.refuse_names(p_account quota.account, p_claims jsonb, p_fields jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_field text;
    v_name text;
BEGIN
    FOR v_field, v_name IN
        SELECT 'plan', jsonb_object_keys(p_claims)
        UNION ALL SELECT 'overrides_plan', p_fields ->> 'overrides_plan' WHERE p_fields ->> 'overrides_plan' IS NOT NULL
    LOOP
        IF NOT EXISTS (SELECT FROM quota.plans WHERE name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.plan_sources WHERE account = p_account.account AND plan = v_name) THEN
            RETURN quota.refusal('unknown_plan', format('%s: the policy has no plan %L', v_field, v_name));
        END IF;
    END LOOP;
    FOR v_name IN SELECT jsonb_object_keys(p_fields -> 'addons') LOOP
        IF NOT EXISTS (SELECT FROM quota.addons
            WHERE version = p_account.policy_version AND name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.addon_sources WHERE account = p_account.account AND addon = v_name) THEN
            RETURN quota.refusal('invalid_request', format('addons: the policy has no add-on %L', v_name));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION quota.refuse_overrides(p_account quota.account, p_overrides jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_name text;
    v_override jsonb;
    v_cap jsonb;
    v_refusal json;
BEGIN
    FOR v_name, v_override IN SELECT * FROM jsonb_each(p_overrides) LOOP
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_name AND NOT retired) THEN
            RETURN quota.unknown_resource(v_name, 'overrides');
        ELSIF v_override - 'allowance' <> '{}' AND (SELECT stock FROM quota.resources WHERE name = v_name) THEN
            RETURN quota.refusal('invalid_request', format('overrides.%s: stock has only an `allowance`', v_name));
        END IF;
        FOR v_cap IN SELECT jsonb_array_elements(v_override -> 'caps') LOOP
            v_refusal := quota.refuse_cap(
                p_account, v_cap ->> 'tag', v_cap ->> 'value', format('overrides.%s.caps.', v_name));
            IF v_refusal IS NOT NULL THEN
                RETURN v_refusal;
            END IF;
        END LOOP;
    END LOOP;
    RETURN NULL;
END $$;

-- Fits the running billing periods to the account's new calendar. By default, an anchor inside one ends it there,
-- and any other waits for it to end, so that moving the anchor back and forth mints nothing. A biller knows more:
-- `restart` begins the calendar's own period, `finish` ends the running one with it, and `stretch` runs on to its end.
CREATE FUNCTION quota.move_billing_periods(p_account quota.account, p_running text, p_now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_counter quota.counters;
    v_period record;
    v_ends_at timestamptz;
BEGIN
    FOR v_counter IN
        SELECT * FROM quota.counters
         WHERE account = p_account.account AND per IN ('billing_month', 'billing_year') AND starts_at <= p_now
           AND p_now < ends_at
    LOOP
        v_period := quota.period_of(p_account, v_counter.per, p_now);
        v_ends_at := CASE
            WHEN p_running IS NULL AND v_counter.starts_at < p_account.billing_anchor
                THEN least(v_counter.ends_at, p_account.billing_anchor)
            WHEN p_running = 'restart' AND v_counter.starts_at < v_period.starts_at THEN v_period.starts_at
            WHEN p_running IN ('restart', 'stretch') THEN v_period.ends_at
            WHEN p_running = 'finish' THEN least(v_counter.ends_at, v_period.ends_at) END;
        IF v_ends_at <> v_counter.ends_at THEN
            UPDATE quota.counters SET ends_at = v_ends_at, cut_short = v_ends_at < ends_at
             WHERE account = p_account.account AND id = v_counter.id;
        END IF;
    END LOOP;
END $$;

-- The names that its plan and add-ons give the account, sorted.
CREATE FUNCTION quota.features(p_account quota.account) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT feature COLLATE "C" FROM (
            SELECT unnest(features) FROM quota.plans WHERE name = p_account.plan
            UNION
            SELECT unnest(features) FROM quota.addons
             WHERE version = p_account.policy_version AND p_account.total_addons ? name
        ) given (feature) ORDER BY 1);
END $$;
