-- What a debit can set off. Locks: the caller holds the account.

-- Queues an event. It is sent only if the calling transaction commits.
CREATE FUNCTION quota.emit(p_account text, p_type text, p_data jsonb, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := gen_random_uuid();
    v_data jsonb := p_data || jsonb_build_object('account', p_account);
BEGIN
    INSERT INTO quota.outbox (account, id, type, data, occurred_at) VALUES (p_account, v_id, p_type, v_data, p_at);
END $$;

-- Announces each threshold that the running allowance has just reached, once for its period and limit.
CREATE FUNCTION quota.announce_thresholds(
    p_slots quota.slot[], p_before quota.slot[], p_percents integer[], p_entry quota.entry
) RETURNS quota.slot[]
LANGUAGE plpgsql AS $$
DECLARE
    v_slot quota.slot;
    v_percent integer;
BEGIN
    FOR i IN 1 .. cardinality(p_slots) LOOP
        v_slot := p_slots[i];
        CONTINUE WHEN v_slot.kind <> 'allowance';
        EXIT WHEN coalesce(v_slot.size, 0) = 0 OR v_slot.used <= (quota.slot_of(p_before, 'allowance')).used;
        FOREACH v_percent IN ARRAY p_percents LOOP
            -- A new limit has thresholds of its own.
            CONTINUE WHEN v_percent <= v_slot.alerted_percent AND v_slot.alerted_size = v_slot.size
                OR v_slot.used::numeric * 100 < v_slot.size * v_percent;
            v_slot.alerted_percent := v_percent;
            v_slot.alerted_size := v_slot.size;
            p_slots[i] := v_slot;
            PERFORM quota.emit(p_entry.account, 'budget.threshold', jsonb_build_object(
                'resource', v_slot.resource, 'threshold', v_percent, 'used', v_slot.used, 'limit', v_slot.size,
                'per', v_slot.per, 'resets_at', nullif(v_slot.ends_at, 'infinity')), p_entry.at);
        END LOOP;
    END LOOP;
    RETURN p_slots;
END $$;

-- What bonus, allowance and grants have left, with holds not counted. NULL if unlimited.
CREATE FUNCTION quota.unspent(p_slots quota.slot[]) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_slot quota.slot;
    v_unspent numeric := 0;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        CONTINUE WHEN v_slot.kind NOT IN ('bonus', 'allowance', 'grant');
        v_unspent := v_unspent + v_slot.size - least(v_slot.revoked + v_slot.used, v_slot.size);
    END LOOP;
    RETURN v_unspent;
END $$;

CREATE FUNCTION quota.announce_low_balance(
    p_slots quota.slot[], p_before quota.slot[], p_low bigint, p_entry quota.entry
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_remaining numeric := quota.unspent(p_slots);
BEGIN
    IF v_remaining <= p_low THEN
        INSERT INTO quota.low_balances (account, resource) VALUES (p_entry.account, p_entry.resource)
        ON CONFLICT DO NOTHING;
        IF FOUND OR coalesce(quota.unspent(p_before) > p_low, true) THEN
            PERFORM quota.emit(p_entry.account, 'balance.low', jsonb_build_object(
                'resource', p_entry.resource, 'remaining', v_remaining, 'low', p_low), p_entry.at);
        END IF;
    END IF;
END $$;

-- A balance that is above its `low` may be announced again. A charge sees that for itself, so this is for
-- whatever else is about to lower one.
CREATE FUNCTION quota.note_high_balances(p_account quota.account, p_now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_resource text;
    v_work quota.work;
BEGIN
    FOR v_resource IN SELECT resource FROM quota.low_balances WHERE account = p_account.account LOOP
        v_work := quota.focus(NULL, p_account, v_resource, '{}', p_now);
        IF coalesce(quota.unspent(v_work.slots) > ((v_work.budget).resource).low, true) THEN
            DELETE FROM quota.low_balances WHERE account = p_account.account AND resource = v_resource;
        END IF;
    END LOOP;
END $$;
