-- Ends the running billing month at a new anchor that falls inside it. Any other anchor waits for
-- the month to end, so that moving it back and forth mints nothing.
CREATE FUNCTION quota.end_billing_month(p_account text, p_anchor timestamptz, p_now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE quota.counters SET ends_at = p_anchor
     WHERE account = p_account AND per = 'billing_month'
       AND starts_at <= p_now AND p_now < ends_at AND starts_at < p_anchor AND p_anchor < ends_at;
END $$;
