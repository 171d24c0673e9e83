-- Stores the slots that have no counter yet. Periods open here, on first use, so there is no reset job.
CREATE FUNCTION quota.open_slots(p_slots quota.counters[]) RETURNS quota.counters[]
LANGUAGE plpgsql AS $$
DECLARE
    v_slot quota.counters;
BEGIN
    FOR i IN 1 .. cardinality(p_slots) LOOP
        CONTINUE WHEN p_slots[i].id IS NOT NULL;
        v_slot := p_slots[i];
        INSERT INTO quota.counters
            (account, resource, kind, per, grant_id, member, starts_at, ends_at, size, used, held, revoked, alerted_percent)
        VALUES (v_slot.account, v_slot.resource, v_slot.kind, v_slot.per, v_slot.grant_id, v_slot.member,
                v_slot.starts_at, v_slot.ends_at, v_slot.size, 0, 0, 0, 0)
        RETURNING id INTO v_slot.id;
        p_slots[i] := v_slot;
    END LOOP;
    RETURN p_slots;
END $$;
