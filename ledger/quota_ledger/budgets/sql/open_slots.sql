-- Stores the slots that have no counter yet. Periods open here, on first use, so there is no reset job.
CREATE FUNCTION quota.open_slots(p_slots quota.counters[]) RETURNS quota.counters[]
LANGUAGE plpgsql AS $$
DECLARE
    v_slot quota.counters;
BEGIN
    FOR i IN 1 .. cardinality(p_slots) LOOP
        CONTINUE WHEN p_slots[i].id IS NOT NULL;
        v_slot := p_slots[i];
        SELECT coalesce(max(id), 0) + 1 INTO v_slot.id FROM quota.counters WHERE account = v_slot.account;
        INSERT INTO quota.counters VALUES (v_slot.*);
        p_slots[i] := v_slot;
    END LOOP;
    RETURN p_slots;
END $$;
