-- Reading an account. `ask` is the way in.

-- Answers one question about an account, in the same form as quota.call. It takes the lock only if the
-- account has to catch up first, so readers do not queue behind writers.
CREATE FUNCTION quota.ask(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    v_call jsonb := p_calls -> 0;
    v_op text := v_call ->> 'op';
    v_settings quota.settings;
    v_account quota.account;
    v_now timestamptz;
    v_erased json;
BEGIN
    IF v_op = 'features' AND quota.may_be_former_primary() THEN  -- they decide who gets in
        RAISE read_only_sql_transaction;
    END IF;
    SELECT * INTO v_settings FROM quota.settings;
    v_account := quota.read_account(p_account, v_settings.distributed);
    v_now := quota.time_for(v_account, v_settings);
    IF v_account.account IS NULL THEN
        v_erased := quota.answer_if_erased(p_account, v_call);
        IF v_erased IS NOT NULL THEN
            RETURN json_build_array(v_erased);
        ELSIF v_op = 'account' OR v_op NOT IN ('tier', 'features') AND v_settings.default_plan IS NULL THEN
            RETURN json_build_array(quota.unknown_account(p_account));
        END IF;
        v_account := quota.new_account(p_account, v_settings, v_now);
    ELSIF quota.is_behind(v_account, v_settings.policy_version, v_now) THEN
        IF quota.call(p_account, '[]', p_wait_ms) IS NULL THEN
            RETURN NULL;
        END IF;
        v_account := quota.read_account(p_account, v_settings.distributed);
    END IF;

    CASE v_op
        WHEN 'account' THEN RETURN json_build_array(v_account);
        WHEN 'features' THEN RETURN json_build_array(json_build_object('features', quota.features(v_account)));
        WHEN 'tier' THEN RETURN json_build_array(quota.tier(v_account, v_settings, v_now));
        WHEN 'balances' THEN RETURN json_build_array(quota.balances(v_account, v_call, v_now));
        WHEN 'reservations' THEN RETURN json_build_array(quota.find_reservations(v_account, v_call -> 'ids', v_now));
        WHEN 'grants' THEN RETURN json_build_array(ARRAY(
            SELECT quota.grant_json(p_account, id, false, v_now) FROM jsonb_array_elements_text(v_call -> 'ids') id));
        WHEN 'reserve', 'charge' THEN RETURN json_build_array((quota.decide(NULL, v_account, v_call, v_now)).refusal);
    END CASE;
END $$;

-- The plan that picks rate limits. It may be cached only if no writer was at work, or has been since it was read.
CREATE FUNCTION quota.tier(p_account quota.account, p_settings quota.settings, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_settled boolean := quota.lock(p_account.account, 'shared', 0, p_settings.distributed);
BEGIN
    v_settled := v_settled AND NOT quota.may_be_former_primary() AND NOT EXISTS (
        SELECT FROM quota.accounts
         WHERE account = p_account.account
           AND (plan, plan_due_at) IS DISTINCT FROM (p_account.plan, p_account.plan_due_at));
    RETURN json_build_object(
        'plan', p_account.plan, 'settled', v_settled,
        'seconds_left', extract(epoch FROM p_account.plan_due_at - p_now));
END $$;

-- Of the resource that the call names, or of all.
CREATE FUNCTION quota.balances(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_labels jsonb := quota.labels(p_call ->> 'member', p_call ->> 'rate', p_call -> 'tags');
    v_refusal json;
    v_name text;
    v_balances json[] := '{}';
BEGIN
    IF p_call ?| '{tags, rate}' THEN
        v_refusal := coalesce(
            quota.refuse_tags(p_account, coalesce(p_call -> 'tags', '{}'), 'tag'),
            quota.refuse_rate_name(p_call ->> 'rate', 'rate'));
        IF v_refusal IS NOT NULL THEN
            RETURN v_refusal;
        END IF;
    END IF;
    FOR v_name IN
        SELECT name FROM quota.resources
         WHERE NOT retired AND name = coalesce(p_call ->> 'resource', name) ORDER BY name
    LOOP
        v_balances := v_balances || quota.balance_json(p_account, v_name, v_labels, false, p_now);
    END LOOP;
    IF p_call ? 'resource' AND cardinality(v_balances) = 0 THEN
        RETURN quota.unknown_resource(p_call ->> 'resource', 'resource');
    END IF;
    RETURN to_json(v_balances);
END $$;

CREATE FUNCTION quota.find_reservations(p_account quota.account, p_ids jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_id text;
    v_reservation quota.reservations;
    v_work quota.work;
    v_answers json[] := '{}';
BEGIN
    FOR v_id IN SELECT jsonb_array_elements_text(p_ids) LOOP
        SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_id;
        IF FOUND THEN
            v_work := quota.focus_on(
                CASE WHEN NOT quota.is_large(v_work) THEN v_work END, p_account, v_reservation, p_now);
            v_answers := v_answers || quota.reservation_json(v_reservation, v_work.slots, p_account, '{}', false);
        ELSE
            v_answers := v_answers || quota.unknown_reservation(v_id);
        END IF;
    END LOOP;
    RETURN to_json(v_answers);
END $$;
