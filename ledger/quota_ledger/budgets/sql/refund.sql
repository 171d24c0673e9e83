-- Gives back part of what a reservation is charged or, with no amount, all of it in any state.
-- Retry: safe with the same key. Locks: the caller holds the account.
CREATE FUNCTION quota.refund(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, 'refund', p_call, p_now);
    v_fingerprint bigint := p_call ->> 'fingerprint';
    v_reservation quota.reservations;
    v_refunded quota.reservations;
    v_charged bigint;
    v_earlier bigint;
BEGIN
    SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_entry.reservation;
    IF NOT FOUND THEN
        RETURN quota.unknown_reservation(v_entry.reservation);
    END IF;
    SELECT fingerprint INTO v_earlier FROM quota.keys
     WHERE account = p_account.account AND kind = 'refund' AND key = v_entry.key;
    IF v_earlier = v_fingerprint THEN
        RETURN quota.reservation_answer(p_account, v_reservation, true, p_now);
    ELSIF FOUND THEN
        RETURN quota.conflict(v_entry.key);
    END IF;

    v_charged := v_reservation.committed - v_reservation.uncovered - v_reservation.refunded;
    IF v_reservation.state <> 'committed' AND v_entry.amount IS NOT NULL THEN
        RETURN quota.refusal('not_committed', format(
            'Reservation %L is %s, so it can only be refunded whole: leave out the amount.',
            v_reservation.id, v_reservation.state));
    ELSIF v_entry.amount > v_charged THEN
        RETURN quota.refusal('refund_exceeds_charge', format(
            'amount: %s is more than the %s that reservation %L is still charged',
            v_entry.amount, v_charged, v_reservation.id));
    END IF;

    INSERT INTO quota.keys VALUES (p_account.account, 'refund', v_entry.key, v_fingerprint, p_now);
    v_entry.amount := coalesce(v_entry.amount, v_charged);
    IF v_reservation.state IN ('held', 'expired') THEN
        v_reservation := quota.close(p_account, v_reservation, 'release', 0, p_call, p_now);
    ELSIF v_entry.amount > 0 THEN
        v_refunded := v_reservation;
        v_refunded.refunded := v_reservation.refunded + v_entry.amount;
        v_reservation := quota.reprice(p_account, v_reservation, v_refunded, v_entry);
    END IF;
    RETURN quota.reservation_answer(p_account, v_reservation, false, p_now);
END $$;
