-- Queues an event. It is sent only if the calling transaction commits.
CREATE FUNCTION quota.emit(p_account text, p_type text, p_data jsonb, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := gen_random_uuid();
    v_data jsonb := p_data || jsonb_build_object('account', p_account);
BEGIN
    INSERT INTO quota.outbox (account, id, type, data, occurred_at) VALUES (p_account, v_id, p_type, v_data, p_at);
END $$;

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

-- Ends the plans that ran out by p_until, each dated at its own end, however late we notice.
CREATE FUNCTION quota.lapse_plans(p_account quota.accounts, p_until timestamptz) RETURNS quota.accounts
LANGUAGE plpgsql AS $$
BEGIN
    WHILE p_account.plan_due_at <= p_until LOOP
        p_account := quota.choose_plan(p_account, p_account.plan_due_at, 'expiry', NULL);
    END LOOP;
    RETURN p_account;
END $$;

-- Takes the account's lock until the transaction ends, or gives up after p_wait_ms. It is the only lock
-- that ledger calls wait for, so they cannot deadlock each other. A 'shared' one is only ever tried.
CREATE FUNCTION quota.lock(p_account text, p_mode text, p_wait_ms integer, p_sharded boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- The seed keeps these keys apart from an application's own locks on the same ids.
    v_key bigint := hashtextextended(p_account, 487196062817);
    v_locked boolean;
    v_callers_timeout text;
BEGIN
    IF p_sharded THEN
        -- Advisory locks are per node. Citus runs this query on the account's, wherever the caller is.
        SELECT quota.lock(p_account, p_mode, p_wait_ms, false) INTO v_locked
          FROM quota.accounts WHERE account = p_account HAVING count(*) >= 0;  -- one row, even for a new account
        RETURN v_locked;
    END IF;

    v_locked := CASE p_mode
        WHEN 'shared' THEN pg_try_advisory_xact_lock_shared(v_key) ELSE pg_try_advisory_xact_lock(v_key) END;
    IF v_locked OR p_wait_ms = 0 THEN
        RETURN v_locked;
    END IF;
    BEGIN
        v_callers_timeout := current_setting('lock_timeout');
        PERFORM set_config('lock_timeout', p_wait_ms::text, true);
        PERFORM pg_advisory_xact_lock(v_key);
        PERFORM set_config('lock_timeout', v_callers_timeout, true);
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;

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

-- Changes the fields that the call names, and the plans claimed by one origin.
-- Retry: safe. Locks: the caller holds the account.
CREATE FUNCTION quota.set_account(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_fields jsonb := p_call -> 'fields';
    v_origin text := coalesce(p_call ->> 'origin', 'direct');
    v_claims jsonb := p_call -> 'claims';  -- {plan: ends_at}; absent leaves the origin's as they are
    v_source quota.plan_sources;
    v_name text;
    v_account quota.accounts := jsonb_populate_record(p_account, v_fields - 'plan' - 'plan_expires_at');
BEGIN
    IF v_fields ?| ARRAY['plan', 'plan_expires_at'] THEN
        -- A plan that has lapsed is gone, so its old expiry does not end the next one.
        SELECT * INTO v_source FROM quota.plan_sources
         WHERE account = p_account.account AND origin = 'direct' AND (ends_at IS NULL OR ends_at > p_now);
        IF v_fields ? 'plan' THEN v_source.plan := v_fields ->> 'plan'; END IF;
        IF v_fields ? 'plan_expires_at' THEN v_source.ends_at := v_fields ->> 'plan_expires_at'; END IF;
        IF v_source.plan IS NOT NULL THEN
            v_claims := jsonb_build_object(v_source.plan, v_source.ends_at);
        ELSIF v_fields ->> 'plan_expires_at' IS NULL THEN
            v_claims := '{}';
        ELSE
            RETURN quota.refusal('invalid_request', 'plan_expires_at: there is no plan to expire; send `plan` with it');
        END IF;
    END IF;

    -- A retired plan is only for the accounts that already have it.
    FOR v_name IN SELECT jsonb_object_keys(v_claims) LOOP
        IF NOT EXISTS (SELECT FROM quota.plans WHERE name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.plan_sources WHERE account = p_account.account AND plan = v_name) THEN
            RETURN quota.refusal('unknown_plan', format('plan: the policy has no plan %L', v_name));
        END IF;
    END LOOP;
    FOR v_name IN SELECT jsonb_object_keys(v_fields -> 'overrides') LOOP
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_name AND NOT retired) THEN
            RETURN quota.refusal('unknown_resource', format('overrides: the policy has no resource %L', v_name));
        END IF;
    END LOOP;
    -- Raises if this server does not know the zone, which would otherwise fail every later call.
    PERFORM quota.period('day', coalesce(v_account.timezone, 'UTC'), p_now, p_now);

    v_account.billing_anchor := coalesce(v_account.billing_anchor, p_account.created_at);
    IF v_account.billing_anchor <> p_account.billing_anchor THEN
        PERFORM quota.end_billing_month(p_account.account, v_account.billing_anchor, p_now);
    END IF;
    UPDATE quota.accounts
       SET timezone = v_account.timezone, billing_anchor = v_account.billing_anchor,
           stripe_customer = v_account.stripe_customer, suspended = v_account.suspended,
           overrides = v_account.overrides
     WHERE account = p_account.account;

    IF v_claims IS NOT NULL THEN
        DELETE FROM quota.plan_sources WHERE account = p_account.account AND origin = v_origin;
        v_source := ROW(p_account.account, v_origin, NULL, NULL);
        FOR v_source.plan, v_source.ends_at IN SELECT * FROM jsonb_each_text(v_claims) LOOP
            INSERT INTO quota.plan_sources VALUES (v_source.*);
        END LOOP;
        v_account := quota.choose_plan(v_account, p_now, p_call ->> 'cause', p_call ->> 'api_key');
    END IF;
    RETURN to_json(v_account);
END $$;

-- Moves the running allowance's usage, as far as zero or its limit. Never billed.
-- Retry: safe with the same key. Locks: the caller holds the account.
CREATE FUNCTION quota.adjust(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, 'adjust', p_call, p_now);
    v_fingerprint bigint := p_call ->> 'fingerprint';
    v_slots quota.counters[] := quota.slots(p_account, v_entry.resource, NULL, p_now);
    v_earlier bigint;
BEGIN
    SELECT fingerprint INTO v_earlier FROM quota.keys
     WHERE account = p_account.account AND kind = 'adjust' AND key = v_entry.key;
    IF v_earlier = v_fingerprint THEN
        RETURN quota.balance_answer(p_account, v_entry.resource, NULL, true, p_now);
    ELSIF FOUND THEN
        RETURN quota.conflict(v_entry.key);
    ELSIF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_entry.resource AND NOT retired) THEN
        RETURN quota.unknown_resource(v_entry.resource);
    ELSIF v_slots[1].kind <> 'allowance' THEN
        RETURN quota.not_in_plan(p_account, v_entry.resource);
    END IF;

    INSERT INTO quota.keys VALUES (p_account.account, 'adjust', v_entry.key, v_fingerprint, p_now);
    v_slots := quota.open_slots(v_slots);
    v_entry.amount := greatest(least((p_call ->> 'used')::bigint, quota.room(v_slots[1])), -v_slots[1].used);
    v_entry.moves := ARRAY[[v_slots[1].id, v_entry.amount, 0]];
    PERFORM quota.post(ARRAY[v_entry], v_slots);
    RETURN quota.balance_answer(p_account, v_entry.resource, NULL, false, p_now);
END $$;

-- Announces each threshold that an allowance has reached, once in its period.
CREATE FUNCTION quota.alert(p_allowance quota.counters, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_percent integer;
BEGIN
    FOREACH v_percent IN ARRAY (SELECT alerts FROM quota.resources WHERE name = p_allowance.resource) LOOP
        CONTINUE WHEN v_percent <= p_allowance.alerted_percent OR p_allowance.used * 100 / p_allowance.size < v_percent;
        UPDATE quota.counters SET alerted_percent = v_percent
         WHERE account = p_allowance.account AND id = p_allowance.id;
        PERFORM quota.emit(p_allowance.account, 'budget.threshold', jsonb_build_object(
            'resource', p_allowance.resource, 'threshold', v_percent, 'used', p_allowance.used,
            'limit', p_allowance.size, 'per', p_allowance.per,
            'resets_at', nullif(p_allowance.ends_at, 'infinity')), p_at);
    END LOOP;
END $$;

-- Every change to an account comes through here: takes its lock, then answers its calls in order.
-- Returns NULL, with no call made, if the lock was not free within p_wait_ms or if overdue holds remain
-- after one step of expiring them. Either way the caller tries again.
CREATE FUNCTION quota.answer(p_settings quota.settings, p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz;
    v_account quota.accounts;
    v_opens boolean;
    v_call jsonb;
    v_op text;
    v_step json[];
    v_answers json[] := '{}';
BEGIN
    IF NOT quota.lock(p_account, 'exclusive', p_wait_ms, p_settings.distributed) THEN
        RETURN NULL;
    END IF;
    v_now := coalesce(p_settings.frozen_at, clock_timestamp());
    SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    IF quota.is_behind(v_account, p_settings.policy_version, v_now) THEN
        v_account := quota.catch_up(v_account, p_settings.policy_version, v_now);
        IF v_account.holds_due_at <= v_now THEN
            RETURN NULL;
        END IF;
    END IF;

    WHILE cardinality(v_answers) < jsonb_array_length(p_calls) LOOP
        v_call := p_calls -> cardinality(v_answers);
        v_op := v_call ->> 'op';
        v_opens := v_account.account IS NULL;
        IF v_opens THEN
            IF v_op = 'catch_up' OR v_op <> 'set_account' AND p_settings.default_plan IS NULL THEN
                v_answers := v_answers || quota.unknown_account(p_account);
                CONTINUE;
            END IF;
            v_account := quota.new_account(p_account, p_settings, v_now);
            INSERT INTO quota.accounts VALUES (v_account.*);
        END IF;

        CASE v_op
            WHEN 'reserve', 'charge' THEN v_step := quota.reserve(v_account, p_calls, cardinality(v_answers), v_now);
            WHEN 'commit', 'release', 'extend' THEN v_step := ARRAY[quota.settle(v_account, v_call, v_now)];
            WHEN 'refund' THEN v_step := ARRAY[quota.refund(v_account, v_call, v_now)];
            WHEN 'grant', 'revoke' THEN v_step := ARRAY[quota.grant(v_account, v_call, v_now)];
            WHEN 'adjust' THEN v_step := ARRAY[quota.adjust(v_account, v_call, v_now)];
            WHEN 'catch_up' THEN v_step := ARRAY[to_json(v_now)];
            WHEN 'set_account' THEN
                v_step := ARRAY[quota.set_account(v_account, v_call, v_now)];
                SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
        END CASE;
        v_answers := v_answers || v_step;

        IF v_opens THEN
            -- A refusal changes nothing, so it opens no account either.
            IF NOT EXISTS (SELECT FROM unnest(v_step) answer WHERE answer -> 'refused' IS NULL) THEN
                DELETE FROM quota.accounts WHERE account = p_account;
                v_account := NULL;
            END IF;
        END IF;
    END LOOP;
    RETURN to_json(v_answers);
END $$;

-- Packs entries into the journal, which gives each its id. Locks: the caller holds the account.
CREATE FUNCTION quota.append(p_entries quota.journal[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal;
    v_uuid uuid;
BEGIN
    FOREACH v_entry IN ARRAY p_entries LOOP
        -- Only the spelling that a uuid is read back in. Any other is another id.
        v_uuid := CASE WHEN v_entry.reservation ~ '^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
            THEN v_entry.reservation END;
        INSERT INTO quota.entries (
            at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
            member, reservation, reservation_uuid, key, reason, api_key, moves)
        VALUES (
            v_entry.at, v_entry.amount, nullif(v_entry.from_allowance, 0), nullif(v_entry.from_grants, 0),
            nullif(v_entry.from_overage, 0), nullif(v_entry.uncovered, 0), v_entry.kind, v_entry.account,
            v_entry.resource, v_entry.member, CASE WHEN v_uuid IS NULL THEN v_entry.reservation END, v_uuid,
            v_entry.key, v_entry.reason, v_entry.api_key, quota.pack(v_entry.moves));
    END LOOP;
END $$;

-- Recomputes an account's counters, grants and reservations from its journal, and lists the differences.
-- One statement, so one snapshot: it takes no lock, and calls under way cannot cause a false alarm.
CREATE FUNCTION quota.audit(p_account text) RETURNS json
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET jit = off AS $$
BEGIN
    RETURN (
        WITH journal AS NOT MATERIALIZED (
            SELECT * FROM quota.journal WHERE account = p_account
        ), moved AS (
            SELECT moves[i][1] AS id, sum(moves[i][2]) AS used, sum(moves[i][3]) AS held
              FROM (SELECT moves, generate_subscripts(moves, 1) AS i FROM (SELECT moves FROM journal OFFSET 0) j) m
             GROUP BY 1
        ), granted AS (
            SELECT key, min(resource) AS resource, sum(amount) FILTER (WHERE kind = 'grant') AS size,
                   sum(amount) FILTER (WHERE kind = 'revoke') AS revoked
              FROM journal WHERE kind IN ('grant', 'revoke') GROUP BY key
        ), booked AS (
            SELECT reservation AS id, min(at) AS first_at, min(resource) AS resource,
                   sum(amount) FILTER (WHERE kind IN ('reserve', 'charge')) AS reserved,
                   sum(net) AS charged, sum(uncovered) AS uncovered, bool_and(kind = 'reserve')::integer AS is_held
              FROM journal WHERE reservation IS NOT NULL GROUP BY reservation
        ), pruned AS (
            SELECT coalesce(max(pruned_before), '-infinity') AS before FROM quota.accounts WHERE account = p_account
        ), figures AS (
            SELECT coalesce(c.resource, g.resource) AS resource,
                   concat_ws(' ',
                             coalesce('grant ' || g.key, c.kind || coalesce(' ' || c.grant_id, ' per ' || c.per, '')),
                             'of ' || nullif(c.member, ''), '(counter ' || id || ')') AS subject,
                   ARRAY['used', 'held', 'size', 'revoked'] AS fields,
                   ARRAY[c.used, c.held, CASE WHEN c.kind <> 'grant' THEN 0 ELSE c.size END,
                         c.revoked]::numeric[] AS stored,
                   ARRAY[coalesce(m.used, 0), coalesce(m.held, 0),
                         coalesce(g.size, 0), coalesce(g.revoked, 0)] AS recomputed
              FROM (SELECT * FROM quota.counters WHERE account = p_account) c
              FULL JOIN moved m USING (id) FULL JOIN granted g ON g.key = c.grant_id
            UNION ALL
            SELECT coalesce(r.resource, b.resource), 'reservation ' || id,
                   ARRAY['reserved', 'charged', 'uncovered', 'is_held'],
                   ARRAY[r.reserved, r.committed - r.uncovered - r.refunded, r.uncovered,
                         (r.state = 'held')::integer]::numeric[],
                   ARRAY[b.reserved, b.charged, b.uncovered, b.is_held]
              FROM (SELECT * FROM quota.reservations WHERE account = p_account AND resource IS NOT NULL) r
              FULL JOIN booked b USING (id)
             WHERE coalesce(r.created_at, b.first_at) >= (SELECT before FROM pruned)
        )
        SELECT json_agg(difference) FROM (
            SELECT * FROM (
                SELECT p_account AS account, resource, subject,
                       unnest(fields) AS field, unnest(stored) AS stored, unnest(recomputed) AS journal
                  FROM figures WHERE stored IS DISTINCT FROM recomputed) f
             WHERE stored IS DISTINCT FROM journal
               -- Where a whole row is missing on one side, its zeros are no news.
               AND (stored + journal IS NOT NULL OR coalesce(stored, journal) <> 0 OR field = 'reserved')
             ORDER BY subject, field LIMIT 1000) difference);
END $$;

-- The most that the slots could give: what the payers have together, within the tightest cap.
-- NULL if unlimited. Pure.
CREATE FUNCTION quota.available(p_slots quota.counters[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_max_amount CONSTANT bigint := 9007199254740991;
    v_slot quota.counters;
    v_payable bigint := 0;
    v_permitted bigint;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        IF v_slot.kind <= 'overage' THEN
            v_payable := v_payable + quota.room(v_slot);
            IF v_payable > c_max_amount THEN v_payable := c_max_amount; END IF;
        ELSIF v_slot.kind <> 'concurrency' THEN
            v_permitted := least(v_permitted, quota.room(v_slot));
        END IF;
    END LOOP;
    RETURN least(v_payable, v_permitted);
END $$;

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

-- Adds units to the entry's bill, under whoever paid them. Pure.
CREATE FUNCTION quota.bill(p_entry quota.journal, p_payer quota.counter_kind, p_units bigint) RETURNS quota.journal
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF p_payer = 'allowance' THEN
        p_entry.from_allowance := coalesce(p_entry.from_allowance, 0) + p_units;
    ELSIF p_payer = 'grant' THEN
        p_entry.from_grants := coalesce(p_entry.from_grants, 0) + p_units;
    ELSIF p_payer = 'overage' THEN
        p_entry.from_overage := coalesce(p_entry.from_overage, 0) + p_units;
    END IF;
    RETURN p_entry;
END $$;

-- Does to an account what time and new policies have done since it was last seen: expires holds and
-- lapses plans, each dated when it was due, so the outcome is the same whoever gets here first.
-- A long backlog is worked off in steps; the caller sees that from holds_due_at.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.catch_up(p_account quota.accounts, p_policy_version integer, p_now timestamptz)
RETURNS quota.accounts
LANGUAGE plpgsql AS $$
DECLARE
    c_holds_per_step CONSTANT integer := 100;
    v_hold quota.reservations;
    v_cost bigint;
BEGIN
    IF p_account.holds_due_at <= p_now THEN
        FOR v_hold IN
            SELECT * FROM quota.reservations
             WHERE account = p_account.account AND state = 'held'
               AND expires_at BETWEEN p_account.holds_due_at AND p_now
             ORDER BY expires_at, id COLLATE "C" LIMIT c_holds_per_step
        LOOP
            p_account := quota.lapse_plans(p_account, v_hold.expires_at);
            SELECT greatest(v_hold.used_so_far, CASE WHEN commits_on_expiry THEN v_hold.reserved ELSE 0 END)
              INTO v_cost FROM quota.resources WHERE name = v_hold.resource;
            v_hold := quota.close(p_account, v_hold, 'expire', v_cost, '{}', v_hold.expires_at);
            PERFORM quota.emit(v_hold.account, 'reservation.expired', jsonb_build_object(
                'id', v_hold.id, 'resource', v_hold.resource, 'member', v_hold.member, 'reserved', v_hold.reserved,
                'committed', v_hold.committed, 'metadata', coalesce(v_hold.metadata, '{}')), v_hold.expires_at);
        END LOOP;

        SELECT min(expires_at) INTO p_account.holds_due_at FROM quota.reservations
         WHERE account = p_account.account AND state = 'held' AND expires_at >= p_account.holds_due_at;
        UPDATE quota.accounts SET holds_due_at = p_account.holds_due_at WHERE account = p_account.account;
        IF p_account.holds_due_at <= p_now THEN
            RETURN p_account;
        END IF;
    END IF;

    p_account := quota.lapse_plans(p_account, p_now);
    IF p_account.policy_version <> p_policy_version THEN
        p_account := quota.choose_plan(p_account, p_now, 'policy', NULL);
    END IF;
    RETURN p_account;
END $$;

-- Ends a held reservation, or corrects an expired one, at the cost that was reported.
CREATE FUNCTION quota.close(
    p_account quota.accounts, p_reservation quota.reservations, p_kind quota.entry_kind, p_cost bigint,
    p_call jsonb, p_at timestamptz
) RETURNS quota.reservations
LANGUAGE plpgsql AS $$
DECLARE
    v_closed quota.reservations := p_reservation;
    v_entry quota.journal := quota.new_entry(p_account.account, p_kind, p_call, p_at);
BEGIN
    v_closed.state := CASE p_kind WHEN 'commit' THEN 'committed' WHEN 'release' THEN 'released' ELSE 'expired' END;
    v_closed.committed := p_cost;
    v_closed.uncovered := 0;
    IF p_call ? 'metadata' THEN
        v_closed.metadata := coalesce(p_reservation.metadata, '{}') || (p_call -> 'metadata');
    END IF;
    v_entry.amount := p_cost;
    RETURN quota.reprice(p_account, p_reservation, v_closed, v_entry);
END $$;

-- Ends the running billing month at a new anchor that falls inside it. Any other anchor waits for
-- the month to end, so that moving it back and forth mints nothing.
CREATE FUNCTION quota.end_billing_month(p_account text, p_anchor timestamptz, p_now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE quota.counters SET ends_at = p_anchor
     WHERE account = p_account AND per = 'billing_month'
       AND starts_at <= p_now AND p_now < ends_at AND starts_at < p_anchor AND p_anchor < ends_at;
END $$;

-- Gives the account credits of its own, or revokes some of them: `revoked` is the total that may no
-- longer be spent (omitted: all). What is already spent stays spent.
-- Retry: safe; the grant's id is its key. Locks: the caller holds the account.
CREATE FUNCTION quota.grant(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, (p_call ->> 'op')::quota.entry_kind, p_call, p_now);
    v_ends_at timestamptz := coalesce(p_call ->> 'expires_at', 'infinity');
    v_grant quota.grants;
    v_counter quota.counters;
    v_replayed boolean;
BEGIN
    SELECT * INTO v_grant FROM quota.grants WHERE account = p_account.account AND id = v_entry.key;
    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account.account AND id = v_grant.counter;
    v_replayed := FOUND;

    IF v_entry.kind = 'revoke' THEN
        IF NOT FOUND THEN
            RETURN quota.refusal('unknown_grant', format('The account has no grant %L.', v_entry.key));
        END IF;
        v_entry.resource := v_counter.resource;
        v_entry.amount := least((p_call ->> 'revoked')::bigint, v_counter.size) - v_counter.revoked;
        v_replayed := v_entry.amount = 0;
        UPDATE quota.counters SET revoked = revoked + v_entry.amount
         WHERE account = p_account.account AND id = v_counter.id
        RETURNING * INTO v_counter;
    ELSIF v_grant.fingerprint <> (p_call ->> 'fingerprint')::bigint THEN
        RETURN quota.conflict(v_grant.id);
    ELSIF NOT v_replayed THEN
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_entry.resource AND NOT retired) THEN
            RETURN quota.unknown_resource(v_entry.resource);
        ELSIF v_ends_at <= p_now THEN
            RETURN quota.refusal('invalid_request', 'expires_at: must be in the future');
        END IF;
        v_counter := ROW(
            p_account.account, NULL, v_entry.resource, 'grant', NULL, v_entry.key, '', '-infinity', v_ends_at,
            v_entry.amount, 0, 0, 0, 0);
        v_counter := (quota.open_slots(ARRAY[v_counter]))[1];
        v_grant := ROW(p_account.account, v_entry.key, v_counter.id, p_call ->> 'fingerprint', v_entry.reason, p_now);
        INSERT INTO quota.grants VALUES (v_grant.*);
    END IF;

    IF NOT v_replayed THEN
        PERFORM quota.post(ARRAY[v_entry]);
    END IF;
    RETURN json_build_object('grant', v_grant, 'counter', v_counter, 'now', p_now, 'replayed', v_replayed);
END $$;

-- Whether quota.catch_up has anything to do.
CREATE FUNCTION quota.is_behind(p_account quota.accounts, p_policy_version integer, p_now timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(p_account.holds_due_at, p_account.plan_due_at) <= p_now OR p_account.policy_version <> p_policy_version
$$;

-- The entry that a call will post, with no moves yet. Pure.
CREATE FUNCTION quota.new_entry(p_account text, p_kind quota.entry_kind, p_call jsonb, p_at timestamptz)
RETURNS quota.journal
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_entry quota.journal;
BEGIN
    v_entry.account := p_account;
    v_entry.kind := p_kind;
    v_entry.at := p_at;
    v_entry.resource := p_call ->> 'resource';
    v_entry.member := p_call ->> 'member';
    v_entry.amount := p_call ->> 'amount';
    v_entry.reservation := p_call ->> 'id';
    v_entry.key := p_call ->> 'key';
    v_entry.reason := p_call ->> 'reason';
    v_entry.api_key := p_call ->> 'api_key';
    v_entry.moves := '{}';
    RETURN v_entry;
END $$;

-- The empty counter that a term would open at p_now. Its period stops short of its neighbours',
-- so a new time zone or anchor never makes two overlap.
CREATE FUNCTION quota.new_slot(
    p_account quota.accounts, p_resource text, p_member text, p_term quota.term, p_now timestamptz
) RETURNS quota.counters
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_zone text := coalesce(p_account.timezone, (SELECT timezone FROM quota.settings));
    v_period record := quota.period(p_term.per, v_zone, p_account.billing_anchor, p_now);
    v_slot quota.counters := ROW(
        p_account.account, NULL, p_resource, p_term.kind, p_term.per, NULL, p_member, NULL, NULL,
        p_term.size, 0, 0, 0, 0);
BEGIN
    SELECT greatest(v_period.starts_at, max(ends_at) FILTER (WHERE ends_at <= p_now)),
           least(v_period.ends_at, min(starts_at) FILTER (WHERE starts_at > p_now))
      INTO v_slot.starts_at, v_slot.ends_at
      FROM quota.counters
     WHERE account = p_account.account AND resource = p_resource AND member = p_member
       AND ends_at > v_period.starts_at AND kind = p_term.kind AND per = p_term.per;
    RETURN v_slot;
END $$;

-- Stores the slots that have no counter yet. Periods open here, on first use, so there is no reset job.
CREATE FUNCTION quota.open_slots(p_slots quota.counters[]) RETURNS quota.counters[]
LANGUAGE plpgsql AS $$
DECLARE
    v_slot quota.counters;
BEGIN
    FOR i IN 1 .. cardinality(p_slots) LOOP
        CONTINUE WHEN p_slots[i].id IS NOT NULL;
        v_slot := p_slots[i];
        SELECT coalesce(max(id), 0) + 1 INTO v_slot.id FROM quota.counters WHERE account = v_slot.account;
        INSERT INTO quota.counters VALUES (v_slot.*);
        p_slots[i] := v_slot;
    END LOOP;
    RETURN p_slots;
END $$;

-- Appends one account's entries to the journal and makes their moves: the only writer of `used` and
-- `held`. Each counter is written once, however many entries move it. A debit must fit the size that
-- its slot has in p_slots, and stamps that size for the CHECK; other moves leave the size alone.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.post(p_entries quota.journal[], p_slots quota.counters[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal;
    v_move bigint[];
    v_ids bigint[] := '{}';  -- the counters that move, and at the same positions their totals
    v_all_used bigint[];
    v_all_held bigint[];
    v_at integer;
    v_id bigint;
    v_used bigint;
    v_held bigint;
    v_debits boolean;
    v_slot quota.counters;
    v_counter quota.counters;
BEGIN
    PERFORM quota.append(p_entries);
    FOREACH v_entry IN ARRAY p_entries LOOP
        CONTINUE WHEN v_entry.moves = '{}';
        FOREACH v_move SLICE 1 IN ARRAY v_entry.moves LOOP
            v_at := coalesce(array_position(v_ids, v_move[1]), cardinality(v_ids) + 1);
            v_ids[v_at] := v_move[1];
            v_all_used[v_at] := coalesce(v_all_used[v_at], 0) + v_move[2];
            v_all_held[v_at] := coalesce(v_all_held[v_at], 0) + v_move[3];
        END LOOP;
    END LOOP;

    FOR i IN 1 .. cardinality(v_ids) LOOP
        v_id := v_ids[i];
        v_used := v_all_used[i];
        v_held := v_all_held[i];
        v_debits := v_used + v_held > 0;
        FOREACH v_slot IN ARRAY p_slots LOOP
            EXIT WHEN v_slot.id = v_id;
        END LOOP;
        UPDATE quota.counters
           SET used = used + v_used, held = held + v_held,
               size = CASE WHEN v_debits THEN v_slot.size ELSE size END
         WHERE account = v_entry.account AND id = v_id
           AND (NOT v_debits OR v_slot.size IS NULL OR used + held + revoked + v_used + v_held <= v_slot.size)
        RETURNING * INTO v_counter;
        IF NOT FOUND THEN
            RAISE 'counter % is missing, or changed under its account''s lock', v_id;
        END IF;
        IF v_counter.kind = 'allowance' AND v_used > 0
            AND v_counter.used::numeric * 100 >= nullif(v_counter.size, 0) * (v_counter.alerted_percent + 1) THEN
            PERFORM quota.alert(v_counter, v_entry.at);
        END IF;
    END LOOP;
END $$;

-- Answers one question about an account, in the same form as quota.run. It takes the lock only if the
-- account has to catch up first, so readers do not queue behind writers.
CREATE FUNCTION quota.read(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_call jsonb := p_calls -> 0;
    v_op text := v_call ->> 'op';
    v_settled boolean;
    v_settings quota.settings;
    v_now timestamptz;
    v_account quota.accounts;
    v_reservation quota.reservations;
    v_name text;
    v_items json[] := '{}';
BEGIN
    SELECT * INTO v_settings FROM quota.settings;
    v_now := coalesce(v_settings.frozen_at, clock_timestamp());
    SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    IF NOT FOUND THEN
        IF v_op = 'account' OR v_op <> 'tier' AND v_settings.default_plan IS NULL THEN
            RETURN json_build_array(quota.unknown_account(p_account));
        END IF;
        v_account := quota.new_account(p_account, v_settings, v_now);
    ELSIF quota.is_behind(v_account, v_settings.policy_version, v_now) THEN
        IF quota.run(p_account, '[]', p_wait_ms) IS NULL THEN
            RETURN NULL;
        END IF;
        SELECT * INTO v_account FROM quota.accounts WHERE account = p_account;
    END IF;

    CASE v_op
        WHEN 'account' THEN
            RETURN json_build_array(v_account);
        WHEN 'tier' THEN
            -- A plan may be cached only if no writer was at work, or has been since it was read.
            v_settled := quota.lock(p_account, 'shared', 0, v_settings.distributed);
            v_settled := v_settled AND NOT EXISTS (
                SELECT FROM quota.accounts
                 WHERE account = p_account
                   AND (plan, plan_due_at) IS DISTINCT FROM (v_account.plan, v_account.plan_due_at));
            RETURN json_build_array(json_build_object(
                'plan', v_account.plan, 'settled', v_settled,
                'seconds_left', extract(epoch FROM v_account.plan_due_at - v_now)));
        WHEN 'balances' THEN
            FOR v_name IN
                SELECT name FROM quota.resources
                 WHERE NOT retired AND name = coalesce(v_call ->> 'resource', name) ORDER BY name
            LOOP
                v_items := v_items || quota.balance_answer(v_account, v_name, v_call ->> 'member', false, v_now);
            END LOOP;
            IF v_call ? 'resource' AND NOT FOUND THEN
                RETURN json_build_array(quota.unknown_resource(v_call ->> 'resource'));
            END IF;
        WHEN 'reservations' THEN
            FOR v_name IN SELECT jsonb_array_elements_text(v_call -> 'ids') LOOP
                SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account AND id = v_name;
                v_items := v_items || CASE
                    WHEN FOUND THEN quota.reservation_answer(v_account, v_reservation, false, v_now)
                    ELSE quota.unknown_reservation(v_name) END;
            END LOOP;
    END CASE;
    RETURN json_build_array(v_items);
END $$;

-- Gives back part of what a reservation is charged or, with no amount, all of it in any state.
-- Retry: safe with the same key. Locks: the caller holds the account.
CREATE FUNCTION quota.refund(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, 'refund', p_call, p_now);
    v_fingerprint bigint := p_call ->> 'fingerprint';
    v_reservation quota.reservations;
    v_refunded quota.reservations;
    v_charged bigint;
    v_earlier bigint;
BEGIN
    SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_entry.reservation;
    IF NOT FOUND THEN
        RETURN quota.unknown_reservation(v_entry.reservation);
    END IF;
    SELECT fingerprint INTO v_earlier FROM quota.keys
     WHERE account = p_account.account AND kind = 'refund' AND key = v_entry.key;
    IF v_earlier = v_fingerprint THEN
        RETURN quota.reservation_answer(p_account, v_reservation, true, p_now);
    ELSIF FOUND THEN
        RETURN quota.conflict(v_entry.key);
    END IF;

    v_charged := v_reservation.committed - v_reservation.uncovered - v_reservation.refunded;
    IF v_reservation.state <> 'committed' AND v_entry.amount IS NOT NULL THEN
        RETURN quota.refusal('not_committed', format(
            'Reservation %L is %s, so it can only be refunded whole: leave out the amount.',
            v_reservation.id, v_reservation.state));
    ELSIF v_entry.amount > v_charged THEN
        RETURN quota.refusal('refund_exceeds_charge', format(
            'amount: %s is more than the %s that reservation %L is still charged',
            v_entry.amount, v_charged, v_reservation.id));
    END IF;

    INSERT INTO quota.keys VALUES (p_account.account, 'refund', v_entry.key, v_fingerprint, p_now);
    v_entry.amount := coalesce(v_entry.amount, v_charged);
    IF v_reservation.state IN ('held', 'expired') THEN
        v_reservation := quota.close(p_account, v_reservation, 'release', 0, p_call, p_now);
    ELSIF v_entry.amount > 0 THEN
        v_refunded := v_reservation;
        v_refunded.refunded := v_reservation.refunded + v_entry.amount;
        v_reservation := quota.reprice(p_account, v_reservation, v_refunded, v_entry);
    END IF;
    RETURN quota.reservation_answer(p_account, v_reservation, false, p_now);
END $$;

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

-- Moves the counters from what reservation p_old holds or is charged to what p_new should be charged,
-- and stores p_new. Commit, release, expiry and refund all come to this.
-- What is kept stays where it came from, and the rest goes back there. Only an excess touches the
-- present: as far as it fits, with the remainder recorded as uncovered.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.reprice(
    p_account quota.accounts, p_old quota.reservations, p_new quota.reservations, p_entry quota.journal
) RETURNS quota.reservations
LANGUAGE plpgsql AS $$
DECLARE
    v_was_held boolean := p_old.state = 'held';
    v_covered bigint := CASE WHEN v_was_held THEN p_old.reserved
        ELSE p_old.committed - p_old.uncovered - p_old.refunded END;
    v_cost bigint := p_new.committed - p_new.uncovered - p_new.refunded;
    v_old_parts bigint[] := quota.unpack(p_old.parts);
    v_parts bigint[] := '{}';
    v_moves bigint[] := '{}';
    v_counter quota.counters;
    v_had bigint;
    v_kept bigint;
    v_slots quota.counters[] := '{}';
    v_fits bigint;
    v_split record;
BEGIN
    FOR i IN 1 .. cardinality(v_old_parts) / 3 LOOP
        SELECT * INTO STRICT v_counter FROM quota.counters WHERE account = p_old.account AND id = v_old_parts[i][1];
        v_had := v_old_parts[i][3] - v_old_parts[i][2];
        v_kept := CASE WHEN v_counter.kind = 'concurrency' THEN 0
            ELSE least(v_had, greatest(v_cost - v_old_parts[i][2], 0)) END;
        IF v_kept > 0 THEN
            v_parts := v_parts || ARRAY[[v_counter.id, v_old_parts[i][2], v_old_parts[i][2] + v_kept]];
        END IF;
        IF v_was_held THEN
            v_moves := v_moves || ARRAY[[v_counter.id, v_kept, -v_had]];
            p_entry := quota.bill(p_entry, v_counter.kind, v_kept);
        ELSIF v_kept < v_had THEN
            -- An adjustment may have taken these units off the counter already; the bill still drops.
            FOR j IN 1 .. cardinality(v_moves) / 3 LOOP
                v_counter.used := v_counter.used + CASE WHEN v_moves[j][1] = v_counter.id THEN v_moves[j][2] ELSE 0 END;
            END LOOP;
            v_moves := v_moves || ARRAY[[v_counter.id, greatest(v_kept - v_had, -v_counter.used), 0]];
            p_entry := quota.bill(p_entry, v_counter.kind, v_kept - v_had);
        END IF;
    END LOOP;
    p_entry.moves := v_moves;

    IF v_cost > v_covered THEN
        v_slots := quota.slots(p_account, p_old.resource, p_old.member, p_entry.at);
        v_fits := least(v_cost - v_covered, quota.available(v_slots));
        p_new.uncovered := v_cost - v_covered - v_fits;
        IF v_fits > 0 THEN
            v_slots := quota.open_slots(v_slots);
            v_split := quota.split(v_slots, p_entry, v_covered, v_covered + v_fits);
            p_entry := v_split.entry;
            v_parts := v_parts || v_split.parts;
        END IF;
    END IF;

    p_entry.resource := p_old.resource;
    p_entry.member := p_old.member;
    p_entry.reservation := p_old.id;
    p_entry.uncovered := p_new.uncovered - p_old.uncovered;
    PERFORM quota.post(ARRAY[p_entry], v_slots);

    p_new.parts := quota.pack(v_parts);
    UPDATE quota.reservations
       SET state = p_new.state, committed = p_new.committed, refunded = p_new.refunded,
           uncovered = p_new.uncovered, parts = p_new.parts, metadata = p_new.metadata, changed_at = p_entry.at
     WHERE account = p_old.account AND id = p_old.id;
    RETURN p_new;
END $$;

-- A reservation as callers see it, with what its budget has left.
CREATE FUNCTION quota.reservation_answer(
    p_account quota.accounts, p_reservation quota.reservations, p_replayed boolean, p_now timestamptz,
    p_slots quota.counters[] DEFAULT NULL
) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF p_slots IS NULL THEN
        p_slots := quota.slots(p_account, p_reservation.resource, p_reservation.member, p_now);
    END IF;
    -- An array, because this is the answer to nearly every call, and names double its cost.
    RETURN json_build_array(
        p_reservation.id, p_reservation.member, p_reservation.resource, p_reservation.state, p_reservation.reserved,
        p_reservation.committed, p_reservation.refunded, p_reservation.uncovered, quota.available(p_slots),
        p_reservation.created_at, p_reservation.expires_at, coalesce(p_reservation.metadata, '{}'), p_replayed,
        p_account.plan, p_slots[1].size, nullif(p_slots[1].ends_at, 'infinity'));
END $$;

-- Answers the reserves and charges from index p_first of p_calls on, for as long as they share a
-- resource and member. They are decided in order against slots in memory and posted together, so a
-- hot counter is read and written once per batch. A lone call is a batch of one.
-- Retry: safe; the id is the key, and is claimed with the debit. Locks: the caller holds the account.
CREATE FUNCTION quota.reserve(p_account quota.accounts, p_calls jsonb, p_first integer, p_now timestamptz)
RETURNS json[]
LANGUAGE plpgsql AS $$
DECLARE
    v_name text := p_calls -> p_first ->> 'resource';
    v_member text := p_calls -> p_first ->> 'member';
    v_slots quota.counters[] := quota.slots(p_account, v_name, v_member, p_now);
    v_resource quota.resources;
    v_call jsonb;
    v_entry quota.journal;
    v_entries quota.journal[] := '{}';
    v_reservation quota.reservations;
    v_split record;
    v_due_at timestamptz;
    v_answer json;
    v_answers json[] := '{}';
BEGIN
    SELECT * INTO v_resource FROM quota.resources WHERE name = v_name AND NOT retired;
    FOR i IN p_first .. jsonb_array_length(p_calls) - 1 LOOP
        v_call := p_calls -> i;
        EXIT WHEN v_call ->> 'op' NOT IN ('reserve', 'charge')
            OR v_call ->> 'resource' <> v_name OR v_call ->> 'member' IS DISTINCT FROM v_member;
        v_entry := quota.new_entry(p_account.account, (v_call ->> 'op')::quota.entry_kind, v_call, p_now);

        SELECT * INTO v_reservation FROM quota.reservations
         WHERE account = p_account.account AND id = v_entry.reservation;
        IF NOT FOUND THEN
            v_answer := quota.refuse_debit(p_account, v_resource, v_slots, v_entry);
        ELSIF v_reservation.fingerprint <> (v_call ->> 'fingerprint')::bigint THEN
            v_answer := quota.conflict(v_reservation.id);
        ELSIF v_reservation.state IN ('released', 'expired')
            OR v_reservation.refunded > 0
               AND v_reservation.refunded = v_reservation.committed - v_reservation.uncovered THEN
            v_answer := quota.closed(v_reservation);  -- success would say that the work is paid for
        ELSE
            v_answer := quota.reservation_answer(p_account, v_reservation, true, p_now, v_slots);
        END IF;

        IF v_answer IS NULL THEN
            IF cardinality(v_entries) = 0 THEN
                v_slots := quota.open_slots(v_slots);
            END IF;
            v_split := quota.split(v_slots, v_entry, 0, v_entry.amount);
            v_slots := v_split.slots;
            v_entry := v_split.entry;
            v_entries := v_entries || v_entry;

            v_reservation := ROW(
                p_now, NULL, NULL, NULL, v_call ->> 'fingerprint', 'committed', v_entry.amount, v_entry.amount, 0, 0,
                p_account.account, v_entry.reservation, v_name, v_member, quota.pack(v_split.parts),
                v_call -> 'metadata');
            IF v_entry.kind = 'reserve' THEN
                v_reservation.state := 'held';
                v_reservation.committed := 0;
                v_reservation.expires_at := p_now
                    + coalesce((v_call ->> 'hold_seconds')::integer, v_resource.hold_seconds) * interval '1 second';
                v_due_at := least(v_due_at, v_reservation.expires_at);
            END IF;
            INSERT INTO quota.reservations VALUES (v_reservation.*);
            v_answer := quota.reservation_answer(p_account, v_reservation, false, p_now, v_slots);
        END IF;
        v_answers := v_answers || v_answer;
    END LOOP;

    PERFORM quota.post(v_entries, v_slots);
    IF v_due_at < coalesce(p_account.holds_due_at, 'infinity') THEN
        PERFORM quota.watch_hold(p_account.account, v_due_at);
    END IF;
    RETURN v_answers;
END $$;

-- How much more fits in a slot; NULL if unlimited. A downgrade can leave a slot over its size.
CREATE FUNCTION quota.room(p_slot quota.counters) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_slot.size IS NOT NULL
        THEN greatest(p_slot.size - p_slot.revoked - p_slot.used - p_slot.held, 0) END
$$;

-- One account's calls: see quota.answer.
-- Plans are made once per connection, perhaps while the tables are empty, so they are held to indexes.
CREATE FUNCTION quota.run(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
BEGIN
    IF v_settings.distributed THEN
        PERFORM set_config('plan_cache_mode', 'auto', true);  -- Citus needs the values to find the shard
    END IF;
    RETURN quota.answer(v_settings, p_account, p_calls, p_wait_ms);
END $$;

-- Runs several accounts' calls, given as [[account, calls], ...], in one transaction and so one flush to disk.
-- It waits for no lock: a busy account's answer is null. Under Citus the accounts live on different
-- nodes, and the whole answer is NULL, which tells the client to send each by itself.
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
        v_answers := v_answers || quota.answer(v_settings, p_batch -> i ->> 0, p_batch -> i -> 1, 0);
    END LOOP;
    RETURN to_json(v_answers);
END $$;

-- Commits, releases or extends a reservation. Neither plan nor suspension can refuse these.
-- Retry: safe; a repeat answers with the reservation as it stands. Locks: the caller holds the account.
CREATE FUNCTION quota.settle(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_op text := p_call ->> 'op';
    v_id text := p_call ->> 'id';
    v_reservation quota.reservations;
    v_cost bigint;
    v_replayed boolean := false;
BEGIN
    SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_account.account AND id = v_id;
    v_cost := CASE v_op WHEN 'commit' THEN coalesce((p_call ->> 'amount')::bigint, v_reservation.reserved) ELSE 0 END;

    IF NOT FOUND AND v_op = 'release' THEN
        -- The reserve may still be on its way. With the id taken, it cannot land.
        INSERT INTO quota.reservations (account, id, state, created_at, reserved, committed, refunded, uncovered)
        VALUES (p_account.account, v_id, 'released', p_now, 0, 0, 0, 0)
        RETURNING * INTO v_reservation;
    ELSIF NOT FOUND THEN
        RETURN quota.unknown_reservation(v_id);
    ELSIF v_op = 'extend' AND v_reservation.state = 'held' THEN
        v_reservation.expires_at := p_now + (p_call ->> 'hold_seconds')::integer * interval '1 second';
        v_reservation.used_so_far := coalesce((p_call ->> 'used')::bigint, v_reservation.used_so_far);
        UPDATE quota.reservations SET expires_at = v_reservation.expires_at, used_so_far = v_reservation.used_so_far
         WHERE account = p_account.account AND id = v_id;
        PERFORM quota.watch_hold(p_account.account, v_reservation.expires_at);
    ELSIF v_op <> 'extend' AND v_reservation.state IN ('held', 'expired') THEN
        v_reservation := quota.close(p_account, v_reservation, v_op::quota.entry_kind, v_cost, p_call, p_now);
    ELSIF v_op = 'commit' AND v_reservation.state = 'committed' AND v_reservation.committed = v_cost
       OR v_op = 'release' AND v_reservation.state = 'released' THEN
        v_replayed := true;
    ELSE
        RETURN quota.closed(v_reservation);
    END IF;
    RETURN quota.reservation_answer(p_account, v_reservation, v_replayed, p_now);
END $$;

-- The counters that apply at p_now, each with the size that the plan gives it now: the allowance,
-- grants by expiry, overage, caps, and last of all concurrency. One not yet opened has no id.
-- Spent grants pile up, so they are left out unless asked for.
CREATE FUNCTION quota.slots(
    p_account quota.accounts, p_resource text, p_member text, p_now timestamptz, p_with_spent boolean DEFAULT false
) RETURNS quota.counters[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_running quota.counters[] := ARRAY(
        SELECT c FROM quota.counters c
         WHERE account = p_account.account AND resource = p_resource AND member IN ('', p_member)
           AND ends_at > p_now AND starts_at <= p_now
           AND (kind <> 'grant' OR used + revoked < size OR p_with_spent AND revoked < size)
         ORDER BY ends_at, id);
    v_term quota.term;
    v_member text;
    v_slot quota.counters;
    v_slots quota.counters[] := '{}';
BEGIN
    <<terms>>
    FOREACH v_term IN ARRAY quota.terms(p_account, p_resource) LOOP
        v_member := CASE WHEN v_term.kind = 'member_cap' THEN coalesce(p_member, '') ELSE '' END;
        FOREACH v_slot IN ARRAY v_running LOOP
            CONTINUE WHEN v_slot.kind <> v_term.kind;
            IF v_slot.kind = 'grant' THEN
                v_slots := v_slots || v_slot;
            ELSIF v_slot.per = v_term.per AND v_slot.member = v_member THEN
                v_slot.size := v_term.size;
                v_slots := v_slots || v_slot;
                CONTINUE terms;
            END IF;
        END LOOP;
        IF v_term.kind <> 'grant' THEN
            v_slots := v_slots || quota.new_slot(p_account, p_resource, v_member, v_term, p_now);
        END IF;
    END LOOP;
    IF v_slots[1].kind > 'overage' AND NOT p_with_spent THEN
        -- With no payer the resource is not in the plan, but with a spent one it is exhausted.
        RETURN quota.slots(p_account, p_resource, p_member, p_now, true);
    END IF;
    RETURN v_slots;
END $$;

-- Spreads a reservation's units p_from to p_to over open slots that have room for them: payers take
-- turns, and each cap carries them all. A `reserve` entry holds them; any other uses them.
-- Pure: returns the slots as they would stand, the entry with its moves and bill, and the new parts.
CREATE FUNCTION quota.split(
    INOUT slots quota.counters[], INOUT entry quota.journal, p_from bigint, p_to bigint, OUT parts bigint[]
)
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_holds boolean := entry.kind = 'reserve';
    v_paid_to bigint := p_from;
    v_slot quota.counters;
    v_from bigint;
    v_units bigint;
BEGIN
    parts := '{}';
    FOR i IN 1 .. cardinality(slots) LOOP
        v_slot := slots[i];
        IF v_slot.kind <= 'overage' THEN
            v_from := v_paid_to;
            v_units := least(p_to - v_paid_to, quota.room(v_slot));
            v_paid_to := v_paid_to + v_units;
        ELSE
            v_from := p_from;
            v_units := CASE WHEN v_slot.kind = 'concurrency' THEN v_holds::integer ELSE p_to - p_from END;
        END IF;
        CONTINUE WHEN v_units = 0;

        parts := parts || ARRAY[[v_slot.id, v_from, v_from + v_units]];
        IF v_holds THEN
            v_slot.held := v_slot.held + v_units;
            entry.moves := entry.moves || ARRAY[[v_slot.id, 0, v_units]];
        ELSE
            v_slot.used := v_slot.used + v_units;
            entry.moves := entry.moves || ARRAY[[v_slot.id, v_units, 0]];
            entry := quota.bill(entry, v_slot.kind, v_units);
        END IF;
        slots[i] := v_slot;
    END LOOP;
END $$;

-- What the account's plan and overrides say about a resource, in the order of spending.
CREATE FUNCTION quota.terms(p_account quota.accounts, p_resource text) RETURNS quota.term[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_budget quota.budgets;
    v_terms quota.term[] := ARRAY[('grant', NULL, NULL)::quota.term];
BEGIN
    SELECT * INTO v_budget FROM quota.budgets WHERE plan = p_account.plan AND resource = p_resource;
    IF p_account.overrides ? p_resource THEN
        IF NOT FOUND THEN
            v_budget := ROW(p_account.plan, p_resource, 0, 'month', 0, NULL, '{}');
        END IF;
        v_budget := jsonb_populate_record(v_budget, p_account.overrides -> p_resource);
    END IF;

    IF v_budget.per IS NOT NULL THEN
        v_terms := ('allowance', v_budget.per, v_budget.allowance)::quota.term || v_terms;
    END IF;
    IF v_budget.overage > 0 THEN
        v_terms := v_terms || ('overage', v_budget.per, v_budget.overage)::quota.term;
    END IF;
    -- Holds are counted even when unlimited, so that a limit set later knows about them.
    RETURN v_terms || v_budget.caps || ('concurrency', 'lifetime', v_budget.concurrency)::quota.term;
END $$;

-- Makes sure that the account is looked at again when a hold expires.
CREATE FUNCTION quota.watch_hold(p_account text, p_expires_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE quota.accounts SET holds_due_at = p_expires_at
     WHERE account = p_account AND (holds_due_at IS NULL OR holds_due_at > p_expires_at);
END $$;

-- Entries that have the same sums as p_entries, which are one account's: one for each resource and member,
-- with what was given back apart from what was charged. Pure.
-- A checkpoint's `at` is the time of its first entry, and its `key` the time of its last, which sorts as text.
CREATE FUNCTION quota.checkpoints(p_entries quota.journal[]) RETURNS quota.journal[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH numbered AS (
            SELECT *, dense_rank() OVER (
                       ORDER BY resource, member, least(from_allowance, from_grants, from_overage) < 0) AS line
              FROM unnest(p_entries)
        ), moved AS (
            SELECT line, moves[i][1] AS counter, sum(moves[i][2])::bigint AS used, sum(moves[i][3])::bigint AS held
              FROM numbered, generate_subscripts(moves, 1) i
             GROUP BY 1, 2
        ), moves AS (
            SELECT line, array_agg(ARRAY[counter, used, held] ORDER BY counter) AS moves
              FROM moved WHERE (used, held) <> (0, 0) GROUP BY line
        ), sums AS (
            SELECT line, account, resource, member, min(at) AS first_at,
                   max(CASE kind WHEN 'checkpoint' THEN key::timestamptz ELSE at END) AS last_at,
                   sum(net) AS net, sum(from_allowance) AS from_allowance, sum(from_grants) AS from_grants,
                   sum(from_overage) AS from_overage, sum(uncovered) AS uncovered
              FROM numbered GROUP BY line, account, resource, member
        )
        SELECT ROW(account, first_at, NULL, 'checkpoint', resource, member, NULL,
                   to_char(last_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), abs(net), net,
                   from_allowance, from_grants, from_overage, uncovered, NULL, NULL, moves)::quota.journal
          FROM sums LEFT JOIN moves USING (line)
         WHERE moves IS NOT NULL OR (from_allowance, from_grants, from_overage, uncovered) <> (0, 0, 0, 0));
END $$;

-- Replaces the account's entries from p_from to p_to with checkpoints. Those made since p_merge_from
-- are taken in too, so a day that takes many steps ends up as short as any other.
-- A settled reservation goes with its last entry, so none is left to be mistaken for a later one's.
-- Gives how many of each it removed. Locks: the caller holds the account.
CREATE FUNCTION quota.fold(
    p_account text, p_merge_from timestamptz, p_from timestamptz, p_to timestamptz,
    OUT entries integer, OUT reservations integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_entries quota.journal[];
    v_members text[];
    v_ids text[];
    v_checkpoint quota.journal;
BEGIN
    -- Grants stay, because the audit checks each grant's size against them.
    SELECT array_agg(j), array_agg(DISTINCT coalesce(member, '')), array_agg(DISTINCT reservation), count(*)
      INTO v_entries, v_members, v_ids, entries FROM quota.journal j
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind NOT IN ('grant', 'revoke');
    DELETE FROM quota.entries
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind NOT IN ('grant', 'revoke');

    DELETE FROM quota.reservations
     WHERE account = p_account AND id = ANY (v_ids) AND state <> 'held' AND coalesce(changed_at, created_at) < p_to;
    GET DIAGNOSTICS reservations = ROW_COUNT;

    FOR v_checkpoint IN
        SELECT * FROM quota.journal
         WHERE account = p_account AND at >= p_merge_from AND at < p_from AND kind = 'checkpoint'
           AND coalesce(member, '') = ANY (v_members)
    LOOP
        v_entries := v_entries || v_checkpoint;
        DELETE FROM quota.entries WHERE account = p_account AND at = v_checkpoint.at AND id = v_checkpoint.id;
    END LOOP;

    PERFORM quota.append(quota.checkpoints(v_entries));
END $$;

-- One step of removing an account's history from before p_before: about p_limit rows of each table.
-- Retry: safe; call it until `done`. Locks: the caller holds the account.
CREATE FUNCTION quota.prune(
    p_account text, p_before timestamptz, p_limit integer,
    OUT entries integer, OUT reservations integer, OUT done boolean
)
LANGUAGE plpgsql SET timezone = 'UTC' SET enable_seqscan = off SET jit = off AS $$
DECLARE
    c_least_cost CONSTANT integer := 25;  -- of a day, counted in rows, however few it has
    v_policy_zone text := (SELECT timezone FROM quota.settings);
    v_account quota.accounts;
    v_room integer := p_limit;
    v_pruned timestamptz;
    v_next timestamptz;
    v_part record;
    v_to timestamptz;
    v_folded record;
    v_count integer;
BEGIN
    SELECT * INTO STRICT v_account FROM quota.accounts WHERE account = p_account;
    v_pruned := coalesce(v_account.pruned_before, '-infinity');
    entries := 0;
    reservations := 0;

    WHILE v_pruned < p_before AND v_room > 0 LOOP
        SELECT min(at) INTO v_next FROM quota.entries WHERE account = p_account AND at >= v_pruned AND at < p_before;
        IF v_next IS NULL THEN
            v_pruned := p_before;
            EXIT;
        END IF;
        -- No checkpoint spans a moment at which a monthly statement might start.
        SELECT max(starts_at) AS starts_at, min(ends_at) AS ends_at INTO v_part
          FROM (VALUES ('day', 'UTC'), ('day', v_policy_zone), ('day', coalesce(v_account.timezone, 'UTC')),
                       ('billing_month', 'UTC')) calendars (per, zone),
               quota.period(per, zone, v_account.billing_anchor, v_next);
        SELECT at INTO v_to FROM quota.entries WHERE account = p_account AND at >= v_next AND at < v_part.ends_at
         ORDER BY at OFFSET v_room LIMIT 1;
        v_to := least(v_to + interval '1 microsecond', v_part.ends_at, p_before);

        v_folded := quota.fold(p_account, v_part.starts_at, v_next, v_to);
        entries := entries + v_folded.entries;
        reservations := reservations + v_folded.reservations;
        v_room := v_room - greatest(v_folded.entries, c_least_cost);
        v_pruned := v_to;
    END LOOP;
    UPDATE quota.accounts SET pruned_before = v_pruned WHERE account = p_account;
    done := v_pruned >= p_before;

    IF done THEN
        -- Releases of ids that were never reserved, which have no entry to go with.
        DELETE FROM quota.reservations WHERE account = p_account AND id = ANY (ARRAY(
            SELECT id FROM quota.reservations
             WHERE account = p_account AND resource IS NULL AND created_at < p_before LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        reservations := reservations + v_count;
        done := v_count < p_limit;
    END IF;
    IF done THEN
        DELETE FROM quota.keys WHERE account = p_account AND created_at < p_before AND key = ANY (ARRAY(
            SELECT key FROM quota.keys WHERE account = p_account AND created_at < p_before LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        done := v_count < p_limit;
    END IF;
    IF done THEN
        DELETE FROM quota.outbox WHERE account = p_account AND id = ANY (ARRAY(
            SELECT id FROM quota.outbox
             WHERE account = p_account AND occurred_at < p_before
               AND (state = 'done' OR type <> 'stripe.meter_event')
             LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        done := v_count < p_limit;
    END IF;
END $$;

-- Makes a compiled policy the one in force, and returns its version.
-- Retry: safe; the text that is already in force makes no new version.
-- Locks: the settings row, which ledger calls only read.
CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_version integer;
    v_now timestamptz := quota.now();
BEGIN
    PERFORM quota.make_durable();
    SELECT policy_version INTO v_version FROM quota.settings FOR UPDATE;
    IF EXISTS (SELECT FROM quota.policies WHERE version = v_version AND source = p_policy ->> 'source') THEN
        RETURN v_version;
    END IF;

    -- Raises if this server does not know the zone, which would otherwise fail every call.
    PERFORM quota.period('day', p_policy ->> 'timezone', v_now, v_now);

    v_version := v_version + 1;
    INSERT INTO quota.policies VALUES (v_version, p_policy ->> 'source', v_now);
    UPDATE quota.settings
       SET policy_version = v_version,
           default_plan = p_policy ->> 'default_plan',
           timezone = p_policy ->> 'timezone';

    UPDATE quota.resources SET retired = true;
    INSERT INTO quota.resources
    SELECT * FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources')
    ON CONFLICT (name) DO UPDATE
    SET max_amount = excluded.max_amount, hold_seconds = excluded.hold_seconds,
        commits_on_expiry = excluded.commits_on_expiry, alerts = excluded.alerts, retired = false;

    UPDATE quota.plans SET retired = true;
    INSERT INTO quota.plans
    SELECT * FROM jsonb_populate_recordset(NULL::quota.plans, p_policy -> 'plans')
    ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, retired = false;

    DELETE FROM quota.budgets WHERE plan IN (SELECT name FROM quota.plans WHERE NOT retired);
    INSERT INTO quota.budgets SELECT * FROM jsonb_populate_recordset(NULL::quota.budgets, p_policy -> 'budgets');
    RETURN v_version;
END $$;

-- A refusal is an answer, because RAISE would abort the other calls of the batch.
CREATE FUNCTION quota.refusal(p_code text, p_detail text) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT json_build_object('refused', p_code, 'detail', p_detail)
$$;

-- The period of kind p_per that contains p_now. Pure.
CREATE FUNCTION quota.period(
    p_per text, p_zone text, p_anchor timestamptz, p_now timestamptz,
    OUT starts_at timestamptz, OUT ends_at timestamptz
)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_months integer;
BEGIN
    IF p_per = 'lifetime' THEN
        starts_at := '-infinity';
        ends_at := 'infinity';
    ELSIF p_per = 'billing_month' THEN
        -- Counted from the anchor each time, so that a short month does not pull the later ones back.
        v_months := 12 * (extract(year FROM p_now) - extract(year FROM p_anchor))
                    + extract(month FROM p_now) - extract(month FROM p_anchor);
        IF p_anchor + make_interval(months => v_months) > p_now THEN
            v_months := v_months - 1;
        END IF;
        starts_at := p_anchor + make_interval(months => v_months);
        ends_at := p_anchor + make_interval(months => v_months + 1);
    ELSE
        -- Not AT TIME ZONE, which reads names such as CET as fixed offsets. Undone on return.
        PERFORM set_config('timezone', p_zone, true);
        starts_at := date_trunc(p_per, p_now);
        IF starts_at > p_now THEN  -- where midnight comes twice, the second one counts
            starts_at := date_trunc(p_per, p_now - interval '3 hours');
        END IF;
        ends_at := starts_at + ('1 ' || p_per)::interval;
        IF p_per <> 'hour' THEN  -- a day that skipped midnight still ends at the next
            ends_at := date_trunc(p_per, ends_at);
        END IF;
    END IF;
END $$;
