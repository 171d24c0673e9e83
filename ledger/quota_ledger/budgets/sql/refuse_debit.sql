-- Why a new reserve or charge may not pass, or NULL if it may. Pure.
CREATE FUNCTION quota.refuse_debit(
    p_account quota.accounts, p_resource quota.resources, p_slots quota.counters[], p_entry quota.journal
) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_concurrency quota.counters := p_slots[cardinality(p_slots)];
BEGIN
    IF p_resource.name IS NULL THEN
        RETURN quota.unknown_resource(p_entry.resource);
    ELSIF p_entry.amount > p_resource.max_amount THEN
        RETURN quota.refusal('amount_too_large', format(
            'amount: %s is over the ceiling of %s %s for one reservation',
            p_entry.amount, p_resource.max_amount, p_resource.name));
    ELSIF p_account.suspended THEN
        RETURN quota.refusal('account_suspended', format('Account %L is suspended.', p_account.account));
    ELSIF p_slots[1].kind > 'overage' THEN
        RETURN quota.not_in_plan(p_account, p_resource.name);
    ELSIF p_entry.amount > quota.available(p_slots) THEN
        RETURN json_build_object(
            'refused', 'budget_exhausted', 'plan', p_account.plan, 'plan_expires_at', p_account.plan_expires_at,
            'slots', p_slots, 'now', p_entry.at, 'available', quota.available(p_slots));
    ELSIF p_entry.kind = 'reserve' AND quota.room(v_concurrency) = 0 THEN
        RETURN json_build_object(
            'refused', 'concurrency_exceeded', 'plan', p_account.plan, 'slots', ARRAY[v_concurrency]);
    END IF;
    RETURN NULL;
END $$;
