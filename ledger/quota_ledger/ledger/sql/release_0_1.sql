-- All that the ledger keeps for instances of release 0.1, so that they serve on through an upgrade. Their calls
-- run on the same engine, and only the answers are reshaped. Drop this file when 0.1 no longer has to run.

CREATE FUNCTION quota.unpack(p_packed text) RETURNS bigint[]
LANGUAGE sql STABLE AS $$
    SELECT coalesce('{{' || replace(p_packed, ' ', '},{') || '}}', '{}')::bigint[]
$$;

CREATE VIEW quota.journal AS
SELECT account, at, id, kind, resource, member, coalesce(reservation, reservation_uuid::text) AS reservation,
       key, amount,
       coalesce(from_allowance, 0) + coalesce(from_grants, 0) + coalesce(from_overage, 0) AS net,
       coalesce(from_allowance, 0) AS from_allowance, coalesce(from_grants, 0) AS from_grants,
       coalesce(from_overage, 0) AS from_overage, coalesce(uncovered, 0) AS uncovered,
       reason, api_key, quota.unpack(moves) AS moves
  FROM quota.entries;

CREATE VIEW quota.budgets AS
SELECT plan, resource, allowance, per FROM quota.terms WHERE version = (SELECT policy_version FROM quota.settings);

CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_answer json;
BEGIN
    IF (SELECT oldest_served_revision > '0001' FROM quota.settings FOR UPDATE) THEN
        RAISE operator_intervention USING MESSAGE = 'the policy in force needs a later release of quota-ledger';
    END IF;
    v_answer := quota.store_policy(p_policy, true);
    RETURN v_answer ->> 'version';
END $$;

CREATE FUNCTION quota.run(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
BEGIN
    RETURN quota.dispatch_for_0_1(v_settings, p_account, p_calls, p_wait_ms);
END $$;

CREATE FUNCTION quota.run_batch(p_batch jsonb) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
    v_answers json[] := '{}';
BEGIN
    IF v_settings.distributed THEN
        RETURN NULL;
    END IF;
    FOR i IN 0 .. jsonb_array_length(p_batch) - 1 LOOP
        v_answers := v_answers || quota.dispatch_for_0_1(v_settings, p_batch -> i ->> 0, p_batch -> i -> 1, 0);
    END LOOP;
    RETURN to_json(v_answers);
END $$;

CREATE FUNCTION quota.read(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_op text := p_calls -> 0 ->> 'op';
    v_answer json := quota.ask(p_account, p_calls, p_wait_ms) -> 0;
    v_refusal json := quota.refuse_0_1((SELECT ROW(s.*)::quota.settings FROM quota.settings s), p_account);
BEGIN
    IF v_answer IS NULL THEN
        RETURN NULL;
    ELSIF v_refusal IS NOT NULL AND v_op <> 'tier' THEN
        v_answer := v_refusal;
    ELSIF v_answer ->> 'refused' = 'account_erased' THEN
        v_answer := quota.answer_for_0_1(p_account, v_answer::jsonb);
    ELSIF json_typeof(v_answer) = 'array' THEN
        v_answer := to_json(ARRAY(
            SELECT quota.answer_for_0_1(p_account, item::jsonb) FROM json_array_elements(v_answer) item));
    END IF;
    RETURN json_build_array(v_answer);
END $$;

CREATE FUNCTION quota.dispatch_for_0_1(
    p_settings quota.settings, p_account text, p_calls jsonb, p_wait_ms integer
) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_refusal json;
    v_outcome record;
BEGIN
    IF NOT quota.lock(p_account, 'exclusive', p_wait_ms, p_settings.distributed) THEN
        RETURN NULL;
    END IF;
    v_refusal := quota.refuse_0_1(p_settings, p_account);
    -- Catching up is harmless, and refusing it would stop their jobs for the other accounts.
    IF v_refusal IS NOT NULL AND jsonb_path_exists(p_calls, '$[*] ? (@.op != "catch_up")') THEN
        RETURN (SELECT json_agg(v_refusal) FROM jsonb_array_elements(p_calls));
    END IF;
    v_outcome := quota.dispatch(p_settings, quota.start(p_settings, p_account), to_jsonb(ARRAY(
        SELECT call || '{"with_headline": true}' FROM jsonb_array_elements(p_calls) call)));
    PERFORM quota.store(v_outcome.writes, p_account);
    RETURN CASE WHEN v_outcome.answers IS NOT NULL THEN to_json(ARRAY(
        SELECT quota.answer_for_0_1(p_account, answer::jsonb) FROM json_array_elements(v_outcome.answers) answer)) END;
END $$;

-- Refuses where the policy or the account has something that 0.1 would misread, or show wrongly.
CREATE FUNCTION quota.refuse_0_1(p_settings quota.settings, p_account text) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_account quota.account;
BEGIN
    IF p_settings.oldest_served_revision > '0001' THEN
        RETURN quota.refusal(
            'unavailable', 'The policy uses keys that are too new for this release: upgrade quota-ledger.');
    END IF;
    v_account := quota.read_account(p_account, p_settings.distributed);
    IF num_nonnulls(v_account.own_caps, v_account.total_addons, v_account.overrides_plan) > 0
        OR jsonb_path_exists(
            v_account.overrides, '$.** ? (exists (@.tag) || exists (@.bonus_per) || exists (@.rollover_periods))')
        OR jsonb_path_exists(v_account.overrides, '$.**.per ? (@ like_regex "^[0-9]|year$")')
        OR EXISTS (
            SELECT FROM quota.grants g WHERE account = p_account
               AND (SELECT priority FROM quota.counters WHERE account = p_account AND id = g.counter) IS NOT NULL)
    THEN
        RETURN quota.refusal('unavailable', format(
            'Account %L has something that is too new for this release: upgrade quota-ledger.', p_account));
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION quota.answer_for_0_1(p_account text, p_answer jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_shortfall jsonb := p_answer -> 'shortfalls' -> 0;
BEGIN
    IF p_answer ->> 'refused' = 'account_erased' THEN
        RETURN p_answer || '{"refused": "unknown_account"}';
    ELSIF p_answer ? 'state' THEN  -- a reservation
        RETURN json_build_array(
            p_answer -> 'id', p_answer -> 'member', p_answer -> 'resource', p_answer -> 'state', p_answer -> 'reserved',
            p_answer -> 'committed', p_answer -> 'refunded', p_answer -> 'uncovered', p_answer -> 'available',
            p_answer -> 'created_at', p_answer -> 'expires_at', p_answer -> 'metadata', p_answer -> 'replayed',
            p_answer #> '{headline, plan}', p_answer #> '{headline, limit}', p_answer #> '{headline, resets_at}');
    ELSIF v_shortfall IS NOT NULL THEN
        RETURN p_answer || jsonb_build_object(
            'plan_expires_at', p_answer -> 'terms_end_at', 'slots', quota.slots_for_0_1(v_shortfall -> 'slots', '[]'),
            'available', CASE p_answer ->> 'refused' WHEN 'budget_exhausted' THEN v_shortfall -> 'available'
                ELSE '0' END);
    ELSIF p_answer ? 'slots' THEN  -- a balance
        RETURN p_answer || jsonb_build_object('slots', quota.slots_for_0_1(p_answer -> 'slots', p_answer -> 'grants'));
    ELSIF p_answer ? 'remaining' THEN  -- a grant
        RETURN json_build_object(
            'grant', p_answer, 'counter', quota.slots_for_0_1('[]', jsonb_build_array(p_answer)) -> 0,
            'now', quota.now(), 'replayed', p_answer -> 'replayed');
    END IF;
    RETURN p_answer;
END $$;

-- Slots and grants as rows of its counters, in the order of their kinds, with concurrency last.
CREATE FUNCTION quota.slots_for_0_1(p_slots jsonb, p_grants jsonb) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_agg(slot ORDER BY array_position(
               '{allowance, grant, overage, cap, concurrency}', replace(slot ->> 'kind', 'member_', '')), number)
      FROM (SELECT slot || jsonb_build_object(
                       'grant_id', NULL, 'member', coalesce(slot ->> 'value', ''),
                       'starts_at', coalesce(slot ->> 'starts_at', '-infinity')), number
              FROM jsonb_array_elements(p_slots) WITH ORDINALITY slots (slot, number)
            UNION ALL
            SELECT given || jsonb_build_object(
                       'kind', 'grant', 'per', NULL, 'grant_id', given -> 'id', 'member', '', 'size', given -> 'amount',
                       'starts_at', '-infinity', 'ends_at', coalesce(given ->> 'expires_at', 'infinity')), number
              FROM jsonb_array_elements(p_grants) WITH ORDINALITY grants (given, number)) listed (slot, number)
$$;
