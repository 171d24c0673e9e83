-- The ways in: `call` and `call_batch` to change an account, and `ask` to read one.
-- Plans are made once per connection, perhaps while the tables are empty, so they are held to indexes.

-- Where an account's calls start from: the account as it stands under its lock, and what has been read ahead.
CREATE TYPE quota.start AS (
    now timestamptz,
    account quota.account,
    is_open boolean,
    reservations quota.reservations[],  -- one for each call
    work quota.work
);

-- One account's calls, in order. The answer is NULL, with no call made, if the lock was not free within p_wait_ms or
-- if the account is still behind after one step. Either way the client tries again.
CREATE FUNCTION quota.call(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    c_least_to_read_ahead CONSTANT integer := 4;
    v_settings quota.settings := quota.begin_writing();
    v_outcome record;
BEGIN
    IF NOT quota.lock(p_account, 'exclusive', p_wait_ms, v_settings.distributed) THEN
        RETURN NULL;
    ELSIF jsonb_array_length(p_calls) >= c_least_to_read_ahead THEN
        RETURN (quota.dispatch_all(
            v_settings, jsonb_build_array(jsonb_build_object('account', p_account, 'calls', p_calls))))[1];
    END IF;
    v_outcome := quota.dispatch(v_settings, quota.start(v_settings, p_account), p_calls);
    PERFORM quota.store(v_outcome.writes, p_account);
    RETURN v_outcome.answers;
END $$;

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
      FROM (SELECT batch.account AS name, calls,
                   CASE WHEN p_names IS NULL THEN (SELECT a FROM quota.account a WHERE a.account = batch.account)
                        ELSE p_accounts[array_position(p_names, batch.account)] END AS account,
                   ARRAY(SELECT (SELECT ROW(r.*)::quota.reservations FROM quota.reservations r
                                  WHERE r.account = batch.account AND r.id = call ->> 'id'
                                    AND quota.is_among(r.account, p_names))
                           FROM (SELECT jsonb_array_elements(calls) AS call) listed) AS reservations
              FROM jsonb_to_recordset(p_batch) AS batch (account text, calls jsonb) OFFSET 0) given,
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
                     OFFSET 0) found) running;
END $$;

-- NULL if it is not open.
CREATE FUNCTION quota.read_account(p_account text, p_sharded boolean) RETURNS quota.account
LANGUAGE plpgsql AS $$
BEGIN
    IF p_sharded THEN
        RETURN (quota.read_from_shard(ARRAY[p_account]))[1];
    END IF;
    RETURN (SELECT a FROM quota.account a WHERE account = p_account);
END $$;

-- Reads an account and catches it up. NULL if it is still behind after one step. Locks: the caller holds it.
CREATE FUNCTION quota.start(p_settings quota.settings, p_account text) RETURNS quota.start
LANGUAGE plpgsql AS $$
DECLARE
    v_account quota.account;
    v_start quota.start;
BEGIN
    v_account := quota.read_account(p_account, p_settings.distributed);
    v_start.is_open := v_account.account IS NOT NULL;
    v_start.now := quota.time_for(v_account, p_settings);
    IF NOT v_start.is_open THEN
        v_account := quota.new_account(p_account, p_settings, v_start.now);
    ELSIF quota.is_behind(v_account, p_settings.policy_version, v_start.now) THEN
        v_account := quota.catch_up(v_account, p_settings.policy_version, v_start.now);
        IF quota.is_behind(v_account, p_settings.policy_version, v_start.now) THEN
            RETURN NULL;
        END IF;
    END IF;
    v_start.account := v_account;
    RETURN v_start;
END $$;

-- Makes the transaction fit to write the ledger, and gives the settings that its calls will follow.
CREATE FUNCTION quota.begin_writing() RETURNS quota.settings
LANGUAGE plpgsql AS $$
BEGIN
    -- Any stricter level would go on reading from a snapshot older than the account's lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = format(
            'the ledger needs a READ COMMITTED transaction, not %s', upper(current_setting('transaction_isolation')));
    END IF;
    PERFORM quota.make_durable();
    RETURN (SELECT s FROM quota.settings s);
END $$;

-- Every change to an account comes through here: answers its calls in order from one working set. The caller
-- stores the writes. With no start, it makes no call, and `answers` is NULL.
CREATE FUNCTION quota.dispatch(
    p_settings quota.settings, p_start quota.start, p_calls jsonb, OUT answers json, OUT writes quota.writes
)
LANGUAGE plpgsql AS $$
DECLARE
    v_account quota.account := p_start.account;
    v_is_open boolean := p_start.is_open;
    v_now timestamptz := p_start.now;
    v_work quota.work := p_start.work;
    v_read_ahead quota.reservations[] := p_start.reservations;
    v_reservation quota.reservations;
    v_call jsonb;
    v_is_on_reservation boolean;
    v_made quota.reservations[];
    v_changed quota.reservations[];
    v_entries quota.entry[];
    v_unstored_ids text[];  -- of those reservations
    v_entry quota.entry;
    v_step record;
    v_answer json;
    v_answers json[] := '{}';
BEGIN
    IF v_now IS NULL THEN
        RETURN;
    END IF;
    FOR i IN 0 .. jsonb_array_length(p_calls) - 1 LOOP
        v_call := p_calls -> i;
        v_is_on_reservation := v_call ->> 'op' IN ('reserve', 'charge', 'commit', 'release', 'extend', 'refund');
        -- A call that will read the tables needs them up to date.
        IF NOT v_is_on_reservation OR v_call ->> 'id' = ANY (v_unstored_ids) OR quota.is_large(v_work) THEN
            IF v_is_on_reservation AND NOT quota.is_large(v_work) THEN  -- it reads only its reservation
                PERFORM quota.store(
                    quota.writes(made => v_made, changed => v_changed, entries => v_entries), v_account.account);
            ELSE
                PERFORM quota.post(v_work, v_account, v_made, v_changed, v_entries);
                v_work := NULL;
            END IF;
            v_made := NULL;
            v_changed := NULL;
            v_entries := NULL;
            v_unstored_ids := NULL;
            v_read_ahead := NULL;
        END IF;

        v_answer := CASE WHEN NOT v_is_open THEN quota.answer_if_closed(v_account.account, v_call, p_settings) END;
        IF v_answer IS NOT NULL THEN
            v_answer := CASE WHEN v_is_on_reservation THEN quota.dated(v_answer, NULL, v_now) ELSE v_answer END;
        ELSIF v_is_on_reservation THEN
            IF v_read_ahead IS NULL THEN
                SELECT * INTO v_reservation FROM quota.reservations
                 WHERE account = v_account.account AND id = v_call ->> 'id';
            ELSE
                v_reservation := v_read_ahead[i + 1];
            END IF;
            v_step := quota.on_reservation(v_work, v_reservation, v_account, v_call, v_now);
            v_work := v_step.work;
            v_answer := v_step.answer;
            IF v_step.is_changed THEN
                v_unstored_ids := v_unstored_ids || (v_call ->> 'id');
                FOREACH v_entry IN ARRAY coalesce(v_work.entries, '{}') LOOP
                    v_entries := v_entries || v_entry;
                END LOOP;
                v_work.entries := NULL;
                IF v_reservation.id IS NULL THEN
                    v_made := v_made || v_step.reservation;
                ELSE
                    v_changed := v_changed || v_step.reservation;
                END IF;
            END IF;
        ELSE
            v_answer := quota.on_account(v_account, v_call, v_now);
            v_is_open := CASE v_call ->> 'op' WHEN 'erase' THEN false
                WHEN 'import' THEN v_is_open OR v_answer -> 'refused' IS NULL ELSE v_is_open END;
            IF v_call ->> 'op' IN ('set_account', 'set_cap', 'delete_cap', 'import') THEN
                v_account := coalesce(quota.read_account(v_account.account, p_settings.distributed), v_account);
            END IF;
        END IF;
        v_answers := v_answers || v_answer;

        -- A call that changes nothing opens no account either.
        IF NOT v_is_open AND v_answer -> 'refused' IS NULL AND v_answer ->> 'replayed' IS DISTINCT FROM 'true'
            AND v_call ->> 'op' <> 'erase'
        THEN
            v_is_open := true;
            v_account.rollover_due_at := quota.schedule_rollover(v_account, v_now);
            PERFORM quota.save_account(v_account, v_now);
            IF v_account.rollover_due_at IS NOT NULL THEN  -- that opened counters behind the working set's back
                PERFORM quota.post(v_work, v_account);
                v_work := NULL;
            END IF;
        END IF;
    END LOOP;
    writes := quota.writes(quota.finish(v_work, v_account), v_made, v_changed, v_entries);
    answers := to_json(v_answers);
END $$;

CREATE FUNCTION quota.on_reservation(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT answer json, OUT is_changed boolean
)
LANGUAGE plpgsql AS $$
DECLARE
    v_op text := p_call ->> 'op';
    v_step record;
BEGIN
    CASE
        WHEN v_op IN ('reserve', 'charge') THEN v_step := quota.debit(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'release' THEN v_step := quota.release(work, reservation, p_account, p_call, p_now);
        WHEN reservation.id IS NULL THEN
            answer := quota.unknown_reservation(p_call ->> 'id');
            RETURN;
        WHEN v_op = 'commit' THEN v_step := quota.commit(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'extend' THEN v_step := quota.extend(work, reservation, p_account, p_call, p_now);
        WHEN v_op = 'refund' THEN v_step := quota.refund(work, reservation, p_account, p_call, p_now);
    END CASE;

    reservation := v_step.reservation;
    is_changed := v_step.refusal IS NULL AND NOT v_step.replayed;
    IF v_step.refusal IS NULL THEN
        work := quota.focus_on(v_step.work, p_account, reservation, p_now);
        answer := quota.reservation_json(reservation, work.slots, p_account, p_call, v_step.replayed);
    ELSE
        work := v_step.work;
        answer := quota.dated(v_step.refusal, p_account.plan, p_now);
    END IF;
END $$;

CREATE FUNCTION quota.on_account(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    IF p_call ->> 'op' IN ('revoke', 'adjust', 'set_account') THEN
        PERFORM quota.note_high_balances(p_account, p_now);
    END IF;
    CASE p_call ->> 'op'
        WHEN 'grant' THEN RETURN quota.give_grant(p_account, p_call, p_now);
        WHEN 'revoke' THEN RETURN quota.revoke_grant(p_account, p_call, p_now);
        WHEN 'adjust' THEN RETURN quota.adjust(p_account, p_call, p_now);
        WHEN 'set_item' THEN RETURN quota.set_item(p_account, p_call, p_now);
        WHEN 'set_cap' THEN RETURN quota.set_cap(p_account, p_call, p_now);
        WHEN 'delete_cap' THEN RETURN quota.delete_cap(p_account, p_call, p_now);
        WHEN 'set_account' THEN RETURN quota.set_account(p_account, p_call, p_now);
        WHEN 'import' THEN RETURN quota.import_account(p_account, p_call, p_now);
        WHEN 'erase' THEN RETURN quota.close_account(p_account, p_now);
        WHEN 'catch_up' THEN
            -- Its caller takes the journal before this time to be final.
            INSERT INTO quota.account_details (account, sealed_at) VALUES (p_account.account, p_now)
            ON CONFLICT (account) DO UPDATE SET sealed_at = excluded.sealed_at;
            RETURN to_json(p_now);
    END CASE;
END $$;

-- A key is stored with its request's fingerprint: on the reservation or the grant that has it as id, or else
-- in quota.keys. With none stored, no request is another.
CREATE FUNCTION quota.is_other_request(p_earlier bigint, p_call jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_earlier <> (p_call ->> 'fingerprint')::bigint) IS TRUE
$$;

CREATE FUNCTION quota.earlier_request(p_entry quota.entry) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT fingerprint FROM quota.keys
        WHERE account = p_entry.account AND kind = p_entry.kind AND key = p_entry.key);
END $$;

CREATE FUNCTION quota.claim_key(p_entry quota.entry, p_call jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO quota.keys (account, kind, key, fingerprint, created_at)
    VALUES (p_entry.account, p_entry.kind, p_entry.key, (p_call ->> 'fingerprint')::bigint, p_entry.at);
END $$;

-- Answers one question about an account, in the same form as quota.call. It takes the lock only if the
-- account has to catch up first, so readers do not queue behind writers.
CREATE FUNCTION quota.ask(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    v_call jsonb := p_calls -> 0;
    v_op text := v_call ->> 'op';
    v_settings quota.settings;
    v_account quota.account;
    v_now timestamptz;
    v_erased json;
BEGIN
    SELECT * INTO v_settings FROM quota.settings;
    v_account := quota.read_account(p_account, v_settings.distributed);
    v_now := quota.time_for(v_account, v_settings);
    IF v_account.account IS NULL THEN
        v_erased := quota.answer_if_erased(p_account, v_call);
        IF v_erased IS NOT NULL THEN
            RETURN json_build_array(v_erased);
        ELSIF v_op = 'account' OR v_op NOT IN ('tier', 'features') AND v_settings.default_plan IS NULL THEN
            RETURN json_build_array(quota.unknown_account(p_account));
        END IF;
        v_account := quota.new_account(p_account, v_settings, v_now);
    ELSIF quota.is_behind(v_account, v_settings.policy_version, v_now) THEN
        IF quota.call(p_account, '[]', p_wait_ms) IS NULL THEN
            RETURN NULL;
        END IF;
        v_account := quota.read_account(p_account, v_settings.distributed);
    END IF;

    CASE v_op
        WHEN 'account' THEN RETURN json_build_array(v_account);
        WHEN 'features' THEN RETURN json_build_array(json_build_object('features', quota.features(v_account)));
        WHEN 'tier' THEN RETURN json_build_array(quota.tier(v_account, v_settings, v_now));
        WHEN 'balances' THEN RETURN json_build_array(quota.balances(v_account, v_call, v_now));
        WHEN 'reservations' THEN RETURN json_build_array(quota.find_reservations(v_account, v_call -> 'ids', v_now));
        WHEN 'grants' THEN RETURN json_build_array(ARRAY(
            SELECT quota.grant_json(p_account, id, false, v_now) FROM jsonb_array_elements_text(v_call -> 'ids') id));
        WHEN 'reserve', 'charge' THEN RETURN json_build_array((quota.decide(NULL, v_account, v_call, v_now)).refusal);
    END CASE;
END $$;

-- The plan that picks rate limits. It may be cached only if no writer was at work, or has been since it was read.
CREATE FUNCTION quota.tier(p_account quota.account, p_settings quota.settings, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_settled boolean := quota.lock(p_account.account, 'shared', 0, p_settings.distributed);
BEGIN
    v_settled := v_settled AND NOT EXISTS (
        SELECT FROM quota.accounts
         WHERE account = p_account.account
           AND (plan, plan_due_at) IS DISTINCT FROM (p_account.plan, p_account.plan_due_at));
    RETURN json_build_object(
        'plan', p_account.plan, 'settled', v_settled,
        'seconds_left', extract(epoch FROM p_account.plan_due_at - p_now));
END $$;

-- Of the resource that the call names, or of all.
CREATE FUNCTION quota.balances(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_labels jsonb := quota.labels(p_call ->> 'member', p_call ->> 'rate', p_call -> 'tags');
    v_refusal json;
    v_name text;
    v_balances json[] := '{}';
BEGIN
    IF p_call ?| '{tags, rate}' THEN
        v_refusal := coalesce(
            quota.refuse_tags(p_account, coalesce(p_call -> 'tags', '{}'), 'tag'),
            quota.refuse_rate_name(p_call ->> 'rate', 'rate'));
        IF v_refusal IS NOT NULL THEN
            RETURN v_refusal;
        END IF;
    END IF;
    FOR v_name IN
        SELECT name FROM quota.resources
         WHERE NOT retired AND name = coalesce(p_call ->> 'resource', name) ORDER BY name
    LOOP
        v_balances := v_balances || quota.balance_json(p_account, v_name, v_labels, false, p_now);
    END LOOP;
    IF p_call ? 'resource' AND cardinality(v_balances) = 0 THEN
        RETURN quota.unknown_resource(p_call ->> 'resource', 'resource');
    END IF;
    RETURN to_json(v_balances);
END $$;

CREATE FUNCTION quota.find_reservations(p_account quota.account, p_ids jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_id text;
    v_reservation quota.reservations;
    v_work quota.work;
    v_answers json[] := '{}';
BEGIN
    FOR v_id IN SELECT jsonb_array_elements_text(p_ids) LOOP
        SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_id;
        IF FOUND THEN
            v_work := quota.focus_on(
                CASE WHEN NOT quota.is_large(v_work) THEN v_work END, p_account, v_reservation, p_now);
            v_answers := v_answers || quota.reservation_json(v_reservation, v_work.slots, p_account, '{}', false);
        ELSE
            v_answers := v_answers || quota.unknown_reservation(v_id);
        END IF;
    END LOOP;
    RETURN to_json(v_answers);
END $$;
