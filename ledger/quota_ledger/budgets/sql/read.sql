-- Answers one question about an account, in the same form as quota.run. It takes the lock only if the
-- account has to catch up first, so readers do not queue behind writers.
CREATE FUNCTION quota.read(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_call jsonb := p_calls -> 0;
    v_op text := v_call ->> 'op';
    v_settled boolean;
    v_settings quota.settings;
    v_now timestamptz;
    v_account quota.accounts;
    v_reservation quota.reservations;
    v_name text;
    v_items json[] := '{}';
BEGIN
    SELECT * INTO v_settings FROM quota.settings;
    v_now := coalesce(v_settings.frozen_at, clock_timestamp());
    SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    IF NOT FOUND THEN
        IF v_op = 'account' OR v_op <> 'tier' AND v_settings.default_plan IS NULL THEN
            RETURN json_build_array(quota.unknown_account(p_account));
        END IF;
        v_account := quota.new_account(p_account, v_settings, v_now);
    ELSIF quota.is_behind(v_account, v_settings.policy_version, v_now) THEN
        IF quota.run(p_account, '[]', p_wait_ms) IS NULL THEN
            RETURN NULL;
        END IF;
        SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    END IF;

    CASE v_op
        WHEN 'account' THEN
            RETURN json_build_array(v_account);
        WHEN 'tier' THEN
            -- A plan may be cached only if no writer was at work, or has been since it was read.
            v_settled := quota.lock(p_account, 'shared', 0, v_settings.distributed);
            v_settled := v_settled AND NOT EXISTS (
                SELECT FROM quota.accounts
                 WHERE account = p_account
                   AND (plan, plan_due_at) IS DISTINCT FROM (v_account.plan, v_account.plan_due_at));
            RETURN json_build_array(json_build_object(
                'plan', v_account.plan, 'settled', v_settled,
                'seconds_left', extract(epoch FROM v_account.plan_due_at - v_now)));
        WHEN 'balances' THEN
            FOR v_name IN
                SELECT name FROM quota.resources
                 WHERE NOT retired AND name = coalesce(v_call ->> 'resource', name) ORDER BY name
            LOOP
                v_items := v_items || quota.balance_answer(v_account, v_name, v_call ->> 'member', false, v_now);
            END LOOP;
            IF v_call ? 'resource' AND NOT FOUND THEN
                RETURN json_build_array(quota.unknown_resource(v_call ->> 'resource'));
            END IF;
        WHEN 'reservations' THEN
            FOR v_name IN SELECT jsonb_array_elements_text(v_call -> 'ids') LOOP
                SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account AND id = v_name;
                v_items := v_items || CASE
                    WHEN FOUND THEN quota.reservation_answer(v_account, v_reservation, false, v_now)
                    ELSE quota.unknown_reservation(v_name) END;
            END LOOP;
    END CASE;
    RETURN json_build_array(v_items);
END $$;
