--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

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
    'concurrency',
    'bonus',
    'own_cap'
);


--
-- Name: cap; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.cap AS (
	kind quota.counter_kind,
	tag text,
	per text,
	size bigint,
	sizes jsonb
);


--
-- Name: limit; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota."limit" AS (
	key text,
	kind quota.counter_kind,
	per text,
	size bigint,
	tag text,
	sizes jsonb
);


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: resource_terms; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.resource_terms (
    name text NOT NULL,
    max_amount bigint,
    hold_seconds integer NOT NULL,
    commits_on_expiry boolean NOT NULL,
    alerts integer[] NOT NULL,
    retired boolean NOT NULL,
    stock boolean NOT NULL,
    low bigint,
    has_rates boolean NOT NULL,
    version integer NOT NULL
);


--
-- Name: terms; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.terms (
    version integer NOT NULL,
    plan text NOT NULL,
    resource text NOT NULL,
    allowance bigint,
    per text NOT NULL,
    overage bigint NOT NULL,
    concurrency bigint,
    caps quota.cap[] NOT NULL,
    bonus_amount bigint,
    bonus_per text,
    rollover_periods integer,
    rollover_max bigint
);


--
-- Name: budget; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.budget AS (
	resource quota.resource_terms,
	terms quota.terms,
	limits quota."limit"[],
	has_folded_grants boolean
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
    'checkpoint',
    'cap',
    'item'
);


--
-- Name: line; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.line AS (
	resource text,
	reserved bigint,
	committed bigint,
	refunded bigint,
	uncovered bigint,
	parts text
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
-- Name: move; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.move AS (
	counter bigint,
	used bigint,
	held bigint
);


--
-- Name: part; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.part AS (
	counter bigint,
	first_unit bigint,
	end_unit bigint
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
-- Name: slot; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.slot AS (
	place integer,
	account text,
	counter bigint,
	resource text,
	kind quota.counter_kind,
	per text,
	starts_at timestamp with time zone,
	ends_at timestamp with time zone,
	size bigint,
	used bigint,
	held bigint,
	revoked bigint,
	tag text,
	value text,
	cap text,
	is_folded boolean,
	stored_used bigint,
	stored_held bigint,
	is_debited boolean,
	alerted_percent integer,
	alerted_size bigint
);


--
-- Name: array_literal(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.array_literal(p_packed text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce('{"(' || replace(p_packed, ' ', ')","(') || ')"}', '{}')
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
    moves text,
    rate text,
    usage jsonb,
    tags jsonb
);


--
-- Name: entry; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.entry AS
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
    (quota.array_literal(entries.moves))::quota.move[] AS moves,
    entries.rate,
    entries.usage,
    entries.tags,
        CASE entries.kind
            WHEN 'checkpoint'::quota.entry_kind THEN (entries.key)::timestamp with time zone
            ELSE entries.at
        END AS last_at
   FROM quota.entries;


--
-- Name: work; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.work AS (
	budgets quota.budget[],
	loaded quota.slot[],
	keys text[],
	holds_due_at timestamp with time zone,
	entries quota.entry[],
	resource text,
	labels jsonb,
	budget quota.budget,
	slots quota.slot[]
);


--
-- Name: account_details; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.account_details (
    account text NOT NULL,
    overrides_plan text,
    total_addons jsonb,
    direct_addons jsonb,
    first_month_from timestamp with time zone,
    rollover_due_at timestamp with time zone,
    own_caps jsonb,
    own_cap_count integer,
    sealed_at timestamp with time zone
)
WITH (fillfactor='80');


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
-- Name: account; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.account AS
 SELECT a.account,
    a.plan,
    a.plan_expires_at,
    a.timezone,
    a.billing_anchor,
    d.first_month_from,
    a.stripe_customer,
    a.suspended,
    a.overrides,
    d.overrides_plan,
    d.total_addons,
    d.direct_addons,
    d.own_caps,
    d.own_cap_count,
    a.created_at,
    a.pruned_before,
    a.policy_version,
    a.plan_due_at,
    a.holds_due_at,
    d.rollover_due_at,
    GREATEST(d.sealed_at, ( SELECT max(e.at) AS max
           FROM quota.entries e
          WHERE (e.account = a.account))) AS seen_at
   FROM (quota.accounts a
     LEFT JOIN quota.account_details d ON ((d.account = a.account)));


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
    metadata jsonb,
    also quota.line[],
    tags jsonb,
    rate text,
    usage jsonb,
    reported_rate text,
    reported_usage jsonb,
    policy_version integer
);


--
-- Name: start; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.start AS (
	now timestamp with time zone,
	account quota.account,
	is_open boolean,
	reservations quota.reservations[],
	work quota.work
);


--
-- Name: writes; Type: TYPE; Schema: quota; Owner: -
--

CREATE TYPE quota.writes AS (
	slots quota.slot[],
	made quota.reservations[],
	changed quota.reservations[],
	entries quota.entry[]
);


--
-- Name: accounts_of(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.accounts_of(p_batch jsonb) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN array_remove(ARRAY(SELECT jsonb_array_elements(p_batch) ->> 'account'), NULL);
END $$;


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


--
-- Name: adjust(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.adjust(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'adjust', p_call, p_now);
    v_earlier bigint := quota.earlier_request(v_entry);
    v_work quota.work := quota.focus(NULL, p_account, v_entry.resource, '{}', p_now);
    v_allowance quota.slot := quota.slot_of(v_work.slots, 'allowance');
    v_refusal json;
BEGIN
    IF quota.is_other_request(v_earlier, p_call) THEN
        RETURN quota.conflict(v_entry.key);
    ELSIF v_earlier IS NULL THEN
        v_refusal := quota.refuse_resource(v_entry.resource, 'resource');
        IF v_refusal IS NOT NULL THEN
            RETURN v_refusal;
        ELSIF v_allowance.kind IS NULL THEN
            RETURN quota.not_in_plan(p_account, v_entry.resource);
        END IF;
        PERFORM quota.claim_key(v_entry, p_call);
        v_entry.amount := greatest(least((p_call ->> 'used')::bigint, quota.room(v_allowance)), -v_allowance.used);
        -- Like a debit, it puts the running periods in use.
        v_work := (quota.take(
            v_work, v_entry, p_account, p_first_unit => 0, p_units => 0, p_takes_a_turn => false)).work;
        PERFORM quota.move_allowance(v_work, p_account, v_entry);
    END IF;
    RETURN quota.balance_json(p_account, v_entry.resource, '{}', v_earlier IS NOT NULL, p_now);
END $$;


--
-- Name: all_slots(quota.work); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.all_slots(p_work quota.work) RETURNS quota.slot[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    v_slots quota.slot[] := coalesce(p_work.loaded, '{}');
    v_slot quota.slot;
BEGIN
    FOREACH v_slot IN ARRAY coalesce(p_work.slots, '{}') LOOP
        v_slots[v_slot.place] := v_slot;
    END LOOP;
    RETURN v_slots;
END $$;


--
-- Name: also(quota.reservations); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.also(p_reservation quota.reservations) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(
                       resource, CASE p_reservation.state WHEN 'committed' THEN committed ELSE reserved END)
              FROM unnest(p_reservation.also));
END $$;


--
-- Name: announce_low_balance(quota.slot[], quota.slot[], bigint, quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.announce_low_balance(p_slots quota.slot[], p_before quota.slot[], p_low bigint, p_entry quota.entry) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_remaining numeric := quota.unspent(p_slots);
BEGIN
    IF v_remaining <= p_low THEN
        INSERT INTO quota.low_balances (account, resource) VALUES (p_entry.account, p_entry.resource)
        ON CONFLICT DO NOTHING;
        IF FOUND OR coalesce(quota.unspent(p_before) > p_low, true) THEN
            PERFORM quota.emit(p_entry.account, 'balance.low', jsonb_build_object(
                'resource', p_entry.resource, 'remaining', v_remaining, 'low', p_low), p_entry.at);
        END IF;
    END IF;
END $$;


--
-- Name: announce_thresholds(quota.slot[], quota.slot[], integer[], quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.announce_thresholds(p_slots quota.slot[], p_before quota.slot[], p_percents integer[], p_entry quota.entry) RETURNS quota.slot[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_slot quota.slot;
    v_percent integer;
BEGIN
    FOR i IN 1 .. cardinality(p_slots) LOOP
        v_slot := p_slots[i];
        CONTINUE WHEN v_slot.kind <> 'allowance';
        EXIT WHEN coalesce(v_slot.size, 0) = 0 OR v_slot.used <= (quota.slot_of(p_before, 'allowance')).used;
        FOREACH v_percent IN ARRAY p_percents LOOP
            -- A new limit has thresholds of its own.
            CONTINUE WHEN v_percent <= v_slot.alerted_percent AND v_slot.alerted_size = v_slot.size
                OR v_slot.used::numeric * 100 < v_slot.size * v_percent;
            v_slot.alerted_percent := v_percent;
            v_slot.alerted_size := v_slot.size;
            p_slots[i] := v_slot;
            PERFORM quota.emit(p_entry.account, 'budget.threshold', jsonb_build_object(
                'resource', v_slot.resource, 'threshold', v_percent, 'used', v_slot.used, 'limit', v_slot.size,
                'per', v_slot.per, 'resets_at', nullif(v_slot.ends_at, 'infinity')), p_entry.at);
        END LOOP;
    END LOOP;
    RETURN p_slots;
END $$;


--
-- Name: answer_for_0_1(text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.answer_for_0_1(p_account text, p_answer jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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
-- Name: answer_if_closed(text, jsonb, quota.settings); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.answer_if_closed(p_account text, p_call jsonb, p_settings quota.settings) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(quota.answer_if_erased(p_account, p_call), CASE
        WHEN p_call ->> 'op' = 'catch_up'
            OR p_settings.default_plan IS NULL AND p_call ->> 'op' NOT IN ('set_account', 'import')
        THEN quota.unknown_account(p_account) END)
$$;


--
-- Name: answer_if_erased(text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.answer_if_erased(p_account text, p_call jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_state text := quota.erasure_of(p_account);
BEGIN
    IF v_state IS NULL OR v_state = 'erased' AND p_call ? 'reopen' THEN
        RETURN NULL;
    ELSIF p_call ->> 'op' = 'erase' THEN
        RETURN json_build_object('state', v_state, 'replayed', true);
    ELSIF p_call ->> 'op' = 'tier' THEN  -- release 0.1 expects no refusal
        RETURN json_build_object('plan', NULL, 'settled', false, 'seconds_left', NULL, 'erased', true);
    END IF;
    RETURN quota.refusal('account_erased', CASE WHEN p_call ? 'reopen'
        THEN 'The account is still being erased. It can be reopened once that is done.'
        ELSE 'The account has been erased.' END);
END $$;


--
-- Name: append(quota.entry[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.append(VARIADIC p_entries quota.entry[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO quota.entries (
        at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
        member, reservation, reservation_uuid, key, reason, api_key, moves, rate, usage, tags)
    SELECT at, amount, nullif(from_allowance, 0), nullif(from_grants, 0), nullif(from_overage, 0), nullif(uncovered, 0),
           kind, account, resource, member, CASE WHEN quota.as_uuid(reservation) IS NULL THEN reservation END,
           quota.as_uuid(reservation), key, reason, api_key, quota.packed(moves), rate, usage, tags
      FROM unnest(p_entries);
END $$;


--
-- Name: apply_policy(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_answer json;
BEGIN
    IF (SELECT oldest_served_revision > '0001' FROM quota.settings FOR UPDATE) THEN
        RAISE operator_intervention USING MESSAGE = 'the policy in force needs a later release of quota-ledger';
    END IF;
    v_answer := quota.store_policy(p_policy, true);
    RETURN v_answer ->> 'version';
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
    alerted_size bigint,
    priority smallint,
    is_rollover boolean,
    cut_short boolean,
    CONSTRAINT never_overspent CHECK (((used >= 0) AND (held >= 0) AND ((used + held) <= size)))
)
WITH (fillfactor='50');


--
-- Name: as_slot(quota.counters, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.as_slot(p_counter quota.counters, p_size bigint) RETURNS quota.slot
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(
        /* place */ NULL, p_counter.account, p_counter.id, p_counter.resource, p_counter.kind, p_counter.per,
        p_counter.starts_at, p_counter.ends_at, p_size, p_counter.used, p_counter.held, p_counter.revoked,
        /* tag */ NULL, /* value */ NULL, /* cap */ NULL, /* is_folded */ NULL,
        /* stored_used */ p_counter.used, /* stored_held */ p_counter.held, /* is_debited */ NULL,
        p_counter.alerted_percent,
        CASE WHEN p_counter.alerted_percent > 0 THEN coalesce(p_counter.alerted_size, p_counter.size) END
    )::quota.slot
$$;


--
-- Name: as_uuid(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.as_uuid(p_id text) RETURNS uuid
    LANGUAGE sql STABLE
    AS $$
    -- One regular expression would take five times as long.
    SELECT CASE WHEN p_id LIKE '________-____-____-____-____________' AND p_id !~ '[^0-9a-f-]'
        AND length(replace(p_id, '-', '')) = 32 THEN p_id::uuid END
$$;


--
-- Name: ask(text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.ask(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_call jsonb := p_calls -> 0;
    v_op text := v_call ->> 'op';
    v_settings quota.settings;
    v_account quota.account;
    v_now timestamptz;
    v_erased json;
BEGIN
    IF v_op = 'features' AND quota.may_be_former_primary() THEN  -- they decide who gets in
        RAISE read_only_sql_transaction;
    END IF;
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


--
-- Name: asked(quota.work, quota.account, bigint, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.asked(p_work quota.work, p_account quota.account, p_amount bigint, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: attribute(quota.entry, quota.counter_kind, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.attribute(p_entry quota.entry, p_payer quota.counter_kind, p_units bigint) RETURNS quota.entry
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    CASE p_payer
        WHEN 'allowance', 'bonus' THEN p_entry.from_allowance := coalesce(p_entry.from_allowance, 0) + p_units;
        WHEN 'grant' THEN p_entry.from_grants := coalesce(p_entry.from_grants, 0) + p_units;
        WHEN 'overage' THEN p_entry.from_overage := coalesce(p_entry.from_overage, 0) + p_units;
    END CASE;
    p_entry.net := coalesce(p_entry.net, 0) + p_units;
    RETURN p_entry;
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
            SELECT * FROM quota.entry WHERE account = p_account
        ), counters AS (
            SELECT * FROM quota.counters WHERE account = p_account
        ), moves AS (
            SELECT reservation, resource, (move).counter, sum((move).used) AS used, sum((move).held) AS held
              FROM (SELECT reservation, resource, unnest(moves) AS move FROM journal) m GROUP BY 1, 2, 3
        ), moved AS (
            SELECT counter AS id, sum(used) AS used, sum(held) AS held FROM moves GROUP BY 1
        ), granted AS (
            SELECT key, min(resource) AS resource, sum(amount) FILTER (WHERE kind = 'grant') AS size,
                   sum(amount) FILTER (WHERE kind = 'revoke') AS revoked
              FROM journal WHERE kind IN ('grant', 'revoke') GROUP BY key
        ), stocked AS (
            SELECT resource, key AS id, sum(amount) AS amount FROM journal WHERE kind = 'item' GROUP BY 1, 2
        ), booked AS (
            SELECT reservation AS id, resource, min(at) AS first_at,
                   sum(amount) FILTER (WHERE kind IN ('reserve', 'charge')) AS reserved,
                   sum(net) AS charged, sum(uncovered) AS uncovered, bool_and(kind = 'reserve')::integer AS is_held
              FROM journal WHERE reservation IS NOT NULL GROUP BY 1, 2
        ), lines AS (
            SELECT id, created_at, state, resource, reserved, quota.charged(ROW(r.*)::quota.reservations) AS charged,
                   uncovered, parts
              FROM quota.reservations r WHERE account = p_account AND resource IS NOT NULL
            UNION ALL
            SELECT id, created_at, state, (line).resource, (line).reserved, quota.charged(line), (line).uncovered,
                (line).parts
              FROM (SELECT id, created_at, state, unnest(also) AS line FROM quota.reservations
                  WHERE account = p_account) r
        ), pruned AS (
            SELECT coalesce(max(pruned_before), '-infinity') AS before FROM quota.accounts WHERE account = p_account
        ), line_figures AS (
            SELECT id, resource, l.parts, CASE l.state WHEN 'held' THEN l.reserved ELSE l.charged END AS covered,
                   ARRAY[l.reserved, l.charged, l.uncovered, (l.state = 'held')::integer]::numeric[] AS stored,
                   ARRAY[b.reserved, b.charged, b.uncovered, b.is_held] AS recomputed
              FROM lines l FULL JOIN booked b USING (id, resource)
             WHERE coalesce(l.created_at, b.first_at) >= (SELECT before FROM pruned)
        ), carried AS (
            -- Each counter's share of a line: by the line's parts, and by its entries' moves.
            SELECT id, resource, counter, sum(in_parts) AS in_parts, sum(in_moves) AS in_moves FROM (
                SELECT id, resource, (part).counter, (part).end_unit - (part).first_unit AS in_parts, 0 AS in_moves
                  FROM (SELECT id, resource, unnest(quota.parts(parts)) AS part FROM line_figures) p
                UNION ALL
                SELECT reservation, resource, counter, 0, used + held FROM moves WHERE reservation IS NOT NULL) shares
             GROUP BY 1, 2, 3 HAVING sum(in_parts) <> sum(in_moves)
        ), figures AS (
            SELECT coalesce(c.resource, g.resource) AS resource,
                   concat_ws(' ',
                             coalesce('grant ' || g.key, c.kind || coalesce(' ' || c.grant_id, ' per ' || c.per, '')),
                             'of ' || nullif(c.member, ''), '(counter ' || id || ')') AS subject,
                   ARRAY['used', 'held', 'size', 'revoked'] AS fields,
                   ARRAY[c.used, c.held, CASE WHEN c.kind <> 'grant' THEN 0 ELSE c.size END,
                         c.revoked]::numeric[] AS stored,
                   ARRAY[coalesce(m.used, 0), coalesce(m.held, 0), coalesce(g.size, 0),
                       coalesce(g.revoked, 0)] AS recomputed
              FROM counters c FULL JOIN moved m USING (id) FULL JOIN granted g ON g.key = c.grant_id
            UNION ALL
            SELECT resource, 'item ' || id, ARRAY['amount'], ARRAY[i.amount]::numeric[], ARRAY[coalesce(s.amount, 0)]
              FROM (SELECT * FROM quota.items WHERE account = p_account) i FULL JOIN stocked s USING (resource, id)
            UNION ALL
            SELECT resource, 'reservation ' || id,
                   ARRAY['reserved', 'charged', 'uncovered', 'is_held'], stored, recomputed
              FROM line_figures
            UNION ALL
            -- Parts are judged only where the line's own figures are right. Two kinds of counter may differ: an
            -- account's cap gives open holds a part as it starts, and an adjustment can leave an allowance too
            -- little to give back. The second query below still pins the allowance's.
            SELECT l.resource, 'reservation ' || l.id,
                   ARRAY['parts on counter ' || counter], ARRAY[in_parts], ARRAY[in_moves]
              FROM carried JOIN line_figures l USING (id, resource) LEFT JOIN counters c ON c.id = counter
             WHERE l.stored = l.recomputed
               AND (c.kind = 'own_cap' AND in_parts > in_moves
                    OR c.kind = 'allowance' AND in_parts < in_moves) IS NOT TRUE
            UNION ALL
            SELECT l.resource, 'reservation ' || l.id, ARRAY['parts'], ARRAY[(
                       SELECT coalesce(sum(end_unit - first_unit), 0) FROM unnest(quota.parts(l.parts))
                        WHERE counter IN (SELECT id FROM counters WHERE quota.pays(kind)))], ARRAY[covered]::numeric[]
              FROM line_figures l
             WHERE l.stored = l.recomputed AND (id, resource) IN (
                    SELECT s.id, s.resource FROM carried s JOIN counters c ON c.id = s.counter
                     WHERE c.kind = 'allowance' AND in_parts < in_moves)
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
-- Name: available(quota.slot[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.available(p_slots quota.slot[]) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    v_slot quota.slot;
    v_payable bigint := 0;
    v_permitted bigint;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        IF quota.pays(v_slot.kind) THEN
            v_payable := CASE
                WHEN v_payable IS NULL OR v_slot.size IS NULL AND quota.room(v_slot) > quota.max_amount() THEN NULL
                ELSE least(v_payable + quota.room(v_slot), quota.max_amount()) END;
        ELSIF v_slot.kind <> 'concurrency' THEN
            v_permitted := least(v_permitted, quota.room(v_slot));
        END IF;
    END LOOP;
    RETURN least(v_payable, v_permitted);
END $$;


--
-- Name: balance_json(quota.account, text, jsonb, boolean, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.balance_json(p_account quota.account, p_resource text, p_labels jsonb, p_replayed boolean, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: balances(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.balances(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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
-- Name: billers_ids(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.billers_ids(p_account text) RETURNS TABLE(provider text, kind text, id text)
    LANGUAGE plpgsql STABLE
    AS $$
#variable_conflict use_column
DECLARE
    v_customer text := (SELECT stripe_customer FROM quota.erasures WHERE account = p_account);
BEGIN
    IF v_customer IS NOT NULL AND NOT EXISTS (SELECT 1 FROM quota.accounts WHERE stripe_customer = v_customer) THEN
        RETURN QUERY VALUES ('stripe', 'customer', v_customer);
    END IF;
    RETURN QUERY
    WITH subscribed AS (
        SELECT provider, id FROM quota.subscriptions WHERE coalesce(account, checkout_account) = p_account
    ), bought AS (
        -- A standard event's payment starts with its account, also if only its refund has come.
        SELECT provider, id FROM quota.payments
         WHERE account = p_account OR provider = 'standard' AND starts_with(id, p_account || '/')
    ), invoiced AS (
        SELECT i.provider, i.id FROM quota.invoices i
          JOIN subscribed s ON (s.provider, s.id) = (i.provider, subscription)
        UNION
        SELECT i.provider, i.id FROM quota.invoices i
          JOIN bought b ON b.provider = i.provider AND purchases @> ARRAY[b.id]
    )
    SELECT provider, 'subscription', id FROM subscribed
    UNION SELECT provider, 'invoice', id FROM invoiced
    UNION SELECT provider, 'payment', id FROM bought
    UNION SELECT p.provider, 'payment', payment
            FROM quota.invoice_payments p JOIN invoiced i ON (i.provider, i.id) = (p.provider, invoice)
    UNION SELECT provider, 'customer', id FROM quota.customers c
           WHERE account = p_account AND NOT EXISTS (
               SELECT FROM quota.customers o WHERE (o.provider, o.id) = (c.provider, c.id) AND o.account <> p_account);
END $$;


--
-- Name: book(quota.work, quota.entry, quota.slot[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.book(p_work quota.work, p_entry quota.entry, p_before quota.slot[]) RETURNS quota.work
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_resource quota.resource_terms := (p_work.budget).resource;
BEGIN
    p_work.entries := p_work.entries || p_entry;
    IF v_resource.alerts <> '{}' THEN
        p_work.slots := quota.announce_thresholds(p_work.slots, p_before, v_resource.alerts, p_entry);
    END IF;
    IF v_resource.low IS NOT NULL AND p_entry.net > 0 THEN
        PERFORM quota.announce_low_balance(p_work.slots, p_before, v_resource.low, p_entry);
    END IF;
    RETURN p_work;
END $$;


--
-- Name: budget_key(quota.account, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.budget_key(p_account quota.account, p_resource text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT concat_ws(
        ' ', p_resource, p_account.policy_version, quote_nullable(p_account.plan), p_account.overrides,
        quote_nullable(p_account.overrides_plan), p_account.total_addons, p_account.own_caps)
$$;


--
-- Name: call(text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.call(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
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


--
-- Name: call_batch(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.call_batch(p_batch jsonb) RETURNS json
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
        RETURN NULL;
    END IF;
    RETURN to_json(quota.dispatch_all(v_settings, quota.lock_all(p_batch)));
END $$;


--
-- Name: call_shard(text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.call_shard(p_account text, p_batch jsonb) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
    v_shards bigint[] := quota.shards_of(p_account || quota.accounts_of(p_batch));
    v_locked jsonb;
BEGIN
    IF v_shards[1] = ALL (v_shards) THEN
        -- On the shard's node, as in quota.lock.
        SELECT quota.lock_all(p_batch) INTO v_locked FROM quota.accounts WHERE account = p_account HAVING count(*) >= 0;
    END IF;
    IF quota.accounts_of(v_locked) = '{}' THEN
        RETURN to_json(array_fill(NULL::json, ARRAY[jsonb_array_length(p_batch)]));
    END IF;
    RETURN to_json(quota.dispatch_all(v_settings, v_locked));
END $$;


--
-- Name: caps_from(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.caps_from(p_caps jsonb) RETURNS quota.cap[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT jsonb_populate_record(NULL::quota.cap, to_jsonb(gathered)) FROM (
            SELECT cap ->> 'kind' AS kind, cap ->> 'per' AS per,
                   coalesce(
                       cap ->> 'tag', CASE cap ->> 'kind' WHEN 'member_cap' THEN 'member' ELSE 'account' END) AS tag,
                   min(cap ->> 'size') FILTER (WHERE NOT cap ? 'value') AS size,
                   jsonb_object_agg(cap ->> 'value', cap -> 'size') FILTER (WHERE cap ? 'value') AS sizes,
                   min(number) AS first_listed
              FROM jsonb_array_elements(p_caps) WITH ORDINALITY listed (cap, number)
             GROUP BY 1, 2, 3) gathered
         ORDER BY first_listed);
END $$;


--
-- Name: catch_up(quota.account, integer, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.catch_up(p_account quota.account, p_policy_version integer, p_now timestamp with time zone) RETURNS quota.account
    LANGUAGE plpgsql
    AS $$
DECLARE
    c_turns_per_step CONSTANT integer := 100;
    c_holds_per_step CONSTANT integer := 1000;
    c_rollover_per_step CONSTANT interval := '400 days';
    v_holds_left integer := c_holds_per_step;
    v_rollover_until timestamptz;
    v_policy_due_at timestamptz;
    v_terms_due_at timestamptz;
    v_expired record;
BEGIN
    FOR turn IN 1 .. c_turns_per_step LOOP
        v_policy_due_at := NULL;
        IF p_account.policy_version < p_policy_version THEN
            SELECT least(greatest(max(applied_at), p_account.seen_at), p_now) INTO v_policy_due_at
              FROM quota.policies WHERE version = p_account.policy_version + 1;
        END IF;
        v_terms_due_at := least(p_account.plan_due_at, v_policy_due_at);

        IF p_account.rollover_due_at <= least(v_terms_due_at, p_account.holds_due_at, p_now) THEN
            v_rollover_until := coalesce(v_rollover_until, p_account.rollover_due_at + c_rollover_per_step);
            EXIT WHEN p_account.rollover_due_at > v_rollover_until;
            p_account := quota.roll_over(
                p_account, least(v_terms_due_at, p_account.holds_due_at, p_now, v_rollover_until));
        ELSIF v_terms_due_at <= least(p_account.holds_due_at, p_now) THEN
            PERFORM quota.note_high_balances(p_account, v_terms_due_at);
            IF v_terms_due_at = p_account.plan_due_at THEN
                p_account := quota.choose_plan(p_account, v_terms_due_at, 'expiry', NULL);
            ELSE
                p_account.policy_version := p_account.policy_version + 1;
                p_account := quota.choose_plan(p_account, v_terms_due_at, 'policy', NULL);
            END IF;
            p_account.seen_at := v_terms_due_at;
        ELSIF p_account.holds_due_at <= p_now AND v_holds_left > 0 THEN
            v_expired := quota.expire_holds(
                p_account, least(least(v_terms_due_at, p_account.rollover_due_at) - interval '1 microsecond', p_now),
                v_holds_left);
            v_holds_left := v_holds_left - v_expired.count;
            p_account.holds_due_at := v_expired.next_due_at;
        ELSE
            EXIT;
        END IF;
    END LOOP;
    RETURN p_account;
END $$;


--
-- Name: charged(anyelement); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.charged(p_line anyelement) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ((p_line).committed - (p_line).uncovered - (p_line).refunded)::bigint
$$;


--
-- Name: check_import(text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.check_import(p_account text, p_call jsonb) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    v_settings quota.settings := (SELECT s FROM quota.settings s);
    v_account quota.account;
    v_is_open boolean;
    v_now timestamptz;
    v_refusal json;
    v_weighed record;
BEGIN
    v_account := quota.read_account(p_account, v_settings.distributed);
    v_is_open := v_account.account IS NOT NULL;
    v_now := quota.time_for(v_account, v_settings);
    IF NOT v_is_open THEN
        v_refusal := quota.answer_if_erased(p_account, p_call);
        v_account := quota.new_account(p_account, v_settings, v_now);
    END IF;
    v_account.policy_version := v_settings.policy_version;
    v_weighed := quota.weigh_import(v_account, v_is_open, p_call, v_now);
    IF v_weighed.fields ? 'timezone' THEN  -- raises if this server does not know the zone
        PERFORM quota.period('hour', v_weighed.fields ->> 'timezone', v_now, v_now);
    END IF;
    RETURN coalesce(v_refusal, quota.import_answer(v_weighed.faults, v_weighed.is_news));
END $$;


--
-- Name: checkpoints(quota.entry[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.checkpoints(p_entries quota.entry[]) RETURNS quota.entry[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    c_huge CONSTANT bigint := 2 ^ 44;  -- an entry with such a figure is summed with no other, lest the sum overflow
BEGIN
    RETURN ARRAY(
        WITH numbered AS (
            SELECT *, dense_rank() OVER (
                       ORDER BY resource, member, rate, least(from_allowance, from_grants, from_overage) < 0,
                                CASE WHEN c_huge < greatest(
                                    abs(net), abs(uncovered), (SELECT max(abs(used) + abs(held)) FROM unnest(moves)))
                                THEN id END) AS line
              FROM unnest(p_entries)
        ), moved AS (
            SELECT line, counter, sum(used)::bigint AS used, sum(held)::bigint AS held
              FROM numbered, unnest(moves) GROUP BY 1, 2
        ), moves AS (
            SELECT line, array_agg(quota.move(counter, used, held) ORDER BY counter) AS moves
              FROM moved WHERE (used, held) <> (0, 0) GROUP BY line
        ), sums AS (
            SELECT line, account, 'checkpoint' AS kind, resource, member, rate, min(at) AS at,
                   to_char(max(last_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS key,
                   abs(sum(net)) AS amount, sum(from_allowance) AS from_allowance, sum(from_grants) AS from_grants,
                   sum(from_overage) AS from_overage, sum(uncovered) AS uncovered,
                   quota.sum_usage(array_agg(usage) FILTER (WHERE usage IS NOT NULL)) AS usage
              FROM numbered GROUP BY line, account, resource, member, rate
        )
        SELECT jsonb_populate_record(NULL::quota.entry, to_jsonb(sums) || jsonb_build_object('moves', moves))
          FROM sums LEFT JOIN moves USING (line)
         WHERE num_nonnulls(moves, usage) > 0
             OR (from_allowance, from_grants, from_overage, uncovered) <> (0, 0, 0, 0));
END $$;


--
-- Name: choose_plan(quota.account, timestamp with time zone, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.choose_plan(p_account quota.account, p_at timestamp with time zone, p_cause text, p_api_key text) RETURNS quota.account
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_previous_plan text := p_account.plan;
    v_best quota.plan_claim;
    v_addons_due_at timestamptz;
BEGIN
    SELECT * INTO v_best FROM quota.plan_claim
     WHERE account = p_account.account AND (ends_at IS NULL OR ends_at > p_at) ORDER BY precedence LIMIT 1;
    p_account.plan := coalesce(
        v_best.plan, (SELECT default_plan FROM quota.policies WHERE version = p_account.policy_version));
    p_account.plan_expires_at := v_best.ends_at;

    SELECT jsonb_object_agg(addon, total), jsonb_object_agg(addon, direct) FILTER (WHERE direct > 0), min(ends_at)
      INTO p_account.total_addons, p_account.direct_addons, v_addons_due_at
      FROM (SELECT addon, least(sum(quantity), quota.max_amount()) AS total,
                   sum(quantity) FILTER (WHERE origin = 'direct') AS direct, min(ends_at) AS ends_at
              FROM quota.addon_sources
             WHERE account = p_account.account AND (ends_at IS NULL OR ends_at > p_at) GROUP BY addon) live;
    SELECT least(min(ends_at), v_addons_due_at) INTO p_account.plan_due_at
      FROM quota.plan_sources WHERE account = p_account.account AND ends_at > p_at;

    p_account.rollover_due_at := quota.schedule_rollover(p_account, p_at);
    PERFORM quota.save_account(p_account, p_at);
    IF p_account.plan IS DISTINCT FROM v_previous_plan THEN
        INSERT INTO quota.plan_changes (account, at, previous_plan, plan, cause, api_key)
        VALUES (p_account.account, p_at, v_previous_plan, p_account.plan, p_cause, p_api_key);
        IF p_cause <> 'import' THEN
            PERFORM quota.emit(p_account.account, 'plan.changed', jsonb_build_object(
                'plan', p_account.plan, 'previous_plan', v_previous_plan,
                'plan_expires_at', p_account.plan_expires_at, 'cause', p_cause), p_at);
        END IF;
    END IF;
    RETURN p_account;
END $$;


--
-- Name: claim_key(quota.entry, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.claim_key(p_entry quota.entry, p_call jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO quota.keys (account, kind, key, fingerprint, created_at)
    VALUES (p_entry.account, p_entry.kind, p_entry.key, (p_call ->> 'fingerprint')::bigint, p_entry.at);
END $$;


--
-- Name: close_account(quota.account, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.close_account(p_account quota.account, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO quota.erasures (account, closed_at, stripe_customer, billing_anchor, first_month_from, pruned_before)
    VALUES (
        p_account.account, p_now, p_account.stripe_customer, p_account.billing_anchor, p_account.first_month_from,
        p_account.pruned_before);
    DELETE FROM quota.accounts WHERE account = p_account.account;
    RETURN json_build_object('state', 'erasing', 'replayed', false);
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
    c_largest constant numeric := 999999999999999;  -- Stripe takes 15 digits
    v_account record;
    v_from timestamptz;
    v_meter record;
    v_delta record;
BEGIN
    SELECT stripe_customer, billing_anchor, first_month_from, pruned_before INTO v_account
      FROM quota.account WHERE account = p_account;
    IF NOT FOUND THEN  -- its last report
        SELECT stripe_customer, billing_anchor, first_month_from, pruned_before INTO v_account
          FROM quota.erasures WHERE account = p_account;
    END IF;
    -- What was used before the subscription began is not Stripe's to bill.
    v_from := greatest(coalesce(v_account.first_month_from, v_account.billing_anchor), v_account.pruned_before);
    IF v_account.stripe_customer IS NULL THEN
        RETURN;
    ELSIF v_from <= p_until THEN
        INSERT INTO quota.metered VALUES (p_account, v_from, v_from) ON CONFLICT DO NOTHING;
    END IF;
    SELECT ends_at INTO v_from FROM quota.metered WHERE account = p_account FOR UPDATE;
    IF NOT FOUND OR v_from >= p_until THEN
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
                      FROM quota.entry
                     WHERE account = p_account AND resource = v_meter.resource
                       AND at >= greatest(v_from, v_meter.since) AND at < p_until) entries
             WHERE units <> 0
             GROUP BY date_bin('15 minutes', at, 'epoch'), date_bin('1 hour', at, v_account.billing_anchor)
            HAVING sum(units) <> 0
             ORDER BY 1
        LOOP
            PERFORM quota.emit(p_account, 'stripe.meter_event', jsonb_build_object(
                        'resource', v_meter.resource, 'event_name', v_meter.event_name,
                        'customer', v_account.stripe_customer,
                        'value', sign(v_delta.value) * least(rest, c_largest)), v_delta.at)
               FROM generate_series(abs(v_delta.value), 1, -c_largest) rest;
        END LOOP;
    END LOOP;
    UPDATE quota.metered SET ends_at = p_until WHERE account = p_account;
END $$;


--
-- Name: commit(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.commit(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT replayed boolean, OUT refusal json) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'commit', p_call, p_now);
    v_rate text := coalesce(v_entry.rate, reservation.rate);
    v_also jsonb;
    v_step record;
BEGIN
    replayed := reservation.state = 'committed';
    IF reservation.state = 'released' THEN
        refusal := quota.closed(reservation);
        RETURN;
    END IF;
    IF v_entry.amount IS NULL AND v_entry.usage IS NULL THEN
        -- All that was reserved: the same quantities, if another rate is to price them.
        v_entry.usage := reservation.usage;
    END IF;
    IF p_call ?| '{rate, usage}' THEN
        v_step := quota.price(
            reservation.resource, v_rate, v_entry.usage, reservation.policy_version, p_account.policy_version);
        refusal := v_step.refusal;
        v_entry.amount := coalesce(v_entry.amount, v_step.amount);
        reservation.policy_version := v_step.version;
    END IF;
    v_entry.amount := coalesce(v_entry.amount, reservation.reserved);
    IF reservation.also IS NOT NULL OR p_call ? 'also' THEN
        v_also := (SELECT coalesce(jsonb_object_agg(resource, reserved), '{}') FROM unnest(reservation.also));
        refusal := coalesce(refusal, (
            SELECT quota.refusal(
                'invalid_request', format('also: %L is not one of the resources that were reserved', name))
              FROM jsonb_object_keys(p_call -> 'also') name WHERE NOT v_also ? name LIMIT 1));
        v_also := v_also || coalesce(p_call -> 'also', '{}');
    END IF;
    IF refusal IS NOT NULL THEN
        RETURN;
    END IF;

    IF NOT replayed THEN
        reservation.reported_rate := nullif(v_rate, reservation.rate);
        IF v_entry.usage IS NOT NULL THEN
            reservation.reported_usage := nullif(v_entry.usage, reservation.usage);
        END IF;
        IF p_call ? 'metadata' THEN
            reservation.metadata := coalesce(reservation.metadata, '{}') || (p_call -> 'metadata');
        END IF;
        v_step := quota.settle(work, reservation, p_account, v_entry, v_also);
        work := v_step.work;
        reservation := v_step.reservation;
    ELSIF v_entry.amount <> reservation.committed
        OR p_call ? 'rate' AND v_rate IS DISTINCT FROM coalesce(reservation.reported_rate, reservation.rate)
        OR p_call ? 'usage' AND v_entry.usage IS DISTINCT FROM coalesce(reservation.reported_usage, reservation.usage)
        OR v_also <> quota.also(reservation)
    THEN
        refusal := quota.closed(reservation);
    END IF;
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
-- Name: cut(quota.work, quota.entry, quota.account, quota.part[], boolean, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.cut(INOUT work quota.work, INOUT entry quota.entry, p_account quota.account, p_parts quota.part[], p_was_held boolean, p_cost bigint, OUT parts quota.part[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_slots quota.slot[] := work.slots;
    v_counters bigint[];  -- finds a counter's place among those slots
    v_moves quota.move[];
    v_slot quota.slot;
    v_part quota.part;
    v_place integer;
    v_had bigint;
    v_kept bigint;
    v_billed bigint;
    v_move quota.move;
    v_grants_moved boolean := false;
BEGIN
    FOREACH v_slot IN ARRAY v_slots LOOP
        v_counters := v_counters || v_slot.counter;
    END LOOP;

    FOREACH v_part IN ARRAY p_parts LOOP
        v_place := array_position(v_counters, v_part.counter);
        IF v_place IS NOT NULL THEN
            v_slot := v_slots[v_place];
        ELSE  -- it no longer applies: an ended period, say, or a spent grant
            v_slot := quota.stored_slot(entry.account, v_part.counter);
        END IF;

        v_had := v_part.end_unit - v_part.first_unit;
        v_kept := CASE v_slot.kind WHEN 'concurrency' THEN 0
            ELSE least(v_had, greatest(p_cost - v_part.first_unit, 0)) END;
        IF v_kept > 0 THEN
            parts := parts || quota.part(v_part.counter, v_part.first_unit, end_unit => v_part.first_unit + v_kept);
        END IF;
        IF p_was_held THEN
            v_billed := v_kept;
            v_move := quota.move(v_part.counter, used => v_kept, held => -v_had);
        ELSE
            CONTINUE WHEN v_kept = v_had;
            v_billed := v_kept - v_had;
            -- An adjustment may have taken these units off the counter already; the bill still drops.
            v_move := quota.move(v_part.counter, used => greatest(v_billed, -v_slot.used));
        END IF;
        v_moves := v_moves || v_move;
        v_slot.used := v_slot.used + v_move.used;
        v_slot.held := v_slot.held + v_move.held;
        IF quota.pays(v_slot.kind) THEN
            entry := quota.attribute(entry, v_slot.kind, v_billed);
        END IF;

        IF v_place IS NOT NULL THEN
            v_slots[v_place] := v_slot;
        ELSE
            PERFORM quota.store(quota.writes(slots => ARRAY[v_slot]), entry.account);
            v_grants_moved := v_grants_moved OR v_slot.kind = 'grant';
        END IF;
    END LOOP;

    work.slots := v_slots;
    entry.moves := v_moves;
    IF v_grants_moved THEN
        work := quota.reload(work, p_account, 0, entry.at);
    END IF;
END $$;


--
-- Name: dated(json, text, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.dated(p_refusal json, p_plan text, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF p_refusal -> 'now' IS NOT NULL THEN
        RETURN p_refusal;
    END IF;
    RETURN p_refusal::jsonb || jsonb_build_object('plan', p_plan, 'now', p_now);
END $$;


--
-- Name: debit(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.debit(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT replayed boolean, OUT refusal json) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_holds boolean := p_call ->> 'op' = 'reserve';
    v_decision record;
    v_entry quota.entry;
    v_taken record;
BEGIN
    replayed := reservation.id IS NOT NULL;
    IF replayed THEN
        IF quota.is_other_request(reservation.fingerprint, p_call) THEN
            refusal := quota.conflict(reservation.id);
        ELSIF reservation.state IN ('released', 'expired')
            OR EXISTS (SELECT FROM unnest(quota.lines(reservation)) line WHERE refunded > 0 AND quota.charged(line) = 0)
        THEN
            refusal := quota.closed(reservation);  -- success would say that the work is paid for
        END IF;
        RETURN;
    END IF;

    v_decision := quota.decide(work, p_account, p_call, p_now);
    work := v_decision.work;
    refusal := v_decision.refusal;
    IF refusal IS NOT NULL THEN
        RETURN;
    END IF;

    v_entry := quota.new_entry(p_account.account, (p_call ->> 'op')::quota.entry_kind, p_call, p_now);
    v_entry.reservation := p_call ->> 'id';
    v_entry.amount := v_decision.amount;
    reservation := jsonb_populate_record(
        reservation, p_call - 'also' || '{"state": "committed", "committed": 0, "refunded": 0, "uncovered": 0}');
    reservation.account := p_account.account;
    reservation.created_at := p_now;
    reservation.reserved := v_entry.amount;
    IF ((work.budget).resource).has_rates THEN
        reservation.policy_version := p_account.policy_version;
    END IF;
    IF v_holds THEN
        reservation.state := 'held';
        reservation.expires_at := p_now + coalesce(
            (p_call ->> 'hold_seconds')::integer, ((work.budget).resource).hold_seconds) * interval '1 second';
        work.holds_due_at := least(work.holds_due_at, reservation.expires_at);
        v_entry.usage := NULL;  -- nothing is charged yet
    ELSE
        reservation.committed := v_entry.amount;
    END IF;
    v_taken := quota.take(work, v_entry, p_account, 0, v_entry.amount, p_takes_a_turn => v_holds);
    work := quota.book(v_taken.work, v_taken.entry, work.slots);
    reservation.parts := quota.packed(v_taken.parts);
    IF NOT p_call ? 'also' THEN
        RETURN;
    END IF;

    v_entry.usage := NULL;
    FOR v_entry.resource, v_entry.amount IN SELECT key, value::bigint FROM jsonb_each(p_call -> 'also') LOOP
        work := quota.focus(work, p_account, v_entry.resource, work.labels, p_now);
        v_taken := quota.take(work, v_entry, p_account, 0, v_entry.amount, p_takes_a_turn => false);
        work := quota.book(v_taken.work, v_taken.entry, work.slots);
        reservation.also := reservation.also || jsonb_populate_record(NULL::quota.line, jsonb_build_object(
            'resource', v_entry.resource, 'reserved', v_entry.amount, 'parts', quota.packed(v_taken.parts),
            'committed', CASE WHEN v_holds THEN 0 ELSE v_entry.amount END, 'refunded', 0, 'uncovered', 0));
    END LOOP;
END $$;


--
-- Name: decide(quota.work, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.decide(INOUT work quota.work, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT amount bigint, OUT refusal json) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_resource text := p_call ->> 'resource';
    v_labels jsonb := quota.labels(p_call ->> 'member', p_call ->> 'rate', p_call -> 'tags');
    v_price record;
    v_line record;
    v_asked json[];
BEGIN
    amount := p_call ->> 'amount';
    IF NOT quota.has_in_hand(work, v_resource, v_labels) THEN
        work := quota.focus(work, p_account, v_resource, v_labels, p_now);
    END IF;
    IF p_call ? 'tags' THEN
        refusal := quota.refuse_tags(p_account, p_call -> 'tags');
    END IF;
    IF p_call ? 'rate' AND refusal IS NULL AND NOT ((work.budget).resource).retired THEN
        v_price := quota.price(v_resource, p_call ->> 'rate', p_call -> 'usage', p_account.policy_version, NULL);
        amount := coalesce(amount, v_price.amount);
        refusal := v_price.refusal;
    END IF;
    IF refusal IS NOT NULL THEN
        RETURN;
    END IF;

    refusal := quota.refuse_debit(work, p_account, amount, p_call ->> 'op' = 'reserve', 'resource', p_now);
    IF NOT p_call ? 'also' THEN
        RETURN;
    END IF;

    refusal := quota.naming(refusal, v_resource);
    FOR v_line IN SELECT key AS resource, value::bigint AS amount FROM jsonb_each(p_call -> 'also') LOOP
        work := quota.focus(work, p_account, v_line.resource, v_labels, p_now);
        refusal := quota.worse(refusal, quota.naming(
            quota.refuse_debit(work, p_account, v_line.amount, false, 'also', p_now), v_line.resource));
    END LOOP;
    IF refusal ->> 'refused' = 'budget_exhausted' THEN
        -- A wait has to be enough for every resource, also for one that fits now, so the figures of all go with it.
        FOR v_line IN
            SELECT v_resource AS resource, amount UNION ALL SELECT key, value::bigint FROM jsonb_each(p_call -> 'also')
        LOOP
            work := quota.focus(work, p_account, v_line.resource, v_labels, p_now);
            v_asked := v_asked || quota.asked(work, p_account, v_line.amount, p_now);
        END LOOP;
        refusal := refusal::jsonb || jsonb_build_object('shortfalls', v_asked);
    END IF;
    work := quota.focus(work, p_account, v_resource, v_labels, p_now);
END $$;


--
-- Name: delete_cap(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.delete_cap(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_cap quota.caps;
BEGIN
    DELETE FROM quota.caps WHERE account = p_account.account AND id = p_call ->> 'id' RETURNING * INTO v_cap;
    IF v_cap.id IS NOT NULL THEN
        PERFORM quota.save_account(quota.forget_cap(p_account, v_cap, p_now), p_now);
    END IF;
    RETURN json_build_object('replayed', v_cap.id IS NULL);
END $$;


--
-- Name: dispatch(quota.settings, quota.start, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.dispatch(p_settings quota.settings, p_start quota.start, p_calls jsonb, OUT answers json, OUT writes quota.writes) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: dispatch_all(quota.settings, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.dispatch_all(p_settings quota.settings, p_batch jsonb) RETURNS json[]
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: dispatch_for_0_1(quota.settings, text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.dispatch_for_0_1(p_settings quota.settings, p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    AS $_$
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
END $_$;


--
-- Name: drop_holds(text, text[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.drop_holds(p_account text, p_ids text[]) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
DECLARE
    v_holds quota.reservations[];
    v_slots quota.slot[];
    v_slot quota.slot;
    v_move record;
BEGIN
    IF p_ids IS NULL THEN
        RETURN;
    END IF;
    SELECT array_agg(ROW(r.*)::quota.reservations) INTO v_holds FROM quota.reservations r
     WHERE account = p_account AND id = ANY (p_ids);
    UPDATE quota.reservations
       SET state = 'expired', changed_at = expires_at, parts = NULL, also = CASE WHEN also IS NOT NULL THEN ARRAY(
               SELECT ROW(resource, reserved, committed, refunded, uncovered, /* parts */ NULL)::quota.line
                 FROM unnest(also) line) END
     WHERE account = p_account AND id = ANY (p_ids);
    INSERT INTO quota.outbox (account, id, type, data, occurred_at)
    SELECT p_account, gen_random_uuid(), 'reservation.expired', quota.expiry_event(hold), expires_at
      FROM unnest(v_holds) hold;

    INSERT INTO quota.entries
           (account, at, kind, amount, resource, member, reservation, reservation_uuid, rate, tags, moves)
    SELECT p_account, expires_at, 'expire', 0, line.resource, member, CASE WHEN quota.as_uuid(id) IS NULL THEN id END,
           quota.as_uuid(id), rate, tags,
           quota.packed(ARRAY(
               SELECT quota.move(counter, held => first_unit - end_unit) FROM unnest(quota.parts(line.parts))))
      FROM unnest(v_holds) hold,
           LATERAL (SELECT hold.resource, hold.parts UNION ALL SELECT resource, parts FROM unnest(hold.also)) line
     ORDER BY expires_at, id COLLATE "C";

    FOR v_move IN
        SELECT counter, sum((end_unit - first_unit) * holds) AS units
          FROM (SELECT line.parts, count(*) AS holds
                  FROM unnest(v_holds) hold,
                       LATERAL (SELECT hold.parts UNION ALL SELECT parts FROM unnest(hold.also)) line
                 GROUP BY 1) alike,
               unnest(quota.parts(alike.parts))
         GROUP BY counter
    LOOP
        v_slot := quota.stored_slot(p_account, v_move.counter);
        v_slot.held := v_slot.held - v_move.units;
        v_slots := v_slots || v_slot;
    END LOOP;
    PERFORM quota.store(quota.writes(slots => v_slots), p_account);
END $$;


--
-- Name: drop_if_erased(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.drop_if_erased() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_hash bytea := quota.hash_of(NEW.account);
BEGIN
    PERFORM pg_advisory_xact_lock_shared(quota.tombstones_lock());
    IF EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_hash) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;


--
-- Name: earlier_request(quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.earlier_request(p_entry quota.entry) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT fingerprint FROM quota.keys
        WHERE account = p_entry.account AND kind = p_entry.kind AND key = p_entry.key);
END $$;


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
-- Name: erase_billing(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.erase_billing(p_account text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_ids record;
BEGIN
    FOR v_ids IN
        SELECT provider, array_agg(id) FILTER (WHERE kind = 'subscription') AS subscriptions,
               array_agg(id) FILTER (WHERE kind = 'invoice') AS invoices,
               array_agg(id) FILTER (WHERE kind = 'payment') AS payments
          FROM quota.billers_ids(p_account) GROUP BY provider
    LOOP
        DELETE FROM quota.disputes WHERE provider = v_ids.provider AND payment = ANY (v_ids.payments);
        DELETE FROM quota.payments WHERE provider = v_ids.provider AND id = ANY (v_ids.payments);
        DELETE FROM quota.invoice_payments WHERE provider = v_ids.provider AND invoice = ANY (v_ids.invoices);
        DELETE FROM quota.invoices WHERE provider = v_ids.provider AND id = ANY (v_ids.invoices);
        DELETE FROM quota.subscription_histories WHERE provider = v_ids.provider AND id = ANY (v_ids.subscriptions);
        DELETE FROM quota.subscriptions WHERE provider = v_ids.provider AND id = ANY (v_ids.subscriptions);
    END LOOP;
    -- These have since moved to another account.
    UPDATE quota.subscriptions SET checkout_account = NULL WHERE checkout_account = p_account;
END $$;


--
-- Name: erasure_of(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.erasure_of(p_account text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_hash bytea := quota.hash_of(p_account);
BEGIN
    IF EXISTS (SELECT FROM quota.erasures WHERE account = p_account) THEN
        RETURN 'erasing';
    END IF;
    RETURN (SELECT 'erased' FROM quota.erased_accounts WHERE sha256 = v_hash);
END $$;


--
-- Name: expire_holds(quota.account, timestamp with time zone, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.expire_holds(p_account quota.account, p_until timestamp with time zone, p_most integer, OUT count integer, OUT next_due_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_charging text[] := ARRAY(
        SELECT name FROM quota.resource_terms WHERE version = p_account.policy_version AND commits_on_expiry);
    v_hold quota.reservations;
    v_due record;
    v_free text[];
    v_work quota.work;
    v_work_at timestamptz;
    v_changed quota.reservations[];
    v_entries quota.entry[];
    v_entry quota.entry;
    v_step record;
BEGIN
    count := 0;
    FOR v_due IN
        SELECT id, greatest(used_so_far, CASE WHEN resource = ANY (v_charging) THEN reserved ELSE 0 END) AS cost
          FROM quota.reservations
         WHERE account = p_account.account AND state = 'held' AND expires_at BETWEEN p_account.holds_due_at AND p_until
         ORDER BY expires_at, id COLLATE "C" LIMIT p_most
    LOOP
        count := count + 1;
        IF v_due.cost = 0 THEN
            v_free := v_free || v_due.id;
            CONTINUE;
        END IF;
        SELECT * INTO v_hold FROM quota.reservations WHERE account = p_account.account AND id = v_due.id;
        IF v_free IS NOT NULL
            OR v_work_at <> v_hold.expires_at
               AND EXISTS (SELECT FROM unnest(v_work.loaded) WHERE ends_at <= v_hold.expires_at)
            OR quota.is_large(v_work)
        THEN
            PERFORM quota.post(v_work, p_account, p_changed => v_changed, p_entries => v_entries);
            PERFORM quota.drop_holds(p_account.account, v_free);
            v_work := NULL;
            v_changed := NULL;
            v_entries := NULL;
            v_free := NULL;
        END IF;
        v_work_at := v_hold.expires_at;

        v_entry := quota.new_entry(p_account.account, 'expire', '{}', v_hold.expires_at);
        v_entry.amount := v_due.cost;
        v_entry.usage := CASE WHEN v_due.cost = v_hold.used_so_far THEN v_hold.reported_usage ELSE v_hold.usage END;
        v_step := quota.settle(
            v_work, v_hold, p_account, v_entry, CASE WHEN v_hold.also IS NOT NULL THEN quota.also(v_hold) END);
        v_work := v_step.work;
        v_changed := v_changed || v_step.reservation;
        FOREACH v_entry IN ARRAY v_work.entries LOOP
            v_entries := v_entries || v_entry;
        END LOOP;
        v_work.entries := NULL;
        PERFORM quota.emit(
            v_hold.account, 'reservation.expired', quota.expiry_event(v_step.reservation), v_hold.expires_at);
    END LOOP;
    PERFORM quota.post(v_work, p_account, p_changed => v_changed, p_entries => v_entries);
    PERFORM quota.drop_holds(p_account.account, v_free);

    SELECT min(expires_at) INTO next_due_at FROM quota.reservations
     WHERE account = p_account.account AND state = 'held' AND expires_at >= p_account.holds_due_at;
    UPDATE quota.accounts SET holds_due_at = next_due_at WHERE account = p_account.account;
END $$;


--
-- Name: expiry_event(quota.reservations); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.expiry_event(p_hold quota.reservations) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_build_object(
        'account', p_hold.account, 'id', p_hold.id, 'resource', p_hold.resource, 'member', p_hold.member,
        'reserved', p_hold.reserved, 'committed', p_hold.committed, 'metadata', coalesce(p_hold.metadata, '{}'))
$$;


--
-- Name: extend(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.extend(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT replayed boolean, OUT refusal json) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_used bigint := p_call ->> 'used';
    v_step record;
BEGIN
    replayed := false;
    IF reservation.state <> 'held' THEN
        refusal := quota.closed(reservation);
    ELSIF p_call ? 'usage' THEN
        v_step := quota.price(
            reservation.resource, reservation.rate, p_call -> 'usage', reservation.policy_version, NULL);
        refusal := v_step.refusal;
        v_used := v_step.amount;
    END IF;
    IF refusal IS NOT NULL THEN
        RETURN;
    END IF;

    reservation.expires_at := p_now + (p_call ->> 'hold_seconds')::integer * interval '1 second';
    IF v_used IS NOT NULL THEN
        reservation.used_so_far := v_used;
        reservation.reported_usage := p_call -> 'usage';
    END IF;
    work.holds_due_at := least(work.holds_due_at, reservation.expires_at);
END $$;


--
-- Name: features(quota.account); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.features(p_account quota.account) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT feature COLLATE "C" FROM (
            SELECT unnest(features) FROM quota.plans WHERE name = p_account.plan
            UNION
            SELECT unnest(features) FROM quota.addons
             WHERE version = p_account.policy_version AND p_account.total_addons ? name
        ) given (feature) ORDER BY 1);
END $$;


--
-- Name: find_reservations(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.find_reservations(p_account quota.account, p_ids jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: finish(quota.work, quota.account); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.finish(p_work quota.work, p_account quota.account) RETURNS quota.slot[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_slot quota.slot;
    v_moved quota.slot[];
BEGIN
    IF p_work.holds_due_at < coalesce(p_account.holds_due_at, 'infinity') THEN
        UPDATE quota.accounts SET holds_due_at = p_work.holds_due_at
         WHERE account = p_account.account AND (holds_due_at IS NULL OR holds_due_at > p_work.holds_due_at);
    END IF;
    FOREACH v_slot IN ARRAY quota.all_slots(p_work) LOOP
        IF v_slot.is_debited OR v_slot.used <> v_slot.stored_used OR v_slot.held <> v_slot.stored_held THEN
            v_moved := v_moved || v_slot;
        END IF;
    END LOOP;
    RETURN v_moved;
END $$;


--
-- Name: first_midnight(timestamp without time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.first_midnight(p_midnight timestamp without time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_evening timestamptz := p_midnight::timestamptz - interval '4 hours';
    v_unchanged timestamptz := v_evening + extract(epoch FROM p_midnight - v_evening::timestamp) * interval '1 second';
BEGIN
    RETURN CASE WHEN v_unchanged::timestamp = p_midnight THEN v_unchanged ELSE p_midnight::timestamptz END;
END $$;


--
-- Name: focus(quota.work, quota.account, text, jsonb, timestamp with time zone, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.focus(p_work quota.work, p_account quota.account, p_resource text, p_labels jsonb, p_now timestamp with time zone, p_units bigint DEFAULT 0) RETURNS quota.work
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_budget quota.budget;
    v_loaded quota.slot[];
    v_keys text[];
    v_limit quota.limit;
    v_scope text;
    v_place integer;
    v_own quota.caps;
    v_slot quota.slot;
    v_slots quota.slot[];
BEGIN
    IF quota.has_in_hand(p_work, p_resource, p_labels) THEN
        RETURN p_work;
    END IF;
    FOREACH v_budget IN ARRAY coalesce(p_work.budgets, '{}') LOOP
        EXIT WHEN (v_budget.resource).name = p_resource;
    END LOOP;
    IF (v_budget.resource).name IS DISTINCT FROM p_resource THEN
        p_work := quota.load_budget(p_work, p_account, p_resource, p_units, p_now);
        v_budget := p_work.budgets[cardinality(p_work.budgets)];
    END IF;
    v_loaded := CASE WHEN p_work.slots IS NULL THEN p_work.loaded ELSE quota.all_slots(p_work) END;
    v_keys := p_work.keys;

    FOREACH v_limit IN ARRAY v_budget.limits LOOP
        v_scope := quota.scope(v_limit.kind, v_limit.tag, p_labels ->> v_limit.tag);
        v_place := array_position(v_keys, v_limit.key || v_scope);
        v_slot := v_loaded[v_place];
        IF v_slot.place IS NULL THEN  -- it is in hand for the first time, and gets its size
            IF v_limit.sizes IS NOT NULL THEN
                v_limit.size := coalesce((v_limit.sizes ->> (p_labels ->> v_limit.tag))::bigint, v_limit.size);
            ELSIF v_limit.kind = 'own_cap' THEN
                v_own := quota.own_cap(
                    p_account.account, p_resource, v_limit.tag, v_limit.per, p_labels ->> v_limit.tag);
                v_limit.size := v_own.size;
            END IF;
            CONTINUE WHEN v_limit.tag IS NOT NULL AND v_limit.size IS NULL;  -- the cap is for other values

            IF v_place IS NULL THEN
                v_slot := quota.read_slot(p_account, p_resource, v_limit.kind, v_limit.per, NULL, p_now, v_scope);
                v_keys := v_keys || (v_limit.key || v_scope);
                v_place := cardinality(v_keys);
                v_loaded[v_place] := v_slot;
            END IF;
            v_slot.place := v_place;
            v_slot.size := v_limit.size;
            IF v_limit.tag IS NOT NULL THEN
                v_slot.tag := v_limit.tag;
                v_slot.value := p_labels ->> v_limit.tag;
                v_slot.cap := CASE v_limit.kind WHEN 'own_cap' THEN v_own.id END;
            END IF;
        END IF;
        v_slots := v_slots || v_slot;
    END LOOP;

    p_work.loaded := v_loaded;
    p_work.keys := v_keys;
    p_work.resource := p_resource;
    p_work.labels := p_labels;
    p_work.budget := v_budget;
    p_work.slots := v_slots;
    RETURN p_work;
END $$;


--
-- Name: focus_on(quota.work, quota.account, quota.reservations, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.focus_on(p_work quota.work, p_account quota.account, p_reservation quota.reservations, p_now timestamp with time zone) RETURNS quota.work
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN p_reservation.resource IS NULL
          OR quota.has_in_hand(p_work, p_reservation.resource, quota.labels_of(p_reservation)) THEN p_work
        ELSE quota.focus(p_work, p_account, p_reservation.resource, quota.labels_of(p_reservation), p_now) END
$$;


--
-- Name: fold(text, timestamp with time zone, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.fold(p_account text, p_merge_from timestamp with time zone, p_from timestamp with time zone, p_to timestamp with time zone, OUT entries integer, OUT reservations integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- The audit checks each grant and item against its own entries, so those stay.
    c_kept CONSTANT quota.entry_kind[] := '{grant, revoke, item}';
    v_entries quota.entry[];
    v_members text[];
    v_ids text[];
    v_checkpoint quota.entry;
BEGIN
    SELECT array_agg(ROW(e.*)::quota.entry), array_agg(DISTINCT coalesce(member, '')), array_agg(DISTINCT reservation),
           count(*)
      INTO v_entries, v_members, v_ids, entries FROM quota.entry e
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind <> ALL (c_kept);
    DELETE FROM quota.entries WHERE account = p_account AND at >= p_from AND at < p_to AND kind <> ALL (c_kept);

    DELETE FROM quota.reservations
     WHERE account = p_account AND id = ANY (v_ids) AND state <> 'held' AND coalesce(changed_at, created_at) < p_to;
    GET DIAGNOSTICS reservations = ROW_COUNT;

    FOR v_checkpoint IN
        SELECT * FROM quota.entry
         WHERE account = p_account AND at >= p_merge_from AND at < p_from AND kind = 'checkpoint'
           AND coalesce(member, '') = ANY (v_members)
    LOOP
        v_entries := v_entries || v_checkpoint;
        DELETE FROM quota.entries WHERE account = p_account AND at = v_checkpoint.at AND id = v_checkpoint.id;
    END LOOP;

    PERFORM quota.append(VARIADIC quota.checkpoints(v_entries));
END $$;


--
-- Name: folded_grants(text, text, boolean, bigint[], timestamp with time zone[], timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.folded_grants(p_account text, p_resource text, p_rolls_over boolean, p_loaded bigint[], p_moments timestamp with time zone[], p_now timestamp with time zone) RETURNS quota.slot[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT jsonb_populate_record(NULL::quota.slot, to_jsonb(sums)) FROM (
            SELECT p_resource AS resource, 'grant' AS kind, true AS is_folded, min(ends_at) AS ends_at,
                   least(sum(unspent), quota.max_amount()) AS size, 0 AS used, 0 AS revoked,
                   least(sum(least(held, unspent)), quota.max_amount()) AS held
              FROM (SELECT ends_at, held, greatest(size - revoked - used, 0) AS unspent
                      FROM quota.grants_in_force(p_account, p_resource, p_rolls_over, p_now)
                     WHERE id NOT IN (SELECT unnest(p_loaded))) grants
             GROUP BY width_bucket(ends_at - interval '1 microsecond', p_moments)) sums);
END $$;


--
-- Name: force_commit_to_wait(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.force_commit_to_wait() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction;
    END IF;
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN pg_logical_emit_message(true, 'quota-ledger', ''::text) IS NOT NULL;
END $$;


--
-- Name: caps; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.caps (
    account text NOT NULL,
    id text NOT NULL,
    resource text NOT NULL,
    tag text NOT NULL,
    per text NOT NULL,
    value text NOT NULL,
    size bigint NOT NULL,
    created_at timestamp with time zone NOT NULL
);


--
-- Name: forget_cap(quota.account, quota.caps, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.forget_cap(p_account quota.account, p_cap quota.caps, p_now timestamp with time zone) RETURNS quota.account
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_prefix text := quota.scope('own_cap', p_cap.tag, NULL);
    v_counter quota.counters;
BEGIN
    FOR v_counter IN
        SELECT * FROM quota.counters
         WHERE account = p_cap.account AND resource = p_cap.resource AND kind = 'own_cap' AND per = p_cap.per
           AND ends_at > p_now AND starts_with(member, v_prefix || p_cap.value)
    LOOP
        CONTINUE WHEN (quota.own_cap(
            p_cap.account, p_cap.resource, p_cap.tag, p_cap.per, substr(v_counter.member, length(v_prefix) + 1)
        )).id IS NOT NULL;
        UPDATE quota.counters SET per = NULL, ends_at = p_now WHERE account = p_cap.account AND id = v_counter.id;
    END LOOP;

    p_account.own_cap_count := p_account.own_cap_count - 1;
    IF NOT EXISTS (
        SELECT FROM quota.caps
         WHERE account = p_cap.account AND resource = p_cap.resource AND tag = p_cap.tag AND per = p_cap.per
    ) THEN
        -- Never NULL again: release 0.1 could not read the entries that its caps have left.
        p_account.own_caps := (
            SELECT coalesce(jsonb_agg(kind), '[]') FROM jsonb_array_elements(p_account.own_caps) kind
             WHERE jsonb_build_array(kind) <> quota.kind_of_cap(p_cap));
    END IF;
    RETURN p_account;
END $$;


--
-- Name: give_grant(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.give_grant(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'grant', p_call, p_now);
    v_ends_at timestamptz := coalesce(p_call ->> 'expires_at', 'infinity');
    v_earlier bigint := (SELECT fingerprint FROM quota.grants WHERE account = p_account.account AND id = v_entry.key);
    v_refusal json;
BEGIN
    IF quota.is_other_request(v_earlier, p_call) THEN
        RETURN quota.conflict(v_entry.key);
    ELSIF v_earlier IS NULL THEN
        v_refusal := quota.refuse_resource(v_entry.resource, 'resource');
        IF v_refusal IS NOT NULL THEN
            RETURN v_refusal;
        ELSIF v_ends_at <= p_now THEN
            RETURN quota.refusal('invalid_request', 'expires_at: must be in the future');
        END IF;
        PERFORM quota.issue_grant(
            v_entry, v_ends_at, (p_call ->> 'priority')::smallint, (p_call ->> 'fingerprint')::bigint, false);
    END IF;
    RETURN quota.grant_json(p_account.account, v_entry.key, v_earlier IS NOT NULL, p_now);
END $$;


--
-- Name: grant_figures(quota.counters, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.grant_figures(p_grant quota.counters, p_now timestamp with time zone) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_build_object(
        'id', p_grant.grant_id, 'amount', p_grant.size, 'used', p_grant.used, 'held', p_grant.held,
        'revoked', least(p_grant.revoked, p_grant.size - p_grant.used - p_grant.held),
        'remaining', CASE WHEN p_grant.ends_at > p_now
            THEN greatest(p_grant.size - p_grant.revoked - p_grant.used - p_grant.held, 0) ELSE 0 END,
        'expires_at', nullif(p_grant.ends_at, 'infinity'), 'priority', p_grant.priority,
        'source', CASE WHEN p_grant.is_rollover THEN 'rollover' END)
$$;


--
-- Name: grant_json(text, text, boolean, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.grant_json(p_account text, p_id text, p_replayed boolean, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: grants_in_force(text, text, boolean, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.grants_in_force(p_account text, p_resource text, p_rolls_over boolean, p_now timestamp with time zone) RETURNS SETOF quota.counters
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM quota.counters
     WHERE account = p_account AND resource = p_resource AND member = '' AND ends_at > p_now AND kind = 'grant'
       AND revoked < size AND (p_rolls_over OR is_rollover IS NULL);
END $$;


--
-- Name: has_in_hand(quota.work, text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.has_in_hand(p_work quota.work, p_resource text, p_labels jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (p_work.resource = p_resource AND p_work.labels = p_labels) IS TRUE
$$;


--
-- Name: hash_of(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.hash_of(p_id text) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$
    SELECT sha256(convert_to(p_id, 'UTF8'))
$$;


--
-- Name: hash_of_billers_id(text, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.hash_of_billers_id(p_provider text, p_kind text, p_id text) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.hash_of(p_provider || '/' || p_kind || '/' || p_id)
$$;


--
-- Name: headline(quota.slot[], text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.headline(p_slots quota.slot[], p_plan text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: import_account(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.import_account(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_is_open boolean := EXISTS (SELECT FROM quota.accounts WHERE account = p_account.account);
    v_weighed record := quota.weigh_import(p_account, v_is_open, p_call, p_now);
    v_answer json;
    v_entry quota.entry;
    v_resource text;
    v_figures jsonb;
BEGIN
    IF v_weighed.faults <> '[]' THEN
        RETURN quota.import_answer(v_weighed.faults, v_weighed.is_news);
    END IF;
    IF v_weighed.fields <> '{}' OR NOT v_is_open THEN
        v_answer := quota.set_account(
            p_account, jsonb_build_object('fields', v_weighed.fields, 'cause', 'import'), p_now);
        IF v_answer -> 'refused' IS NOT NULL THEN
            RETURN v_answer;
        END IF;
        p_account := json_populate_record(p_account, v_answer);
        INSERT INTO quota.imports AS earlier VALUES (p_account.account, '', v_weighed.fields)
        ON CONFLICT (account, resource) DO UPDATE SET figures = earlier.figures || excluded.figures;
    END IF;

    FOR v_resource, v_figures IN SELECT * FROM jsonb_each(v_weighed.openings) LOOP
        INSERT INTO quota.imports VALUES (p_account.account, v_resource, v_figures);
        v_entry := quota.new_entry(p_account.account, 'adjust', '{"reason": "Import"}', p_now);
        v_entry.resource := v_resource;
        v_entry.key := 'import-' || v_resource;
        v_entry.amount := v_figures -> 'used';
        IF v_entry.amount > 0 THEN
            PERFORM quota.open_with_usage(p_account, v_entry);
        END IF;
        v_entry.kind := 'grant';
        v_entry.amount := v_figures -> 'credits';
        IF v_entry.amount > 0 THEN
            PERFORM quota.issue_grant(
                v_entry, coalesce(v_figures ->> 'credits_expire_at', 'infinity')::timestamptz, NULL, 0, false);
        END IF;
    END LOOP;
    RETURN quota.import_answer(v_weighed.faults, v_weighed.is_news);
END $$;


--
-- Name: import_answer(jsonb, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.import_answer(p_faults jsonb, p_is_news boolean) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE p_faults WHEN '[]' THEN json_build_object('replayed', NOT p_is_news)
        ELSE json_build_object('refused', 'invalid_request', 'faults', p_faults) END
$$;


--
-- Name: import_fault(text, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.import_fault(p_resource text, p_column text, p_detail text) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_build_object('resource', p_resource, 'column', p_column, 'detail', p_detail)
$$;


--
-- Name: is_among(text, text[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_among(p_account text, p_accounts text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT p_accounts IS NULL OR p_account = ANY (p_accounts)
$$;


--
-- Name: is_behind(quota.account, integer, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_behind(p_account quota.account, p_policy_version integer, p_now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (least(p_account.holds_due_at, p_account.plan_due_at, p_account.rollover_due_at) <= p_now
            OR p_account.policy_version < p_policy_version) IS TRUE
$$;


--
-- Name: is_erased_id(text, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_erased_id(p_provider text, p_kind text, p_id text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_erased quota.erased_ids;
BEGIN
    SELECT * INTO v_erased FROM quota.erased_ids WHERE sha256 = quota.hash_of_billers_id(p_provider, p_kind, p_id);
    IF NOT FOUND OR v_erased.account_sha256 IS NULL THEN
        RETURN FOUND;
    END IF;
    RETURN EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_erased.account_sha256);
END $$;


--
-- Name: is_large(quota.work); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_large(p_work quota.work) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(cardinality(p_work.loaded), 0) > 100
$$;


--
-- Name: is_other_request(bigint, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_other_request(p_earlier bigint, p_call jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (p_earlier <> (p_call ->> 'fingerprint')::bigint) IS TRUE
$$;


--
-- Name: is_stock(text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_stock(p_resource text, p_field text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal(
        'invalid_request', format('%s: %L is stock, which is not spent; set its items instead', p_field, p_resource))
$$;


--
-- Name: is_window(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.is_window(p_per text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT left(p_per, 1) IN ('1', '2', '3', '4', '5', '6', '7', '8', '9')
$$;


--
-- Name: issue_grant(quota.entry, timestamp with time zone, smallint, bigint, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.issue_grant(p_entry quota.entry, p_ends_at timestamp with time zone, p_priority smallint, p_fingerprint bigint, p_is_rollover boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_counter bigint := quota.next_counter(p_entry.account);
BEGIN
    INSERT INTO quota.counters (
        account, id, resource, kind, grant_id, member, starts_at, ends_at, size,
        used, held, revoked, alerted_percent, priority, is_rollover)
    VALUES (
        p_entry.account, v_counter, p_entry.resource, 'grant', p_entry.key, '', '-infinity', p_ends_at, p_entry.amount,
        0, 0, 0, 0, p_priority, nullif(p_is_rollover, false));
    INSERT INTO quota.grants (account, id, counter, fingerprint, reason, created_at)
    VALUES (p_entry.account, p_entry.key, v_counter, p_fingerprint, p_entry.reason, p_entry.at);
    PERFORM quota.append(p_entry);
    DELETE FROM quota.low_balances WHERE account = p_entry.account AND resource = p_entry.resource;
END $$;


--
-- Name: key(text, quota.counter_kind, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.key(p_resource text, p_kind quota.counter_kind, p_per text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT concat(p_resource, '/', p_kind, '/', p_per, '/')
$$;


--
-- Name: kind_of_cap(quota.caps); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.kind_of_cap(p_cap quota.caps) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_build_array(jsonb_build_object('resource', p_cap.resource, 'tag', p_cap.tag, 'per', p_cap.per))
$$;


--
-- Name: labels(text, text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.labels(p_member text, p_rate text, p_tags jsonb) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN p_member IS NULL AND p_rate IS NULL THEN coalesce(p_tags, '{}')
        ELSE coalesce(p_tags, '{}') || jsonb_build_object('member', p_member, 'rate', p_rate) END
$$;


--
-- Name: labels_of(quota.reservations); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.labels_of(p_reservation quota.reservations) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.labels(p_reservation.member, p_reservation.rate, p_reservation.tags)
$$;


--
-- Name: limit(text, quota.counter_kind, text, bigint, text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota."limit"(resource text, kind quota.counter_kind, per text, size bigint, tag text DEFAULT NULL::text, sizes jsonb DEFAULT NULL::jsonb) RETURNS quota."limit"
    LANGUAGE sql STABLE
    AS $$
    SELECT ROW(quota.key(resource, kind, per), kind, per, size, tag, sizes)::quota.limit
$$;


--
-- Name: limits(text, quota.terms, jsonb, quota."limit"[], quota."limit"[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.limits(p_resource text, p_terms quota.terms, p_own_caps jsonb, p_before_allowance quota."limit"[] DEFAULT NULL::quota."limit"[], p_after_allowance quota."limit"[] DEFAULT NULL::quota."limit"[]) RETURNS quota."limit"[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_limits quota.limit[];
    v_cap quota.cap;
BEGIN
    IF p_terms.bonus_amount IS NOT NULL THEN
        v_limits := v_limits || quota.limit(p_resource, 'bonus', p_terms.bonus_per, p_terms.bonus_amount);
    END IF;
    v_limits := v_limits || p_before_allowance;
    IF p_terms.per IS NOT NULL THEN
        v_limits := v_limits || quota.limit(p_resource, 'allowance', p_terms.per, p_terms.allowance);
    END IF;
    v_limits := v_limits || p_after_allowance;
    IF p_terms.overage > 0 THEN
        v_limits := v_limits || quota.limit(p_resource, 'overage', p_terms.per, p_terms.overage);
    END IF;

    FOREACH v_cap IN ARRAY coalesce(p_terms.caps, '{}') LOOP
        v_limits := v_limits || quota.limit(p_resource, v_cap.kind, v_cap.per, v_cap.size, v_cap.tag, v_cap.sizes);
    END LOOP;
    IF p_own_caps IS NOT NULL THEN
        v_limits := v_limits || ARRAY(
            SELECT quota.limit(p_resource, 'own_cap', cap ->> 'per', size => NULL, tag => cap ->> 'tag')
              FROM jsonb_array_elements(p_own_caps) cap WHERE cap ->> 'resource' = p_resource);
    END IF;
    -- Holds are counted even when unlimited, so that a limit set later knows about them.
    RETURN v_limits || quota.limit(p_resource, 'concurrency', 'lifetime', p_terms.concurrency);
END $$;


--
-- Name: lines(quota.reservations); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.lines(p_reservation quota.reservations) RETURNS quota.line[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(
        p_reservation.resource, p_reservation.reserved, p_reservation.committed, p_reservation.refunded,
        p_reservation.uncovered, p_reservation.parts)::quota.line || p_reservation.also
$$;


--
-- Name: load_budget(quota.work, quota.account, text, bigint, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.load_budget(p_work quota.work, p_account quota.account, p_resource text, p_units bigint, p_now timestamp with time zone) RETURNS quota.work
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    c_least_loaded CONSTANT integer := 16;
    v_budget quota.budget := quota.read_budget(p_account, p_resource);
    v_grant quota.counters;
    v_ids bigint[] := '{}';
    v_slots quota.slot[] := '{}';
    v_slot quota.slot;
    v_limit quota.limit;
    v_limits quota.limit[];
    v_before_allowance integer := 0;
BEGIN
    IF EXISTS (SELECT FROM quota.grants_in_force(p_account.account, p_resource, true, p_now)) THEN
        FOR v_grant IN
            SELECT * FROM quota.grants_in_force(p_account.account, p_resource, quota.rolls_over(v_budget), p_now)
             ORDER BY used + revoked >= size, quota.priority(priority), ends_at, id
        LOOP
            v_budget.has_folded_grants := v_grant.used + v_grant.revoked >= v_grant.size
                OR p_units <= 0 AND cardinality(v_ids) >= c_least_loaded;
            EXIT WHEN v_budget.has_folded_grants;
            v_slot := quota.as_slot(v_grant, v_grant.size);
            v_slots := v_slots || v_slot;
            v_ids := v_ids || v_grant.id;
            p_units := p_units - quota.room(v_slot);
            IF quota.priority(v_grant.priority) < quota.priority(NULL) THEN
                v_before_allowance := v_before_allowance + 1;
            END IF;
        END LOOP;
        IF v_budget.has_folded_grants THEN
            v_slots := v_slots
                || quota.folded_grants(p_account.account, p_resource, quota.rolls_over(v_budget), v_ids, '{}', p_now);
        END IF;

        FOREACH v_slot IN ARRAY v_slots LOOP
            v_limit.key := concat(quota.key(p_resource, 'grant', NULL), v_slot.counter);
            v_limits := v_limits || v_limit;
            v_slot.place := coalesce(cardinality(p_work.keys), 0) + 1;
            p_work.keys := p_work.keys || v_limit.key;
            p_work.loaded := p_work.loaded || v_slot;
        END LOOP;
        v_budget.limits := quota.limits(
            p_resource, v_budget.terms, p_account.own_caps,
            v_limits[:v_before_allowance], v_limits[v_before_allowance + 1:]);
    END IF;
    p_work.budgets := p_work.budgets || v_budget;
    RETURN p_work;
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
-- Name: lock_all(jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.lock_all(p_batch jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: make_durable(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.make_durable() RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT current_setting('synchronous_commit') = 'on' AND current_setting('synchronous_standby_names') = ''
        OR quota.force_commit_to_wait()
$$;


--
-- Name: max_amount(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.max_amount() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 9007199254740991
$$;


--
-- Name: may_be_former_primary(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.may_be_former_primary() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT current_setting('default_transaction_read_only') = 'on'
$$;


--
-- Name: move(bigint, bigint, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.move(counter bigint, used bigint DEFAULT 0, held bigint DEFAULT 0) RETURNS quota.move
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(counter, used, held)::quota.move
$$;


--
-- Name: move_allowance(quota.work, quota.account, quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.move_allowance(p_work quota.work, p_account quota.account, p_entry quota.entry) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_before quota.slot[] := p_work.slots;
    v_slot quota.slot := quota.slot_of(v_before, 'allowance');
BEGIN
    IF v_slot.counter IS NULL AND p_entry.amount <> 0 THEN
        v_slot := quota.open(v_slot, p_entry.at);
    END IF;
    v_slot.used := v_slot.used + p_entry.amount;
    v_slot.is_debited := p_entry.amount > 0;
    IF v_slot.is_debited AND v_slot.size < v_slot.used + v_slot.held THEN
        v_slot.size := v_slot.used + v_slot.held;
    END IF;
    IF v_slot.counter IS NOT NULL THEN
        p_entry.moves := ARRAY[quota.move(v_slot.counter, used => p_entry.amount)];
        p_work.slots := ARRAY[v_slot];
    END IF;
    PERFORM quota.post(quota.book(p_work, p_entry, v_before), p_account);
END $$;


--
-- Name: move_billing_periods(quota.account, text, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.move_billing_periods(p_account quota.account, p_running text, p_now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_counter quota.counters;
    v_period record;
    v_ends_at timestamptz;
BEGIN
    FOR v_counter IN
        SELECT * FROM quota.counters
         WHERE account = p_account.account AND per IN ('billing_month', 'billing_year') AND starts_at <= p_now
           AND p_now < ends_at
    LOOP
        v_period := quota.period_of(p_account, v_counter.per, p_now);
        v_ends_at := CASE
            WHEN p_running IS NULL AND v_counter.starts_at < p_account.billing_anchor
                THEN least(v_counter.ends_at, p_account.billing_anchor)
            WHEN p_running = 'restart' AND v_counter.starts_at < v_period.starts_at THEN v_period.starts_at
            WHEN p_running IN ('restart', 'stretch') THEN v_period.ends_at
            WHEN p_running = 'finish' THEN least(v_counter.ends_at, v_period.ends_at) END;
        IF v_ends_at <> v_counter.ends_at THEN
            UPDATE quota.counters SET ends_at = v_ends_at, cut_short = v_ends_at < ends_at
             WHERE account = p_account.account AND id = v_counter.id;
        END IF;
    END LOOP;
END $$;


--
-- Name: naming(json, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.naming(p_refusal json, p_resource text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT (p_refusal::jsonb || jsonb_build_object('resource', p_resource))::json
$$;


--
-- Name: new_account(text, quota.settings, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.new_account(p_account text, p_settings quota.settings, p_now timestamp with time zone) RETURNS quota.account
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    v_account quota.account;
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

CREATE FUNCTION quota.new_entry(p_account text, p_kind quota.entry_kind, p_call jsonb, p_at timestamp with time zone) RETURNS quota.entry
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_entry quota.entry := jsonb_populate_record(NULL::quota.entry, p_call - 'id');
BEGIN
    v_entry.account := p_account;
    v_entry.kind := p_kind;
    v_entry.at := p_at;
    RETURN v_entry;
END $$;


--
-- Name: next_counter(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.next_counter(p_account text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT coalesce(max(id), 0) + 1 FROM quota.counters WHERE account = p_account);
END $$;


--
-- Name: not_in_plan(quota.account, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.not_in_plan(p_account quota.account, p_resource text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('not_in_plan', format(
        'Account %L (%s) has no budget for %s.',
        p_account.account, coalesce('plan ' || p_account.plan, 'no plan'), p_resource))
$$;


--
-- Name: note_high_balances(quota.account, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.note_high_balances(p_account quota.account, p_now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_resource text;
    v_work quota.work;
BEGIN
    FOR v_resource IN SELECT resource FROM quota.low_balances WHERE account = p_account.account LOOP
        v_work := quota.focus(NULL, p_account, v_resource, '{}', p_now);
        IF coalesce(quota.unspent(v_work.slots) > ((v_work.budget).resource).low, true) THEN
            DELETE FROM quota.low_balances WHERE account = p_account.account AND resource = v_resource;
        END IF;
    END LOOP;
END $$;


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
-- Name: on_account(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.on_account(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: on_reservation(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.on_reservation(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT answer json, OUT is_changed boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: open(quota.slot, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.open(p_slot quota.slot, p_now timestamp with time zone) RETURNS quota.slot
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_scope text := quota.scope(p_slot.kind, p_slot.tag, p_slot.value);
BEGIN
    IF quota.is_window(p_slot.per) THEN
        p_slot.starts_at := p_now;
        p_slot.ends_at := p_now + p_slot.per::interval;
    END IF;
    p_slot.counter := quota.next_counter(p_slot.account);
    INSERT INTO quota.counters
           (account, id, resource, kind, per, member, starts_at, ends_at, size, used, held, revoked, alerted_percent)
    VALUES (p_slot.account, p_slot.counter, p_slot.resource, p_slot.kind, p_slot.per, v_scope,
            p_slot.starts_at, p_slot.ends_at, p_slot.size, 0, 0, 0, 0);
    RETURN p_slot;
END $$;


--
-- Name: open_with_usage(quota.account, quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.open_with_usage(p_account quota.account, p_entry quota.entry) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_work quota.work := quota.focus(NULL, p_account, p_entry.resource, '{}', p_entry.at);
    v_slot quota.slot;
    v_slots quota.slot[];
    v_moves quota.move[];
    v_percent integer;
BEGIN
    FOREACH v_slot IN ARRAY v_work.slots LOOP
        CONTINUE WHEN v_slot.kind <> 'allowance' AND v_slot.tag IS DISTINCT FROM 'account';
        IF v_slot.counter IS NULL THEN
            v_slot := quota.open(v_slot, p_entry.at);
        END IF;
        v_slot.used := v_slot.used + p_entry.amount;
        v_slot.is_debited := true;
        IF v_slot.kind = 'allowance' THEN
            FOREACH v_percent IN ARRAY ((v_work.budget).resource).alerts LOOP
                CONTINUE WHEN (v_slot.used::numeric * 100 >= v_slot.size::numeric * v_percent) IS NOT TRUE;
                v_slot.alerted_percent := greatest(
                    CASE v_slot.alerted_size WHEN v_slot.size THEN v_slot.alerted_percent END, v_percent);
                v_slot.alerted_size := v_slot.size;
            END LOOP;
        END IF;
        IF v_slot.size < v_slot.used + v_slot.held THEN
            v_slot.size := v_slot.used + v_slot.held;
        END IF;
        v_slots := v_slots || v_slot;
        v_moves := v_moves || quota.move(v_slot.counter, used => p_entry.amount);
    END LOOP;
    p_entry.moves := v_moves;
    PERFORM quota.store(quota.writes(v_slots, entries => ARRAY[p_entry]), p_account.account);
END $$;


--
-- Name: own_cap(text, text, text, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.own_cap(p_account text, p_resource text, p_tag text, p_per text, p_value text) RETURNS quota.caps
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_cap quota.caps;
BEGIN
    SELECT * INTO v_cap FROM quota.caps
     WHERE account = p_account AND resource = p_resource AND tag = p_tag AND per = p_per
       AND value = coalesce(p_value, '');
    RETURN CASE WHEN NOT FOUND AND p_value <> '' THEN quota.own_cap(p_account, p_resource, p_tag, p_per, '')
        ELSE v_cap END;
END $$;


--
-- Name: packed(anyarray); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.packed(p_list anyarray) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT nullif(translate(array_to_string(p_list, ' '), '()', ''), '')
$$;


--
-- Name: part(bigint, bigint, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.part(counter bigint, first_unit bigint, end_unit bigint) RETURNS quota.part
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(counter, first_unit, end_unit)::quota.part
$$;


--
-- Name: parts(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.parts(p_packed text) RETURNS quota.part[]
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.array_literal(p_packed)::quota.part[]
$$;


--
-- Name: pays(quota.counter_kind); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.pays(p_kind quota.counter_kind) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT p_kind IN ('bonus', 'allowance', 'grant', 'overage')
$$;


--
-- Name: period(text, text, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.period(p_per text, p_zone text, p_anchor timestamp with time zone, p_now timestamp with time zone, OUT starts_at timestamp with time zone, OUT ends_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
DECLARE
    v_length integer := CASE p_per WHEN 'billing_year' THEN 12 ELSE 1 END;
    v_months integer;
    v_local timestamp;
BEGIN
    IF p_per = 'lifetime' THEN
        starts_at := '-infinity';
        ends_at := 'infinity';
    ELSIF p_per IN ('billing_month', 'billing_year') THEN
        -- Counted from the anchor each time, so that a short month does not pull the later ones back.
        v_months := 12 * (extract(year FROM p_now) - extract(year FROM p_anchor))
                    + extract(month FROM p_now) - extract(month FROM p_anchor);
        v_months := v_length * floor(v_months::numeric / v_length);
        IF p_anchor + make_interval(months => v_months) > p_now THEN
            v_months := v_months - v_length;
        END IF;
        starts_at := p_anchor + make_interval(months => v_months);
        ends_at := p_anchor + make_interval(months => v_months + v_length);
    ELSE
        -- Not AT TIME ZONE, which reads names such as CET as fixed offsets. Undone on return.
        PERFORM set_config('timezone', p_zone, true);
        IF p_per = 'hour' THEN
            starts_at := date_trunc(p_per, p_now);
            ends_at := starts_at + interval '1 hour';
            RETURN;
        END IF;
        v_local := date_trunc(p_per, p_now::timestamp);
        ends_at := quota.first_midnight(v_local);
        WHILE ends_at <= p_now LOOP  -- twice where the clocks have gone back over midnight
            starts_at := ends_at;
            v_local := v_local + ('1 ' || p_per)::interval;
            ends_at := quota.first_midnight(v_local);
        END LOOP;
    END IF;
END $$;


--
-- Name: period_of(quota.account, text, timestamp with time zone, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.period_of(p_account quota.account, p_per text, p_now timestamp with time zone, p_zone text DEFAULT NULL::text, OUT starts_at timestamp with time zone, OUT ends_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_period record;
BEGIN
    IF p_per = 'billing_month' AND p_account.first_month_from <= p_now AND p_now < p_account.billing_anchor THEN
        starts_at := p_account.first_month_from;
        ends_at := p_account.billing_anchor;
    ELSE
        v_period := quota.period(p_per, coalesce(p_zone, quota.zone_of(p_account)), p_account.billing_anchor, p_now);
        starts_at := v_period.starts_at;
        ends_at := v_period.ends_at;
    END IF;
END $$;


--
-- Name: plan_after_import(quota.account, boolean, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.plan_after_import(p_account quota.account, p_is_open boolean, p_fields jsonb, p_now timestamp with time zone) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_has_lapsed boolean := (p_fields ->> 'plan_expires_at')::timestamptz <= p_now IS TRUE;
    v_given text := CASE WHEN NOT v_has_lapsed THEN p_fields ->> 'plan' END;
BEGIN
    IF NOT p_is_open THEN
        RETURN coalesce(v_given, p_account.plan);
    END IF;
    RETURN coalesce((
        SELECT name FROM quota.plans
         WHERE name = ANY (v_given || ARRAY(
                   SELECT plan FROM quota.plan_sources
                    WHERE account = p_account.account AND (ends_at IS NULL OR ends_at > p_now)
                      AND NOT (origin = 'direct' AND (v_has_lapsed OR p_fields ? 'plan'))))
         ORDER BY rank DESC, retired, name LIMIT 1), (SELECT default_plan FROM quota.settings));
END $$;


--
-- Name: policy_fault(jsonb, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.policy_fault(p_policy jsonb, p_force boolean) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_name text;
BEGIN
    FOR v_name IN
        SELECT name FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources') wanted
          JOIN quota.resources stored USING (name)
         WHERE stored.stock <> (wanted.stock IS TRUE)
    LOOP
        IF EXISTS (SELECT 1 FROM quota.entries WHERE resource = v_name) THEN  -- Citus needs a column
            RETURN format('resources.%s.stock: cannot change once the resource has entries; use a new name', v_name);
        END IF;
    END LOOP;

    -- Until an account is open, any other price list may take the place of the first, such as the starter's.
    PERFORM FROM quota.accounts LIMIT 1;
    IF NOT p_force AND (p_policy -> 'resources' = '[]' OR FOUND) AND NOT (
        SELECT bool_or(p_policy -> section @> jsonb_build_array(jsonb_build_object('name', name)))
          FROM (SELECT 'resources', name FROM quota.resources WHERE NOT retired
                UNION ALL SELECT 'plans', name FROM quota.plans WHERE NOT retired) in_force (section, name))
    THEN
        RETURN 'policy: would retire every resource and plan that is in force, so that calls are refused. '
            || 'If that is meant, apply it with force.';
    END IF;
    RETURN NULL;
END $$;


--
-- Name: post(quota.work, quota.account, quota.reservations[], quota.reservations[], quota.entry[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.post(p_work quota.work, p_account quota.account, p_made quota.reservations[] DEFAULT NULL::quota.reservations[], p_changed quota.reservations[] DEFAULT NULL::quota.reservations[], p_entries quota.entry[] DEFAULT NULL::quota.entry[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM quota.store(
        quota.writes(quota.finish(p_work, p_account), p_made, p_changed, p_entries || p_work.entries),
        p_account.account);
END $$;


--
-- Name: price(text, text, jsonb, integer, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.price(p_resource text, p_rate text, p_usage jsonb, p_version integer, p_later_version integer, OUT amount bigint, OUT version integer, OUT refusal json) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    c_input_units CONSTANT text[] := '{input, cached_input, cache_write, cache_write_1h}';
    v_rate quota.rates := quota.rate(p_resource, p_rate, p_version);
    v_cost numeric;
    v_unknown_unit text;
BEGIN
    version := p_version;
    IF v_rate.name IS NULL THEN
        version := p_later_version;
        v_rate := quota.rate(p_resource, p_rate, version);
    END IF;
    IF p_rate IS NULL THEN
        refusal := quota.refusal('invalid_request', 'usage: needs a `rate`, and the reservation has none');
    ELSIF v_rate.name IS NULL THEN
        refusal := quota.refusal('unknown_rate', format('rate: the policy has no rate %L for %s', p_rate, p_resource));
    ELSIF p_usage IS NOT NULL THEN
        IF v_rate.above_tokens IS NOT NULL THEN
            IF v_rate.above_tokens < (SELECT sum((p_usage ->> unit)::numeric) FROM unnest(c_input_units) unit) THEN
                v_rate.prices := v_rate.above_prices;
            END IF;
        END IF;
        SELECT ceil(coalesce(sum(quantity::numeric * (v_rate.prices ->> unit)::numeric), 0)),
               min(unit) FILTER (WHERE quantity <> '0' AND NOT v_rate.prices ? unit)
          INTO v_cost, v_unknown_unit FROM jsonb_each_text(p_usage) AS used (unit, quantity);
        IF v_unknown_unit IS NOT NULL THEN
            refusal := quota.refusal(
                'unknown_rate', format('usage.%s: the rate %L has no price for it', v_unknown_unit, p_rate));
        ELSIF v_cost > quota.max_amount() THEN
            refusal := quota.refusal(
                'amount_too_large', format('usage: costs %s, and the limit is %s', v_cost, quota.max_amount()));
        ELSE
            amount := v_cost;
        END IF;
    END IF;
END $$;


--
-- Name: priority(smallint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.priority(p_priority smallint) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(p_priority, 50)
$$;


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
        done := quota.prune_counters(p_account, v_pruned, p_limit) < p_limit;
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
-- Name: prune_counters(text, timestamp with time zone, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.prune_counters(p_account text, p_pruned_before timestamp with time zone, p_limit integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_ended_by timestamptz := least(
        p_pruned_before - interval '1 day',
        (SELECT min(created_at) FROM quota.reservations
            WHERE account = p_account AND changed_at - created_at > interval '1 day'),
        (SELECT min(created_at) FROM quota.reservations WHERE account = p_account AND state = 'held'));
    v_last bigint := quota.next_counter(p_account) - 1;
    v_ids bigint[];
    v_grants text[];
    v_from timestamptz;
BEGIN
    SELECT array_agg(id), array_agg(grant_id) FILTER (WHERE is_rollover), min(starts_at) - interval '2 days'
      INTO v_ids, v_grants, v_from
      FROM (SELECT * FROM quota.counters
             WHERE account = p_account AND id < v_last AND (kind <> 'grant' OR is_rollover)
               -- A new anchor can move a billing period's end back, to before reservations that it carries.
               AND ends_at < v_ended_by - CASE per WHEN 'billing_month' THEN interval '4 months'
                                                   WHEN 'billing_year' THEN interval '2 years' ELSE '0' END
             ORDER BY id LIMIT p_limit) ended;
    IF v_ids IS NULL THEN
        RETURN 0;
    END IF;

    UPDATE quota.entries e SET moves = kept.moves
      FROM (SELECT at, id, quota.packed(array_agg(move ORDER BY counter) FILTER (WHERE counter <> ALL (v_ids))) AS moves
              FROM quota.entries, unnest(quota.array_literal(moves)::quota.move[]) move
             WHERE account = p_account AND at >= v_from AND at < p_pruned_before AND kind = 'checkpoint'
             GROUP BY at, id HAVING bool_or(counter = ANY (v_ids))) kept
     WHERE e.account = p_account AND e.at = kept.at AND e.id = kept.id;
    DELETE FROM quota.entries
     WHERE account = p_account AND at >= v_from AND at < p_pruned_before AND (
        kind = 'checkpoint' AND num_nonnulls(moves, usage, from_allowance, from_grants, from_overage, uncovered) = 0
        OR kind IN ('grant', 'revoke') AND key = ANY (v_grants));
    DELETE FROM quota.grants WHERE account = p_account AND id = ANY (v_grants);
    DELETE FROM quota.counters WHERE account = p_account AND id = ANY (v_ids);
    RETURN cardinality(v_ids);
END $$;


--
-- Name: prune_gate_records(interval); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.prune_gate_records(p_keep interval) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_refusals integer := quota.prune_refusals(p_keep, NULL);
BEGIN
    PERFORM quota.prune_traffic(p_keep);  -- last, since the tally's writers wait for its lock
    RETURN v_refusals;
END $$;


--
-- Name: prune_refusals(interval, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.prune_refusals(p_retention interval, p_max_rows integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    c_usual_max_rows CONSTANT integer := 2000000;
    c_rows_per_step CONSTANT integer := 50000;
    v_before timestamptz := quota.now() - p_retention;
    v_oldest_with_room timestamptz;
    v_pruned integer;
BEGIN
    DELETE FROM quota.refusal_totals WHERE minutes IN (5, 60) AND at < v_before - interval '1 hour';

    SELECT at INTO v_oldest_with_room FROM quota.refusals
     ORDER BY at DESC OFFSET coalesce(p_max_rows, c_usual_max_rows) - 1 LIMIT 1;
    DELETE FROM quota.refusals WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM quota.refusals WHERE at < greatest(v_before, v_oldest_with_room)
         ORDER BY at LIMIT c_rows_per_step FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS v_pruned = ROW_COUNT;
    RETURN v_pruned;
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
-- Name: rates; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.rates (
    resource text NOT NULL,
    name text NOT NULL,
    since_version integer NOT NULL,
    until_version integer,
    prices jsonb NOT NULL,
    above_tokens bigint,
    above_prices jsonb
);


--
-- Name: rate(text, text, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.rate(p_resource text, p_name text, p_version integer) RETURNS quota.rates
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_rate quota.rates;
BEGIN
    SELECT * INTO v_rate FROM quota.rates
     WHERE resource = p_resource AND name = p_name AND since_version <= p_version
       AND (until_version IS NULL OR until_version > p_version);
    RETURN v_rate;
END $$;


--
-- Name: read(text, jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
    LANGUAGE plpgsql
    SET "TimeZone" TO 'UTC'
    AS $$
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


--
-- Name: read_account(text, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read_account(p_account text, p_sharded boolean) RETURNS quota.account
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF p_sharded THEN
        RETURN (quota.read_from_shard(ARRAY[p_account]))[1];
    END IF;
    RETURN (SELECT a FROM quota.account a WHERE account = p_account);
END $$;


--
-- Name: read_ahead(jsonb, timestamp with time zone, text[], quota.account[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read_ahead(p_batch jsonb, p_now timestamp with time zone, p_names text[], p_accounts quota.account[]) RETURNS TABLE(name text, calls jsonb, account quota.account, is_current boolean, reservations quota.reservations[], slots quota.slot[], keys text[], resources_without_grants text[])
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: read_budget(quota.account, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read_budget(p_account quota.account, p_resource text) RETURNS quota.budget
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_resource quota.resource_terms;
    v_budget quota.budget;
BEGIN
    SELECT * INTO v_resource FROM quota.resource_terms WHERE version = p_account.policy_version AND name = p_resource;
    v_budget.resource := v_resource;
    v_budget.terms := quota.terms_of(p_account, p_resource);
    v_budget.limits := quota.limits(p_resource, v_budget.terms, p_account.own_caps);
    RETURN v_budget;
END $$;


--
-- Name: read_from_shard(text[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read_from_shard(p_names text[]) RETURNS quota.account[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT (SELECT jsonb_populate_record(
                           NULL::quota.account,
                           coalesce(to_jsonb(d), '{}') || to_jsonb(a) || jsonb_build_object('seen_at', greatest(
                               d.sealed_at,
                               (SELECT max(at) FROM quota.entries WHERE account = name AND account = ANY (p_names)))))
                  FROM quota.accounts a
                  LEFT JOIN quota.account_details d ON d.account = name AND d.account = ANY (p_names)
                 WHERE a.account = name AND a.account = ANY (p_names))
          FROM unnest(p_names) name);
END $$;


--
-- Name: read_slot(quota.account, text, quota.counter_kind, text, bigint, timestamp with time zone, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.read_slot(p_account quota.account, p_resource text, p_kind quota.counter_kind, p_per text, p_size bigint, p_now timestamp with time zone, p_scope text DEFAULT ''::text) RETURNS quota.slot
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_counter quota.counters;
    v_period record;
BEGIN
    SELECT * INTO v_counter FROM quota.counters
     WHERE account = p_account.account AND resource = p_resource AND member = p_scope AND ends_at > p_now
       AND kind = p_kind AND per = p_per AND starts_at <= p_now;
    IF NOT FOUND THEN
        v_counter := jsonb_populate_record(v_counter, '{"used": 0, "held": 0, "revoked": 0, "alerted_percent": 0}');
        v_counter.account := p_account.account;
        v_counter.resource := p_resource;
        v_counter.kind := p_kind;
        v_counter.per := p_per;
        IF NOT quota.is_window(p_per) THEN
            v_period := quota.period_of(p_account, p_per, p_now);
            SELECT greatest(v_period.starts_at, max(ends_at) FILTER (WHERE ends_at <= p_now)),
                   least(v_period.ends_at, min(starts_at) FILTER (WHERE starts_at > p_now))
              INTO v_counter.starts_at, v_counter.ends_at
              FROM quota.counters
             WHERE account = p_account.account AND resource = p_resource AND member = p_scope
               AND ends_at > v_period.starts_at AND kind = p_kind AND per = p_per;
        END IF;
    END IF;
    RETURN quota.as_slot(v_counter, p_size);
END $$;


--
-- Name: refund(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refund(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT replayed boolean, OUT refusal json) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'refund', p_call, p_now);
    v_earlier bigint := quota.earlier_request(v_entry);
    v_also jsonb;
    v_step record;
BEGIN
    replayed := v_earlier IS NOT NULL;
    IF quota.is_other_request(v_earlier, p_call) THEN
        refusal := quota.conflict(v_entry.key);
    ELSIF replayed THEN
        RETURN;
    ELSIF reservation.state <> 'committed' AND v_entry.amount IS NOT NULL THEN
        refusal := quota.refusal('not_committed', format(
            'Reservation %L is %s, so it can only be refunded whole: leave out the amount.',
            reservation.id, reservation.state));
    ELSIF v_entry.amount > quota.charged(reservation) THEN
        refusal := quota.refusal('refund_exceeds_charge', format(
            'amount: %s is more than the %s that reservation %L is still charged',
            v_entry.amount, quota.charged(reservation), reservation.id));
    ELSE
        PERFORM quota.claim_key(v_entry, p_call);
        IF reservation.state IN ('held', 'expired') THEN
            v_entry.kind := 'release';
            v_entry.amount := 0;
            v_also := (SELECT jsonb_object_agg(resource, 0) FROM unnest(reservation.also));
        ELSIF v_entry.amount IS NULL THEN
            v_entry.amount := quota.charged(reservation);
            v_also := (SELECT jsonb_object_agg(resource, quota.charged(line)) FROM unnest(reservation.also) line
                        WHERE quota.charged(line) > 0);
        END IF;
        IF v_entry.kind = 'release' OR v_entry.amount > 0 OR v_also IS NOT NULL THEN
            v_step := quota.settle(work, reservation, p_account, v_entry, v_also);
            work := v_step.work;
            reservation := v_step.reservation;
        END IF;
    END IF;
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
-- Name: refuse_0_1(quota.settings, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_0_1(p_settings quota.settings, p_account text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $_$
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
END $_$;


--
-- Name: refuse_cap(quota.account, text, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_cap(p_account quota.account, p_tag text, p_value text, p_place text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF p_tag NOT IN ('account', 'member', 'rate') THEN
        RETURN quota.refuse_tags(p_account, jsonb_build_object(p_tag, p_value), p_place || 'by');
    END IF;
    RETURN CASE WHEN p_tag = 'rate' THEN quota.refuse_rate_name(nullif(p_value, ''), p_place || 'value') END;
END $$;


--
-- Name: refuse_debit(quota.work, quota.account, bigint, boolean, text, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_debit(p_work quota.work, p_account quota.account, p_amount bigint, p_takes_a_turn boolean, p_field text, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_resource quota.resource_terms := (p_work.budget).resource;
    v_available bigint := quota.available(p_work.slots);
    v_concurrency quota.slot;
BEGIN
    IF NOT (v_resource.retired OR v_resource.stock OR p_account.suspended)
        AND p_amount <= coalesce(v_resource.max_amount, p_amount)
        AND coalesce(p_amount < v_available, true) AND ((p_work.budget).terms).concurrency IS NULL
    THEN
        RETURN NULL;  -- nearly every call: none of the questions below can arise
    ELSIF v_resource.retired IS NOT false THEN
        RETURN quota.unknown_resource(p_work.resource, p_field);
    ELSIF v_resource.stock THEN
        RETURN quota.is_stock(p_work.resource, p_field);
    ELSIF p_amount > v_resource.max_amount THEN
        RETURN quota.refusal('amount_too_large', format(
            '%s: %s is over the ceiling of %s %s for one reservation',
            CASE p_field WHEN 'resource' THEN 'amount' ELSE p_field END,
            p_amount, v_resource.max_amount, v_resource.name));
    ELSIF p_account.suspended THEN
        RETURN quota.suspended(p_account);
    ELSIF v_available = 0 OR p_amount > v_available THEN
        IF NOT EXISTS (SELECT FROM unnest(p_work.slots) WHERE quota.pays(kind)) THEN
            RETURN quota.not_in_plan(p_account, v_resource.name);
        ELSIF EXISTS (SELECT FROM unnest(p_work.slots) s
            WHERE size IS NULL AND quota.pays(kind) AND quota.room(s) < p_amount) THEN
            RETURN quota.refusal(
                'amount_too_large', 'amount: an unlimited counter cannot count past 2^63 - 1 in one period');
        ELSIF p_amount > v_available THEN
            RETURN quota.shortfall('budget_exhausted', p_work, p_account, p_amount, p_now);
        END IF;
    END IF;

    IF p_takes_a_turn THEN
        v_concurrency := quota.slot_of(p_work.slots, 'concurrency');
        IF quota.room(v_concurrency) = 0 THEN
            RETURN quota.shortfall('concurrency_exceeded', p_work, p_account, p_amount, p_now);
        END IF;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: refuse_names(quota.account, jsonb, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_names(p_account quota.account, p_claims jsonb, p_fields jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_field text;
    v_name text;
BEGIN
    FOR v_field, v_name IN
        SELECT 'plan', jsonb_object_keys(p_claims)
        UNION ALL SELECT 'overrides_plan', p_fields ->> 'overrides_plan' WHERE p_fields ->> 'overrides_plan' IS NOT NULL
    LOOP
        IF NOT EXISTS (SELECT FROM quota.plans WHERE name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.plan_sources WHERE account = p_account.account AND plan = v_name) THEN
            RETURN quota.refusal('unknown_plan', format('%s: the policy has no plan %L', v_field, v_name));
        END IF;
    END LOOP;
    FOR v_name IN SELECT jsonb_object_keys(p_fields -> 'addons') LOOP
        IF NOT EXISTS (SELECT FROM quota.addons
            WHERE version = p_account.policy_version AND name = v_name AND NOT retired)
           AND NOT EXISTS (SELECT FROM quota.addon_sources WHERE account = p_account.account AND addon = v_name) THEN
            RETURN quota.refusal('invalid_request', format('addons: the policy has no add-on %L', v_name));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;


--
-- Name: refuse_overrides(quota.account, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_overrides(p_account quota.account, p_overrides jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_name text;
    v_override jsonb;
    v_cap jsonb;
    v_refusal json;
BEGIN
    FOR v_name, v_override IN SELECT * FROM jsonb_each(p_overrides) LOOP
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_name AND NOT retired) THEN
            RETURN quota.unknown_resource(v_name, 'overrides');
        ELSIF v_override - 'allowance' <> '{}' AND (SELECT stock FROM quota.resources WHERE name = v_name) THEN
            RETURN quota.refusal('invalid_request', format('overrides.%s: stock has only an `allowance`', v_name));
        END IF;
        FOR v_cap IN SELECT jsonb_array_elements(v_override -> 'caps') LOOP
            v_refusal := quota.refuse_cap(
                p_account, v_cap ->> 'tag', v_cap ->> 'value', format('overrides.%s.caps.', v_name));
            IF v_refusal IS NOT NULL THEN
                RETURN v_refusal;
            END IF;
        END LOOP;
    END LOOP;
    RETURN NULL;
END $$;


--
-- Name: refuse_rate_name(text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_rate_name(p_rate text, p_field text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF p_rate IS NULL OR EXISTS (SELECT FROM quota.rates WHERE name = p_rate AND until_version IS NULL) THEN
        RETURN NULL;
    END IF;
    RETURN quota.refusal('unknown_rate', format('%s: the policy has no rate %L', p_field, p_rate));
END $$;


--
-- Name: refuse_resource(text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_resource(p_resource text, p_field text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_stock boolean := (SELECT stock FROM quota.resources WHERE name = p_resource AND NOT retired);
BEGIN
    RETURN CASE WHEN v_stock IS NULL THEN quota.unknown_resource(p_resource, p_field)
        WHEN v_stock THEN quota.is_stock(p_resource, p_field) END;
END $$;


--
-- Name: refuse_tags(quota.account, jsonb, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.refuse_tags(p_account quota.account, p_tags jsonb, p_field text DEFAULT 'tags'::text) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: release(quota.work, quota.reservations, quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.release(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamp with time zone, OUT replayed boolean, OUT refusal json) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'release', p_call, p_now);
    v_step record;
BEGIN
    replayed := reservation.state IS NOT DISTINCT FROM 'released';
    IF reservation.state = 'committed' THEN
        refusal := quota.closed(reservation);
    ELSIF reservation.id IS NULL THEN
        -- The reserve may still be on its way. With the id taken, it cannot land.
        reservation := jsonb_populate_record(
            reservation, '{"state": "released", "reserved": 0, "committed": 0, "refunded": 0, "uncovered": 0}');
        reservation.account := p_account.account;
        reservation.id := p_call ->> 'id';
        reservation.created_at := p_now;
    ELSIF NOT replayed THEN
        v_entry.amount := 0;
        v_step := quota.settle(
            work, reservation, p_account, v_entry,
            (SELECT jsonb_object_agg(resource, 0) FROM unnest(reservation.also)));
        work := v_step.work;
        reservation := v_step.reservation;
    END IF;
END $$;


--
-- Name: reload(quota.work, quota.account, bigint, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.reload(p_work quota.work, p_account quota.account, p_units bigint, p_now timestamp with time zone) RETURNS quota.work
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_work quota.work;
BEGIN
    PERFORM quota.store(quota.writes(slots => quota.finish(p_work, p_account)), p_account.account);
    v_work.entries := p_work.entries;
    RETURN quota.focus(v_work, p_account, p_work.resource, p_work.labels, p_now, p_units);
END $$;


--
-- Name: replacing_the_expiry(quota.entry, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.replacing_the_expiry(p_entry quota.entry, p_expired_at timestamp with time zone) RETURNS quota.entry
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_expiry quota.entry;
    v_undone quota.entry := p_entry;
BEGIN
    IF p_entry.rate IS NULL THEN
        RETURN p_entry;
    END IF;
    SELECT * INTO v_expiry FROM quota.entry
     WHERE account = p_entry.account AND at = p_expired_at AND reservation = p_entry.reservation
       AND resource = p_entry.resource AND kind = 'expire' AND amount > 0;
    IF NOT FOUND THEN
        RETURN p_entry;
    END IF;

    v_undone.usage := (SELECT jsonb_object_agg(key, -value::numeric) FROM jsonb_each(v_expiry.usage));
    IF v_expiry.rate = p_entry.rate THEN
        p_entry.usage := quota.sum_usage(ARRAY[p_entry.usage, v_undone.usage]);
        RETURN p_entry;
    END IF;
    v_undone.rate := v_expiry.rate;
    v_undone.amount := 0;
    v_undone.from_allowance := -v_expiry.from_allowance;
    v_undone.from_grants := -v_expiry.from_grants;
    v_undone.from_overage := -v_expiry.from_overage;
    v_undone.uncovered := -v_expiry.uncovered;
    PERFORM quota.append(v_undone);
    p_entry.from_allowance := v_expiry.from_allowance;
    p_entry.from_grants := v_expiry.from_grants;
    p_entry.from_overage := v_expiry.from_overage;
    p_entry.uncovered := v_expiry.uncovered;
    RETURN p_entry;
END $$;


--
-- Name: reservation_json(quota.reservations, quota.slot[], quota.account, jsonb, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.reservation_json(p_reservation quota.reservations, p_slots quota.slot[], p_account quota.account, p_call jsonb, p_replayed boolean, OUT answer json) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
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


--
-- Name: revoke_grant(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.revoke_grant(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'revoke', p_call, p_now);
    v_grant quota.grants;
    v_counter quota.counters;
BEGIN
    UPDATE quota.grants SET withdrawn = withdrawn IS TRUE OR NOT p_call ? 'revoked'
     WHERE account = p_account.account AND id = v_entry.key
    RETURNING * INTO v_grant;
    IF NOT FOUND THEN
        RETURN quota.refusal('unknown_grant', format('The account has no grant %L.', v_entry.key));
    END IF;

    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account.account AND id = v_grant.counter;
    v_entry.resource := v_counter.resource;
    v_entry.amount := least(v_counter.size, CASE WHEN NOT v_grant.withdrawn THEN (p_call ->> 'revoked')::bigint END)
        - v_counter.revoked;
    IF v_entry.amount <> 0 THEN
        UPDATE quota.counters SET revoked = revoked + v_entry.amount
         WHERE account = p_account.account AND id = v_counter.id;
        PERFORM quota.append(v_entry);
    END IF;
    RETURN quota.grant_json(p_account.account, v_entry.key, v_entry.amount = 0, p_now);
END $$;


--
-- Name: roll_budget_over(quota.account, quota.terms, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.roll_budget_over(p_account quota.account, p_terms quota.terms, p_until timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    c_priority CONSTANT smallint := 25;
    v_zone text := quota.zone_of(p_account);
    v_running quota.slot := quota.read_slot(
        p_account, p_terms.resource, 'allowance', p_terms.per, p_terms.allowance,
        p_account.rollover_due_at - interval '1 microsecond');
    v_left bigint := quota.room(v_running);
    -- Periods are numbered from the running one. Each has its end, and the amount that rolled over then.
    v_ends timestamptz[] := ARRAY[v_running.ends_at];
    v_amounts bigint[];
    v_period integer := 1;
    v_unspent_new numeric := 0;
    v_unspent_stored numeric := 1;
    v_entry quota.entry;
BEGIN
    IF (SELECT cut_short FROM quota.counters WHERE account = p_account.account AND id = v_running.counter) THEN
        v_left := 0;
    END IF;
    WHILE v_ends[v_period] <= p_until LOOP
        WHILE cardinality(v_ends) < v_period + p_terms.rollover_periods LOOP
            v_ends := v_ends || (quota.period_of(p_account, p_terms.per, v_ends[cardinality(v_ends)], v_zone)).ends_at;
        END LOOP;
        IF p_terms.rollover_max IS NOT NULL THEN
            IF v_unspent_stored > 0 THEN
                SELECT coalesce(sum(greatest(size - revoked - used, held)), 0) INTO v_unspent_stored FROM quota.counters
                 WHERE account = p_account.account AND resource = p_terms.resource AND member = ''
                   AND ends_at > v_ends[v_period] AND is_rollover;
            END IF;
            v_unspent_new := v_unspent_new - coalesce(v_amounts[v_period - p_terms.rollover_periods], 0);
            v_left := greatest(least(v_left, p_terms.rollover_max - v_unspent_stored - v_unspent_new), 0);
            v_unspent_new := v_unspent_new + v_left;
        END IF;
        v_amounts[v_period] := v_left;
        v_left := p_terms.allowance;
        v_period := v_period + 1;
    END LOOP;

    FOR period IN greatest(v_period - p_terms.rollover_periods, 1) .. v_period - 1 LOOP
        v_entry := quota.new_entry(p_account.account, 'grant', '{"reason": "Rollover"}', v_ends[period]);
        v_entry.resource := p_terms.resource;
        v_entry.amount := v_amounts[period];
        v_entry.key := concat_ws('-', 'rollover', p_terms.resource, to_char(v_entry.at, 'YYYYMMDD"T"HH24MISS"Z"'));
        -- The id is taken only if the test clock has been here before.
        CONTINUE WHEN v_entry.amount = 0
            OR EXISTS (SELECT FROM quota.grants WHERE account = p_account.account AND id = v_entry.key);
        PERFORM quota.issue_grant(v_entry, v_ends[period + p_terms.rollover_periods], c_priority, 0, true);
    END LOOP;
END $$;


--
-- Name: roll_over(quota.account, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.roll_over(p_account quota.account, p_until timestamp with time zone) RETURNS quota.account
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_terms quota.terms;
BEGIN
    FOR v_terms IN SELECT * FROM quota.rolling_budgets(p_account) LOOP
        PERFORM quota.roll_budget_over(p_account, v_terms, p_until);
    END LOOP;
    p_account.rollover_due_at := quota.schedule_rollover(p_account, p_until);
    PERFORM quota.save_account(p_account, p_until);
    RETURN p_account;
END $$;


--
-- Name: rolling_budgets(quota.account); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.rolling_budgets(p_account quota.account) RETURNS SETOF quota.terms
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_resource text;
    v_terms quota.terms;
BEGIN
    FOR v_resource IN
        SELECT resource FROM quota.terms
         WHERE version = p_account.policy_version AND plan = p_account.plan AND rollover_periods IS NOT NULL
        UNION SELECT key FROM jsonb_each(p_account.overrides) WHERE value ? 'rollover_periods'
    LOOP
        v_terms := quota.terms_of(p_account, v_resource);
        v_terms.resource := v_resource;
        IF v_terms.rollover_periods IS NOT NULL THEN
            RETURN NEXT v_terms;
        END IF;
    END LOOP;
END $$;


--
-- Name: rolls_over(quota.budget); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.rolls_over(p_budget quota.budget) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (p_budget.terms).rollover_periods IS NOT NULL
$$;


--
-- Name: room(quota.slot); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.room(p_slot quota.slot) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT greatest(coalesce(p_slot.size, 9223372036854775807) - p_slot.revoked - p_slot.used - p_slot.held, 0)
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
    RETURN quota.dispatch_for_0_1(v_settings, p_account, p_calls, p_wait_ms);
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
        v_answers := v_answers || quota.dispatch_for_0_1(v_settings, p_batch -> i ->> 0, p_batch -> i -> 1, 0);
    END LOOP;
    RETURN to_json(v_answers);
END $$;


--
-- Name: save_account(quota.account, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.save_account(p_account quota.account, p_at timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO quota.accounts (
        account, plan, plan_expires_at, timezone, billing_anchor, stripe_customer, suspended, overrides, created_at,
        policy_version, plan_due_at)
    VALUES (
        p_account.account, p_account.plan, p_account.plan_expires_at, p_account.timezone, p_account.billing_anchor,
        p_account.stripe_customer, p_account.suspended, p_account.overrides, p_account.created_at,
        p_account.policy_version, p_account.plan_due_at)
    ON CONFLICT (account) DO UPDATE
    SET plan = excluded.plan, plan_expires_at = excluded.plan_expires_at, timezone = excluded.timezone,
        billing_anchor = excluded.billing_anchor, stripe_customer = excluded.stripe_customer,
        suspended = excluded.suspended, overrides = excluded.overrides, policy_version = excluded.policy_version,
        plan_due_at = excluded.plan_due_at;

    INSERT INTO quota.account_details (
        account, overrides_plan, total_addons, direct_addons, first_month_from, rollover_due_at, own_caps,
        own_cap_count, sealed_at)
    VALUES (
        p_account.account, p_account.overrides_plan, p_account.total_addons, p_account.direct_addons,
        p_account.first_month_from, p_account.rollover_due_at, p_account.own_caps, p_account.own_cap_count, p_at)
    ON CONFLICT (account) DO UPDATE
    SET overrides_plan = excluded.overrides_plan, total_addons = excluded.total_addons,
        direct_addons = excluded.direct_addons, first_month_from = excluded.first_month_from,
        rollover_due_at = excluded.rollover_due_at, own_caps = excluded.own_caps,
        own_cap_count = excluded.own_cap_count, sealed_at = excluded.sealed_at;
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
    ), grounds AS (
        INSERT INTO quota.refusal_grounds
        SELECT given.* FROM jsonb_populate_recordset(NULL::quota.refusal_grounds, p_rows) AS given
         WHERE (at, id) IN (SELECT at, id FROM saved)
            ON CONFLICT (at, id) DO UPDATE SET lifts_at = excluded.lifts_at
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
-- Name: schedule_rollover(quota.account, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.schedule_rollover(p_account quota.account, p_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_terms quota.terms;
    v_slot quota.slot;
    v_due_at timestamptz;
BEGIN
    FOR v_terms IN SELECT * FROM quota.rolling_budgets(p_account) LOOP
        v_slot := quota.read_slot(p_account, v_terms.resource, 'allowance', v_terms.per, v_terms.allowance, p_at);
        IF v_slot.counter IS NULL THEN
            v_slot := quota.open(v_slot, p_at);
        END IF;
        v_due_at := least(v_due_at, v_slot.ends_at);
    END LOOP;
    RETURN v_due_at;
END $$;


--
-- Name: scope(quota.counter_kind, text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.scope(p_kind quota.counter_kind, p_tag text, p_value text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN p_tag IS NULL OR p_tag = 'account' AND p_kind = 'cap' THEN ''
        WHEN p_kind = 'member_cap' THEN coalesce(p_value, '')
        ELSE p_tag || '/' || coalesce(p_value, '') END
$$;


--
-- Name: set_account(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.set_account(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_fields jsonb := p_call -> 'fields';
    v_origin text := coalesce(p_call ->> 'origin', 'direct');
    v_claims jsonb := p_call -> 'claims';
    v_addon_claims jsonb := p_call -> 'addon_claims';
    v_direct quota.plan_sources;
    v_account quota.account := jsonb_populate_record(p_account, v_fields - 'plan' - 'plan_expires_at');
    v_refusal json;
    v_claim record;
BEGIN
    IF v_fields ?| '{plan, plan_expires_at, addons}' THEN
        -- A plan that has lapsed is gone, so its old expiry does not end the next one.
        SELECT * INTO v_direct FROM quota.plan_sources
         WHERE account = p_account.account AND origin = 'direct' AND (ends_at IS NULL OR ends_at > p_now);
        IF v_fields ? 'plan' THEN v_direct.plan := v_fields ->> 'plan'; END IF;
        IF v_fields ? 'plan_expires_at' THEN v_direct.ends_at := v_fields ->> 'plan_expires_at'; END IF;
        IF v_direct.plan IS NOT NULL THEN
            v_claims := jsonb_build_object(v_direct.plan, v_direct.ends_at);
        ELSIF v_fields ->> 'plan_expires_at' IS NULL THEN
            v_claims := '{}';
            v_direct.ends_at := NULL;
        ELSE
            RETURN quota.refusal('invalid_request', 'plan_expires_at: there is no plan to expire; send `plan` with it');
        END IF;
        SELECT coalesce(
            jsonb_agg(jsonb_build_object('addon', key, 'quantity', value, 'ends_at', v_direct.ends_at)), '[]')
          INTO v_addon_claims FROM jsonb_each(coalesce(v_fields -> 'addons', p_account.direct_addons));
    END IF;

    v_refusal := coalesce(
        quota.refuse_names(p_account, v_claims, v_fields),
        quota.refuse_overrides(p_account, v_fields -> 'overrides'));
    IF v_refusal IS NOT NULL THEN
        RETURN v_refusal;
    END IF;
    -- Raises if this server does not know the zone, which would otherwise fail every later call.
    PERFORM quota.period('day', coalesce(v_account.timezone, 'UTC'), p_now, p_now);

    IF p_call ? 'reopen' THEN
        DELETE FROM quota.erased_accounts WHERE sha256 = quota.hash_of(p_account.account);
    END IF;

    v_account.billing_anchor := coalesce(v_account.billing_anchor, p_account.created_at);
    IF v_account.billing_anchor <> p_account.billing_anchor AND NOT v_fields ? 'first_month_from' THEN
        v_account.first_month_from := NULL;
    END IF;
    IF v_account.billing_anchor <> p_account.billing_anchor OR p_call ? 'running' THEN
        PERFORM quota.move_billing_periods(v_account, p_call ->> 'running', p_now);
    END IF;

    IF v_claims IS NOT NULL THEN
        DELETE FROM quota.plan_sources WHERE account = p_account.account AND origin = v_origin;
        FOR v_claim IN SELECT key AS plan, value::timestamptz AS ends_at FROM jsonb_each_text(v_claims) LOOP
            INSERT INTO quota.plan_sources (account, origin, plan, ends_at)
            VALUES (p_account.account, v_origin, v_claim.plan, v_claim.ends_at);
        END LOOP;
    END IF;
    IF v_addon_claims IS NOT NULL THEN
        DELETE FROM quota.addon_sources WHERE account = p_account.account AND origin = v_origin;
        FOR v_claim IN
            SELECT addon, quantity, ends_at, row_number() OVER () AS number
              FROM jsonb_populate_recordset(NULL::quota.addon_sources, v_addon_claims) WHERE quantity > 0
        LOOP
            INSERT INTO quota.addon_sources (account, origin, number, addon, quantity, ends_at)
            VALUES (p_account.account, v_origin, v_claim.number, v_claim.addon, v_claim.quantity, v_claim.ends_at);
        END LOOP;
    END IF;
    RETURN to_json(quota.choose_plan(v_account, p_now, p_call ->> 'cause', p_call ->> 'api_key'));
END $$;


--
-- Name: set_cap(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.set_cap(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    c_most_caps CONSTANT integer := 250000;
    c_most_kinds CONSTANT integer := 64;  -- each is one more counter for a call to move
    v_cap quota.caps := jsonb_populate_record(NULL::quota.caps, '{"value": ""}' || p_call);
    v_kind jsonb := quota.kind_of_cap(v_cap);
    v_earlier quota.caps;
    v_twin text;
    v_refusal json := coalesce(
        quota.refuse_resource(v_cap.resource, 'resource'), quota.refuse_cap(p_account, v_cap.tag, v_cap.value, ''));
BEGIN
    SELECT * INTO v_earlier FROM quota.caps WHERE account = p_account.account AND id = v_cap.id;
    SELECT id INTO v_twin FROM quota.caps
     WHERE account = p_account.account AND resource = v_cap.resource AND tag = v_cap.tag AND per = v_cap.per
       AND value = v_cap.value;
    IF v_refusal IS NOT NULL THEN
        RETURN v_refusal;
    ELSIF v_twin <> v_cap.id THEN
        RETURN quota.refusal(
            'invalid_request', format('The cap %L has the same resource, per, by and value. Change that one.', v_twin));
    ELSIF v_earlier.id IS NULL AND p_account.own_cap_count >= c_most_caps THEN
        RETURN quota.refusal('invalid_request', format('An account may have at most %s caps.', c_most_caps));
    ELSIF jsonb_array_length(p_account.own_caps) >= c_most_kinds AND NOT p_account.own_caps @> v_kind THEN
        RETURN quota.refusal('invalid_request', format(
            'An account''s caps may have at most %s combinations of resource, per and by.', c_most_kinds));
    END IF;

    v_cap.account := p_account.account;
    v_cap.created_at := coalesce(v_earlier.created_at, p_now);
    INSERT INTO quota.caps VALUES (v_cap.*)
    ON CONFLICT (account, id) DO UPDATE
    SET resource = excluded.resource, tag = excluded.tag, per = excluded.per, value = excluded.value,
        size = excluded.size;
    IF v_twin IS NULL THEN
        IF v_earlier.id IS NOT NULL THEN
            p_account := quota.forget_cap(p_account, v_earlier, p_now);
        END IF;
        p_account.own_cap_count := coalesce(p_account.own_cap_count, 0) + 1;
        IF NOT coalesce(p_account.own_caps @> v_kind, false) THEN
            p_account.own_caps := coalesce(p_account.own_caps, '[]') || v_kind;
        END IF;
        PERFORM quota.save_account(p_account, p_now);
        PERFORM quota.start_cap(p_account, v_cap, quota.new_entry(p_account.account, 'cap', p_call, p_now));
    END IF;
    RETURN to_jsonb(v_cap) || jsonb_build_object('replayed', v_cap = v_earlier);
END $$;


--
-- Name: set_charge(quota.work, quota.line, quota.account, boolean, quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.set_charge(INOUT work quota.work, INOUT line quota.line, p_account quota.account, p_was_held boolean, p_entry quota.entry) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_before quota.slot[] := work.slots;
    v_covered bigint := CASE WHEN p_was_held THEN line.reserved ELSE quota.charged(line) END;
    v_was_uncovered bigint := line.uncovered;
    v_fits bigint;
    v_step record;
    v_parts quota.part[];
BEGIN
    IF p_entry.kind = 'refund' THEN
        line.refunded := line.refunded + p_entry.amount;
    ELSE
        line.committed := p_entry.amount;
        line.uncovered := 0;
    END IF;
    v_step := quota.cut(work, p_entry, p_account, quota.parts(line.parts), p_was_held, quota.charged(line));
    v_parts := v_step.parts;

    IF quota.charged(line) > v_covered THEN
        v_fits := least(quota.charged(line) - v_covered, quota.available((v_step.work).slots));
        line.uncovered := quota.charged(line) - v_covered - v_fits;
        IF v_fits > 0 THEN
            v_step := quota.take(v_step.work, v_step.entry, p_account, v_covered, v_fits, false);
            v_parts := v_parts || v_step.parts;
        END IF;
    END IF;

    line.parts := quota.packed(v_parts);
    p_entry := v_step.entry;
    p_entry.uncovered := coalesce(p_entry.uncovered, 0) + line.uncovered - v_was_uncovered;
    work := quota.book(v_step.work, p_entry, v_before);
END $$;


--
-- Name: set_item(quota.account, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.set_item(p_account quota.account, p_call jsonb, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_entry quota.entry := quota.new_entry(p_account.account, 'item', p_call, p_now);
    v_amount bigint := v_entry.amount;
    v_work quota.work := quota.focus(NULL, p_account, v_entry.resource, '{}', p_now);
    v_resource quota.resource_terms := (v_work.budget).resource;
    v_has_budget boolean := (quota.slot_of(v_work.slots, 'allowance')).kind IS NOT NULL;
    v_item quota.items;
    v_is_repeat boolean;
    v_slot quota.slot;
BEGIN
    SELECT * INTO v_item FROM quota.items
     WHERE account = p_account.account AND resource = v_entry.resource AND id = v_entry.key;
    v_entry.amount := coalesce(v_amount, 0) - coalesce(v_item.amount, 0);
    v_is_repeat := (v_item.amount, v_item.metadata) IS NOT DISTINCT FROM (v_amount, p_call -> 'metadata');
    IF v_resource.name IS NULL OR v_resource.retired AND v_entry.amount > 0 THEN
        RETURN quota.unknown_resource(v_entry.resource, 'resource');
    ELSIF NOT v_resource.stock THEN
        RETURN quota.refusal(
            'invalid_request', format('resource: %L is not stock, so it has no items', v_resource.name));
    ELSIF v_entry.amount > 0 AND (p_call -> 'force')::boolean IS NOT TRUE THEN
        IF p_account.suspended THEN
            RETURN quota.suspended(p_account);
        ELSIF NOT v_has_budget THEN
            RETURN quota.not_in_plan(p_account, v_resource.name);
        ELSIF v_entry.amount > quota.available(v_work.slots) THEN
            RETURN quota.shortfall('budget_exhausted', v_work, p_account, v_entry.amount, p_now);
        END IF;
    END IF;

    IF v_entry.amount <> 0 THEN
        -- Items are counted even where the plan has no budget for them.
        v_slot := quota.read_slot(p_account, v_resource.name, 'allowance', 'lifetime', NULL, p_now);
        IF v_entry.amount > quota.room(v_slot) THEN
            RETURN quota.refusal('amount_too_large', 'amount: the items together cannot pass 2^63 - 1');
        END IF;
        v_slot.place := 1;
        v_work.loaded := '{}';
        v_work.slots := ARRAY[v_slot];
        PERFORM quota.move_allowance(v_work, p_account, v_entry);
    END IF;
    IF v_amount IS NULL THEN
        DELETE FROM quota.items WHERE account = p_account.account AND resource = v_entry.resource AND id = v_entry.key;
    ELSIF NOT v_is_repeat THEN
        INSERT INTO quota.items (account, resource, id, amount, metadata, created_at)
        VALUES (p_account.account, v_entry.resource, v_entry.key, v_amount, p_call -> 'metadata', p_now)
        ON CONFLICT (account, resource, id) DO UPDATE SET amount = excluded.amount, metadata = excluded.metadata
        RETURNING * INTO v_item;
    END IF;
    RETURN to_jsonb(v_item) || jsonb_build_object('replayed', v_is_repeat);
END $$;


--
-- Name: settle(quota.work, quota.reservations, quota.account, quota.entry, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.settle(INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_entry quota.entry, p_also jsonb) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_labels jsonb := quota.labels_of(reservation);
    v_line quota.line;
    v_entry quota.entry;
    v_step record;
    v_settled quota.reservations := reservation;
BEGIN
    p_entry.reservation := reservation.id;
    p_entry.member := reservation.member;
    p_entry.tags := reservation.tags;
    p_entry.rate := coalesce(reservation.reported_rate, reservation.rate);
    FOREACH v_line IN ARRAY quota.lines(reservation) LOOP
        v_entry := p_entry;
        v_entry.resource := v_line.resource;
        IF v_line.resource <> reservation.resource THEN
            v_entry.amount := p_also ->> v_line.resource;
            v_entry.usage := NULL;
        END IF;
        CONTINUE WHEN v_entry.amount IS NULL OR v_entry.amount = 0 AND v_entry.kind = 'refund';
        IF reservation.state = 'expired' THEN
            v_entry := quota.replacing_the_expiry(v_entry, reservation.changed_at);
        END IF;
        work := quota.focus(work, p_account, v_line.resource, v_labels, v_entry.at);
        v_step := quota.set_charge(work, v_line, p_account, reservation.state = 'held', v_entry);
        work := v_step.work;
        v_settled := quota.with_line(v_settled, v_step.line);
    END LOOP;

    v_settled.state := CASE p_entry.kind WHEN 'release' THEN 'released' WHEN 'expire' THEN 'expired'
        ELSE 'committed' END;
    v_settled.changed_at := p_entry.at;
    reservation := v_settled;
END $$;


--
-- Name: shards_of(text[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.shards_of(p_accounts text[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT get_shard_id_for_distribution_column('quota.accounts', name) FROM unnest(p_accounts) name);
END $$;


--
-- Name: shortfall(text, quota.work, quota.account, bigint, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.shortfall(p_code text, p_work quota.work, p_account quota.account, p_amount bigint, p_now timestamp with time zone) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT json_build_object(
        'refused', p_code, 'plan', p_account.plan, 'now', p_now,
        'terms_end_at',
        CASE WHEN p_account.total_addons IS NULL THEN p_account.plan_expires_at ELSE p_account.plan_due_at END,
        'shortfalls', json_build_array(quota.asked(p_work, p_account, p_amount, p_now)))
$$;


--
-- Name: slot_of(quota.slot[], quota.counter_kind); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.slot_of(p_slots quota.slot[], p_kind quota.counter_kind) RETURNS quota.slot
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    v_slot quota.slot;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        IF v_slot.kind = p_kind THEN
            RETURN v_slot;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;


--
-- Name: slots_for_0_1(jsonb, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.slots_for_0_1(p_slots jsonb, p_grants jsonb) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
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


--
-- Name: start(quota.settings, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.start(p_settings quota.settings, p_account text) RETURNS quota.start
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: start_cap(quota.account, quota.caps, quota.entry); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.start_cap(p_account quota.account, p_cap quota.caps, p_entry quota.entry) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_period record;
    v_usage record;
    v_slot quota.slot;
    v_slots quota.slot[];
    v_changed quota.reservations[];
    v_moves quota.move[];
    v_id text;
    v_reservation quota.reservations;
    v_line quota.line;
BEGIN
    IF quota.is_window(p_cap.per) THEN
        RETURN;
    END IF;
    v_period := quota.period_of(p_account, p_cap.per, p_entry.at);
    FOR v_usage IN
        SELECT value, least(sum(quota.charged(line)), quota.max_amount()) AS used,
               coalesce(sum(line.reserved) FILTER (WHERE state = 'held'), 0) AS held,
               array_agg(made.id) FILTER (WHERE state = 'held' AND line.reserved > 0) AS holds
          FROM quota.entry e,
               LATERAL (SELECT r.id, r.state, quota.lines(ROW(r.*)::quota.reservations) AS lines,
                               quota.labels_of(ROW(r.*)::quota.reservations) ->> p_cap.tag AS value
                          FROM quota.reservations r
                              WHERE r.account = p_cap.account AND r.id = e.reservation OFFSET 0) made,
               unnest(lines) line
         WHERE e.account = p_cap.account AND e.at >= v_period.starts_at AND e.kind IN ('reserve', 'charge')
           AND e.resource = p_cap.resource AND line.resource = p_cap.resource AND p_cap.value IN ('', made.value)
         GROUP BY value
    LOOP
        v_slot := quota.read_slot(
            p_account, p_cap.resource, 'own_cap', p_cap.per, NULL, p_entry.at,
            quota.scope('own_cap', p_cap.tag, v_usage.value));
        CONTINUE WHEN v_slot.counter IS NOT NULL OR v_usage.used + v_usage.held = 0;
        v_slot.tag := p_cap.tag;
        v_slot.value := v_usage.value;
        v_slot := quota.open(v_slot, p_entry.at);
        v_slot.used := v_usage.used;
        v_slot.held := v_usage.held;
        v_slots := v_slots || v_slot;
        v_moves := v_moves || quota.move(v_slot.counter, used => v_slot.used, held => v_slot.held);

        FOREACH v_id IN ARRAY coalesce(v_usage.holds, '{}') LOOP
            SELECT * INTO v_reservation FROM quota.reservations WHERE account = p_cap.account AND id = v_id;
            SELECT * INTO v_line FROM unnest(quota.lines(v_reservation)) WHERE resource = p_cap.resource;
            v_line.parts := quota.packed(
                quota.parts(v_line.parts) || quota.part(v_slot.counter, first_unit => 0, end_unit => v_line.reserved));
            v_changed := v_changed || quota.with_line(v_reservation, v_line);
        END LOOP;
    END LOOP;

    IF v_moves IS NOT NULL THEN
        p_entry.key := p_cap.id;
        p_entry.amount := p_cap.size;
        p_entry.moves := v_moves;
        PERFORM quota.store(quota.writes(v_slots, changed => v_changed, entries => ARRAY[p_entry]), p_cap.account);
    END IF;
END $$;


--
-- Name: store(quota.writes, text[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.store(p_writes quota.writes, VARIADIC p_accounts text[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    v_count integer;
BEGIN
    -- `= ANY (ARRAY[…])` leaves the planner no way but to look each row up, however small the table is today.
    IF p_writes.slots <> '{}' THEN
        UPDATE quota.counters c
           SET used = s.used, held = s.held, size = CASE WHEN s.is_debited THEN s.size ELSE c.size END,
               alerted_percent = s.alerted_percent, alerted_size = s.alerted_size
          FROM unnest(p_writes.slots) s
         WHERE c.account = ANY (ARRAY[s.account]) AND c.id = s.counter AND quota.is_among(c.account, p_accounts)
           AND c.used = s.stored_used AND c.held = s.stored_held;
        GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count <> cardinality(p_writes.slots) THEN
            RAISE 'a counter is missing, or changed under its account''s lock';
        END IF;
    END IF;
    IF p_writes.made IS NOT NULL THEN
        INSERT INTO quota.reservations SELECT * FROM unnest(p_writes.made);
    END IF;
    IF p_writes.changed IS NOT NULL THEN
        UPDATE quota.reservations r
           SET state = n.state, committed = n.committed, refunded = n.refunded, uncovered = n.uncovered,
               parts = n.parts, also = n.also, metadata = n.metadata, expires_at = n.expires_at,
               changed_at = n.changed_at, used_so_far = n.used_so_far, reported_rate = n.reported_rate,
               reported_usage = n.reported_usage, policy_version = n.policy_version
          FROM unnest(p_writes.changed) n
         WHERE r.account = ANY (ARRAY[n.account]) AND r.id = n.id AND quota.is_among(r.account, p_accounts);
    END IF;
    IF p_writes.entries IS NOT NULL THEN
        PERFORM quota.append(VARIADIC p_writes.entries);
    END IF;
END $$;


--
-- Name: store_policy(jsonb, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.store_policy(p_policy jsonb, p_force boolean) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_version integer;
    v_now timestamptz := quota.now();
    v_tags text[] := ARRAY(SELECT jsonb_array_elements_text(p_policy -> 'tags'));
    v_fault text;
BEGIN
    PERFORM quota.make_durable();
    SELECT policy_version INTO v_version FROM quota.settings FOR UPDATE;
    IF EXISTS (SELECT FROM quota.policies WHERE version = v_version AND source = p_policy ->> 'source') THEN
        RETURN json_build_object('version', v_version);
    END IF;
    v_fault := quota.policy_fault(p_policy, p_force);
    IF v_fault IS NOT NULL THEN
        RETURN json_build_object('fault', v_fault);
    END IF;
    -- Raises if this server does not know the zone, which would otherwise fail every call.
    PERFORM quota.period('day', p_policy ->> 'timezone', v_now, v_now);

    v_version := v_version + 1;
    INSERT INTO quota.policies (version, source, applied_at, default_plan, timezone, tags)
    VALUES (v_version, p_policy ->> 'source', v_now, p_policy ->> 'default_plan', p_policy ->> 'timezone',
            v_tags);
    UPDATE quota.settings
       SET policy_version = v_version, default_plan = p_policy ->> 'default_plan', timezone = p_policy ->> 'timezone',
           oldest_served_revision = greatest(oldest_served_revision, p_policy ->> 'oldest_served_revision');

    UPDATE quota.resources SET retired = true;
    INSERT INTO quota.resources
           (name, max_amount, hold_seconds, commits_on_expiry, alerts, retired, stock, low, has_rates)
    SELECT name, max_amount, hold_seconds, commits_on_expiry, alerts, false, stock IS TRUE, low, has_rates IS TRUE
      FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources')
    ON CONFLICT (name) DO UPDATE
    SET max_amount = excluded.max_amount, hold_seconds = excluded.hold_seconds, alerts = excluded.alerts,
        commits_on_expiry = excluded.commits_on_expiry, stock = excluded.stock, low = excluded.low,
        has_rates = excluded.has_rates, retired = false;
    INSERT INTO quota.resource_terms SELECT *, v_version FROM quota.resources;

    UPDATE quota.plans SET retired = true;
    INSERT INTO quota.plans (name, rank, retired, features)
    SELECT name, rank, false, coalesce(features, '{}')
      FROM jsonb_populate_recordset(NULL::quota.plans, p_policy -> 'plans')
    ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, features = excluded.features, retired = false;

    INSERT INTO quota.terms
    SELECT t.* FROM jsonb_array_elements(p_policy -> 'budgets') budget, jsonb_populate_record(
        NULL::quota.terms,
        budget || jsonb_build_object('version', v_version, 'caps', quota.caps_from(budget -> 'caps'))) t;
    INSERT INTO quota.terms
    SELECT t.* FROM quota.terms dropped,
           jsonb_populate_record(ROW(dropped.*)::quota.terms, jsonb_build_object('version', v_version)) t
     WHERE dropped.version = v_version - 1 AND dropped.plan IN (SELECT name FROM quota.plans WHERE retired);

    INSERT INTO quota.addons (version, name, adds, features, retired)
    SELECT v_version, name, adds, features, false
      FROM jsonb_populate_recordset(NULL::quota.addons, p_policy -> 'addons');
    INSERT INTO quota.addons (version, name, adds, features, retired)
    SELECT v_version, name, adds, features, true FROM quota.addons WHERE version = v_version - 1
    ON CONFLICT DO NOTHING;

    PERFORM quota.store_rates(p_policy -> 'rates', v_version);
    RETURN json_build_object('version', v_version);
END $$;


--
-- Name: store_rates(jsonb, integer); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.store_rates(p_rates jsonb, p_version integer) RETURNS void
    LANGUAGE plpgsql
    SET enable_nestloop TO 'off'
    AS $$
BEGIN
    UPDATE quota.rates stored SET until_version = p_version
     WHERE until_version IS NULL AND NOT EXISTS (
        SELECT FROM jsonb_populate_recordset(NULL::quota.rates, p_rates) wanted
         WHERE (wanted.resource, wanted.name, wanted.prices) = (stored.resource, stored.name, stored.prices)
           AND (wanted.above_tokens, wanted.above_prices)
               IS NOT DISTINCT FROM (stored.above_tokens, stored.above_prices));
    INSERT INTO quota.rates (resource, name, since_version, prices, above_tokens, above_prices)
    SELECT resource, name, p_version, prices, above_tokens, above_prices
      FROM jsonb_populate_recordset(NULL::quota.rates, p_rates) wanted
     WHERE NOT EXISTS (
        SELECT FROM quota.rates stored
         WHERE (stored.resource, stored.name) = (wanted.resource, wanted.name) AND stored.until_version IS NULL);
END $$;


--
-- Name: stored_slot(text, bigint); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.stored_slot(p_account text, p_counter bigint) RETURNS quota.slot
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_counter quota.counters;
BEGIN
    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account AND id = p_counter;
    RETURN quota.as_slot(v_counter, v_counter.size);
END $$;


--
-- Name: sum_usage(jsonb[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.sum_usage(p_usages jsonb[]) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT jsonb_object_agg(unit, total) FROM (
        SELECT key AS unit, sum(value::numeric) AS total
          FROM unnest(p_usages) usage, jsonb_each(usage) GROUP BY key) totals
$$;


--
-- Name: suspended(quota.account); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.suspended(p_account quota.account) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('account_suspended', format('Account %L is suspended.', p_account.account))
$$;


--
-- Name: take(quota.work, quota.entry, quota.account, bigint, bigint, boolean); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.take(INOUT work quota.work, INOUT entry quota.entry, p_account quota.account, p_first_unit bigint, p_units bigint, p_takes_a_turn boolean, OUT parts quota.part[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_holds boolean := entry.kind = 'reserve';
    v_paid bigint := 0;
    v_slot quota.slot;
    v_slots quota.slot[];
    v_moves quota.move[] := entry.moves;
    v_first bigint;
    v_units bigint;
BEGIN
    IF (work.budget).has_folded_grants THEN
        IF p_units > (SELECT coalesce(sum(quota.room(slot)), 0) FROM unnest(work.slots) slot
                       WHERE slot.kind = 'grant' AND slot.is_folded IS NULL)
           AND EXISTS (SELECT FROM unnest(work.slots) slot WHERE slot.is_folded AND quota.room(slot) > 0) THEN
            work := quota.reload(work, p_account, p_units, entry.at);
        END IF;
    END IF;

    FOREACH v_slot IN ARRAY work.slots LOOP
        v_units := CASE
            WHEN quota.pays(v_slot.kind) THEN least(p_units - v_paid, quota.room(v_slot))
            WHEN v_slot.kind = 'concurrency' THEN p_takes_a_turn::integer
            ELSE p_units END;
        -- Any debit puts a period in use, but a window waits for its first unit.
        IF v_slot.counter IS NULL AND v_slot.is_folded IS NULL AND (v_units > 0 OR v_slot.ends_at IS NOT NULL) THEN
            v_slot := quota.open(v_slot, entry.at);
        END IF;

        IF v_units > 0 THEN
            v_slot.is_debited := true;
            v_first := p_first_unit;
            IF quota.pays(v_slot.kind) THEN
                v_first := p_first_unit + v_paid;
                v_paid := v_paid + v_units;
                IF NOT v_holds THEN
                    entry := quota.attribute(entry, v_slot.kind, v_units);
                END IF;
            END IF;
            parts := parts || quota.part(v_slot.counter, first_unit => v_first, end_unit => v_first + v_units);
            IF v_holds THEN
                v_slot.held := v_slot.held + v_units;
                v_moves := v_moves || quota.move(v_slot.counter, held => v_units);
            ELSE
                v_slot.used := v_slot.used + v_units;
                v_moves := v_moves || quota.move(v_slot.counter, used => v_units);
            END IF;
        END IF;
        v_slots := v_slots || v_slot;
    END LOOP;
    work.slots := v_slots;
    entry.moves := v_moves;
END $$;


--
-- Name: terms(integer, text, text, jsonb, text, jsonb); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.terms(p_version integer, p_plan text, p_resource text, p_overrides jsonb, p_overrides_plan text, p_addons jsonb) RETURNS quota.terms
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_terms quota.terms;
    v_override jsonb;
    v_added numeric;
BEGIN
    SELECT * INTO v_terms FROM quota.terms WHERE version = p_version AND plan = p_plan AND resource = p_resource;
    IF p_overrides = '{}' AND p_addons IS NULL THEN
        RETURN v_terms;
    END IF;

    IF p_overrides_plan IS NULL OR p_overrides_plan = p_plan THEN
        v_override := p_overrides -> p_resource;
    END IF;
    IF p_addons IS NOT NULL THEN
        SELECT sum((adds ->> p_resource)::numeric * (p_addons ->> name)::numeric) INTO v_added
          FROM quota.addons WHERE version = p_version AND p_addons ? name;
    END IF;
    IF v_terms.per IS NULL AND (v_override IS NOT NULL OR v_added > 0) THEN
        v_terms.allowance := 0;
        v_terms.per := CASE
            WHEN (SELECT stock FROM quota.resources WHERE name = p_resource) THEN 'lifetime'
            WHEN v_override IS NULL THEN 'billing_month' ELSE 'month' END;
    END IF;

    IF v_override IS NOT NULL THEN
        v_terms := jsonb_populate_record(v_terms, v_override - 'caps');
        IF v_override ? 'caps' THEN
            v_terms.caps := quota.caps_from(v_override -> 'caps');
        END IF;
        -- An override can take away what the plan's rollover rests on.
        IF v_terms.allowance IS NULL OR v_terms.per = 'lifetime' OR quota.is_window(v_terms.per) THEN
            v_terms.rollover_periods := NULL;
        END IF;
    END IF;
    IF v_added > 0 AND v_terms.allowance IS NOT NULL THEN
        v_terms.allowance := least(v_terms.allowance + v_added, quota.max_amount());
    END IF;
    RETURN v_terms;
END $$;


--
-- Name: terms_of(quota.account, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.terms_of(p_account quota.account, p_resource text) RETURNS quota.terms
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.terms(
        p_account.policy_version, p_account.plan, p_resource,
        p_account.overrides, p_account.overrides_plan, p_account.total_addons)
$$;


--
-- Name: tier(quota.account, quota.settings, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.tier(p_account quota.account, p_settings quota.settings, p_now timestamp with time zone) RETURNS json
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_settled boolean := quota.lock(p_account.account, 'shared', 0, p_settings.distributed);
BEGIN
    v_settled := v_settled AND NOT quota.may_be_former_primary() AND NOT EXISTS (
        SELECT FROM quota.accounts
         WHERE account = p_account.account
           AND (plan, plan_due_at) IS DISTINCT FROM (p_account.plan, p_account.plan_due_at));
    RETURN json_build_object(
        'plan', p_account.plan, 'settled', v_settled,
        'seconds_left', extract(epoch FROM p_account.plan_due_at - p_now));
END $$;


--
-- Name: time_for(quota.account, quota.settings); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.time_for(p_account quota.account, p_settings quota.settings) RETURNS timestamp with time zone
    LANGUAGE sql
    AS $$
    SELECT coalesce(p_settings.frozen_at, greatest(
        clock_timestamp(),
        CASE WHEN p_account.seen_at < clock_timestamp() + interval '1 day' THEN p_account.seen_at END))
$$;


--
-- Name: tombstones_lock(); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.tombstones_lock() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtextextended('quota.erased_accounts', 0)
$$;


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
-- Name: unknown_resource(text, text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unknown_resource(p_resource text, p_field text) RETURNS json
    LANGUAGE sql STABLE
    AS $$
    SELECT quota.refusal('unknown_resource', format('%s: the policy has no resource %L', p_field, p_resource))
$$;


--
-- Name: unpack(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unpack(p_packed text) RETURNS bigint[]
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce('{{' || replace(p_packed, ' ', '},{') || '}}', '{}')::bigint[]
$$;


--
-- Name: unspent(quota.slot[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.unspent(p_slots quota.slot[]) RETURNS numeric
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    v_slot quota.slot;
    v_unspent numeric := 0;
BEGIN
    FOREACH v_slot IN ARRAY p_slots LOOP
        CONTINUE WHEN v_slot.kind NOT IN ('bonus', 'allowance', 'grant');
        v_unspent := v_unspent + v_slot.size - least(v_slot.revoked + v_slot.used, v_slot.size);
    END LOOP;
    RETURN v_unspent;
END $$;


--
-- Name: weigh_import(quota.account, boolean, jsonb, timestamp with time zone); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.weigh_import(p_account quota.account, p_is_open boolean, p_call jsonb, p_now timestamp with time zone, OUT fields jsonb, OUT openings jsonb, OUT faults jsonb, OUT is_news boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    v_earlier jsonb;
    v_name text;
    v_given jsonb;
BEGIN
    fields := '{}';
    openings := '{}';
    faults := '[]';
    IF p_is_open THEN
        SELECT jsonb_object_agg(resource, figures) INTO v_earlier FROM quota.imports WHERE account = p_account.account;
    END IF;

    FOR v_name, v_given IN SELECT * FROM jsonb_each(p_call -> 'fields') LOOP
        IF v_earlier -> '' -> v_name IS NULL THEN
            fields := fields || jsonb_build_object(v_name, v_given);
        ELSIF v_earlier -> '' -> v_name <> v_given THEN
            faults := faults || quota.import_fault(
                NULL, v_name, format('%s was already imported as %s', v_name, v_earlier -> '' ->> v_name));
        END IF;
    END LOOP;

    p_account.plan := quota.plan_after_import(p_account, p_is_open, fields, p_now);
    FOR v_name, v_given IN SELECT * FROM jsonb_each(p_call -> 'openings') LOOP
        CONTINUE WHEN v_earlier -> v_name = v_given;
        openings := openings || jsonb_build_object(v_name, v_given);
        IF v_earlier ? v_name THEN
            faults := faults || quota.import_fault(v_name, NULL, format(
                '%s was already imported with other figures: %s', v_name,
                (SELECT string_agg(key || ' ' || value, ', ' ORDER BY key) FROM jsonb_each_text(v_earlier -> v_name))));
        ELSIF (v_given ->> 'used')::bigint > 0 AND (quota.terms_of(p_account, v_name)).per IS NULL THEN
            faults := faults || quota.import_fault(v_name, NULL, format(
                'used has nowhere to go: the account (%s) has no budget for %s',
                coalesce('plan ' || p_account.plan, 'no plan'), v_name));
        ELSIF (v_given ->> 'credits_expire_at')::timestamptz <= p_now THEN
            faults := faults || quota.import_fault(v_name, NULL, 'credits_expire_at must be in the future');
        ELSIF p_is_open AND (v_given ->> 'credits')::bigint > 0 THEN
            IF EXISTS (SELECT FROM quota.grants WHERE account = p_account.account AND id = 'import-' || v_name) THEN
                faults := faults || quota.import_fault(
                    v_name, NULL, format('the account already has a grant with the id import-%s', v_name));
            END IF;
        END IF;
    END LOOP;
    is_news := NOT p_is_open OR fields <> '{}' OR openings <> '{}';
END $$;


--
-- Name: with_line(quota.reservations, quota.line); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.with_line(p_reservation quota.reservations, p_line quota.line) RETURNS quota.reservations
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    IF p_line.resource = p_reservation.resource THEN
        p_reservation.reserved := p_line.reserved;
        p_reservation.committed := p_line.committed;
        p_reservation.refunded := p_line.refunded;
        p_reservation.uncovered := p_line.uncovered;
        p_reservation.parts := p_line.parts;
    ELSE
        p_reservation.also := ARRAY(
            SELECT other FROM unnest(p_reservation.also) other WHERE other.resource <> p_line.resource) || p_line;
    END IF;
    RETURN p_reservation;
END $$;


--
-- Name: worse(json, json); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.worse(p_first json, p_second json) RETURNS json
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN p_first -> 'shortfalls' IS NULL THEN coalesce(p_first, p_second)
        ELSE coalesce(p_second, p_first) END
$$;


--
-- Name: write_tombstone(text); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.write_tombstone(p_account text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_hash bytea := quota.hash_of(p_account);
BEGIN
    IF EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_hash) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(quota.tombstones_lock());
    INSERT INTO quota.erased_ids (sha256, account_sha256)
    SELECT quota.hash_of_billers_id(provider, kind, id), CASE WHEN kind <> 'payment' THEN v_hash END
      FROM quota.billers_ids(p_account)
        ON CONFLICT (sha256) DO UPDATE SET account_sha256 = excluded.account_sha256;
    INSERT INTO quota.erased_accounts (sha256) VALUES (v_hash);
END $$;


--
-- Name: writes(quota.slot[], quota.reservations[], quota.reservations[], quota.entry[]); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.writes(slots quota.slot[] DEFAULT NULL::quota.slot[], made quota.reservations[] DEFAULT NULL::quota.reservations[], changed quota.reservations[] DEFAULT NULL::quota.reservations[], entries quota.entry[] DEFAULT NULL::quota.entry[]) RETURNS quota.writes
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ROW(slots, made, changed, entries)::quota.writes
$$;


--
-- Name: zone_of(quota.account); Type: FUNCTION; Schema: quota; Owner: -
--

CREATE FUNCTION quota.zone_of(p_account quota.account) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce(
        p_account.timezone, (SELECT timezone FROM quota.policies WHERE version = p_account.policy_version), 'UTC');
END $$;


--
-- Name: addon_sources; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.addon_sources (
    account text NOT NULL,
    origin text NOT NULL,
    number integer NOT NULL,
    addon text NOT NULL,
    quantity bigint NOT NULL,
    ends_at timestamp with time zone
);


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
    retired boolean NOT NULL,
    features text[] DEFAULT '{}'::text[] NOT NULL
);


--
-- Name: plan_claim; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.plan_claim AS
 SELECT plan_sources.account,
    plan_sources.plan,
    plan_sources.ends_at,
    row_number() OVER (PARTITION BY plan_sources.account ORDER BY p.rank DESC, p.retired, plan_sources.plan, plan_sources.ends_at DESC) AS precedence
   FROM (quota.plan_sources
     JOIN quota.plans p ON ((p.name = plan_sources.plan)));


--
-- Name: account_now; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.account_now AS
 SELECT a.account,
    a.timezone,
    a.billing_anchor,
    a.stripe_customer,
    a.suspended,
    a.overrides,
    a.overrides_plan,
    a.created_at,
    s.policy_version,
        CASE
            WHEN ((a.plan_due_at <= s.now) OR (a.policy_version <> s.policy_version)) THEN COALESCE(( SELECT c.plan
               FROM quota.plan_claim c
              WHERE ((c.account = a.account) AND ((c.ends_at IS NULL) OR (c.ends_at > s.now)))
              ORDER BY c.precedence
             LIMIT 1), s.default_plan)
            ELSE a.plan
        END AS plan,
        CASE
            WHEN ((a.plan_due_at <= s.now) OR (a.policy_version <> s.policy_version)) THEN ( SELECT c.ends_at
               FROM quota.plan_claim c
              WHERE ((c.account = a.account) AND ((c.ends_at IS NULL) OR (c.ends_at > s.now)))
              ORDER BY c.precedence
             LIMIT 1)
            ELSE a.plan_expires_at
        END AS plan_expires_at,
        CASE
            WHEN (a.plan_due_at <= s.now) THEN ( SELECT jsonb_object_agg(live.addon, live.total) AS jsonb_object_agg
               FROM ( SELECT c.addon,
                        sum(c.quantity) AS total
                       FROM quota.addon_sources c
                      WHERE ((c.account = a.account) AND ((c.ends_at IS NULL) OR (c.ends_at > s.now)))
                      GROUP BY c.addon) live)
            ELSE a.total_addons
        END AS total_addons,
        CASE
            WHEN (a.plan_due_at <= s.now) THEN ( SELECT jsonb_object_agg(c.addon, c.quantity) AS jsonb_object_agg
               FROM quota.addon_sources c
              WHERE ((c.account = a.account) AND (c.origin = 'direct'::text) AND ((c.ends_at IS NULL) OR (c.ends_at > s.now))))
            ELSE a.direct_addons
        END AS direct_addons
   FROM quota.account a,
    ( SELECT settings.policy_version,
            settings.default_plan,
            COALESCE(settings.frozen_at, now()) AS now
           FROM quota.settings) s;


--
-- Name: addons; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.addons (
    version integer NOT NULL,
    name text NOT NULL,
    adds jsonb NOT NULL,
    features text[] NOT NULL,
    retired boolean NOT NULL
);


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
-- Name: budgets; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.budgets AS
 SELECT terms.plan,
    terms.resource,
    terms.allowance,
    terms.per
   FROM quota.terms
  WHERE (terms.version = ( SELECT settings.policy_version
           FROM quota.settings));


--
-- Name: charge_totals; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.charge_totals (
    at timestamp with time zone NOT NULL,
    resource text NOT NULL,
    plan text NOT NULL,
    rate text NOT NULL,
    net numeric NOT NULL,
    refunded numeric NOT NULL,
    from_overage numeric NOT NULL
);


--
-- Name: console_actions; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.console_actions (
    id text NOT NULL,
    at timestamp with time zone NOT NULL,
    action text NOT NULL,
    account text,
    summary text NOT NULL,
    reason text NOT NULL,
    api_key text NOT NULL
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
-- Name: customers; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.customers (
    provider text NOT NULL,
    id text NOT NULL,
    account text NOT NULL
);


--
-- Name: disputes; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.disputes (
    provider text NOT NULL,
    id text NOT NULL,
    payment text NOT NULL,
    lost boolean NOT NULL,
    amount bigint NOT NULL,
    closed_at timestamp with time zone NOT NULL,
    account text,
    subscription text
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
-- Name: erased_accounts; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.erased_accounts (
    sha256 bytea NOT NULL
);


--
-- Name: erased_ids; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.erased_ids (
    sha256 bytea NOT NULL,
    account_sha256 bytea
);


--
-- Name: erasures; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.erasures (
    account text NOT NULL,
    closed_at timestamp with time zone NOT NULL,
    stripe_customer text,
    billing_anchor timestamp with time zone,
    first_month_from timestamp with time zone,
    pruned_before timestamp with time zone
);


--
-- Name: grants; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.grants (
    account text NOT NULL,
    id text NOT NULL,
    counter bigint NOT NULL,
    fingerprint bigint NOT NULL,
    reason text,
    created_at timestamp with time zone NOT NULL,
    withdrawn boolean
);


--
-- Name: imports; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.imports (
    account text NOT NULL,
    resource text NOT NULL,
    figures jsonb NOT NULL
);


--
-- Name: invoice_payments; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.invoice_payments (
    provider text NOT NULL,
    payment text NOT NULL,
    invoice text NOT NULL
);


--
-- Name: invoices; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.invoices (
    provider text NOT NULL,
    id text NOT NULL,
    subscription text,
    purchases text[] DEFAULT '{}'::text[] NOT NULL
);


--
-- Name: items; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.items (
    account text NOT NULL,
    resource text NOT NULL,
    id text NOT NULL,
    amount bigint NOT NULL,
    metadata jsonb,
    created_at timestamp with time zone NOT NULL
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
-- Name: low_balances; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.low_balances (
    account text NOT NULL,
    resource text NOT NULL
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
-- Name: payers; Type: VIEW; Schema: quota; Owner: -
--

CREATE VIEW quota.payers AS
 SELECT payments.provider,
    payments.id AS payment,
    payments.account,
    NULL::text AS subscription
   FROM quota.payments
  WHERE (payments.account IS NOT NULL)
UNION ALL
 SELECT p.provider,
    p.payment,
    COALESCE(s.account, bought.account) AS account,
    i.subscription
   FROM (((quota.invoice_payments p
     JOIN quota.invoices i ON (((i.provider = p.provider) AND (i.id = p.invoice))))
     LEFT JOIN quota.subscriptions s ON (((s.provider = i.provider) AND (s.id = i.subscription))))
     LEFT JOIN quota.payments bought ON (((bought.provider = i.provider) AND (bought.id = i.purchases[1]))))
  WHERE (COALESCE(s.account, bought.account) IS NOT NULL);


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
-- Name: policies; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.policies (
    version integer NOT NULL,
    source text NOT NULL,
    applied_at timestamp with time zone NOT NULL,
    default_plan text,
    timezone text,
    tags text[]
);


--
-- Name: refusal_grounds; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.refusal_grounds (
    at timestamp with time zone NOT NULL,
    id uuid NOT NULL,
    lifts_at timestamp with time zone,
    amount bigint,
    "limit" bigint,
    available bigint,
    command text,
    resource text,
    terms text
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
-- Name: resources; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.resources (
    name text NOT NULL,
    max_amount bigint,
    hold_seconds integer NOT NULL,
    commits_on_expiry boolean NOT NULL,
    alerts integer[] NOT NULL,
    retired boolean NOT NULL,
    stock boolean DEFAULT false NOT NULL,
    low bigint,
    has_rates boolean DEFAULT false NOT NULL
);


--
-- Name: subscription_histories; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.subscription_histories (
    provider text NOT NULL,
    id text NOT NULL,
    history jsonb NOT NULL,
    seen_at timestamp with time zone
);


--
-- Name: support_keys; Type: TABLE; Schema: quota; Owner: -
--

CREATE TABLE quota.support_keys (
    id text NOT NULL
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
-- Data for Name: account_details; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.account_details VALUES
	('acme', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-07-01 12:00:00+00'),
	('initech', NULL, '{"seat": 2}', '{"seat": 2}', NULL, '2026-08-01 03:00:00+00', '[{"per": "month", "tag": "account", "resource": "tokens"}]', 1, '2026-07-01 12:00:00+00'),
	('auth0|42', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-07-01 12:00:00+00'),
	('são-joão', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2026-07-01 12:00:00+00');


--
-- Data for Name: accounts; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.accounts VALUES
	('acme', 'pro', NULL, NULL, '2026-05-30 12:00:00+00', NULL, false, '{}', '2026-05-30 12:00:00+00', NULL, 1, NULL, '2026-07-01 12:05:00+00'),
	('auth0|42', 'free', NULL, NULL, '2026-07-01 12:00:00+00', NULL, false, '{}', '2026-07-01 12:00:00+00', NULL, 1, NULL, '2026-07-01 12:05:00+00'),
	('initech', 'team', NULL, NULL, '2026-05-30 12:00:00+00', NULL, false, '{}', '2026-05-30 12:00:00+00', NULL, 1, NULL, '2026-07-01 12:05:00+00'),
	('são-joão', 'free', NULL, 'Europe/Lisbon', '2026-05-30 12:00:00+00', NULL, false, '{"requests": {"allowance": 1}}', '2026-05-30 12:00:00+00', NULL, 1, NULL, NULL);


--
-- Data for Name: addon_sources; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.addon_sources VALUES
	('initech', 'direct', 1, 'seat', 2, NULL);


--
-- Data for Name: addons; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.addons VALUES
	(1, 'seat', '{"tokens": 500}', '{}', false);


--
-- Data for Name: alembic_version; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.alembic_version VALUES
	('0002');


--
-- Data for Name: api_keys; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.api_keys VALUES
	('f1fd0d0a', 'of the dump, and nothing else', 'admin', '\x97647430ceffc70b86d6ade4ea7520002411ab0d0ebd54ac8f94b49876c215fa', '2027-01-01 06:08:16.434049+00', NULL);


--
-- Data for Name: caps; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.caps VALUES
	('initech', 'monthly', 'tokens', 'account', 'month', '', 4000, '2026-05-30 12:00:00+00');


--
-- Data for Name: charge_totals; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: console_actions; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: console_sessions; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: counters; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.counters VALUES
	('initech', 2, 'projects', 'allowance', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 1, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 2, 'tokens', 'overage', 'billing_month', NULL, '', '2026-05-30 12:00:00+00', '2026-06-30 12:00:00+00', 1000, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 4, 'tokens', 'member_cap', 'day', NULL, 'ana', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 7000, 4500, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 5, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', 5, 0, 1, 0, 0, NULL, NULL, NULL, NULL),
	('são-joão', 2, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('são-joão', 1, 'tokens', 'allowance', 'day', NULL, '', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 1000, 900, 0, 0, 80, 1000, NULL, NULL, NULL),
	('initech', 8, 'requests', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 3, 'tokens', 'bonus', 'day', NULL, '', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 50, 50, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 1, 'tokens', 'allowance', 'month', NULL, '', '2026-05-01 03:00:00+00', '2026-06-01 03:00:00+00', 2000, 550, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 4, 'tokens', 'cap', 'day', NULL, 'team/search', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 3000, 600, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 5, 'tokens', 'own_cap', 'month', NULL, 'account/', '2026-05-01 03:00:00+00', '2026-06-01 03:00:00+00', 4000, 600, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 7, 'requests', 'allowance', '5h', NULL, '', '2026-05-30 12:00:00+00', '2026-05-30 17:00:00+00', 100, 1, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 1, 'tokens', 'allowance', 'billing_month', NULL, '', '2026-05-30 12:00:00+00', '2026-06-30 12:00:00+00', 5000, 4620, 0, 0, 80, 5000, NULL, NULL, NULL),
	('acme', 3, 'tokens', 'cap', 'week', NULL, '', '2026-05-25 03:00:00+00', '2026-06-01 03:00:00+00', 9000, 4620, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 6, 'tokens', 'member_cap', 'day', NULL, '', '2026-05-30 03:00:00+00', '2026-05-31 03:00:00+00', 7000, 120, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 6, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 1, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 10, 'tokens', 'grant', NULL, 'rollover-tokens-20260701T030000Z', '', '-infinity', '2026-09-01 03:00:00+00', 2000, 0, 0, 0, 0, NULL, 25, true, NULL),
	('initech', 11, 'tokens', 'allowance', 'month', NULL, '', '2026-07-01 03:00:00+00', '2026-08-01 03:00:00+00', 2000, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 8, 'tokens', 'grant', NULL, 'mistake', '', '-infinity', 'infinity', 700, 0, 0, 700, 0, NULL, NULL, NULL, NULL),
	('acme', 10, 'tokens', 'overage', 'billing_month', NULL, '', '2026-06-30 12:00:00+00', '2026-07-30 12:00:00+00', 1000, 250, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 11, 'tokens', 'cap', 'week', NULL, '', '2026-06-29 03:00:00+00', '2026-07-06 03:00:00+00', 9000, 5650, 100, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 12, 'tokens', 'member_cap', 'day', NULL, 'bo', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 0, 100, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 14, 'tokens', 'member_cap', 'day', NULL, 'ana', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 5650, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 12, 'tokens', 'grant', NULL, 'promotion', '', '-infinity', 'infinity', 100, 100, 0, 0, 0, NULL, 10, NULL, NULL),
	('acme', 13, 'tokens', 'member_cap', 'day', NULL, '', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 7000, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('auth0|42', 1, 'tokens', 'allowance', 'day', NULL, '', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 1000, 1000, 0, 0, 80, 1000, NULL, NULL, NULL),
	('auth0|42', 2, 'tokens', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 7, 'tokens', 'grant', NULL, 'welcome', '', '-infinity', '2026-12-31 00:00:00+00', 500, 500, 0, 0, 0, NULL, NULL, NULL, NULL),
	('acme', 9, 'tokens', 'allowance', 'billing_month', NULL, '', '2026-06-30 12:00:00+00', '2026-07-30 12:00:00+00', 5000, 4900, 100, 0, 80, 5000, NULL, NULL, NULL),
	('initech', 13, 'tokens', 'bonus', 'day', NULL, '', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 50, 50, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 16, 'requests', 'allowance', '5h', NULL, '', '2026-07-01 12:00:00+00', '2026-07-01 17:00:00+00', 100, 1, 0, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 9, 'tokens', 'grant', NULL, 'rollover-tokens-20260601T030000Z', '', '-infinity', '2026-08-01 03:00:00+00', 1450, 180, 600, 0, 0, NULL, 25, true, NULL),
	('initech', 14, 'tokens', 'cap', 'day', NULL, 'team/search', '2026-07-01 03:00:00+00', '2026-07-02 03:00:00+00', 3000, 330, 600, 0, 0, NULL, NULL, NULL, NULL),
	('initech', 15, 'tokens', 'own_cap', 'month', NULL, 'account/', '2026-07-01 03:00:00+00', '2026-08-01 03:00:00+00', 4000, 330, 600, 0, 0, NULL, NULL, NULL, NULL),
	('são-joão', 3, 'tokens', 'grant', NULL, 'pack-b6f8b5447a5b06956045', '', '-infinity', 'infinity', 2000, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('são-joão', 5, 'requests', 'concurrency', 'lifetime', NULL, '', '-infinity', 'infinity', NULL, 0, 0, 0, 0, NULL, NULL, NULL, NULL),
	('são-joão', 4, 'requests', 'allowance', 'day', NULL, '', '2026-06-30 23:00:00+00', '2026-07-01 23:00:00+00', 1, 1, 0, 0, 0, NULL, NULL, NULL, NULL);


--
-- Data for Name: customers; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: disputes; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: entries; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.entries VALUES
	('2026-05-30 12:00:00+00', 1, 1, NULL, NULL, NULL, NULL, 'item', 'initech', 'projects', NULL, NULL, NULL, 'website', NULL, 'f1fd0d0a', '2,1,0', NULL, NULL, NULL),
	('2026-05-30 12:00:00+00', 2, 4500, 4500, NULL, NULL, NULL, 'charge', 'acme', 'tokens', 'ana', 'last-month', NULL, NULL, NULL, 'f1fd0d0a', '1,4500,0 3,4500,0 4,4500,0', NULL, NULL, NULL),
	('2026-05-30 12:00:00+00', 3, 300, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', NULL, 'expired', NULL, NULL, NULL, 'f1fd0d0a', '1,0,300 3,0,300 6,0,300 5,0,1', NULL, NULL, NULL),
	('2026-05-30 12:00:00+00', 4, 900, 900, NULL, NULL, NULL, 'charge', 'são-joão', 'tokens', NULL, 'yesteryear', NULL, NULL, NULL, 'f1fd0d0a', '1,900,0', NULL, NULL, NULL),
	('2026-05-30 12:00:00+00', 5, 600, 600, NULL, NULL, NULL, 'charge', 'initech', 'tokens', NULL, 'priced', NULL, NULL, NULL, 'f1fd0d0a', '3,50,0 1,550,0 4,600,0 5,600,0', 'large', '{"input": 1000, "output": 200}', '{"team": "search"}'),
	('2026-05-30 12:00:00+00', 6, 1, 1, NULL, NULL, NULL, 'charge', 'initech', 'requests', NULL, 'priced', NULL, NULL, NULL, 'f1fd0d0a', '7,1,0', 'large', NULL, '{"team": "search"}'),
	('2026-05-30 12:01:00+00', 8, 120, 120, NULL, NULL, NULL, 'expire', 'acme', 'tokens', NULL, 'expired', NULL, NULL, NULL, NULL, '1,120,-300 3,120,-300 6,120,-300 5,0,-1', NULL, NULL, NULL),
	('2026-06-01 03:00:00+00', 9, 1450, NULL, NULL, NULL, NULL, 'grant', 'initech', 'tokens', NULL, NULL, NULL, 'rollover-tokens-20260601T030000Z', 'Rollover', NULL, NULL, NULL, NULL, NULL),
	('2026-07-01 03:00:00+00', 10, 2000, NULL, NULL, NULL, NULL, 'grant', 'initech', 'tokens', NULL, NULL, NULL, 'rollover-tokens-20260701T030000Z', 'Rollover', NULL, NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 11, 500, NULL, NULL, NULL, NULL, 'grant', 'acme', 'tokens', NULL, NULL, NULL, 'welcome', 'Welcome', 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 12, 700, NULL, NULL, NULL, NULL, 'grant', 'acme', 'tokens', NULL, NULL, NULL, 'mistake', NULL, 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 13, 700, NULL, NULL, NULL, NULL, 'revoke', 'acme', 'tokens', NULL, NULL, NULL, 'mistake', NULL, 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 14, 100, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', 'bo', 'held', NULL, NULL, NULL, 'f1fd0d0a', '9,0,100 11,0,100 12,0,100 5,0,1', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 15, 0, NULL, NULL, NULL, NULL, 'charge', 'acme', 'tokens', NULL, NULL, '0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05', NULL, NULL, 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 16, 50, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', NULL, 'released', NULL, NULL, NULL, 'f1fd0d0a', '9,0,50 11,0,50 13,0,50 5,0,1', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 17, 0, NULL, NULL, NULL, NULL, 'release', 'acme', 'tokens', NULL, 'released', NULL, NULL, NULL, 'f1fd0d0a', '9,0,-50 11,0,-50 13,0,-50 5,0,-1', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 18, 5000, NULL, NULL, NULL, NULL, 'reserve', 'acme', 'tokens', 'ana', 'three-payers', NULL, NULL, NULL, 'f1fd0d0a', '9,0,4900 7,0,100 11,0,5000 14,0,5000 5,0,1', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 19, 5800, 4900, 500, 400, NULL, 'commit', 'acme', 'tokens', 'ana', 'three-payers', NULL, NULL, NULL, 'f1fd0d0a', '9,4900,-4900 7,100,-100 11,5000,-5000 14,5000,-5000 5,0,-1 7,400,0 10,400,0 11,800,0 14,800,0', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 20, 150, NULL, NULL, -150, NULL, 'refund', 'acme', 'tokens', 'ana', 'three-payers', NULL, 'part', 'Cut short', 'f1fd0d0a', '10,-150,0 11,-150,0 14,-150,0', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 21, 400, NULL, NULL, NULL, NULL, 'adjust', 'auth0|42', 'tokens', NULL, NULL, NULL, 'import', 'Imported', 'f1fd0d0a', '1,400,0', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 22, 500, NULL, NULL, NULL, NULL, 'reserve', 'auth0|42', 'tokens', NULL, 'uncovered', NULL, NULL, NULL, 'f1fd0d0a', '1,0,500 2,0,1', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 23, 900, 600, NULL, NULL, 300, 'commit', 'auth0|42', 'tokens', NULL, 'uncovered', NULL, NULL, NULL, 'f1fd0d0a', '1,500,-500 2,0,-1 1,100,0', NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 24, 100, NULL, NULL, NULL, NULL, 'grant', 'initech', 'tokens', NULL, NULL, NULL, 'promotion', NULL, 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 25, 600, NULL, NULL, NULL, NULL, 'reserve', 'initech', 'tokens', NULL, 'from-rollover', NULL, NULL, NULL, 'f1fd0d0a', '13,0,50 12,0,100 9,0,450 14,0,600 15,0,600 6,0,1', 'large', NULL, '{"team": "search"}'),
	('2026-07-01 12:00:00+00', 26, 1, NULL, NULL, NULL, NULL, 'reserve', 'initech', 'requests', NULL, 'from-rollover', NULL, NULL, NULL, 'f1fd0d0a', '16,0,1', 'large', NULL, '{"team": "search"}'),
	('2026-07-01 12:00:00+00', 27, 330, 50, 280, NULL, NULL, 'commit', 'initech', 'tokens', NULL, 'from-rollover', NULL, NULL, NULL, 'f1fd0d0a', '13,50,-50 12,100,-100 9,180,-450 14,330,-600 15,330,-600 6,0,-1', 'large', '{"input": 1000, "output": 20}', '{"team": "search"}'),
	('2026-07-01 12:00:00+00', 28, 1, 1, NULL, NULL, NULL, 'commit', 'initech', 'requests', NULL, 'from-rollover', NULL, NULL, NULL, 'f1fd0d0a', '16,1,-1', 'large', NULL, '{"team": "search"}'),
	('2026-07-01 12:00:00+00', 29, 600, NULL, NULL, NULL, NULL, 'reserve', 'initech', 'tokens', NULL, 'held', NULL, NULL, NULL, 'f1fd0d0a', '9,0,600 14,0,600 15,0,600 6,0,1', 'large', NULL, '{"team": "search"}'),
	('2026-07-01 12:00:00+00', 30, 2000, NULL, NULL, NULL, NULL, 'grant', 'são-joão', 'tokens', NULL, NULL, NULL, 'pack-b6f8b5447a5b06956045', 'Pack tokens-2k, standard payment são-joão/payment-1', 'f1fd0d0a', NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', 31, 1, 1, NULL, NULL, NULL, 'charge', 'são-joão', 'requests', NULL, '6b3742d2wHfEXG9VHRQ', NULL, NULL, NULL, 'f1fd0d0a', '4,1,0', NULL, NULL, NULL);


--
-- Data for Name: erased_accounts; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.erased_accounts VALUES
	('\x1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc');


--
-- Data for Name: erased_ids; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: erasures; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: grants; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.grants VALUES
	('initech', 'rollover-tokens-20260601T030000Z', 9, 0, 'Rollover', '2026-06-01 03:00:00+00', NULL),
	('initech', 'rollover-tokens-20260701T030000Z', 10, 0, 'Rollover', '2026-07-01 03:00:00+00', NULL),
	('acme', 'welcome', 7, -7299090985821372497, 'Welcome', '2026-07-01 12:00:00+00', NULL),
	('acme', 'mistake', 8, 4836055242193106761, NULL, '2026-07-01 12:00:00+00', true),
	('initech', 'promotion', 12, 7437126651167466943, NULL, '2026-07-01 12:00:00+00', NULL),
	('são-joão', 'pack-b6f8b5447a5b06956045', 3, -3999371126073547343, 'Pack tokens-2k, standard payment são-joão/payment-1', '2026-07-01 12:00:00+00', NULL);


--
-- Data for Name: imports; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: invoice_payments; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: invoices; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: items; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.items VALUES
	('initech', 'projects', 'website', 1, '{"name": "Website"}', '2026-05-30 12:00:00+00');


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
-- Data for Name: low_balances; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.low_balances VALUES
	('acme', 'tokens'),
	('auth0|42', 'tokens');


--
-- Data for Name: metered; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: outbox; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.outbox VALUES
	('acme', '7a82e01a-23a5-4ae3-a6af-8361f5522d47', 'plan.changed', '{"plan": "pro", "cause": "direct", "account": "acme", "previous_plan": "free", "plan_expires_at": null}', '2026-05-30 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:16.612267+00', NULL, NULL, NULL),
	('initech', '90e4e1f3-381f-4d9e-a44f-f5704ebd1e43', 'plan.changed', '{"plan": "team", "cause": "direct", "account": "initech", "previous_plan": "free", "plan_expires_at": null}', '2026-05-30 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:16.659949+00', NULL, NULL, NULL),
	('acme', 'd9ae789d-7352-4418-afac-9a01ecd2173c', 'budget.threshold', '{"per": "billing_month", "used": 4500, "limit": 5000, "account": "acme", "resource": "tokens", "resets_at": "2026-06-30T12:00:00+00:00", "threshold": 80}', '2026-05-30 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:16.791175+00', NULL, NULL, NULL),
	('são-joão', 'e6879764-2351-435b-895b-ceca18cf810a', 'budget.threshold', '{"per": "day", "used": 900, "limit": 1000, "account": "são-joão", "resource": "tokens", "resets_at": "2026-05-31T03:00:00+00:00", "threshold": 80}', '2026-05-30 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:16.857093+00', NULL, NULL, NULL),
	('são-joão', '3a88aa1b-6421-4383-93a3-5df88d8b5372', 'balance.low', '{"low": 100, "account": "são-joão", "resource": "tokens", "remaining": 100}', '2026-05-30 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:16.857093+00', NULL, NULL, NULL),
	('acme', '23d54d90-8540-4436-be60-89053c0c87a0', 'reservation.expired', '{"id": "expired", "member": null, "account": "acme", "metadata": {}, "reserved": 300, "resource": "tokens", "committed": 120}', '2026-05-30 12:01:00+00', 'waiting', 0, '2027-01-01 06:08:16.876647+00', NULL, NULL, NULL),
	('acme', '4a411869-94b0-4385-86b1-5491ef15ab67', 'budget.threshold', '{"per": "billing_month", "used": 4900, "limit": 5000, "account": "acme", "resource": "tokens", "resets_at": "2026-07-30T12:00:00+00:00", "threshold": 80}', '2026-07-01 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:17.25349+00', NULL, NULL, NULL),
	('acme', 'f8d87a4f-5c72-4948-9bc7-8f68b1ede599', 'balance.low', '{"low": 100, "account": "acme", "resource": "tokens", "remaining": 100}', '2026-07-01 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:17.25349+00', NULL, NULL, NULL),
	('auth0|42', '29c5e8d4-ad86-4438-a559-ad387fefd60b', 'budget.threshold', '{"per": "day", "used": 1000, "limit": 1000, "account": "auth0|42", "resource": "tokens", "resets_at": "2026-07-02T03:00:00+00:00", "threshold": 80}', '2026-07-01 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:17.352053+00', NULL, NULL, NULL),
	('auth0|42', '6b17802b-b85a-4f99-942c-552239c35108', 'balance.low', '{"low": 100, "account": "auth0|42", "resource": "tokens", "remaining": 0}', '2026-07-01 12:00:00+00', 'waiting', 0, '2027-01-01 06:08:17.352053+00', NULL, NULL, NULL);


--
-- Data for Name: payments; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.payments VALUES
	('standard', 'são-joão/payment-1', '[]', 'são-joão', 'tokens-2k', NULL, '2026-07-01 12:00:00+00', 2000, NULL, NULL, NULL);


--
-- Data for Name: plan_changes; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plan_changes VALUES
	('acme', 1, '2026-05-30 12:00:00+00', 'free', 'pro', 'direct', 'f1fd0d0a'),
	('initech', 2, '2026-05-30 12:00:00+00', 'free', 'team', 'direct', 'f1fd0d0a');


--
-- Data for Name: plan_sources; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plan_sources VALUES
	('acme', 'direct', 'pro', NULL),
	('initech', 'direct', 'team', NULL);


--
-- Data for Name: plans; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.plans VALUES
	('free', 0, false, '{}'),
	('pro', 1, false, '{}'),
	('team', 2, false, '{sso}');


--
-- Data for Name: policies; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.policies VALUES
	(1, '
timezone = "America/Sao_Paulo"
default_plan = "free"
tags = ["team"]

[resources.requests]
[resources.tokens]
alerts = [80]
low = 100
rates.large = { input = 0.3, output = 1.5 }
[resources.projects]
stock = true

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

[plans.team]
features = ["sso"]
budgets.requests = { allowance = 100, per = "5h" }
budgets.projects = { allowance = 3 }
[plans.team.budgets.tokens]
allowance = 1000
per = "month"
bonus = { amount = 50, per = "day" }
rollover = { periods = 2, max = 5000 }
caps = [{ limit = 3000, per = "day", by = "team" }]

[addons.seat]
adds = { tokens = 500 }

[packs.tokens-2k]
resource = "tokens"
amount = 2000

[operations.lookup]
resource = "requests"
', '2027-01-01 06:08:16.34247+00', 'free', 'America/Sao_Paulo', '{team}');


--
-- Data for Name: rates; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.rates VALUES
	('tokens', 'large', 1, NULL, '{"input": "0.3", "output": "1.5", "cache_write": "0.3", "cached_input": "0.3", "cache_write_1h": "0.3"}', NULL, NULL);


--
-- Data for Name: refusal_grounds; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.refusal_grounds VALUES
	('2026-07-01 12:00:00+00', '5610aaad-8844-4cf3-9c10-1626e02fcbcd', '2026-07-01 23:00:00+00', 1, 1, 0, NULL, 'requests', 'An allowance of 1 per day');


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
	('2026-07-01 12:00:00+00', '5610aaad-8844-4cf3-9c10-1626e02fcbcd', '2026-07-01 12:00:00+00', 1, false, 'budget_exhausted', 'allowance', 'free', 'lookup', 'são-joão', '203.0.113.7', NULL, NULL, NULL, NULL);


--
-- Data for Name: reservations; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.reservations VALUES
	('2026-05-30 12:00:00+00', NULL, NULL, NULL, 5313547474747821955, 'committed', 4500, 4500, 0, 0, 'acme', 'last-month', 'tokens', 'ana', '1,0,4500 3,0,4500 4,0,4500', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-05-30 12:00:00+00', NULL, NULL, NULL, -8595934307253841467, 'committed', 900, 900, 0, 0, 'são-joão', 'yesteryear', 'tokens', NULL, '1,0,900', '{"n": [1, 2.5], "modelo": "grande"}', NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-05-30 12:00:00+00', NULL, NULL, NULL, 9215703535864360216, 'committed', 600, 600, 0, 0, 'initech', 'priced', 'tokens', NULL, '3,0,50 1,50,600 4,0,600 5,0,600', NULL, '{"(requests,1,1,0,0,\"7,0,1\")"}', '{"team": "search"}', 'large', '{"input": 1000, "output": 200}', NULL, NULL, 1),
	('2026-05-30 12:00:00+00', '2026-05-30 12:01:00+00', '2026-05-30 12:01:00+00', 120, 3037008098114895756, 'expired', 300, 120, 0, 0, 'acme', 'expired', 'tokens', NULL, '1,0,120 3,0,120 6,0,120', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', '2026-07-01 13:00:00+00', NULL, NULL, 343019994795022807, 'held', 100, 0, 0, 0, 'acme', 'held', 'tokens', 'bo', '9,0,100 11,0,100 12,0,100 5,0,1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, -7078634443342646152, 'committed', 0, 0, 0, 0, 'acme', '0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05', 'tokens', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, 2969660293466481407, 'released', 50, 0, 0, 0, 'acme', 'released', 'tokens', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, NULL, 'released', 0, 0, 0, 0, 'acme', 'never-arrived', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, -5565817969477347340, 'committed', 5000, 5800, 150, 0, 'acme', 'three-payers', 'tokens', 'ana', '9,0,4900 7,4900,5000 11,0,5000 14,0,5000 7,5000,5400 10,5400,5650 11,5000,5650 14,5000,5650', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, -2321861097156432375, 'committed', 500, 900, 0, 300, 'auth0|42', 'uncovered', 'tokens', NULL, '1,0,500 1,500,600', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1),
	('2026-07-01 12:00:00+00', '2026-07-01 12:05:00+00', '2026-07-01 12:00:00+00', NULL, -3395565188818938020, 'committed', 600, 330, 0, 0, 'initech', 'from-rollover', 'tokens', NULL, '13,0,50 12,50,150 9,150,330 14,0,330 15,0,330', NULL, '{"(requests,1,1,0,0,\"16,0,1\")"}', '{"team": "search"}', 'large', '{"input": 1000, "output": 200}', NULL, '{"input": 1000, "output": 20}', 1),
	('2026-07-01 12:00:00+00', '2026-07-01 13:00:00+00', NULL, NULL, -5446583282142001172, 'held', 600, 0, 0, 0, 'initech', 'held', 'tokens', NULL, '9,0,600 14,0,600 15,0,600 6,0,1', NULL, NULL, '{"team": "search"}', 'large', '{"input": 1000, "output": 200}', NULL, NULL, 1),
	('2026-07-01 12:00:00+00', NULL, NULL, NULL, 1804352246323762329, 'committed', 1, 1, 0, 0, 'são-joão', '6b3742d2wHfEXG9VHRQ', 'requests', NULL, '4,0,1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: resource_terms; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.resource_terms VALUES
	('requests', NULL, 300, false, '{}', false, false, NULL, false, 1),
	('tokens', NULL, 300, false, '{80}', false, false, 100, true, 1),
	('projects', NULL, 300, false, '{}', false, true, NULL, false, 1);


--
-- Data for Name: resources; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.resources VALUES
	('requests', NULL, 300, false, '{}', false, false, NULL, false),
	('tokens', NULL, 300, false, '{80}', false, false, 100, true),
	('projects', NULL, 300, false, '{}', false, true, NULL, false);


--
-- Data for Name: settings; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.settings VALUES
	(true, 1, 'free', 'America/Sao_Paulo', '2026-07-01 12:00:00+00', false, '0002');


--
-- Data for Name: subscription_histories; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: subscriptions; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: support_keys; Type: TABLE DATA; Schema: quota; Owner: -
--



--
-- Data for Name: terms; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.terms VALUES
	(1, 'free', 'requests', 2, 'day', 0, NULL, '{}', NULL, NULL, NULL, NULL),
	(1, 'free', 'tokens', 1000, 'day', 0, NULL, '{}', NULL, NULL, NULL, NULL),
	(1, 'pro', 'requests', NULL, 'day', 0, NULL, '{}', NULL, NULL, NULL, NULL),
	(1, 'pro', 'tokens', 5000, 'billing_month', 1000, 5, '{"(cap,account,week,9000,)","(member_cap,member,day,7000,)"}', NULL, NULL, NULL, NULL),
	(1, 'team', 'requests', 100, '5h', 0, NULL, '{}', NULL, NULL, NULL, NULL),
	(1, 'team', 'projects', 3, 'lifetime', 0, NULL, '{}', NULL, NULL, NULL, NULL),
	(1, 'team', 'tokens', 1000, 'month', 0, NULL, '{"(cap,team,day,3000,)"}', 50, 'day', 2, 5000);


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
	('52ba8064-7d53-4093-b7dd-931e6970fcc7', 1, '2027-01-01 06:08:19.129683+00');


--
-- Data for Name: webhook_events; Type: TABLE DATA; Schema: quota; Owner: -
--

INSERT INTO quota.webhook_events VALUES
	('standard', 'message-1', 'pack.purchased', '\x7b2274797065223a20227061636b2e707572636861736564222c202274696d657374616d70223a2022323032362d30372d30315431323a30303a30305a222c202264617461223a207b226163636f756e74223a2022735c75303065336f2d6a6f5c75303065336f222c20227061636b223a2022746f6b656e732d326b222c20227061796d656e74223a20227061796d656e742d31227d7d', '2026-07-01 12:00:00+00', 'são-joão', NULL, NULL, NULL, 'done', 1, '2027-01-01 06:09:17.534128+00', NULL, '2026-07-01 12:00:00+00', '2026-07-01 12:00:00+00');


--
-- Name: entries_id_seq; Type: SEQUENCE SET; Schema: quota; Owner: -
--

SELECT pg_catalog.setval('quota.entries_id_seq', 31, true);


--
-- Name: plan_changes_id_seq; Type: SEQUENCE SET; Schema: quota; Owner: -
--

SELECT pg_catalog.setval('quota.plan_changes_id_seq', 2, true);


--
-- Name: account_details account_details_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.account_details
    ADD CONSTRAINT account_details_pkey PRIMARY KEY (account);


--
-- Name: accounts accounts_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (account);


--
-- Name: addon_sources addon_sources_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.addon_sources
    ADD CONSTRAINT addon_sources_pkey PRIMARY KEY (account, origin, number);


--
-- Name: addons addons_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.addons
    ADD CONSTRAINT addons_pkey PRIMARY KEY (version, name);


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
-- Name: caps caps_account_resource_tag_per_value_key; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.caps
    ADD CONSTRAINT caps_account_resource_tag_per_value_key UNIQUE (account, resource, tag, per, value);


--
-- Name: caps caps_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.caps
    ADD CONSTRAINT caps_pkey PRIMARY KEY (account, id);


--
-- Name: charge_totals charge_totals_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.charge_totals
    ADD CONSTRAINT charge_totals_pkey PRIMARY KEY (at, resource, plan, rate);


--
-- Name: console_actions console_actions_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.console_actions
    ADD CONSTRAINT console_actions_pkey PRIMARY KEY (id);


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
-- Name: customers customers_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (provider, id, account);


--
-- Name: disputes disputes_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.disputes
    ADD CONSTRAINT disputes_pkey PRIMARY KEY (provider, id);


--
-- Name: entries entries_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (account, at, id);


--
-- Name: erased_accounts erased_accounts_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.erased_accounts
    ADD CONSTRAINT erased_accounts_pkey PRIMARY KEY (sha256);


--
-- Name: erased_ids erased_ids_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.erased_ids
    ADD CONSTRAINT erased_ids_pkey PRIMARY KEY (sha256);


--
-- Name: erasures erasures_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (account);


--
-- Name: grants grants_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (account, id);


--
-- Name: imports imports_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.imports
    ADD CONSTRAINT imports_pkey PRIMARY KEY (account, resource);


--
-- Name: invoice_payments invoice_payments_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.invoice_payments
    ADD CONSTRAINT invoice_payments_pkey PRIMARY KEY (provider, payment);


--
-- Name: invoices invoices_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.invoices
    ADD CONSTRAINT invoices_pkey PRIMARY KEY (provider, id);


--
-- Name: items items_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (account, resource, id);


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
-- Name: low_balances low_balances_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.low_balances
    ADD CONSTRAINT low_balances_pkey PRIMARY KEY (account, resource);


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
-- Name: rates rates_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (resource, name, since_version);


--
-- Name: refusal_grounds refusal_grounds_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.refusal_grounds
    ADD CONSTRAINT refusal_grounds_pkey PRIMARY KEY (at, id);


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
-- Name: resource_terms resource_terms_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.resource_terms
    ADD CONSTRAINT resource_terms_pkey PRIMARY KEY (version, name);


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
-- Name: subscription_histories subscription_histories_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.subscription_histories
    ADD CONSTRAINT subscription_histories_pkey PRIMARY KEY (provider, id);


--
-- Name: subscriptions subscriptions_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (provider, id);


--
-- Name: support_keys support_keys_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.support_keys
    ADD CONSTRAINT support_keys_pkey PRIMARY KEY (id);


--
-- Name: terms terms_pkey; Type: CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.terms
    ADD CONSTRAINT terms_pkey PRIMARY KEY (version, plan, resource);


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
-- Name: console_actions_by_account; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX console_actions_by_account ON quota.console_actions USING btree (account, at);


--
-- Name: console_actions_by_time; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX console_actions_by_time ON quota.console_actions USING btree (at);


--
-- Name: counters_allowances; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX counters_allowances ON quota.counters USING btree (ends_at) WHERE ((kind = 'allowance'::quota.counter_kind) AND (id > 0));


--
-- Name: counters_beside_allowances; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX counters_beside_allowances ON quota.counters USING btree (ends_at) WHERE ((kind <> ALL (ARRAY['allowance'::quota.counter_kind, 'concurrency'::quota.counter_kind])) AND (member = ANY (ARRAY[''::text, 'account/'::text])) AND (id > 0));


--
-- Name: entries_of_trouble; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX entries_of_trouble ON quota.entries USING btree (at) WHERE ((kind = 'expire'::quota.entry_kind) OR (COALESCE(uncovered, (0)::bigint) <> 0));


--
-- Name: grants_by_id; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX grants_by_id ON quota.grants USING btree (id COLLATE "C", account);


--
-- Name: invoice_payments_by_invoice; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX invoice_payments_by_invoice ON quota.invoice_payments USING btree (provider, invoice);


--
-- Name: invoices_by_purchase; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX invoices_by_purchase ON quota.invoices USING gin (purchases);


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
-- Name: reservations_changed_late; Type: INDEX; Schema: quota; Owner: -
--

CREATE INDEX reservations_changed_late ON quota.reservations USING btree (account, created_at) WHERE ((changed_at - created_at) > '1 day'::interval);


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
-- Name: refusals drop_if_erased; Type: TRIGGER; Schema: quota; Owner: -
--

CREATE TRIGGER drop_if_erased BEFORE INSERT ON quota.refusals FOR EACH ROW WHEN ((new.account IS NOT NULL)) EXECUTE FUNCTION quota.drop_if_erased();


--
-- Name: refusal_grounds refusal_grounds_at_id_fkey; Type: FK CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.refusal_grounds
    ADD CONSTRAINT refusal_grounds_at_id_fkey FOREIGN KEY (at, id) REFERENCES quota.refusals(at, id) ON DELETE CASCADE;


--
-- Name: support_keys support_keys_id_fkey; Type: FK CONSTRAINT; Schema: quota; Owner: -
--

ALTER TABLE ONLY quota.support_keys
    ADD CONSTRAINT support_keys_id_fkey FOREIGN KEY (id) REFERENCES quota.api_keys(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


