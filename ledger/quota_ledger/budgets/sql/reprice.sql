-- Moves the counters from what reservation p_old holds or is charged to what p_new should be charged,
-- and stores p_new. Commit, release, expiry and refund all come to this.
-- What is kept stays where it came from, and the rest goes back there. Only an excess touches the
-- present: as far as it fits, with the remainder recorded as uncovered.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.reprice(
    p_account quota.accounts, p_old quota.reservations, p_new quota.reservations, p_entry quota.journal
) RETURNS quota.reservations
LANGUAGE plpgsql AS $$
DECLARE
    v_was_held boolean := p_old.state = 'held';
    v_covered bigint := CASE WHEN v_was_held THEN p_old.reserved
        ELSE p_old.committed - p_old.uncovered - p_old.refunded END;
    v_cost bigint := p_new.committed - p_new.uncovered - p_new.refunded;
    v_old_parts bigint[] := quota.unpack(p_old.parts);
    v_parts bigint[] := '{}';
    v_moves bigint[] := '{}';
    v_counter quota.counters;
    v_had bigint;
    v_kept bigint;
    v_slots quota.counters[] := '{}';
    v_fits bigint;
    v_split record;
BEGIN
    FOR i IN 1 .. cardinality(v_old_parts) / 3 LOOP
        SELECT * INTO STRICT v_counter FROM quota.counters WHERE account = p_old.account AND id = v_old_parts[i][1];
        v_had := v_old_parts[i][3] - v_old_parts[i][2];
        v_kept := CASE WHEN v_counter.kind = 'concurrency' THEN 0
            ELSE least(v_had, greatest(v_cost - v_old_parts[i][2], 0)) END;
        IF v_kept > 0 THEN
            v_parts := v_parts || ARRAY[[v_counter.id, v_old_parts[i][2], v_old_parts[i][2] + v_kept]];
        END IF;
        IF v_was_held THEN
            v_moves := v_moves || ARRAY[[v_counter.id, v_kept, -v_had]];
            p_entry := quota.bill(p_entry, v_counter.kind, v_kept);
        ELSIF v_kept < v_had THEN
            -- An adjustment may have taken these units off the counter already; the bill still drops.
            FOR j IN 1 .. cardinality(v_moves) / 3 LOOP
                v_counter.used := v_counter.used + CASE WHEN v_moves[j][1] = v_counter.id THEN v_moves[j][2] ELSE 0 END;
            END LOOP;
            v_moves := v_moves || ARRAY[[v_counter.id, greatest(v_kept - v_had, -v_counter.used), 0]];
            p_entry := quota.bill(p_entry, v_counter.kind, v_kept - v_had);
        END IF;
    END LOOP;
    p_entry.moves := v_moves;

    IF v_cost > v_covered THEN
        v_slots := quota.slots(p_account, p_old.resource, p_old.member, p_entry.at);
        v_fits := least(v_cost - v_covered, quota.available(v_slots));
        p_new.uncovered := v_cost - v_covered - v_fits;
        IF v_fits > 0 THEN
            v_slots := quota.open_slots(v_slots);
            v_split := quota.split(v_slots, p_entry, v_covered, v_covered + v_fits);
            p_entry := v_split.entry;
            v_parts := v_parts || v_split.parts;
        END IF;
    END IF;

    p_entry.resource := p_old.resource;
    p_entry.member := p_old.member;
    p_entry.reservation := p_old.id;
    p_entry.uncovered := p_new.uncovered - p_old.uncovered;
    PERFORM quota.post(ARRAY[p_entry], v_slots);

    p_new.parts := quota.pack(v_parts);
    UPDATE quota.reservations
       SET state = p_new.state, committed = p_new.committed, refunded = p_new.refunded,
           uncovered = p_new.uncovered, parts = p_new.parts, metadata = p_new.metadata, changed_at = p_entry.at
     WHERE account = p_old.account AND id = p_old.id;
    RETURN p_new;
END $$;
