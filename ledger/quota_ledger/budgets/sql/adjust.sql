-- Moves the running allowance's usage, as far as zero or its limit. Never billed.
-- Retry: safe with the same key. Locks: the caller holds the account.
CREATE FUNCTION quota.adjust(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, 'adjust', p_call, p_now);
    v_fingerprint bigint := p_call ->> 'fingerprint';
    v_slots quota.counters[] := quota.slots(p_account, v_entry.resource, NULL, p_now);
    v_earlier bigint;
BEGIN
    SELECT fingerprint INTO v_earlier FROM quota.keys
     WHERE account = p_account.account AND kind = 'adjust' AND key = v_entry.key;
    IF v_earlier = v_fingerprint THEN
        RETURN quota.balance_answer(p_account, v_entry.resource, NULL, true, p_now);
    ELSIF FOUND THEN
        RETURN quota.conflict(v_entry.key);
    ELSIF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_entry.resource AND NOT retired) THEN
        RETURN quota.unknown_resource(v_entry.resource);
    ELSIF v_slots[1].kind <> 'allowance' THEN
        RETURN quota.not_in_plan(p_account, v_entry.resource);
    END IF;

    INSERT INTO quota.keys VALUES (p_account.account, 'adjust', v_entry.key, v_fingerprint, p_now);
    v_slots := quota.open_slots(v_slots);
    v_entry.amount := greatest(least((p_call ->> 'used')::bigint, quota.room(v_slots[1])), -v_slots[1].used);
    v_entry.moves := ARRAY[[v_slots[1].id, v_entry.amount, 0]];
    PERFORM quota.post(ARRAY[v_entry], v_slots);
    RETURN quota.balance_answer(p_account, v_entry.resource, NULL, false, p_now);
END $$;
