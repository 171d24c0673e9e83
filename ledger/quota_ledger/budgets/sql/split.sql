-- Spreads a reservation's units p_from to p_to over open slots that have room for them: payers take
-- turns, and each cap carries them all. A `reserve` entry holds them; any other uses them.
-- Pure: returns the slots as they would stand, the entry with its moves and bill, and the new parts.
CREATE FUNCTION quota.split(
    INOUT slots quota.counters[], INOUT entry quota.journal, p_from bigint, p_to bigint, OUT parts bigint[]
)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_holds boolean := entry.kind = 'reserve';
    v_paid_to bigint := p_from;
    v_slot quota.counters;
    v_from bigint;
    v_units bigint;
BEGIN
    parts := '{}';
    FOR i IN 1 .. cardinality(slots) LOOP
        v_slot := slots[i];
        IF v_slot.kind <= 'overage' THEN
            v_from := v_paid_to;
            v_units := least(p_to - v_paid_to, quota.room(v_slot));
            v_paid_to := v_paid_to + v_units;
        ELSE
            v_from := p_from;
            v_units := CASE WHEN v_slot.kind = 'concurrency' THEN v_holds::integer ELSE p_to - p_from END;
        END IF;
        CONTINUE WHEN v_units = 0;

        parts := parts || ARRAY[[v_slot.id, v_from, v_from + v_units]];
        IF v_holds THEN
            v_slot.held := v_slot.held + v_units;
            entry.moves := entry.moves || ARRAY[[v_slot.id, 0, v_units]];
        ELSE
            v_slot.used := v_slot.used + v_units;
            entry.moves := entry.moves || ARRAY[[v_slot.id, v_units, 0]];
            entry := quota.bill(entry, v_slot.kind, v_units);
        END IF;
        slots[i] := v_slot;
    END LOOP;
END $$;
