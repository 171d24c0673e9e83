-- Many calls in one transaction, with what they will need read ahead. Each gets the answer that it would get alone.

-- Runs a list of {account, calls}, each account once, in one transaction and so one flush to disk. It waits for
-- no lock: a busy account's answer is null. Under Citus the accounts live on different nodes, and the whole
-- answer is NULL, which tells the client to use quota.call_shard.
CREATE FUNCTION quota.call_batch(p_batch jsonb) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
BEGIN
    IF v_settings.distributed THEN
        RETURN NULL;
    END IF;
    RETURN to_json(quota.dispatch_all(v_settings, quota.lock_all(p_batch)));
END $$;

-- Tries each account's lock on this node, and empties the groups of those that are busy. An account's second group
-- counts as busy: it would be read ahead without what the first one writes.
CREATE FUNCTION quota.lock_all(p_batch jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_account text;
    v_earlier text[] := '{}';
BEGIN
    FOR i IN 0 .. jsonb_array_length(p_batch) - 1 LOOP
        v_account := p_batch #>> ARRAY[i::text, 'account'];
        IF v_account = ANY (v_earlier) OR NOT quota.lock(v_account, 'exclusive', 0, false) THEN
            p_batch := jsonb_set(p_batch, ARRAY[i::text], '{}');
        END IF;
        v_earlier := v_earlier || v_account;
    END LOOP;
    RETURN p_batch;
END $$;

-- Reads for all the accounts of a batch with one statement, answers each, and writes with one for each table.
-- An empty group stands for a busy account. Locks: the caller holds the others.
CREATE FUNCTION quota.dispatch_all(p_settings quota.settings, p_batch jsonb) RETURNS json[]
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := coalesce(p_settings.frozen_at, clock_timestamp());
    v_names text[];  -- these two only under Citus
    v_accounts quota.account[];
    v_read record;
    v_start quota.start;
    v_work quota.work;
    v_resource text;
    v_key text;
    v_budget_keys text[];
    v_budgets quota.budget[];
    v_outcome record;
    v_own quota.writes;
    v_slots quota.slot[];
    v_made quota.reservations[];
    v_changed quota.reservations[];
    v_entries quota.entry[];
    v_answers json[] := '{}';
BEGIN
    IF p_settings.distributed THEN
        v_names := quota.accounts_of(p_batch);
        v_accounts := quota.read_from_shard(v_names);
    END IF;
    FOR v_read IN SELECT * FROM quota.read_ahead(p_batch, v_now, v_names, v_accounts) LOOP
        IF v_read.name IS NULL THEN
            v_answers := v_answers || NULL::json;
            CONTINUE;
        ELSIF v_read.is_current AND NOT quota.is_behind(v_read.account, p_settings.policy_version, v_now) THEN
            v_work := NULL;
            v_work.loaded := v_read.slots;
            v_work.keys := v_read.keys;
            FOREACH v_resource IN ARRAY v_read.resources_without_grants LOOP
                v_key := quota.budget_key(v_read.account, v_resource);
                IF array_position(v_budget_keys, v_key) IS NULL THEN
                    v_budget_keys := v_budget_keys || v_key;
                    v_budgets := v_budgets || quota.read_budget(v_read.account, v_resource);
                END IF;
                v_work.budgets := v_work.budgets || v_budgets[array_position(v_budget_keys, v_key)];
            END LOOP;
            v_start.now := v_now;
            v_start.account := v_read.account;
            v_start.is_open := true;
            v_start.reservations := v_read.reservations;
            v_start.work := v_work;
        ELSE
            v_start := quota.start(p_settings, v_read.name);
        END IF;

        v_outcome := quota.dispatch(p_settings, v_start, v_read.calls);
        v_answers := v_answers || v_outcome.answers;
        v_own := v_outcome.writes;
        v_slots := v_slots || v_own.slots;
        v_made := v_made || v_own.made;
        v_changed := v_changed || v_own.changed;
        v_entries := v_entries || v_own.entries;
    END LOOP;
    PERFORM quota.store(quota.writes(v_slots, v_made, v_changed, v_entries), VARIADIC v_names);
    RETURN v_answers;
END $$;

-- For each {account, calls}: the account, the reservations that its calls name, and the counters that run in their
-- scopes. It only saves statements. Whatever it misses is read when a call needs it.
CREATE FUNCTION quota.read_ahead(p_batch jsonb, p_now timestamptz, p_names text[], p_accounts quota.account[])
RETURNS TABLE (
    name text, calls jsonb, account quota.account, is_current boolean, reservations quota.reservations[],
    slots quota.slot[], keys text[], resources_without_grants text[]
)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT given.name, given.calls, given.account,
           coalesce((given.account).seen_at, (given.account).created_at) <= p_now,
           given.reservations, running.slots, running.keys,
           CASE WHEN running.has_grants THEN '{}' ELSE coalesce(running.resources, '{}') END
      FROM (SELECT number, batch.account AS name, calls,
                   CASE WHEN p_names IS NULL THEN (SELECT a FROM quota.account a WHERE a.account = batch.account)
                        ELSE p_accounts[array_position(p_names, batch.account)] END AS account,
                   ARRAY(SELECT (SELECT ROW(r.*)::quota.reservations FROM quota.reservations r
                                  WHERE r.account = batch.account AND r.id = call ->> 'id'
                                    AND quota.is_among(r.account, p_names))
                           FROM (SELECT jsonb_array_elements(calls) AS call) listed) AS reservations
              FROM ROWS FROM (jsonb_to_recordset(p_batch) AS (account text, calls jsonb))
                   WITH ORDINALITY batch (account, calls, number) ORDER BY number OFFSET 0) given,
           LATERAL (
               SELECT array_agg(quota.as_slot(c, (c).size)) FILTER (WHERE kind <> 'grant') AS slots,
                      array_agg(quota.key(resource, kind, per) || member) FILTER (WHERE kind <> 'grant') AS keys,
                      array_agg(resource) FILTER (WHERE kind = 'concurrency') AS resources,
                      bool_or(kind = 'grant') AS has_grants
                 FROM (SELECT DISTINCT coalesce((made).resource, call ->> 'resource') AS wanted, unnest(
                                  ARRAY['', coalesce((made).member, call ->> 'member'),
                                        'rate/' || coalesce((made).rate, call ->> 'rate')]
                                  || CASE WHEN coalesce((made).tags, call -> 'tags') IS NOT NULL THEN ARRAY(
                                      SELECT key || '/' || value
                                        FROM jsonb_each_text(coalesce((made).tags, call -> 'tags'))) END) AS scope
                         FROM (SELECT jsonb_array_elements(given.calls) AS call, unnest(given.reservations) AS made) pairs
                        LIMIT 64) scopes
                 CROSS JOIN LATERAL (
                     SELECT ROW(c.*)::quota.counters AS c, kind, resource, per, member FROM quota.counters c
                      WHERE c.account = given.name AND resource = wanted AND member = scope
                        AND ends_at > p_now AND starts_at <= p_now AND quota.is_among(c.account, p_names)
                     OFFSET 0) found) running
     ORDER BY given.number;
END $$;
