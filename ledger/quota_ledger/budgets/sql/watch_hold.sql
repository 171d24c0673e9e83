-- Makes sure that the account is looked at again when a hold expires.
CREATE FUNCTION quota.watch_hold(p_account text, p_expires_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE quota.accounts SET holds_due_at = p_expires_at
     WHERE account = p_account AND (holds_due_at IS NULL OR holds_due_at > p_expires_at);
END $$;
