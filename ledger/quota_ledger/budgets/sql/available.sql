-- The most that the slots could give: what the payers have together, within the tightest cap.
-- NULL if unlimited. Pure.
CREATE FUNCTION quota.available(p_slots quota.counters[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_max_amount CONSTANT bigint := 9007199254740991;
    v_slot quota.counters;
    v_payable bigint := 0;
    v_permitted bigint;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        IF v_slot.kind <= 'overage' THEN
            v_payable := v_payable + quota.room(v_slot);
            IF v_payable > c_max_amount THEN v_payable := c_max_amount; END IF;
        ELSIF v_slot.kind <> 'concurrency' THEN
            v_permitted := least(v_permitted, quota.room(v_slot));
        END IF;
    END LOOP;
    RETURN least(v_payable, v_permitted);
END $$;
