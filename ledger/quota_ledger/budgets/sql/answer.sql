-- Every change to an account comes through here: takes its lock, then answers its calls in order.
-- Returns NULL, with no call made, if the lock was not free within p_wait_ms or if overdue holds remain
-- after one step of expiring them. Either way the caller tries again.
CREATE FUNCTION quota.answer(p_settings quota.settings, p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_account quota.accounts;
    v_opens boolean;
    v_call jsonb;
    v_op text;
    v_step json[];
    v_answers json[] := '{}';
BEGIN
    IF NOT quota.lock(p_account, 'exclusive', p_wait_ms, p_settings.distributed) THEN
        RETURN NULL;
    END IF;
    v_now := coalesce(p_settings.frozen_at, clock_timestamp());
    SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    IF quota.is_behind(v_account, p_settings.policy_version, v_now) THEN
        v_account := quota.catch_up(v_account, p_settings.policy_version, v_now);
        IF v_account.holds_due_at <= v_now THEN
            RETURN NULL;
        END IF;
    END IF;

    WHILE cardinality(v_answers) < jsonb_array_length(p_calls) LOOP
        v_call := p_calls -> cardinality(v_answers);
        v_op := v_call ->> 'op';
        v_opens := v_account.account IS NULL;
        IF v_opens THEN
            IF v_op = 'catch_up' OR v_op <> 'set_account' AND p_settings.default_plan IS NULL THEN
                v_answers := v_answers || quota.unknown_account(p_account);
                CONTINUE;
            END IF;
            v_account := quota.new_account(p_account, p_settings, v_now);
            INSERT INTO quota.accounts VALUES (v_account.*);
        END IF;

        CASE v_op
            WHEN 'reserve', 'charge' THEN v_step := quota.reserve(v_account, p_calls, cardinality(v_answers), v_now);
            WHEN 'commit', 'release', 'extend' THEN v_step := ARRAY[quota.settle(v_account, v_call, v_now)];
            WHEN 'refund' THEN v_step := ARRAY[quota.refund(v_account, v_call, v_now)];
            WHEN 'grant', 'revoke' THEN v_step := ARRAY[quota.grant(v_account, v_call, v_now)];
            WHEN 'adjust' THEN v_step := ARRAY[quota.adjust(v_account, v_call, v_now)];
            WHEN 'catch_up' THEN v_step := ARRAY[to_json(v_now)];
            WHEN 'set_account' THEN
                v_step := ARRAY[quota.set_account(v_account, v_call, v_now)];
                SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
        END CASE;
        v_answers := v_answers || v_step;

        IF v_opens THEN
            -- A refusal changes nothing, so it opens no account either.
            IF NOT EXISTS (SELECT FROM unnest(v_step) answer WHERE answer -> 'refused' IS NULL) THEN
                DELETE FROM quota.accounts WHERE account = p_account;
                v_account := NULL;
            END IF;
        END IF;
    END LOOP;
    RETURN to_json(v_answers);
END $$;
