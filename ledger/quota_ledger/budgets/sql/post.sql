-- Appends one account's entries to the journal and makes their moves: the only writer of `used` and
-- `held`. Each counter is written once, however many entries move it. A debit must fit the size that
-- its slot has in p_slots, and stamps that size for the CHECK; other moves leave the size alone.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.post(p_entries quota.journal[], p_slots quota.counters[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal;
    v_move bigint[];
    v_ids bigint[] := '{}';  -- the counters that move, and at the same positions their totals
    v_all_used bigint[];
    v_all_held bigint[];
    v_at integer;
    v_id bigint;
    v_used bigint;
    v_held bigint;
    v_debits boolean;
    v_slot quota.counters;
    v_counter quota.counters;
BEGIN
    PERFORM quota.append(p_entries);
    FOREACH v_entry IN ARRAY p_entries LOOP
        CONTINUE WHEN v_entry.moves = '{}';
        FOREACH v_move SLICE 1 IN ARRAY v_entry.moves LOOP
            v_at := coalesce(array_position(v_ids, v_move[1]), cardinality(v_ids) + 1);
            v_ids[v_at] := v_move[1];
            v_all_used[v_at] := coalesce(v_all_used[v_at], 0) + v_move[2];
            v_all_held[v_at] := coalesce(v_all_held[v_at], 0) + v_move[3];
        END LOOP;
    END LOOP;

    FOR i IN 1 .. cardinality(v_ids) LOOP
        v_id := v_ids[i];
        v_used := v_all_used[i];
        v_held := v_all_held[i];
        v_debits := v_used + v_held > 0;
        FOREACH v_slot IN ARRAY p_slots LOOP
            EXIT WHEN v_slot.id = v_id;
        END LOOP;
        UPDATE quota.counters
           SET used = used + v_used, held = held + v_held,
               size = CASE WHEN v_debits THEN v_slot.size ELSE size END
         WHERE account = v_entry.account AND id = v_id
           AND (NOT v_debits OR v_slot.size IS NULL OR used + held + revoked + v_used + v_held <= v_slot.size)
        RETURNING * INTO v_counter;
        IF NOT FOUND THEN
            RAISE 'counter % is missing, or changed under its account''s lock', v_id;
        END IF;
        IF v_counter.kind = 'allowance' AND v_used > 0
            AND v_counter.used::numeric * 100 >= nullif(v_counter.size, 0) * (v_counter.alerted_percent + 1) THEN
            PERFORM quota.alert(v_counter, v_entry.at);
        END IF;
    END LOOP;
END $$;
