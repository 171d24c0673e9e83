-- Whether quota.catch_up has anything to do.
CREATE FUNCTION quota.is_behind(p_account quota.accounts, p_policy_version integer, p_now timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(p_account.holds_due_at, p_account.plan_due_at) <= p_now OR p_account.policy_version <> p_policy_version
$$;
