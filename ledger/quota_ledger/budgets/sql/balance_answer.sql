CREATE FUNCTION quota.balance_answer(
    p_account quota.accounts, p_resource text, p_member text, p_replayed boolean, p_now timestamptz
) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_slots quota.counters[] := quota.slots(p_account, p_resource, p_member, p_now, p_with_spent => true);
BEGIN
    RETURN json_build_object(
        'account', p_account.account, 'resource', p_resource, 'plan', p_account.plan,
        'available', quota.available(v_slots), 'slots', v_slots, 'replayed', p_replayed);
END $$;
