-- Commits, releases or extends a reservation. Neither plan nor suspension can refuse these.
-- Retry: safe; a repeat answers with the reservation as it stands. Locks: the caller holds the account.
CREATE FUNCTION quota.settle(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_op text := p_call ->> 'op';
    v_id text := p_call ->> 'id';
    v_reservation quota.reservations;
    v_cost bigint;
    v_replayed boolean := false;
BEGIN
    SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_id;
    v_cost := CASE v_op WHEN 'commit' THEN coalesce((p_call ->> 'amount')::bigint, v_reservation.reserved) ELSE 0 END;

    IF NOT FOUND AND v_op = 'release' THEN
        -- The reserve may still be on its way. With the id taken, it cannot land.
        INSERT INTO quota.reservations (account, id, state, created_at, reserved, committed, refunded, uncovered)
        VALUES (p_account.account, v_id, 'released', p_now, 0, 0, 0, 0)
        RETURNING * INTO v_reservation;
    ELSIF NOT FOUND THEN
        RETURN quota.unknown_reservation(v_id);
    ELSIF v_op = 'extend' AND v_reservation.state = 'held' THEN
        v_reservation.expires_at := p_now + (p_call ->> 'hold_seconds')::integer * interval '1 second';
        v_reservation.used_so_far := coalesce((p_call ->> 'used')::bigint, v_reservation.used_so_far);
        UPDATE quota.reservations SET expires_at = v_reservation.expires_at, used_so_far = v_reservation.used_so_far
         WHERE account = p_account.account AND id = v_id;
        PERFORM quota.watch_hold(p_account.account, v_reservation.expires_at);
    ELSIF v_op <> 'extend' AND v_reservation.state IN ('held', 'expired') THEN
        v_reservation := quota.close(p_account, v_reservation, v_op::quota.entry_kind, v_cost, p_call, p_now);
    ELSIF v_op = 'commit' AND v_reservation.state = 'committed' AND v_reservation.committed = v_cost
       OR v_op = 'release' AND v_reservation.state = 'released' THEN
        v_replayed := true;
    ELSE
        RETURN quota.closed(v_reservation);
    END IF;
    RETURN quota.reservation_answer(p_account, v_reservation, v_replayed, p_now);
END $$;
