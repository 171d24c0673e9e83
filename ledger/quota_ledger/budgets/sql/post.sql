-- Appends one account's entries to the journal and makes their moves: the only writer of `used` and
-- `held`. Each counter is written once, however many entries move it. A debit must fit the size that
-- its slot has in p_slots, and stamps that size for the CHECK; other moves leave the size alone.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.post(p_entries quota.entries[], p_slots quota.counters[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.entries;
    v_move bigint[];
    v_totals bigint[] := '{}';
    v_debits boolean;
    v_slot quota.counters;
    v_counter quota.counters;
BEGIN
    FOREACH v_entry IN ARRAY p_entries LOOP
        INSERT INTO quota.entries (
            at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
            member, reservation, key, reason, api_key, moves)
        VALUES (
            v_entry.at, v_entry.amount, v_entry.from_allowance, v_entry.from_grants, v_entry.from_overage,
            v_entry.uncovered, v_entry.kind, v_entry.account, v_entry.resource,
            v_entry.member, v_entry.reservation, v_entry.key, v_entry.reason, v_entry.api_key, v_entry.moves);
        CONTINUE WHEN v_entry.moves = '{}';
        FOREACH v_move SLICE 1 IN ARRAY v_entry.moves::bigint[] LOOP
            v_totals := quota.add_move(v_totals, v_move[1], v_move[2], v_move[3]);
        END LOOP;
    END LOOP;
    IF v_totals = '{}' THEN
        RETURN;
    END IF;

    FOREACH v_move SLICE 1 IN ARRAY v_totals LOOP
        v_debits := v_move[2] + v_move[3] > 0;
        FOREACH v_slot IN ARRAY p_slots LOOP
            EXIT WHEN v_slot.id = v_move[1];
        END LOOP;
        UPDATE quota.counters
           SET used = used + v_move[2], held = held + v_move[3],
               size = CASE WHEN v_debits THEN v_slot.size ELSE size END
         WHERE account = v_entry.account AND id = v_move[1]
           AND (NOT v_debits OR v_slot.size IS NULL OR used + held + revoked + v_move[2] + v_move[3] <= v_slot.size)
        RETURNING * INTO v_counter;
        IF NOT FOUND THEN
            RAISE 'counter % is missing, or changed under its account''s lock', v_move[1];
        END IF;
        IF v_counter.kind = 'allowance' AND v_move[2] > 0 AND v_counter.size > 0 THEN
            PERFORM quota.alert(v_counter, v_entry.at);
        END IF;
    END LOOP;
END $$;
