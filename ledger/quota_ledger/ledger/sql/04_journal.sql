-- Moving units: taking them, giving them back, and writing both down.
-- Locks: every function here that writes needs its caller to hold the account.

CREATE FUNCTION quota.part(counter bigint, first_unit bigint, end_unit bigint) RETURNS quota.part
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(counter, first_unit, end_unit)::quota.part
$$;

CREATE FUNCTION quota.move(counter bigint, used bigint DEFAULT 0, held bigint DEFAULT 0) RETURNS quota.move
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(counter, used, held)::quota.move
$$;

CREATE FUNCTION quota.parts(p_packed text) RETURNS quota.part[]
LANGUAGE sql STABLE AS $$
    SELECT quota.array_literal(p_packed)::quota.part[]
$$;

-- The entry that a call will make, with no moves yet.
CREATE FUNCTION quota.new_entry(p_account text, p_kind quota.entry_kind, p_call jsonb, p_at timestamptz)
RETURNS quota.entry
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_entry quota.entry := jsonb_populate_record(NULL::quota.entry, p_call - 'id');
BEGIN
    v_entry.account := p_account;
    v_entry.kind := p_kind;
    v_entry.at := p_at;
    RETURN v_entry;
END $$;

-- Adds units to the entry's bill, under whoever paid them.
CREATE FUNCTION quota.attribute(p_entry quota.entry, p_payer quota.counter_kind, p_units bigint) RETURNS quota.entry
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    CASE p_payer
        WHEN 'allowance', 'bonus' THEN p_entry.from_allowance := coalesce(p_entry.from_allowance, 0) + p_units;
        WHEN 'grant' THEN p_entry.from_grants := coalesce(p_entry.from_grants, 0) + p_units;
        WHEN 'overage' THEN p_entry.from_overage := coalesce(p_entry.from_overage, 0) + p_units;
    END CASE;
    p_entry.net := coalesce(p_entry.net, 0) + p_units;
    RETURN p_entry;
END $$;

-- The id as a uuid, if it has the one spelling that a uuid is read back in. Any other is another id.
CREATE FUNCTION quota.as_uuid(p_id text) RETURNS uuid
LANGUAGE sql STABLE AS $$
    -- One regular expression would take five times as long.
    SELECT CASE WHEN p_id LIKE '________-____-____-____-____________' AND p_id !~ '[^0-9a-f-]'
        AND length(replace(p_id, '-', '')) = 32 THEN p_id::uuid END
$$;

-- Packs entries into the journal, which gives each its id.
CREATE FUNCTION quota.append(VARIADIC p_entries quota.entry[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO quota.entries (
        at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
        member, reservation, reservation_uuid, key, reason, api_key, moves, rate, usage, tags)
    SELECT at, amount, nullif(from_allowance, 0), nullif(from_grants, 0), nullif(from_overage, 0), nullif(uncovered, 0),
           kind, account, resource, member, CASE WHEN quota.as_uuid(reservation) IS NULL THEN reservation END,
           quota.as_uuid(reservation), key, reason, api_key, quota.packed(moves), rate, usage, tags
      FROM unnest(p_entries);
END $$;

-- Counters are numbered within their account. Pruning spares the last, so no number comes twice.
CREATE FUNCTION quota.next_counter(p_account text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(max(id), 0) + 1 FROM quota.counters WHERE account = p_account);
END $$;

-- Gives a slot its counter. Periods open here, on first use, so there is no reset job.
CREATE FUNCTION quota.open(p_slot quota.slot, p_now timestamptz) RETURNS quota.slot
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION quota.writes(
    slots quota.slot[] DEFAULT NULL, made quota.reservations[] DEFAULT NULL, changed quota.reservations[] DEFAULT NULL,
    entries quota.entry[] DEFAULT NULL
) RETURNS quota.writes
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(slots, made, changed, entries)::quota.writes
$$;

-- Citus runs a statement on one shard if each of its tables is narrowed so. With no list, it narrows nothing.
CREATE FUNCTION quota.is_among(p_account text, p_accounts text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_accounts IS NULL OR p_account = ANY (p_accounts)
$$;

-- Writes what calls have decided, with one statement for each table however many accounts they were for.
-- This is the only writer of `used` and `held`. A debit stamps the size that it was decided under, for the
-- CHECK to hold the row to; other moves leave the size alone. Citus finds the shard by p_accounts.
CREATE FUNCTION quota.store(p_writes quota.writes, VARIADIC p_accounts text[]) RETURNS void
LANGUAGE plpgsql SET enable_hashjoin = off SET enable_mergejoin = off AS $$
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

-- Ends a working set: notes when its holds fall due, and gives the slots that have moved, each once however many
-- calls moved it.
CREATE FUNCTION quota.finish(p_work quota.work, p_account quota.account) RETURNS quota.slot[]
LANGUAGE plpgsql AS $$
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

-- Ends a working set and stores it at once, with the rows that its calls have left.
CREATE FUNCTION quota.post(
    p_work quota.work, p_account quota.account, p_made quota.reservations[] DEFAULT NULL,
    p_changed quota.reservations[] DEFAULT NULL, p_entries quota.entry[] DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM quota.store(
        quota.writes(quota.finish(p_work, p_account), p_made, p_changed, p_entries || p_work.entries),
        p_account.account);
END $$;

-- Stores the working set's counters and takes the same call in hand afresh, with grants loaded for p_units.
CREATE FUNCTION quota.reload(p_work quota.work, p_account quota.account, p_units bigint, p_now timestamptz)
RETURNS quota.work
LANGUAGE plpgsql AS $$
DECLARE
    v_work quota.work;
BEGIN
    PERFORM quota.store(quota.writes(slots => quota.finish(p_work, p_account)), p_account.account);
    v_work.entries := p_work.entries;
    RETURN quota.focus(v_work, p_account, p_work.resource, p_work.labels, p_now, p_units);
END $$;

-- Debits the slots in hand with a line's units from p_first_unit on. They must be available. Payers take
-- turns, and each cap carries them all. A `reserve` entry holds them, and any other uses them.
CREATE FUNCTION quota.take(
    INOUT work quota.work, INOUT entry quota.entry, p_account quota.account, p_first_unit bigint, p_units bigint,
    p_takes_a_turn boolean, OUT parts quota.part[]
)
LANGUAGE plpgsql AS $$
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

-- Cuts a line's parts at unit p_cost. What is kept stays where it came from, as used, and the rest goes back there.
CREATE FUNCTION quota.cut(
    INOUT work quota.work, INOUT entry quota.entry, p_account quota.account, p_parts quota.part[], p_was_held boolean,
    p_cost bigint, OUT parts quota.part[]
)
LANGUAGE plpgsql AS $$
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

-- Books an entry whose moves were made on the slots in hand, which were p_before, and sends what it sets off.
CREATE FUNCTION quota.book(p_work quota.work, p_entry quota.entry, p_before quota.slot[]) RETURNS quota.work
LANGUAGE plpgsql AS $$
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
