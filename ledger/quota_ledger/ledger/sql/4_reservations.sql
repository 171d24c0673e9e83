-- A reservation's life. Each verb takes the working set and the reservation, which is all NULL if there is none.
-- It gives both back as they then stand, for its caller to store, and says whether the call was a repeat,
-- or why it is refused.
-- Locks: the caller holds the account.

-- All of a reservation's lines, the main one first.
CREATE FUNCTION quota.lines(p_reservation quota.reservations) RETURNS quota.line[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        p_reservation.resource, p_reservation.reserved, p_reservation.committed, p_reservation.refunded,
        p_reservation.uncovered, p_reservation.parts)::quota.line || p_reservation.also
$$;

-- The reservation with this line in place of the one that it had for that resource.
CREATE FUNCTION quota.with_line(p_reservation quota.reservations, p_line quota.line) RETURNS quota.reservations
LANGUAGE plpgsql IMMUTABLE AS $$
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

-- Of a line, or of a reservation's main one.
CREATE FUNCTION quota.charged(p_line anyelement) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT ((p_line).committed - (p_line).uncovered - (p_line).refunded)::bigint
$$;

-- The amounts of its further resources: as committed, or else as reserved.
CREATE FUNCTION quota.also(p_reservation quota.reservations) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(resource, CASE p_reservation.state WHEN 'committed' THEN committed ELSE reserved END)
              FROM unnest(p_reservation.also));
END $$;

CREATE FUNCTION quota.labels_of(p_reservation quota.reservations) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT quota.labels(p_reservation.member, p_reservation.rate, p_reservation.tags)
$$;

-- Takes in hand the slots of a reservation's main line. One that was released before it arrived has none.
CREATE FUNCTION quota.focus_on(p_work quota.work, p_account quota.account, p_reservation quota.reservations, p_now timestamptz)
RETURNS quota.work
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_reservation.resource IS NULL
          OR p_work.resource = p_reservation.resource AND p_work.labels = quota.labels_of(p_reservation) THEN p_work
        ELSE quota.focus(p_work, p_account, p_reservation.resource, quota.labels_of(p_reservation), p_now) END
$$;

-- What usage costs at a rate: quantity times price, summed and rounded up once. With no usage it only
-- checks the rate. A rate that p_version lacks is looked for in p_later_version.
CREATE FUNCTION quota.price(
    p_resource text, p_rate text, p_usage jsonb, p_version integer, p_later_version integer,
    OUT amount bigint, OUT version integer, OUT refusal json
)
LANGUAGE plpgsql STABLE AS $$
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
            refusal := quota.refusal('unknown_rate', format('usage.%s: the rate %L has no price for it', v_unknown_unit, p_rate));
        ELSIF v_cost > quota.max_amount() THEN
            refusal := quota.refusal('amount_too_large', format('usage: costs %s, and the limit is %s', v_cost, quota.max_amount()));
        ELSE
            amount := v_cost;
        END IF;
    END IF;
END $$;

-- Why the slots in hand may not be debited, or NULL if they may. p_field is where the call named the resource.
CREATE FUNCTION quota.refuse_debit(
    p_work quota.work, p_account quota.account, p_amount bigint, p_takes_a_turn boolean, p_field text, p_now timestamptz
) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_resource quota.resource_terms := (p_work.budget).resource;
    v_available bigint := quota.available(p_work.slots);
    v_concurrency quota.slot;
BEGIN
    IF NOT (v_resource.retired OR v_resource.stock OR p_account.suspended) AND p_amount <= coalesce(v_resource.max_amount, p_amount)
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
            CASE p_field WHEN 'resource' THEN 'amount' ELSE p_field END, p_amount, v_resource.max_amount, v_resource.name));
    ELSIF p_account.suspended THEN
        RETURN quota.suspended(p_account);
    ELSIF v_available = 0 OR p_amount > v_available THEN
        IF NOT EXISTS (SELECT FROM unnest(p_work.slots) WHERE quota.pays(kind)) THEN
            RETURN quota.not_in_plan(p_account, v_resource.name);
        ELSIF EXISTS (SELECT FROM unnest(p_work.slots) s WHERE size IS NULL AND quota.pays(kind) AND quota.room(s) < p_amount) THEN
            RETURN quota.refusal('amount_too_large', 'amount: an unlimited counter cannot count past 2^63 - 1 in one period');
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

-- Decides a new reserve or charge, and changes nothing. Gives its price, and a refusal unless all of it fits.
CREATE FUNCTION quota.decide(
    INOUT work quota.work, p_account quota.account, p_call jsonb, p_now timestamptz, OUT amount bigint, OUT refusal json
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_resource text := p_call ->> 'resource';
    v_labels jsonb := quota.labels(p_call ->> 'member', p_call ->> 'rate', p_call -> 'tags');
    v_price record;
    v_line record;
    v_asked json[];
BEGIN
    amount := p_call ->> 'amount';
    work := quota.focus(work, p_account, v_resource, v_labels, p_now);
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

-- Reserves or charges, all of the call's resources or none.
-- Retry: safe; the id is the key, and is claimed with the debit.
CREATE FUNCTION quota.debit(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamptz,
    OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
DECLARE
    v_holds boolean := p_call ->> 'op' = 'reserve';
    v_decision record;
    v_call_entry quota.entry;
    v_entry quota.entry;
    v_line quota.line;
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

    reservation := jsonb_populate_record(reservation, p_call - 'also');
    reservation.account := p_account.account;
    reservation.created_at := p_now;
    reservation.reserved := v_decision.amount;
    IF ((work.budget).resource).has_rates THEN
        reservation.policy_version := p_account.policy_version;
    END IF;
    IF v_holds THEN
        reservation.state := 'held';
        reservation.expires_at := p_now
            + coalesce((p_call ->> 'hold_seconds')::integer, ((work.budget).resource).hold_seconds) * interval '1 second';
        work.holds_due_at := least(work.holds_due_at, reservation.expires_at);
    ELSE
        reservation.state := 'committed';
    END IF;
    IF p_call ? 'also' THEN
        reservation.also := ARRAY(
            SELECT jsonb_populate_record(NULL::quota.line, jsonb_build_object('resource', key, 'reserved', value))
              FROM jsonb_each(p_call -> 'also'));
    END IF;

    v_call_entry := quota.new_entry(p_account.account, (p_call ->> 'op')::quota.entry_kind, p_call, p_now);
    v_call_entry.reservation := reservation.id;
    FOREACH v_line IN ARRAY quota.lines(reservation) LOOP
        v_entry := v_call_entry;
        v_entry.resource := v_line.resource;
        v_entry.amount := v_line.reserved;
        IF v_holds OR v_line.resource <> reservation.resource THEN
            v_entry.usage := NULL;
        END IF;
        IF v_line.resource <> work.resource THEN
            work := quota.focus(work, p_account, v_line.resource, work.labels, p_now);
        END IF;
        v_taken := quota.take(work, v_entry, p_account, 0, v_line.reserved, v_holds AND v_line.resource = reservation.resource);
        work := quota.book(v_taken.work, v_taken.entry, work.slots);

        v_line.committed := CASE WHEN v_holds THEN 0 ELSE v_line.reserved END;
        v_line.refunded := 0;
        v_line.uncovered := 0;
        v_line.parts := quota.packed(v_taken.parts);
        reservation := quota.with_line(reservation, v_line);
    END LOOP;
END $$;

-- Brings one line from what it holds or is charged to what the entry says: a refund of its amount, or else a
-- cost of it. Only an excess touches the present: as far as it fits, with the remainder recorded as uncovered.
CREATE FUNCTION quota.set_charge(
    INOUT work quota.work, INOUT line quota.line, p_account quota.account, p_was_held boolean, p_entry quota.entry
)
LANGUAGE plpgsql AS $$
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
    p_entry.uncovered := line.uncovered - v_was_uncovered;
    work := quota.book(v_step.work, p_entry, v_before);
END $$;

-- Commit, release, expiry and refund all come to this. The entry has the main line's amount, and p_also
-- those of the other lines that change.
CREATE FUNCTION quota.settle(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_entry quota.entry, p_also jsonb
)
LANGUAGE plpgsql AS $$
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

    v_settled.state := CASE p_entry.kind WHEN 'release' THEN 'released' WHEN 'expire' THEN 'expired' ELSE 'committed' END;
    v_settled.changed_at := p_entry.at;
    reservation := v_settled;
END $$;

-- A late commit or release books only its difference from the expiry. So that sums by rate and of usage
-- stay true, the expiry's usage is taken back, and its bill moved over if the rate has changed.
CREATE FUNCTION quota.replacing_the_expiry(p_entry quota.entry, p_expired_at timestamptz) RETURNS quota.entry
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION quota.sum_usage(p_usages jsonb[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_object_agg(unit, total) FROM (
        SELECT key AS unit, sum(value::numeric) AS total FROM unnest(p_usages) usage, jsonb_each(usage) GROUP BY key) totals
$$;

-- Reports the real cost. Neither plan nor suspension can refuse it.
-- Retry: safe; a repeat answers with the reservation as it stands.
CREATE FUNCTION quota.commit(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamptz,
    OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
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
            SELECT quota.refusal('invalid_request', format('also: %L is not one of the resources that were reserved', name))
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

-- Gives a hold back whole, or corrects an expiry to nothing.
-- Retry: safe, also before the reserve has arrived.
CREATE FUNCTION quota.release(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamptz,
    OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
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
            work, reservation, p_account, v_entry, (SELECT jsonb_object_agg(resource, 0) FROM unnest(reservation.also)));
        work := v_step.work;
        reservation := v_step.reservation;
    END IF;
END $$;

-- Keeps a hold for longer, and notes what it has cost so far. Retry: safe.
CREATE FUNCTION quota.extend(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamptz,
    OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
DECLARE
    v_used bigint := p_call ->> 'used';
    v_step record;
BEGIN
    replayed := false;
    IF reservation.state <> 'held' THEN
        refusal := quota.closed(reservation);
    ELSIF p_call ? 'usage' THEN
        v_step := quota.price(reservation.resource, reservation.rate, p_call -> 'usage', reservation.policy_version, NULL);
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

-- Gives back part of what the main line is charged or, with no amount, all of every line in any state.
-- Retry: safe with the same key.
CREATE FUNCTION quota.refund(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_call jsonb, p_now timestamptz,
    OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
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
