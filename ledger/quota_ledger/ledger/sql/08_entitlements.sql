-- What an account has beside its plan: grants, adjustments, caps of its own, and items in stock.
-- These calls are rare, so each starts from posted counters and posts its own.
-- Locks: the caller holds the account.

-- Opens a grant's counter, and journals it. The entry has its id as `key`, its resource and its amount.
CREATE FUNCTION quota.issue_grant(
    p_entry quota.entry, p_ends_at timestamptz, p_priority smallint, p_fingerprint bigint, p_is_rollover boolean
) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Gives the account credits of its own. Retry: safe; the grant's id is its key.
CREATE FUNCTION quota.give_grant(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Withdraws a grant for good or, for a biller, sets the total that is `revoked`, which may go down again.
-- What is already spent stays spent. Retry: safe.
CREATE FUNCTION quota.revoke_grant(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Adds the entry's amount to the `used` of the allowance in hand, unbilled, and posts it. If that passes the
-- limit, it is a fact and no debit, so the row's size makes room for it.
CREATE FUNCTION quota.move_allowance(p_work quota.work, p_account quota.account, p_entry quota.entry) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Moves the running allowance's usage, as far as zero or its limit. Retry: safe with the same key.
CREATE FUNCTION quota.adjust(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Sets the size of an item in stock or, with no amount, removes it. Retry: safe; a repeat changes nothing.
CREATE FUNCTION quota.set_item(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Gives the account a cap of its own, or changes one. Retry: safe.
CREATE FUNCTION quota.set_cap(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Retry: safe.
CREATE FUNCTION quota.delete_cap(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_cap quota.caps;
BEGIN
    DELETE FROM quota.caps WHERE account = p_account.account AND id = p_call ->> 'id' RETURNING * INTO v_cap;
    IF v_cap.id IS NOT NULL THEN
        PERFORM quota.save_account(quota.forget_cap(p_account, v_cap, p_now), p_now);
    END IF;
    RETURN json_build_object('replayed', v_cap.id IS NULL);
END $$;

-- As a list of one, for an account's own_caps.
CREATE FUNCTION quota.kind_of_cap(p_cap quota.caps) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_array(jsonb_build_object('resource', p_cap.resource, 'tag', p_cap.tag, 'per', p_cap.per))
$$;

-- After a cap has gone: ends the counters that no other covers, which would miss what is spent from now on.
CREATE FUNCTION quota.forget_cap(p_account quota.account, p_cap quota.caps, p_now timestamptz) RETURNS quota.account
LANGUAGE plpgsql AS $$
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

-- Starts a new cap from what its period has charged and holds, for each value that has no counter running.
-- Open holds gain a part on it, so that settling them corrects it.
CREATE FUNCTION quota.start_cap(p_account quota.account, p_cap quota.caps, p_entry quota.entry) RETURNS void
LANGUAGE plpgsql AS $$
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
