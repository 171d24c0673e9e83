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
