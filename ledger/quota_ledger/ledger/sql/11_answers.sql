-- What calls are told. An answer is an object, and its readers ignore the fields that they do not know.
-- A refusal is an answer too, because RAISE would abort the other calls of the batch.

CREATE FUNCTION quota.refusal(p_code text, p_detail text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT json_build_object('refused', p_code, 'detail', p_detail)
$$;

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

CREATE FUNCTION quota.not_in_plan(p_account quota.account, p_resource text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('not_in_plan', format(
        'Account %L (%s) has no budget for %s.',
        p_account.account, coalesce('plan ' || p_account.plan, 'no plan'), p_resource))
$$;

CREATE FUNCTION quota.suspended(p_account quota.account) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('account_suspended', format('Account %L is suspended.', p_account.account))
$$;

CREATE FUNCTION quota.unknown_account(p_account text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_account', format('There is no account %L.', p_account))
$$;

CREATE FUNCTION quota.unknown_reservation(p_id text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_reservation', format('The account has no reservation %L.', p_id))
$$;

CREATE FUNCTION quota.unknown_resource(p_resource text, p_field text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal('unknown_resource', format('%s: the policy has no resource %L', p_field, p_resource))
$$;

CREATE FUNCTION quota.is_stock(p_resource text, p_field text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT quota.refusal(
        'invalid_request', format('%s: %L is stock, which is not spent; set its items instead', p_field, p_resource))
$$;

-- Refuses all but a resource that can be spent.
CREATE FUNCTION quota.refuse_resource(p_resource text, p_field text) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_stock boolean := (SELECT stock FROM quota.resources WHERE name = p_resource AND NOT retired);
BEGIN
    RETURN CASE WHEN v_stock IS NULL THEN quota.unknown_resource(p_resource, p_field)
        WHEN v_stock THEN quota.is_stock(p_resource, p_field) END;
END $$;

CREATE FUNCTION quota.refuse_tags(p_account quota.account, p_tags jsonb, p_field text DEFAULT 'tags') RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_undeclared jsonb := p_tags
        - coalesce((SELECT tags FROM quota.policies WHERE version = p_account.policy_version), '{}');
BEGIN
    IF v_undeclared = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT quota.refusal('invalid_request', format('%s: the policy''s `tags` do not declare %L', p_field, name))
              FROM jsonb_object_keys(v_undeclared) name LIMIT 1);
END $$;

-- Refuses a cap that no call could ever meet. p_place is what its fields' names start with.
CREATE FUNCTION quota.refuse_cap(p_account quota.account, p_tag text, p_value text, p_place text) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_tag NOT IN ('account', 'member', 'rate') THEN
        RETURN quota.refuse_tags(p_account, jsonb_build_object(p_tag, p_value), p_place || 'by');
    END IF;
    RETURN CASE WHEN p_tag = 'rate' THEN quota.refuse_rate_name(nullif(p_value, ''), p_place || 'value') END;
END $$;

-- Refuses a rate that no resource has. A call's rate labels its further resources too, so any one's will do.
CREATE FUNCTION quota.refuse_rate_name(p_rate text, p_field text) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_rate IS NULL OR EXISTS (SELECT FROM quota.rates WHERE name = p_rate AND until_version IS NULL) THEN
        RETURN NULL;
    END IF;
    RETURN quota.refusal('unknown_rate', format('%s: the policy has no rate %L', p_field, p_rate));
END $$;

-- A debit that does not fit the slots in hand, with the figures that its reader explains it from.
CREATE FUNCTION quota.shortfall(
    p_code text, p_work quota.work, p_account quota.account, p_amount bigint, p_now timestamptz
)
RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'refused', p_code, 'plan', p_account.plan, 'now', p_now,
        'terms_end_at',
        CASE WHEN p_account.total_addons IS NULL THEN p_account.plan_expires_at ELSE p_account.plan_due_at END,
        'shortfalls', json_build_array(quota.asked(p_work, p_account, p_amount, p_now)))
$$;

CREATE FUNCTION quota.asked(p_work quota.work, p_account quota.account, p_amount bigint, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_slots quota.slot[] := p_work.slots;
BEGIN
    IF (p_work.budget).has_folded_grants THEN
        -- How long to wait depends on which of them outlast each reset.
        v_slots := ARRAY(SELECT slot FROM unnest(v_slots) slot WHERE is_folded IS NULL) || quota.folded_grants(
            p_account.account, p_work.resource, quota.rolls_over(p_work.budget),
            ARRAY(SELECT counter FROM unnest(v_slots) WHERE kind = 'grant' AND is_folded IS NULL),
            ARRAY(SELECT DISTINCT ends_at FROM unnest(v_slots)
                WHERE kind <> 'grant' AND ends_at < 'infinity' ORDER BY 1), p_now);
    END IF;
    RETURN json_build_object(
        'resource', p_work.resource, 'amount', p_amount, 'available', quota.available(p_work.slots),
        'is_stock', ((p_work.budget).resource).stock, 'slots', v_slots);
END $$;

-- A call with several resources is told which one refused it.
CREATE FUNCTION quota.naming(p_refusal json, p_resource text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT (p_refusal::jsonb || jsonb_build_object('resource', p_resource))::json
$$;

-- The refusal log needs the time and the plan, which a shortfall has already.
CREATE FUNCTION quota.dated(p_refusal json, p_plan text, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_refusal -> 'now' IS NOT NULL THEN
        RETURN p_refusal;
    END IF;
    RETURN p_refusal::jsonb || jsonb_build_object('plan', p_plan, 'now', p_now);
END $$;

-- Of two resources' refusals, either of which may be NULL, the one to give. What no wait would mend comes first.
CREATE FUNCTION quota.worse(p_first json, p_second json) RETURNS json
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_first -> 'shortfalls' IS NULL THEN coalesce(p_first, p_second)
        ELSE coalesce(p_second, p_first) END
$$;

-- For limit headers: the size of the payers together, and when the first of them starts afresh.
CREATE FUNCTION quota.headline(p_slots quota.slot[], p_plan text) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_slot quota.slot;
    v_limit numeric := 0;
    v_resets_at timestamptz;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        CONTINUE WHEN NOT quota.pays(v_slot.kind) OR v_slot.size = 0;
        v_limit := v_limit + v_slot.size - v_slot.revoked;
        IF v_slot.kind <> 'grant' THEN
            v_resets_at := least(v_resets_at, nullif(v_slot.ends_at, 'infinity'));
        END IF;
    END LOOP;
    RETURN json_build_object(
        'plan', p_plan, 'resets_at', v_resets_at,
        'limit', CASE WHEN v_limit IS NOT NULL THEN least(v_limit, quota.max_amount()) END);
END $$;

-- A reservation as callers see it, with what its main line's slots have left.
CREATE FUNCTION quota.reservation_json(
    p_reservation quota.reservations, p_slots quota.slot[], p_account quota.account, p_call jsonb, p_replayed boolean,
    OUT answer json
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_available bigint := CASE WHEN p_reservation.resource IS NULL THEN 0 ELSE quota.available(p_slots) END;
BEGIN
    answer := json_build_object(
        'id', p_reservation.id, 'member', p_reservation.member, 'resource', p_reservation.resource,
        'state', p_reservation.state, 'reserved', p_reservation.reserved, 'committed', p_reservation.committed,
        'refunded', p_reservation.refunded, 'uncovered', p_reservation.uncovered, 'available', v_available,
        'created_at', p_reservation.created_at, 'expires_at', p_reservation.expires_at,
        'metadata', coalesce(p_reservation.metadata, '{}'), 'replayed', p_replayed);
    -- The rest is absent where it has nothing to say, which is nearly always.
    IF num_nonnulls(p_reservation.rate, p_reservation.reported_rate, p_reservation.tags, p_reservation.also,
                    p_reservation.used_so_far, p_call -> 'with_headline') > 0 THEN
        answer := answer::jsonb || jsonb_strip_nulls(jsonb_build_object(
            'rate', coalesce(p_reservation.reported_rate, p_reservation.rate),
            'usage', coalesce(p_reservation.reported_usage, p_reservation.usage),
            'tags', p_reservation.tags,
            'used_so_far', CASE WHEN p_reservation.state IN ('held', 'expired') THEN p_reservation.used_so_far END,
            'also', CASE WHEN p_reservation.also IS NOT NULL THEN quota.also(p_reservation) END,
            'headline', CASE WHEN p_call ? 'with_headline'
                THEN quota.headline(coalesce(p_slots, '{}'), p_account.plan) END));
    END IF;
END $$;

-- Everything that applies to a resource and labels. Of the spent grants, it has the newest.
CREATE FUNCTION quota.balance_json(
    p_account quota.account, p_resource text, p_labels jsonb, p_replayed boolean, p_now timestamptz
)
RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_spent_grants_shown CONSTANT integer := 100;
    v_work quota.work := quota.focus(NULL, p_account, p_resource, p_labels, p_now);
BEGIN
    RETURN json_build_object(
        'account', p_account.account, 'resource', p_resource, 'plan', p_account.plan, 'replayed', p_replayed,
        'available', quota.available(v_work.slots), 'is_stock', ((v_work.budget).resource).stock,
        'slots', ARRAY(SELECT slot FROM unnest(v_work.slots) slot WHERE kind <> 'grant'),
        'grants', ARRAY(
            SELECT quota.grant_figures(counter, p_now)
              FROM (SELECT c AS counter, used + revoked >= size AS is_spent,
                           row_number() OVER (PARTITION BY used + revoked >= size ORDER BY id DESC) AS newest
                      FROM quota.grants_in_force(
                          p_account.account, p_resource, quota.rolls_over(v_work.budget), p_now) c) ranked
             WHERE NOT is_spent OR newest <= c_spent_grants_shown
             ORDER BY quota.priority((counter).priority), (counter).ends_at, (counter).id));
END $$;

-- A grant as callers see it. `revoked` counts only the unspent units that were taken back.
CREATE FUNCTION quota.grant_figures(p_grant quota.counters, p_now timestamptz) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'id', p_grant.grant_id, 'amount', p_grant.size, 'used', p_grant.used, 'held', p_grant.held,
        'revoked', least(p_grant.revoked, p_grant.size - p_grant.used - p_grant.held),
        'remaining', CASE WHEN p_grant.ends_at > p_now
            THEN greatest(p_grant.size - p_grant.revoked - p_grant.used - p_grant.held, 0) ELSE 0 END,
        'expires_at', nullif(p_grant.ends_at, 'infinity'), 'priority', p_grant.priority,
        'source', CASE WHEN p_grant.is_rollover THEN 'rollover' END)
$$;

CREATE FUNCTION quota.grant_json(p_account text, p_id text, p_replayed boolean, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_grant quota.grants;
    v_counter quota.counters;
BEGIN
    SELECT * INTO v_grant FROM quota.grants WHERE account = p_account AND id = p_id;
    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account AND id = v_grant.counter;
    RETURN quota.grant_figures(v_counter, p_now) || jsonb_build_object(
        'account', p_account, 'resource', v_counter.resource, 'reason', v_grant.reason,
        'created_at', v_grant.created_at, 'replayed', p_replayed);
END $$;
