-- The refusals that more than one call can give.

CREATE FUNCTION quota.conflict(p_key text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('idempotency_conflict', format('The key %L was already used for a different request.', p_key))
$$;

CREATE FUNCTION quota.closed(p_reservation quota.reservations) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('reservation_closed', format('Reservation %L is already %s.', p_reservation.id, CASE
        WHEN p_reservation.refunded > 0
            THEN format('committed at %s, with %s refunded', p_reservation.committed, p_reservation.refunded)
        WHEN p_reservation.state = 'committed' THEN format('committed at %s', p_reservation.committed)
        ELSE p_reservation.state::text END))
$$;

CREATE FUNCTION quota.not_in_plan(p_account quota.accounts, p_resource text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('not_in_plan', format(
        'Account %L (%s) has no budget for %s.',
        p_account.account, coalesce('plan ' || p_account.plan, 'no plan'), p_resource))
$$;

CREATE FUNCTION quota.unknown_account(p_account text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_account', format('There is no account %L.', p_account))
$$;

CREATE FUNCTION quota.unknown_resource(p_resource text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_resource', format('resource: the policy has no resource %L', p_resource))
$$;

CREATE FUNCTION quota.unknown_reservation(p_id text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_reservation', format('The account has no reservation %L.', p_id))
$$;
