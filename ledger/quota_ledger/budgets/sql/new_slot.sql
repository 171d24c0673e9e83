-- The empty counter that a term would open at p_now. Its period stops short of its neighbours',
-- so a new time zone or anchor never makes two overlap.
CREATE FUNCTION quota.new_slot(
    p_account quota.accounts, p_resource text, p_member text, p_term quota.term, p_now timestamptz
) RETURNS quota.counters
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_zone text := coalesce(p_account.timezone, (SELECT timezone FROM quota.settings));
    v_period record := quota.period(p_term.per, v_zone, p_account.billing_anchor, p_now);
    v_slot quota.counters := ROW(
        p_account.account, NULL, p_resource, p_term.kind, p_term.per, NULL, p_member, NULL, NULL,
        p_term.size, 0, 0, 0, 0);
BEGIN
    SELECT greatest(v_period.starts_at, max(ends_at) FILTER (WHERE ends_at <= p_now)),
           least(v_period.ends_at, min(starts_at) FILTER (WHERE starts_at > p_now))
      INTO v_slot.starts_at, v_slot.ends_at
      FROM quota.counters
     WHERE account = p_account.account AND resource = p_resource AND member = p_member
       AND ends_at > v_period.starts_at AND kind = p_term.kind AND per = p_term.per;
    RETURN v_slot;
END $$;
