-- Ends the plans that ran out by p_until, each dated at its own end, however late we notice.
CREATE FUNCTION quota.lapse_plans(p_account quota.accounts, p_until timestamptz) RETURNS quota.accounts
LANGUAGE plpgsql AS $$
BEGIN
    WHILE p_account.plan_due_at <= p_until LOOP
        p_account := quota.choose_plan(p_account, p_account.plan_due_at, 'expiry', NULL);
    END LOOP;
    RETURN p_account;
END $$;
