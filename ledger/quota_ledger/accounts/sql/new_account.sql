-- An account as it opens. Pure: the caller decides whether to store it.
CREATE FUNCTION quota.new_account(p_account text, p_settings quota.settings, p_now timestamptz)
RETURNS quota.accounts
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_account quota.accounts;
BEGIN
    v_account.account := p_account;
    v_account.plan := p_settings.default_plan;
    v_account.policy_version := p_settings.policy_version;
    v_account.billing_anchor := p_now;
    v_account.created_at := p_now;
    v_account.suspended := false;
    v_account.overrides := '{}';
    RETURN v_account;
END $$;
