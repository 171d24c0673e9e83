-- What the account's plan and overrides say about a resource, in the order of spending.
CREATE FUNCTION quota.terms(p_account quota.accounts, p_resource text) RETURNS quota.term[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_budget quota.budgets;
    v_terms quota.term[] := ARRAY[('grant', NULL, NULL)::quota.term];
BEGIN
    SELECT * INTO v_budget FROM quota.budgets WHERE plan = p_account.plan AND resource = p_resource;
    IF p_account.overrides ? p_resource THEN
        IF NOT FOUND THEN
            v_budget := ROW(p_account.plan, p_resource, 0, 'month', 0, NULL, '{}');
        END IF;
        v_budget := jsonb_populate_record(v_budget, p_account.overrides -> p_resource);
    END IF;

    IF v_budget.per IS NOT NULL THEN
        v_terms := ('allowance', v_budget.per, v_budget.allowance)::quota.term || v_terms;
    END IF;
    IF v_budget.overage > 0 THEN
        v_terms := v_terms || ('overage', v_budget.per, v_budget.overage)::quota.term;
    END IF;
    -- Holds are counted even when unlimited, so that a limit set later knows about them.
    RETURN v_terms || v_budget.caps || ('concurrency', 'lifetime', v_budget.concurrency)::quota.term;
END $$;
