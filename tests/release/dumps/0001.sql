--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: quota; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA quota;


--
-- Name: counter_kind; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.counter_kind AS ENUM (
    'allowance',
    'grant',
    'overage',
    'cap',
    'member_cap',
    'concurrency'
);


--
-- Name: entry_kind; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.entry_kind AS ENUM (
    'reserve',
    'charge',
    'commit',
    'release',
    'expire',
    'refund',
    'grant',
    'revoke',
    'adjust',
    'checkpoint'
);


--
-- Name: message_state; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.message_state AS ENUM (
    'waiting',
    'done',
    'failed',
    'dismissed'
);


--
-- Name: reservation_state; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.reservation_state AS ENUM (
    'held',
    'committed',
    'released',
    'expired'
);


--
-- Name: term; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.term AS (
	kind quota.counter_kind,
	per text,
	size bigint
);


--
-- Name: add_traffic(uuid, bigint, jsonb, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.add_traffic(p_writer uuid, p_batch bigint, p_plans jsonb, p_addresses jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.traffic', 0));
    INSERT INTO quota.traffic_writers AS last VALUES (p_writer, p_batch, now())
        ON CONFLICT (writer) DO UPDATE SET batch = p_batch, written_at = now() WHERE last.batch < p_batch;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    INSERT INTO quota.traffic AS total SELECT * FROM jsonb_populate_recordset(NULL::quota.traffic, p_plans)
        ON CONFLICT (at, plan) DO UPDATE
       SET requests = total.requests + excluded.requests, refused = total.refused + excluded.refused;
    INSERT INTO quota.traffic_addresses AS total
    SELECT * FROM jsonb_populate_recordset(NULL::quota.traffic_addresses, p_addresses)
        ON CONFLICT (at, address) DO UPDATE
       SET requests = total.requests + excluded.requests, refused = total.refused + excluded.refused;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: accounts; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.accounts (
    account text NOT NULL,
    plan text,
    plan_expires_at timestamp with time zone,
    timezone text,
    billing_anchor timestamp with time zone NOT NULL,
    stripe_customer text,
    suspended boolean NOT NULL,
    overrides jsonb NOT NULL,
    created_at timestamp with time zone NOT NULL,
    pruned_before timestamp with time zone,
    policy_version integer NOT NULL,
    plan_due_at timestamp with time zone,
    holds_due_at timestamp with time zone
)
WITH (fillfactor='80');


--
-- Name: adjust(quota.accounts, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.adjust(p_account quota.accounts, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: counters; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.counters (
    account text NOT NULL,
    id bigint NOT NULL,
    resource text NOT NULL,
    kind quota.counter_kind NOT NULL,
    per text,
    grant_id text,
    member text NOT NULL,
    starts_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    size bigint,
    used bigint NOT NULL,
    held bigint NOT NULL,
    revoked bigint NOT NULL,
    alerted_percent integer NOT NULL,
    CONSTRAINT never_overspent CHECK (((used >= 0) AND (held >= 0) AND ((used + held) <= size)))
)
WITH (fillfactor='50');


--
-- Name: alert(quota.counters, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.alert(p_allowance quota.counters, p_at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: settings; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.settings (
    only_row boolean DEFAULT true NOT NULL,
    policy_version integer DEFAULT 0 NOT NULL,
    default_plan text,
    timezone text DEFAULT 'UTC'::text NOT NULL,
    frozen_at timestamp with time zone,
    distributed boolean DEFAULT false NOT NULL,
    oldest_served_revision text DEFAULT '0001'::text NOT NULL,
    CONSTRAINT settings_only_row_check CHECK (only_row)
);


--
-- Name: answer(quota.settings, text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.answer(p_settings quota.settings, p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: unpack(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unpack(p_packed text) RETURNS bigint[]
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce('{{' || replace(p_packed, ' ', '},{') || '}}', '{}')::bigint[]
$$;


--
-- Name: entries; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.entries (
    at timestamp with time zone NOT NULL,
    id bigint NOT NULL,
    amount bigint NOT NULL,
    from_allowance bigint,
    from_grants bigint,
    from_overage bigint,
    uncovered bigint,
    kind quota.entry_kind NOT NULL,
    account text NOT NULL,
    resource text,
    member text,
    reservation text,
    reservation_uuid uuid,
    key text,
    reason text,
    api_key text,
    moves text
);


--
-- Name: journal; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.journal AS
 SELECT entries.account,
    entries.at,
    entries.id,
    entries.kind,
    entries.resource,
    entries.member,
    COALESCE(entries.reservation, (entries.reservation_uuid)::text) AS reservation,
    entries.key,
    entries.amount,
    ((COALESCE(entries.from_allowance, (0)::bigint) + COALESCE(entries.from_grants, (0)::bigint)) + COALESCE(entries.from_overage, (0)::bigint)) AS net,
    COALESCE(entries.from_allowance, (0)::bigint) AS from_allowance,
    COALESCE(entries.from_grants, (0)::bigint) AS from_grants,
    COALESCE(entries.from_overage, (0)::bigint) AS from_overage,
    COALESCE(entries.uncovered, (0)::bigint) AS uncovered,
    entries.reason,
    entries.api_key,
    quota.unpack(entries.moves) AS moves
   FROM quota.entries;


--
-- Name: append(quota.journal[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.append(p_entries quota.journal[]) RETURNS void
    LANGUAGE plpgsql
    AS $_$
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
END $_$;


--
-- Name: apply_policy(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: audit(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.audit(p_account text) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_nestloop TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: available(quota.counters[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.available(p_slots quota.counters[]) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


--
-- Name: balance_answer(quota.accounts, text, text, boolean, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.balance_answer(p_account quota.accounts, p_resource text, p_member text, p_replayed boolean, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_slots quota.counters[] := quota.slots(p_account, p_resource, p_member, p_now, p_with_spent => true);
BEGIN
    RETURN json_build_object(
        'account', p_account.account, 'resource', p_resource, 'plan', p_account.plan,
        'available', quota.available(v_slots), 'slots', v_slots, 'replayed', p_replayed);
END $$;


--
-- Name: begin_writing(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.begin_writing() RETURNS quota.settings
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Any stricter level would go on reading from a snapshot older than the account's lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = format(
            'the ledger needs a READ COMMITTED transaction, not %s', upper(current_setting('transaction_isolation')));
    END IF;
    PERFORM quota.make_durable();
    RETURN (SELECT s FROM quota.settings s);
END $$;


--
-- Name: bill(quota.journal, quota.counter_kind, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.bill(p_entry quota.journal, p_payer quota.counter_kind, p_units bigint) RETURNS quota.journal
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


--
-- Name: catch_up(quota.accounts, integer, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.catch_up(p_account quota.accounts, p_policy_version integer, p_now timestamp with time zone) RETURNS quota.accounts
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: checkpoints(quota.journal[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.checkpoints(p_entries quota.journal[]) RETURNS quota.journal[]
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: choose_plan(quota.accounts, timestamp with time zone, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.choose_plan(p_account quota.accounts, p_at timestamp with time zone, p_cause text, p_api_key text) RETURNS quota.accounts
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: reservations; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.reservations (
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    changed_at timestamp with time zone,
    used_so_far bigint,
    fingerprint bigint,
    state quota.reservation_state NOT NULL,
    reserved numeric(16,0) NOT NULL,
    committed numeric(16,0) NOT NULL,
    refunded numeric(16,0) NOT NULL,
    uncovered numeric(16,0) NOT NULL,
    account text NOT NULL,
    id text NOT NULL,
    resource text,
    member text,
    parts text,
    metadata jsonb
);


--
-- Name: close(quota.accounts, quota.reservations, quota.entry_kind, bigint, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.close(p_account quota.accounts, p_reservation quota.reservations, p_kind quota.entry_kind, p_cost bigint, p_call jsonb, p_at timestamp with time zone) RETURNS quota.reservations
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: closed(quota.reservations); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.closed(p_reservation quota.reservations) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('reservation_closed', format('Reservation %L is already %s.', p_reservation.id, CASE
        WHEN p_reservation.refunded > 0
            THEN format('committed at %s, with %s refunded', p_reservation.committed, p_reservation.refunded)
        WHEN p_reservation.state = 'committed' THEN format('committed at %s', p_reservation.committed)
        ELSE p_reservation.state::text END))
$$;


--
-- Name: collect_usage(text, timestamp with time zone, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.collect_usage(p_account text, p_until timestamp with time zone, p_meters jsonb) RETURNS void
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
DECLARE
    v_account quota.accounts;
    v_from timestamptz;
    v_meter record;
    v_delta record;
BEGIN
    SELECT * INTO STRICT v_account FROM quota.accounts WHERE account = p_account;
    -- The anchor is where a subscription began. What was used before that is not Stripe's to bill.
    SELECT greatest(least(v_account.billing_anchor, starts_at), v_account.pruned_before) INTO v_from
      FROM quota.period('billing_month', 'UTC', v_account.billing_anchor, p_until);
    IF v_account.stripe_customer IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO quota.metered VALUES (p_account, v_from, v_from) ON CONFLICT DO NOTHING;
    SELECT ends_at INTO v_from FROM quota.metered WHERE account = p_account FOR UPDATE;
    IF v_from >= p_until THEN
        RETURN;
    END IF;

    FOR v_meter IN
        SELECT * FROM jsonb_to_recordset(p_meters) AS (resource text, event_name text, report text, since timestamptz)
    LOOP
        -- No event spans a midnight, which is on a quarter of an hour in every time zone, or the end
        -- of a billing period, which is a whole number of hours from the anchor.
        FOR v_delta IN
            SELECT max(at) AS at, sum(units) AS value
              FROM (SELECT at, CASE v_meter.report WHEN 'usage' THEN net ELSE from_overage END AS units
                      FROM quota.journal
                     WHERE account = p_account AND resource = v_meter.resource
                       AND at >= greatest(v_from, v_meter.since) AND at < p_until) entries
             WHERE units <> 0
             GROUP BY date_bin('15 minutes', at, 'epoch'), date_bin('1 hour', at, v_account.billing_anchor)
            HAVING sum(units) <> 0
             ORDER BY 1
        LOOP
            PERFORM quota.emit(p_account, 'stripe.meter_event', jsonb_build_object(
                'resource', v_meter.resource, 'event_name', v_meter.event_name,
                'customer', v_account.stripe_customer, 'value', v_delta.value), v_delta.at);
        END LOOP;
    END LOOP;
    UPDATE quota.metered SET ends_at = p_until WHERE account = p_account;
END $$;


--
-- Name: conflict(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.conflict(p_key text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('idempotency_conflict', format('The key %L was already used for a different request.', p_key))
$$;


--
-- Name: emit(text, text, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.emit(p_account text, p_type text, p_data jsonb, p_at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_id uuid := gen_random_uuid();
    v_data jsonb := p_data || jsonb_build_object('account', p_account);
BEGIN
    INSERT INTO quota.outbox (account, id, type, data, occurred_at) VALUES (p_account, v_id, p_type, v_data, p_at);
END $$;


--
-- Name: end_billing_month(text, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.end_billing_month(p_account text, p_anchor timestamp with time zone, p_now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE quota.counters SET ends_at = p_anchor
     WHERE account = p_account AND per = 'billing_month'
       AND starts_at <= p_now AND p_now < ends_at AND starts_at < p_anchor AND p_anchor < ends_at;
END $$;


--
-- Name: fold(text, timestamp with time zone, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.fold(p_account text, p_merge_from timestamp with time zone, p_from timestamp with time zone, p_to timestamp with time zone, OUT entries integer, OUT reservations integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: grant(quota.accounts, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota."grant"(p_account quota.accounts, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: is_behind(quota.accounts, integer, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_behind(p_account quota.accounts, p_policy_version integer, p_now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT least(p_account.holds_due_at, p_account.plan_due_at) <= p_now OR p_account.policy_version <> p_policy_version
$$;


--
-- Name: lapse_plans(quota.accounts, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.lapse_plans(p_account quota.accounts, p_until timestamp with time zone) RETURNS quota.accounts
    LANGUAGE plpgsql
    AS $$
BEGIN
    WHILE p_account.plan_due_at <= p_until LOOP
        p_account := quota.choose_plan(p_account, p_account.plan_due_at, 'expiry', NULL);
    END LOOP;
    RETURN p_account;
END $$;


--
-- Name: lock(text, text, integer, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.lock(p_account text, p_mode text, p_wait_ms integer, p_sharded boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: make_durable(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.make_durable() RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$$;


--
-- Name: new_account(text, quota.settings, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.new_account(p_account text, p_settings quota.settings, p_now timestamp with time zone) RETURNS quota.accounts
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


--
-- Name: new_entry(text, quota.entry_kind, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.new_entry(p_account text, p_kind quota.entry_kind, p_call jsonb, p_at timestamp with time zone) RETURNS quota.journal
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


--
-- Name: new_slot(quota.accounts, text, text, quota.term, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.new_slot(p_account quota.accounts, p_resource text, p_member text, p_term quota.term, p_now timestamp with time zone) RETURNS quota.counters
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: not_in_plan(quota.accounts, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.not_in_plan(p_account quota.accounts, p_resource text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('not_in_plan', format(
        'Account %L (%s) has no budget for %s.',
        p_account.account, coalesce('plan ' || p_account.plan, 'no plan'), p_resource))
$$;


--
-- Name: now(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.now() RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_frozen_at timestamptz := (SELECT frozen_at FROM quota.settings);
BEGIN
    RETURN coalesce(v_frozen_at, clock_timestamp());
END $$;


--
-- Name: open_slots(quota.counters[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.open_slots(p_slots quota.counters[]) RETURNS quota.counters[]
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: pack(bigint[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.pack(p_triples bigint[]) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT nullif(btrim(replace(p_triples::text, '},{', ' '), '{}'), '')
$$;


--
-- Name: period(text, text, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.period(p_per text, p_zone text, p_anchor timestamp with time zone, p_now timestamp with time zone, OUT starts_at timestamp with time zone, OUT ends_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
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


--
-- Name: post(quota.journal[], quota.counters[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.post(p_entries quota.journal[], p_slots quota.counters[] DEFAULT '{}'::quota.counters[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: prune(text, timestamp with time zone, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.prune(p_account text, p_before timestamp with time zone, p_limit integer, OUT entries integer, OUT reservations integer, OUT done boolean) RETURNS record
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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


--
-- Name: prune_traffic(interval); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.prune_traffic(p_retention interval) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    c_kept_while_running CONSTANT integer := 2000;
    c_kept CONSTANT integer := 100;
    v_now timestamptz := quota.now();
    v_old bigint;
    v_quiet bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.traffic', 0));
    DELETE FROM quota.traffic_writers WHERE written_at < now() - interval '7 days';

    WITH plans AS (
        DELETE FROM quota.traffic WHERE at < v_now - p_retention - interval '5 minutes' RETURNING 1
    ), addresses AS (
        DELETE FROM quota.traffic_addresses WHERE at < v_now - p_retention - interval '1 hour' RETURNING 1
    )
    SELECT (SELECT count(*) FROM plans) + (SELECT count(*) FROM addresses) INTO v_old;

    DELETE FROM quota.traffic_addresses WHERE ctid = ANY (ARRAY(
        SELECT ctid
          FROM (SELECT ctid, at, row_number() OVER (PARTITION BY at ORDER BY requests DESC, address) AS place
                  FROM quota.traffic_addresses WHERE at > v_now - interval '1 day') ranked
         WHERE place > CASE WHEN at > v_now - interval '1 hour' THEN c_kept_while_running ELSE c_kept END));
    GET DIAGNOSTICS v_quiet = ROW_COUNT;
    RETURN v_old + v_quiet;
END $$;


--
-- Name: read(text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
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


--
-- Name: refund(quota.accounts, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refund(p_account quota.accounts, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: refusal(text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refusal(p_code text, p_detail text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_object('refused', p_code, 'detail', p_detail)
$$;


--
-- Name: resources; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.resources (
    name text NOT NULL,
    max_amount bigint,
    hold_seconds integer NOT NULL,
    commits_on_expiry boolean NOT NULL,
    alerts integer[] NOT NULL,
    retired boolean NOT NULL
);


--
-- Name: refuse_debit(quota.accounts, quota.resources, quota.counters[], quota.journal); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_debit(p_account quota.accounts, p_resource quota.resources, p_slots quota.counters[], p_entry quota.journal) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: reprice(quota.accounts, quota.reservations, quota.reservations, quota.journal); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.reprice(p_account quota.accounts, p_old quota.reservations, p_new quota.reservations, p_entry quota.journal) RETURNS quota.reservations
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: reservation_answer(quota.accounts, quota.reservations, boolean, timestamp with time zone, quota.counters[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.reservation_answer(p_account quota.accounts, p_reservation quota.reservations, p_replayed boolean, p_now timestamp with time zone, p_slots quota.counters[] DEFAULT NULL::quota.counters[]) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: reserve(quota.accounts, jsonb, integer, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.reserve(p_account quota.accounts, p_calls jsonb, p_first integer, p_now timestamp with time zone) RETURNS json[]
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: room(quota.counters); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.room(p_slot quota.counters) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN p_slot.size IS NOT NULL
        THEN greatest(p_slot.size - p_slot.revoked - p_slot.used - p_slot.held, 0) END
$$;


--
-- Name: run(text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.run(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
BEGIN
    IF v_settings.distributed THEN
        PERFORM set_config('plan_cache_mode', 'auto', true);  -- Citus needs the values to find the shard
    END IF;
    RETURN quota.answer(v_settings, p_account, p_calls, p_wait_ms);
END $$;


--
-- Name: run_batch(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.run_batch(p_batch jsonb) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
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


--
-- Name: save_refusals(uuid, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.save_refusals(p_writer uuid, p_rows jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.refusals ' || p_writer, 0));
    WITH saved AS (
        INSERT INTO quota.refusals AS stored SELECT * FROM jsonb_populate_recordset(NULL::quota.refusals, p_rows)
            ON CONFLICT (at, id) DO UPDATE SET count = excluded.count, last_at = excluded.last_at
         WHERE stored.count < excluded.count
        RETURNING at, id, count, dry_run, code, rule, plan
    )
    INSERT INTO quota.refusal_totals AS total (minutes, at, dry_run, code, rule, plan, count)
    SELECT minutes, date_bin(minutes * interval '1 minute', at, 'epoch'), dry_run, code, rule, plan,
           sum(count - coalesce(earlier, 0))
      FROM saved  -- one statement does not see its own writes
      LEFT JOIN LATERAL (
          SELECT count AS earlier FROM quota.refusals WHERE at = saved.at AND id = saved.id LIMIT 1
      ) AS stored ON true
     CROSS JOIN (VALUES (5), (60)) AS spans (minutes)
     GROUP BY 1, 2, 3, 4, 5, 6
     ORDER BY 1, 2, 3, 4, 5, 6  -- writers lock in one order
        ON CONFLICT (minutes, at, dry_run, code, rule, plan) DO UPDATE SET count = total.count + excluded.count;
END $$;


--
-- Name: set_account(quota.accounts, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.set_account(p_account quota.accounts, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: settle(quota.accounts, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.settle(p_account quota.accounts, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: slots(quota.accounts, text, text, timestamp with time zone, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.slots(p_account quota.accounts, p_resource text, p_member text, p_now timestamp with time zone, p_with_spent boolean DEFAULT false) RETURNS quota.counters[]
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: split(quota.counters[], quota.journal, bigint, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.split(INOUT slots quota.counters[], INOUT entry quota.journal, p_from bigint, p_to bigint, OUT parts bigint[]) RETURNS record
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


--
-- Name: terms(quota.accounts, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.terms(p_account quota.accounts, p_resource text) RETURNS quota.term[]
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: unknown_account(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unknown_account(p_account text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('unknown_account', format('There is no account %L.', p_account))
$$;


--
-- Name: unknown_reservation(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unknown_reservation(p_id text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('unknown_reservation', format('The account has no reservation %L.', p_id))
$$;


--
-- Name: unknown_resource(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unknown_resource(p_resource text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('unknown_resource', format('resource: the policy has no resource %L', p_resource))
$$;


--
-- Name: watch_hold(text, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.watch_hold(p_account text, p_expires_at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE quota.accounts SET holds_due_at = p_expires_at
     WHERE account = p_account AND (holds_due_at IS NULL OR holds_due_at > p_expires_at);
END $$;


--
-- Name: alembic_version; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.alembic_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: api_keys; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.api_keys (
    id text NOT NULL,
    name text NOT NULL,
    scope text NOT NULL,
    sha256 bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    CONSTRAINT api_keys_scope_check CHECK ((scope = ANY (ARRAY['read'::text, 'spend'::text, 'admin'::text])))
);


--
-- Name: budgets; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.budgets (
    plan text NOT NULL,
    resource text NOT NULL,
    allowance bigint,
    per text NOT NULL,
    overage bigint NOT NULL,
    concurrency bigint,
    caps quota.term[] NOT NULL
);


--
-- Name: console_sessions; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.console_sessions (
    token_sha256 bytea NOT NULL,
    key_sha256 bytea NOT NULL,
    expires_at timestamp with time zone NOT NULL
);


--
-- Name: entries_id_seq; Type: SEQUENCE; Schema: quota; Owner: -
--

CREATE SEQUENCE quota.entries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: entries_id_seq; Type: SEQUENCE OWNED BY; Schema: quota; Owner: -
--

ALTER SEQUENCE quota.entries_id_seq OWNED BY quota.entries.id;


--
-- Name: grants; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.grants (
    account text NOT NULL,
    id text NOT NULL,
    counter bigint NOT NULL,
    fingerprint bigint NOT NULL,
    reason text,
    created_at timestamp with time zone NOT NULL
);


--
-- Name: keys; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.keys (
    account text NOT NULL,
    kind quota.entry_kind NOT NULL,
    key text NOT NULL,
    fingerprint bigint NOT NULL,
    created_at timestamp with time zone NOT NULL
);


--
-- Name: last_runs; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.last_runs (
    name text NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    findings bigint NOT NULL,
    summary text NOT NULL
);


--
-- Name: latest_changes; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.latest_changes (
    field text NOT NULL,
    account text NOT NULL,
    as_of timestamp with time zone NOT NULL,
    cause text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: metered; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.metered (
    account text NOT NULL,
    starts_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL
)
WITH (fillfactor='70');


--
-- Name: outbox; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.outbox (
    account text NOT NULL,
    id uuid NOT NULL,
    type text NOT NULL,
    data jsonb NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    state quota.message_state DEFAULT 'waiting'::quota.message_state NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    reason text,
    first_tried_at timestamp with time zone,
    finished_at timestamp with time zone
);


--
-- Name: payments; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.payments (
    provider text NOT NULL,
    id text NOT NULL,
    reversals jsonb DEFAULT '[]'::jsonb NOT NULL,
    account text,
    pack text,
    price bigint,
    bought_at timestamp with time zone,
    amount bigint,
    plan text,
    lasts interval,
    kept interval
);


--
-- Name: plan_changes; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.plan_changes (
    account text NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    previous_plan text,
    plan text,
    cause text NOT NULL,
    api_key text
);


--
-- Name: plan_changes_id_seq; Type: SEQUENCE; Schema: quota; Owner: -
--

CREATE SEQUENCE quota.plan_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: plan_changes_id_seq; Type: SEQUENCE OWNED BY; Schema: quota; Owner: -
--

ALTER SEQUENCE quota.plan_changes_id_seq OWNED BY quota.plan_changes.id;


--
-- Name: plan_sources; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.plan_sources (
    account text NOT NULL,
    origin text NOT NULL,
    plan text NOT NULL,
    ends_at timestamp with time zone
);


--
-- Name: plans; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.plans (
    name text NOT NULL,
    rank integer NOT NULL,
    retired boolean NOT NULL
);


--
-- Name: policies; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.policies (
    version integer NOT NULL,
    source text NOT NULL,
    applied_at timestamp with time zone NOT NULL
);


--
-- Name: refusal_totals; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.refusal_totals (
    at timestamp with time zone NOT NULL,
    count bigint NOT NULL,
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    minutes integer NOT NULL
);


--
-- Name: refusals; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.refusals (
    at timestamp with time zone NOT NULL,
    id uuid NOT NULL,
    last_at timestamp with time zone NOT NULL,
    count bigint NOT NULL,
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    operation text,
    account text,
    address text,
    member text,
    method text,
    path text COLLATE pg_catalog."C",
    metadata jsonb,
    CONSTRAINT refusals_count_check CHECK ((count > 0))
);


--
-- Name: subscriptions; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.subscriptions (
    provider text NOT NULL,
    id text NOT NULL,
    account text,
    checkout_account text,
    latest jsonb,
    arrears jsonb DEFAULT '{}'::jsonb NOT NULL
);


--
-- Name: traffic; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.traffic (
    at timestamp with time zone NOT NULL,
    plan text NOT NULL,
    requests bigint NOT NULL,
    refused bigint NOT NULL
)
WITH (fillfactor='70');


--
-- Name: traffic_addresses; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.traffic_addresses (
    at timestamp with time zone NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C",
    requests bigint NOT NULL,
    refused bigint NOT NULL
)
WITH (fillfactor='70');


--
-- Name: traffic_writers; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.traffic_writers (
    writer uuid NOT NULL,
    batch bigint NOT NULL,
    written_at timestamp with time zone NOT NULL
);


--
-- Name: webhook_events; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.webhook_events (
    provider text NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    body bytea NOT NULL,
    received_at timestamp with time zone NOT NULL,
    account text,
    awaited_customer text,
    awaited_checkout text,
    awaited_policy integer,
    state quota.message_state DEFAULT 'waiting'::quota.message_state NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    reason text,
    first_tried_at timestamp with time zone,
    finished_at timestamp with time zone
);


--
-- Name: entries id; Type: DEFAULT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.entries ALTER COLUMN id SET DEFAULT nextval('quota.entries_id_seq'::regclass);


--
-- Name: plan_changes id; Type: DEFAULT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.plan_changes ALTER COLUMN id SET DEFAULT nextval('quota.plan_changes_id_seq'::regclass);


--
-- Data for Name: accounts; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.accounts VALUES
	('acme', 'pro', NULL, NULL, '2026-05-30 12:00:00+00', NULL, false, '{}', '2026-05-30 12:00:00+00', NULL, 1, NULL, '2026-07-01 12:05:00+00'),
	('auth0|42', 'free', NULL, NULL, '2026-07-01 12:00:00+00', NULL, false, '{}', '2026-07-01 12:00:00+00', NULL, 1, NULL, '2026-07-01 12:05:00+00'),
	('são-joão', 'free', NULL, 'Europe/Lisbon', '2026-05-30 12:00:00+00', NULL, false, '{"requests": {"allowance": 1}}', '2026-05-30 12:00:00+00', NULL, 1, NULL, NULL);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.alembic_version VALUES
	('0001');


--
-- Data for Name: api_keys; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.api_keys VALUES
	('904f7dda', 'of the dump, and nothing else', 'admin', '\x8a368de66ab8c979c3efc2a9c29b5daa94b48592cfc014a4389bd70f6658b6a6', '2026-12-26 08:04:40.402378+00', NULL);


--
-- Data for Name: budgets; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.budgets VALUES
	('free', 'requests', 2, 'day', 0, NULL, '{}'),
	('free', 'tokens', 1000, 'day', 0, NULL, '{}'),
	('pro', 'requests', NULL, 'day', 0, NULL, '{}'),
	('pro', 'tokens', 5000, 'billing_month', 1000, 5, '{"(cap,week,9000)","(member_cap,day,7000)"}');


--
-- Data for Name: console_sessions; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: counters; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.counters VALUES
	('acme', 2, 'tokens', 'overage', 'billing_month', NULL, '', '2026-05-30 12:00:00+00', '2026-06-30 12:00:00+00', 1000, 0, 0, 0, 0),
	('acme', 12, 'tokens', 'member_cap', 'day', NULL, 'bo', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 0, 100, 0, 0),
	('acme', 14, 'tokens', 'member_cap', 'day', NULL, 'ana', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 5650, 0, 0, 0),
	('acme', 4, 'tokens', 'member_cap', 'day', NULL, 'ana', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 7000, 4500, 0, 0, 0),
	('acme', 9, 'tokens', 'allowance', 'billing_month', NULL, '', '2026-06-30 12:00:00+00', '2026-07-30 12:00:00+00', 5000, 4900, 100, 0, 80),
	('acme', 7, 'tokens', 'grant', NULL, 'welcome', '', '-infinity', '2026-12-31 00:00:00+00', 500, 500, 0, 0, 0),
	('são-joão', 2, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0),
	('são-joão', 1, 'tokens', 'allowance', 'day', NULL, '', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 1000, 900, 0, 0, 80),
	('acme', 1, 'tokens', 'allowance', 'billing_month', NULL, '', '2026-05-30 12:00:00+00', '2026-06-30 12:00:00+00', 5000, 4620, 0, 0, 80),
	('acme', 3, 'tokens', 'cap', 'week', NULL, '', '2026-05-25 03:00:00+00', '2026-06-01 03:00:00+00', 9000, 4620, 0, 0, 0),
	('acme', 6, 'tokens', 'member_cap', 'day', NULL, '', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 7000, 120, 0, 0, 0),
	('acme', 8, 'tokens', 'grant', NULL, 'mistake', '', '-infinity', 'infinity', 700, 0, 0, 700, 0),
	('acme', 5, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', 5, 0, 1, 0, 0),
	('acme', 13, 'tokens', 'member_cap', 'day', NULL, '', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 0, 0, 0, 0),
	('auth0|42', 1, 'tokens', 'allowance', 'day', NULL, '', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 1000, 1000, 0, 0, 80),
	('auth0|42', 2, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0),
	('acme', 10, 'tokens', 'overage', 'billing_month', NULL, '', '2026-06-30 12:00:00+00', '2026-07-30 12:00:00+00', 1000, 250, 0, 0, 0),
	('acme', 11, 'tokens', 'cap', 'week', NULL, '', '2026-06-29 03:00:00+00', '2026-07-06 03:00:00+00', 9000, 5650, 100, 0, 0),
	('são-joão', 3, 'tokens', 'grant', NULL, 'pack-b6f8b5447a5b06956045', '', '-infinity', 'infinity', 2000, 0, 0, 0, 0),
	('são-joão', 4, 'requests', 'allowance', 'day', NULL, '', '2026-06-30 23:00:00+00', '2026-07-01 23:00:00+00', 1, 1, 0, 0, 0),
	('são-joão', 5, 'requests', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0);


--
-- Data for Name: entries; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.entries VALUES
	('2026-05-30 12:00:00+00', 1, 4500, 4500, NULL, NULL, NULL, 'charge', 'acme', 'tokens', 'ana', 'last-month', NULL, NULL, NULL, '904f7dda', '1,4500,0 3,4500,0 4,4500,0'),
	('2026-05-30 12:00:00+00', 2, 300, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', NULL, 'expired', NULL, NULL, NULL, '904f7dda', '1,0,300 3,0,300 6,0,300 5,0,1'),
	('2026-05-30 12:00:00+00', 3, 900, 900, NULL, NULL, NULL, 'charge', 'são-joão', 'tokens', NULL, 'yesteryear', NULL, NULL, NULL, '904f7dda', '1,900,0'),
	('2026-05-30 12:01:00+00', 4, 120, 120, NULL, NULL, NULL, 'expire', 'acme', 'tokens', NULL, 'expired', NULL, NULL, NULL, NULL, '1,120,-300 3,120,-300 6,120,-300 5,0,-1'),
	('2026-07-01 12:00:00+00', 5, 500, NULL, NULL, NULL, NULL, 'grant', 'acme', 'tokens', NULL, NULL, NULL, 'welcome', 'Welcome', '904f7dda', NULL),
	('2026-07-01 12:00:00+00', 6, 700, NULL, NULL, NULL, NULL, 'grant', 'acme', 'tokens', NULL, NULL, NULL, 'mistake', NULL, '904f7dda', NULL),
	('2026-07-01 12:00:00+00', 7, 700, NULL, NULL, NULL, NULL, 'revoke', 'acme', 'tokens', NULL, NULL, NULL, 'mistake', NULL, '904f7dda', NULL),
	('2026-07-01 12:00:00+00', 8, 100, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', 'bo', 'held', NULL, NULL, NULL, '904f7dda', '9,0,100 11,0,100 12,0,100 5,0,1'),
	('2026-07-01 12:00:00+00', 9, 0, NULL, NULL, NULL, NULL, 'charge', 'acme', 'tokens', NULL, NULL, '0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05', NULL, NULL, '904f7dda', NULL),
	('2026-07-01 12:00:00+00', 10, 50, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', NULL, 'released', NULL, NULL, NULL, '904f7dda', '9,0,50 11,0,50 13,0,50 5,0,1'),
	('2026-07-01 12:00:00+00', 11, 0, NULL, NULL, NULL, NULL, 'release', 'acme', 'tokens', NULL, 'released', NULL, NULL, NULL, '904f7dda', '9,0,-50 11,0,-50 13,0,-50 5,0,-1'),
	('2026-07-01 12:00:00+00', 12, 5000, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', 'ana', 'three-payers', NULL, NULL, NULL, '904f7dda', '9,0,4900 7,0,100 11,0,5000 14,0,5000 5,0,1'),
	('2026-07-01 12:00:00+00', 13, 5800, 4900, 500, 400, NULL, 'commit', 'acme', 'tokens', 'ana', 'three-payers', NULL, NULL, NULL, '904f7dda', '9,4900,-4900 7,100,-100 11,5000,-5000 14,5000,-5000 5,0,-1 7,400,0 10,400,0 11,800,0 14,800,0'),
	('2026-07-01 12:00:00+00', 14, 150, NULL, NULL, -150, NULL, 'refund', 'acme', 'tokens', 'ana', 'three-payers', NULL, 'part', 'Cut short', '904f7dda', '10,-150,0 11,-150,0 14,-150,0'),
	('2026-07-01 12:00:00+00', 15, 400, NULL, NULL, NULL, NULL, 'adjust', 'auth0|42', 'tokens', NULL, NULL, NULL, 'import', 'Imported', '904f7dda', '1,400,0'),
	('2026-07-01 12:00:00+00', 16, 500, NULL, NULL, NULL, NULL, 'reserve', 'auth0|42', 'tokens', NULL, 'uncovered', NULL, NULL, NULL, '904f7dda', '1,0,500 2,0,1'),
	('2026-07-01 12:00:00+00', 17, 900, 600, NULL, NULL, 300, 'commit', 'auth0|42', 'tokens', NULL, 'uncovered', NULL, NULL, NULL, '904f7dda', '1,500,-500 2,0,-1 1,100,0'),
	('2026-07-01 12:00:00+00', 18, 2000, NULL, NULL, NULL, NULL, 'grant', 'são-joão', 'tokens', NULL, NULL, NULL, 'pack-b6f8b5447a5b06956045', 'Pack tokens-2k, standard payment são-joão/payment-1', '904f7dda', NULL),
	('2026-07-01 12:00:00+00', 19, 1, 1, NULL, NULL, NULL, 'charge', 'são-joão', 'requests', NULL, '6b2f75180up0h_sH284', NULL, NULL, NULL, '904f7dda', '4,1,0');


--
-- Data for Name: grants; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.grants VALUES
	('acme', 'welcome', 7, -7299090985821372497, 'Welcome', '2026-07-01 12:00:00+00'),
	('acme', 'mistake', 8, 4836055242193106761, NULL, '2026-07-01 12:00:00+00'),
	('são-joão', 'pack-b6f8b5447a5b06956045', 3, -3999371126073547343, 'Pack tokens-2k, standard payment são-joão/payment-1', '2026-07-01 12:00:00+00');


--
-- Data for Name: keys; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.keys VALUES
	('acme', 'refund', 'part', 3751947201396874146, '2026-07-01 12:00:00+00'),
	('auth0|42', 'adjust', 'import', -2783248668340119009, '2026-07-01 12:00:00+00');


--
-- Data for Name: last_runs; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: latest_changes; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: metered; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: outbox; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.outbox VALUES
	('acme', '43e4dd62-aeab-4895-b9b1-90ee44fcb478', 'plan.changed', '{"plan": "pro", "cause": "direct", "account": "acme", "previous_plan": "free", "plan_expires_at": null}', '2026-05-30 12:00:00+00', 'waiting', 0, '2026-12-26 08:04:40.416328+00', NULL, NULL, NULL),
	('acme', 'e21082a2-e2d2-43d2-9bad-910d384e25b6', 'budget.threshold', '{"per": "billing_month", "used": 4500, "limit": 5000, "account": "acme", "resource": "tokens", "resets_at": "2026-06-30T12:00:00+00:00", "threshold": 80}', '2026-05-30 12:00:00+00', 'waiting', 0, '2026-12-26 08:04:40.4337+00', NULL, NULL, NULL),
	('são-joão', 'fe8abc03-7fd1-4693-8bef-91e6eb9d2504', 'budget.threshold', '{"per": "day", "used": 900, "limit": 1000, "account": "são-joão", "resource": "tokens", "resets_at": "2026-05-31T03:00:00+00:00", "threshold": 80}', '2026-05-30 12:00:00+00', 'waiting', 0, '2026-12-26 08:04:40.472996+00', NULL, NULL, NULL),
	('acme', '57fda538-cd07-48dd-9183-ed8f1549f52b', 'reservation.expired', '{"id": "expired", "member": null, "account": "acme", "metadata": {}, "reserved": 300, "resource": "tokens", "committed": 120}', '2026-05-30 12:01:00+00', 'waiting', 0, '2026-12-26 08:04:40.48377+00', NULL, NULL, NULL),
	('acme', 'be70501f-46ad-44b6-a2c4-ae0ad34f180d', 'budget.threshold', '{"per": "billing_month", "used": 4900, "limit": 5000, "account": "acme", "resource": "tokens", "resets_at": "2026-07-30T12:00:00+00:00", "threshold": 80}', '2026-07-01 12:00:00+00', 'waiting', 0, '2026-12-26 08:04:40.551279+00', NULL, NULL, NULL),
	('auth0|42', '1ee3e324-9c1a-4190-ad2e-059e23c1a9b4', 'budget.threshold', '{"per": "day", "used": 1000, "limit": 1000, "account": "auth0|42", "resource": "tokens", "resets_at": "2026-07-02T03:00:00+00:00", "threshold": 80}', '2026-07-01 12:00:00+00', 'waiting', 0, '2026-12-26 08:04:40.583287+00', NULL, NULL, NULL);


--
-- Data for Name: payments; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.payments VALUES
	('standard', 'são-joão/payment-1', '[]', 'são-joão', 'tokens-2k', NULL, '2026-07-01 12:00:00+00', 2000, NULL, NULL, NULL);


--
-- Data for Name: plan_changes; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plan_changes VALUES
	('acme', 1, '2026-05-30 12:00:00+00', 'free', 'pro', 'direct', '904f7dda');


--
-- Data for Name: plan_sources; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plan_sources VALUES
	('acme', 'direct', 'pro', NULL);


--
-- Data for Name: plans; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plans VALUES
	('free', 0, false),
	('pro', 1, false);


--
-- Data for Name: policies; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.policies VALUES
	(1, '
timezone = "America/Sao_Paulo"
default_plan = "free"

[resources.requests]
[resources.tokens]
alerts = [80]

[plans.free]
budgets.requests = { allowance = 2, per = "day" }
budgets.tokens = { allowance = 1000, per = "day" }

[plans.pro]
budgets.requests = { allowance = "unlimited", per = "day" }
[plans.pro.budgets.tokens]
allowance = 5000
per = "billing_month"
overage = 1000
concurrency = 5
caps = [{ limit = 9000, per = "week" }, { limit = 7000, per = "day", by = "member" }]

[packs.tokens-2k]
resource = "tokens"
amount = 2000

[operations.lookup]
resource = "requests"
', '2026-12-26 08:04:40.364601+00');


--
-- Data for Name: refusal_totals; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.refusal_totals VALUES
	('2026-07-01 12:00:00+00', 1, false, 'budget_exhausted', 'allowance', 'free', 5),
	('2026-07-01 12:00:00+00', 1, false, 'budget_exhausted', 'allowance', 'free', 60);


--
-- Data for Name: refusals; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.refusals VALUES
	('2026-07-01 12:00:00+00', '76bc4328-abf6-41b5-9319-09939766ab14', '2026-07-01 12:00:00+00', 1, false, 'budget_exhausted', 'allowance', 'free', 'lookup', 'são-joão', '203.0.113.7', NULL, NULL, NULL, NULL);


--
-- Data for Name: reservations; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.reservations VALUES
	('2026-05-30 12:00:00+00', NULL, NULL, NULL, 5313547474747821955, 'committed', 4500, 4500, 0, 0, 'acme', 'last-month', 'tokens', 'ana', '1,0,4500 3,0,4500 4,0,4500', NULL),
	('2026-05-30 12:00:00+00', NULL, NULL, NULL, -8595934307253841467, 'committed', 900, 900, 0, 0, 'são-joão', 'yesteryear', 'tokens', NULL, '1,0,900', '{"n": [1, 2.5], "modelo": "grande"}'),
	('2026-05-30 12:00:00+00', '2026-05-30 12:01:00+00', '2026-05-30 12:01:00+00', 120, 3037008098114895756, 'expired', 300, 120, 0, 0, 'acme', 'expired', 'tokens', NULL, '1,0,120 3,0,120 6,0,120', NULL),
	('2026-07-01 12:00:00+00', '2026-07-01 13:00:00+00', NULL, NULL, 343019994795022807, 'held', 100, 0, 0, 0, 'acme', 'held', 'tokens', 'bo', '9,0,100 11,0,100 12,0,100 5,0,1', NULL),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, -7078634443342646152, 'committed', 0, 0, 0, 0, 'acme', '0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05', 'tokens', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, 2969660293466481407, 'released', 50, 0, 0, 0, 'acme', 'released', 'tokens', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, NULL, 'released', 0, 0, 0, 0, 'acme', 'never-arrived', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, -5565817969477347340, 'committed', 5000, 5800, 150, 0, 'acme', 'three-payers', 'tokens', 'ana', '9,0,4900 7,4900,5000 11,0,5000 14,0,5000 7,5000,5400 10,5400,5650 11,5000,5650 14,5000,5650', NULL),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, -2321861097156432375, 'committed', 500, 900, 0, 300, 'auth0|42', 'uncovered', 'tokens', NULL, '1,0,500 1,500,600', NULL),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, 1804352246323762329, 'committed', 1, 1, 0, 0, 'são-joão', '6b2f75180up0h_sH284', 'requests', NULL, '4,0,1', NULL);


--
-- Data for Name: resources; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.resources VALUES
	('requests', NULL, 300, false, '{}', false),
	('tokens', NULL, 300, false, '{80}', false);


--
-- Data for Name: settings; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.settings VALUES
	(true, 1, 'free', 'America/Sao_Paulo', '2026-07-01 12:00:00+00', false, '0001');


--
-- Data for Name: subscriptions; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: traffic; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.traffic VALUES
	('2026-07-01 12:00:00+00', 'free', 2, 1);


--
-- Data for Name: traffic_addresses; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.traffic_addresses VALUES
	('2026-07-01 12:00:00+00', '203.0.113.7', 2, 1);


--
-- Data for Name: traffic_writers; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.traffic_writers VALUES
	('bfd38830-64ce-4417-8c78-04391aeb51c3', 1, '2026-12-26 08:04:40.742361+00');


--
-- Data for Name: webhook_events; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.webhook_events VALUES
	('standard', 'message-1', 'pack.purchased', '\x7b2274797065223a20227061636b2e707572636861736564222c202274696d657374616d70223a2022323032362d30372d30315431323a30303a30305a222c202264617461223a207b226163636f756e74223a2022735c75303065336f2d6a6f5c75303065336f222c20227061636b223a2022746f6b656e732d326b222c20227061796d656e74223a20227061796d656e742d31227d7d', '2026-07-01 12:00:00+00', 'são-joão', NULL, NULL, NULL, 'done', 1, '2026-12-26 08:05:40.596279+00', NULL, '2026-07-01 12:00:00+00', '2026-07-01 12:00:00+00');


--
-- Name: entries_id_seq; Type: SEQUENCE SET; Schema: quota; Owner: -
--

SELECT pg_catalog.setval('quota.entries_id_seq', 19, true);


--
-- Name: plan_changes_id_seq; Type: SEQUENCE SET; Schema: quota; Owner: -
--

SELECT pg_catalog.setval('quota.plan_changes_id_seq', 1, true);


--
-- Name: accounts accounts_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (account);


--
-- Name: alembic_version alembic_version_pkc; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);


--
-- Name: api_keys api_keys_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);


--
-- Name: api_keys api_keys_sha256_key; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.api_keys
    ADD CONSTRAINT api_keys_sha256_key UNIQUE (sha256);


--
-- Name: budgets budgets_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (plan, resource);


--
-- Name: console_sessions console_sessions_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.console_sessions
    ADD CONSTRAINT console_sessions_pkey PRIMARY KEY (token_sha256);


--
-- Name: counters counters_account_resource_member_ends_at_kind_per_key; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.counters
    ADD CONSTRAINT counters_account_resource_member_ends_at_kind_per_key UNIQUE (account, resource, member, ends_at, kind, per);


--
-- Name: counters counters_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (account, id);


--
-- Name: entries entries_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (account, at, id);


--
-- Name: grants grants_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (account, id);


--
-- Name: keys keys_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (account, kind, key);


--
-- Name: last_runs last_runs_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.last_runs
    ADD CONSTRAINT last_runs_pkey PRIMARY KEY (name);


--
-- Name: latest_changes latest_changes_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.latest_changes
    ADD CONSTRAINT latest_changes_pkey PRIMARY KEY (field, account);


--
-- Name: metered metered_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.metered
    ADD CONSTRAINT metered_pkey PRIMARY KEY (account);


--
-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (account, id);


--
-- Name: payments payments_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.payments
    ADD CONSTRAINT payments_pkey PRIMARY KEY (provider, id);


--
-- Name: plan_changes plan_changes_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.plan_changes
    ADD CONSTRAINT plan_changes_pkey PRIMARY KEY (account, id);


--
-- Name: plan_sources plan_sources_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.plan_sources
    ADD CONSTRAINT plan_sources_pkey PRIMARY KEY (account, origin, plan);


--
-- Name: plans plans_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.plans
    ADD CONSTRAINT plans_pkey PRIMARY KEY (name);


--
-- Name: policies policies_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.policies
    ADD CONSTRAINT policies_pkey PRIMARY KEY (version);


--
-- Name: refusal_totals refusal_totals_minutes_at_dry_run_code_rule_plan_key; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.refusal_totals
    ADD CONSTRAINT refusal_totals_minutes_at_dry_run_code_rule_plan_key UNIQUE NULLS NOT DISTINCT (minutes, at, dry_run, code, rule, plan);


--
-- Name: refusals refusals_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.refusals
    ADD CONSTRAINT refusals_pkey PRIMARY KEY (at, id);


--
-- Name: reservations reservations_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (account, id);


--
-- Name: resources resources_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.resources
    ADD CONSTRAINT resources_pkey PRIMARY KEY (name);


--
-- Name: settings settings_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (only_row);


--
-- Name: subscriptions subscriptions_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (provider, id);


--
-- Name: traffic_addresses traffic_addresses_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.traffic_addresses
    ADD CONSTRAINT traffic_addresses_pkey PRIMARY KEY (at, address);


--
-- Name: traffic traffic_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.traffic
    ADD CONSTRAINT traffic_pkey PRIMARY KEY (at, plan);


--
-- Name: traffic_writers traffic_writers_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.traffic_writers
    ADD CONSTRAINT traffic_writers_pkey PRIMARY KEY (writer);


--
-- Name: webhook_events webhook_events_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.webhook_events
    ADD CONSTRAINT webhook_events_pkey PRIMARY KEY (provider, id);


--
-- Name: accounts_due; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX accounts_due ON quota.accounts USING btree (LEAST(plan_due_at, holds_due_at)) WHERE (LEAST(plan_due_at, holds_due_at) IS NOT NULL);


--
-- Name: accounts_stripe_customer; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX accounts_stripe_customer ON quota.accounts USING btree (stripe_customer) WHERE (stripe_customer IS NOT NULL);


--
-- Name: counters_allowances; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX counters_allowances ON quota.counters USING btree (ends_at) WHERE ((kind = 'allowance'::quota.counter_kind) AND (id > 0));


--
-- Name: entries_of_trouble; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX entries_of_trouble ON quota.entries USING btree (at) WHERE ((kind = 'expire'::quota.entry_kind) OR (COALESCE(uncovered, (0)::bigint) <> 0));


--
-- Name: outbox_by_time; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX outbox_by_time ON quota.outbox USING btree (account, occurred_at);


--
-- Name: outbox_open; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX outbox_open ON quota.outbox USING btree (state, type, due_at) WHERE (state = ANY (ARRAY['waiting'::quota.message_state, 'failed'::quota.message_state]));


--
-- Name: payments_for_plans; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX payments_for_plans ON quota.payments USING btree (account) WHERE (plan IS NOT NULL);


--
-- Name: refusals_by_account; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_account ON quota.refusals USING btree (account, at) WHERE (account IS NOT NULL);


--
-- Name: refusals_by_address; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_address ON quota.refusals USING btree (address, at);


--
-- Name: refusals_by_code; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_code ON quota.refusals USING btree (code, at);


--
-- Name: refusals_by_operation; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_operation ON quota.refusals USING btree (operation, at);


--
-- Name: refusals_by_path; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_path ON quota.refusals USING btree (path, at);


--
-- Name: refusals_by_plan; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_plan ON quota.refusals USING btree (plan, at);


--
-- Name: refusals_by_rule; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_by_rule ON quota.refusals USING btree (rule, at);


--
-- Name: refusals_of_dry_runs; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX refusals_of_dry_runs ON quota.refusals USING btree (at) WHERE dry_run;


--
-- Name: reservations_held; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX reservations_held ON quota.reservations USING btree (account, expires_at) WHERE (state = 'held'::quota.reservation_state);


--
-- Name: reservations_never_made; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX reservations_never_made ON quota.reservations USING btree (account, created_at) WHERE (resource IS NULL);


--
-- Name: subscriptions_by_account; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX subscriptions_by_account ON quota.subscriptions USING btree (account);


--
-- Name: webhook_events_by_time; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX webhook_events_by_time ON quota.webhook_events USING btree (received_at);


--
-- Name: webhook_events_open; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX webhook_events_open ON quota.webhook_events USING btree (state, due_at) WHERE (state = ANY (ARRAY['waiting'::quota.message_state, 'failed'::quota.message_state]));


--
-- PostgreSQL database dump complete
--


