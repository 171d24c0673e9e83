-- Ends a held reservation, or corrects an expired one, at the cost that was reported.
CREATE FUNCTION quota.close(
    p_account quota.accounts, p_reservation quota.reservations, p_kind quota.entry_kind, p_cost bigint,
    p_call jsonb, p_at timestamptz
) RETURNS quota.reservations
LANGUAGE plpgsql AS $$
DECLARE
    v_closed quota.reservations := p_reservation;
    v_entry quota.journal := quota.new_entry(p_account.account, p_kind, p_call, p_at);
BEGIN
    v_closed.state := CASE p_kind WHEN 'commit' THEN 'committed' WHEN 'release' THEN 'released' ELSE 'expired' END;
    v_closed.committed := p_cost;
    v_closed.uncovered := 0;
    IF p_call ? 'metadata' THEN
        v_closed.metadata := coalesce(p_reservation.metadata, '{}') || (p_call -> 'metadata');
    END IF;
    v_entry.amount := p_cost;
    RETURN quota.reprice(p_account, p_reservation, v_closed, v_entry);
END $$;
