-- How a reservation ends. The verbs have the same shape as quota.debit.
-- Locks: the caller holds the account.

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
    p_entry.uncovered := coalesce(p_entry.uncovered, 0) + line.uncovered - v_was_uncovered;
    work := quota.book(v_step.work, p_entry, v_before);
END $$;

-- Commit, release, expiry and refund all come to this. The entry has the main line's amount, and p_also
-- those of the other lines that change.
CREATE FUNCTION quota.settle(
    INOUT work quota.work, INOUT reservation quota.reservations, p_account quota.account, p_entry quota.entry,
    p_also jsonb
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

    v_settled.state := CASE p_entry.kind WHEN 'release' THEN 'released' WHEN 'expire' THEN 'expired'
        ELSE 'committed' END;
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
        SELECT key AS unit, sum(value::numeric) AS total
          FROM unnest(p_usages) usage, jsonb_each(usage) GROUP BY key) totals
$$;

-- Reports the real cost. Neither plan nor suspension can refuse it.
-- Retry: safe; a repeat answers with the reservation as it stands.
CREATE FUNCTION quota.commit(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT replayed boolean, OUT refusal json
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

-- Gives a hold back whole, or corrects an expiry to nothing.
-- Retry: safe, also before the reserve has arrived.
CREATE FUNCTION quota.release(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT replayed boolean, OUT refusal json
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
            work, reservation, p_account, v_entry,
            (SELECT jsonb_object_agg(resource, 0) FROM unnest(reservation.also)));
        work := v_step.work;
        reservation := v_step.reservation;
    END IF;
END $$;

-- Keeps a hold for longer, and notes what it has cost so far. Retry: safe.
CREATE FUNCTION quota.extend(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT replayed boolean, OUT refusal json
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

-- Gives back part of what the main line is charged or, with no amount, all of every line in any state.
-- Retry: safe with the same key.
CREATE FUNCTION quota.refund(
    INOUT work quota.work, INOUT reservation quota.reservations,
    p_account quota.account, p_call jsonb, p_now timestamptz, OUT replayed boolean, OUT refusal json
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
