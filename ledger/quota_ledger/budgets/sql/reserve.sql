-- Answers the reserves and charges from index p_first of p_calls on, for as long as they share a
-- resource and member. They are decided in order against slots in memory and posted together, so a
-- hot counter is read and written once per batch. A lone call is a batch of one.
-- Retry: safe; the id is the key, and is claimed with the debit. Locks: the caller holds the account.
CREATE FUNCTION quota.reserve(p_account quota.accounts, p_calls jsonb, p_first integer, p_now timestamptz)
RETURNS json[]
LANGUAGE plpgsql AS $$
DECLARE
    v_name text := p_calls -> p_first ->> 'resource';
    v_member text := p_calls -> p_first ->> 'member';
    v_slots quota.counters[] := quota.slots(p_account, v_name, v_member, p_now);
    v_resource quota.resources;
    v_call jsonb;
    v_entry quota.journal;
    v_entries quota.journal[] := '{}';
    v_reservation quota.reservations;
    v_split record;
    v_due_at timestamptz;
    v_answer json;
    v_answers json[] := '{}';
BEGIN
    SELECT * INTO v_resource FROM quota.resources WHERE name = v_name AND NOT retired;
    FOR i IN p_first .. jsonb_array_length(p_calls) - 1 LOOP
        v_call := p_calls -> i;
        EXIT WHEN v_call ->> 'op' NOT IN ('reserve', 'charge')
            OR v_call ->> 'resource' <> v_name OR v_call ->> 'member' IS DISTINCT FROM v_member;
        v_entry := quota.new_entry(p_account.account, (v_call ->> 'op')::quota.entry_kind, v_call, p_now);

        SELECT * INTO v_reservation FROM quota.reservations
         WHERE account = p_account.account AND id = v_entry.reservation;
        IF NOT FOUND THEN
            v_answer := quota.refuse_debit(p_account, v_resource, v_slots, v_entry);
        ELSIF v_reservation.fingerprint <> (v_call ->> 'fingerprint')::bigint THEN
            v_answer := quota.conflict(v_reservation.id);
        ELSIF v_reservation.state IN ('released', 'expired')
            OR v_reservation.refunded > 0
               AND v_reservation.refunded = v_reservation.committed - v_reservation.uncovered THEN
            v_answer := quota.closed(v_reservation);  -- success would say that the work is paid for
        ELSE
            v_answer := quota.reservation_answer(p_account, v_reservation, true, p_now, v_slots);
        END IF;

        IF v_answer IS NULL THEN
            IF cardinality(v_entries) = 0 THEN
                v_slots := quota.open_slots(v_slots);
            END IF;
            v_split := quota.split(v_slots, v_entry, 0, v_entry.amount);
            v_slots := v_split.slots;
            v_entry := v_split.entry;
            v_entries := v_entries || v_entry;

            v_reservation := ROW(
                p_now, NULL, NULL, NULL, v_call ->> 'fingerprint', 'committed', v_entry.amount, v_entry.amount, 0, 0,
                p_account.account, v_entry.reservation, v_name, v_member, quota.pack(v_split.parts),
                v_call -> 'metadata');
            IF v_entry.kind = 'reserve' THEN
                v_reservation.state := 'held';
                v_reservation.committed := 0;
                v_reservation.expires_at := p_now
                    + coalesce((v_call ->> 'hold_seconds')::integer, v_resource.hold_seconds) * interval '1 second';
                v_due_at := least(v_due_at, v_reservation.expires_at);
            END IF;
            INSERT INTO quota.reservations VALUES (v_reservation.*);
            v_answer := quota.reservation_answer(p_account, v_reservation, false, p_now, v_slots);
        END IF;
        v_answers := v_answers || v_answer;
    END LOOP;

    PERFORM quota.post(v_entries, v_slots);
    IF v_due_at < coalesce(p_account.holds_due_at, 'infinity') THEN
        PERFORM quota.watch_hold(p_account.account, v_due_at);
    END IF;
    RETURN v_answers;
END $$;
