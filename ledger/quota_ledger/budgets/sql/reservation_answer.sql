-- A reservation as callers see it, with what its budget has left.
CREATE FUNCTION quota.reservation_answer(
    p_account quota.accounts, p_reservation quota.reservations, p_replayed boolean, p_now timestamptz,
    p_slots quota.counters[] DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_slots IS NULL THEN
        p_slots := quota.slots(p_account, p_reservation.resource, p_reservation.member, p_now);
    END IF;
    -- An array, because this is the answer to nearly every call, and names double its cost.
    RETURN json_build_array(
        p_reservation.id, p_reservation.member, p_reservation.resource, p_reservation.state, p_reservation.reserved,
        p_reservation.committed, p_reservation.refunded, p_reservation.uncovered, quota.available(p_slots),
        p_reservation.created_at, p_reservation.expires_at, coalesce(p_reservation.metadata, '{}'), p_replayed,
        p_account.plan, p_slots[1].size, nullif(p_slots[1].ends_at, 'infinity'));
END $$;
