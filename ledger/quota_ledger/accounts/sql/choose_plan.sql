-- Derives the plan in force at p_at from its sources. Every change of plan is made here.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.choose_plan(p_account quota.accounts, p_at timestamptz, p_cause text, p_api_key text)
RETURNS quota.accounts
LANGUAGE plpgsql AS $$
DECLARE
    v_settings quota.settings;
    v_best quota.plan_sources;
    v_due_at timestamptz;
    v_account quota.accounts;
BEGIN
    SELECT * INTO v_settings FROM quota.settings;
    SELECT s.* INTO v_best
      FROM quota.plan_sources s JOIN quota.plans p ON p.name = s.plan
     WHERE s.account = p_account.account AND (s.ends_at IS NULL OR s.ends_at > p_at)
     ORDER BY p.rank DESC, p.retired, s.plan, s.ends_at DESC NULLS FIRST
     LIMIT 1;
    SELECT min(ends_at) INTO v_due_at FROM quota.plan_sources WHERE account = p_account.account AND ends_at > p_at;

    UPDATE quota.accounts
       SET plan = coalesce(v_best.plan, v_settings.default_plan), plan_expires_at = v_best.ends_at,
           plan_due_at = v_due_at, policy_version = v_settings.policy_version
     WHERE account = p_account.account
    RETURNING * INTO v_account;

    IF v_account.plan IS DISTINCT FROM p_account.plan THEN
        INSERT INTO quota.plan_changes (account, at, previous_plan, plan, cause, api_key)
        VALUES (p_account.account, p_at, p_account.plan, v_account.plan, p_cause, p_api_key);
        PERFORM quota.emit(p_account.account, 'plan.changed', jsonb_build_object(
            'plan', v_account.plan, 'previous_plan', p_account.plan,
            'plan_expires_at', v_account.plan_expires_at, 'cause', p_cause), p_at);
    END IF;
    RETURN v_account;
END $$;
