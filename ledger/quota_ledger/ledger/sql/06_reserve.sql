-- How a reservation is priced, decided and made.
-- Each verb takes the working set and the reservation, which is all NULL if there is none.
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
    RETURN (SELECT jsonb_object_agg(
                       resource, CASE p_reservation.state WHEN 'committed' THEN committed ELSE reserved END)
              FROM unnest(p_reservation.also));
END $$;

CREATE FUNCTION quota.labels_of(p_reservation quota.reservations) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT quota.labels(p_reservation.member, p_reservation.rate, p_reservation.tags)
$$;

-- Takes in hand the slots of a reservation's main line. One that was released before it arrived has none.
CREATE FUNCTION quota.focus_on(
    p_work quota.work, p_account quota.account, p_reservation quota.reservations, p_now timestamptz
)
RETURNS quota.work
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN p_reservation.resource IS NULL
          OR quota.has_in_hand(p_work, p_reservation.resource, quota.labels_of(p_reservation)) THEN p_work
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

-- Reserves or charges, all of the call's resources or none.
-- Retry: safe; the id is the key, and is claimed with the debit.
CREATE FUNCTION quota.debit(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT replayed boolean, OUT refusal json
)
LANGUAGE plpgsql AS $$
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
