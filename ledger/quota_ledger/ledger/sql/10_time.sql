-- Periods, and the agenda: what time does to an account. It is done when the account is next seen, and dated
-- when it was due, so the outcome is the same whoever gets here first, and whenever.

CREATE FUNCTION quota.is_window(p_per text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT left(p_per, 1) IN ('1', '2', '3', '4', '5', '6', '7', '8', '9')
$$;

-- When the clocks of the session's zone first show a midnight. PostgreSQL alone would take the second of two.
CREATE FUNCTION quota.first_midnight(p_midnight timestamp) RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_evening timestamptz := p_midnight::timestamptz - interval '4 hours';
    v_unchanged timestamptz := v_evening + extract(epoch FROM p_midnight - v_evening::timestamp) * interval '1 second';
BEGIN
    RETURN CASE WHEN v_unchanged::timestamp = p_midnight THEN v_unchanged ELSE p_midnight::timestamptz END;
END $$;

-- The named period of kind p_per that contains p_now. Pure.
CREATE FUNCTION quota.period(
    p_per text, p_zone text, p_anchor timestamptz, p_now timestamptz,
    OUT starts_at timestamptz, OUT ends_at timestamptz
)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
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

CREATE FUNCTION quota.zone_of(p_account quota.account) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        p_account.timezone, (SELECT timezone FROM quota.policies WHERE version = p_account.policy_version), 'UTC');
END $$;

-- The same by an account's own calendar. p_zone saves looking it up.
CREATE FUNCTION quota.period_of(
    p_account quota.account, p_per text, p_now timestamptz, p_zone text DEFAULT NULL,
    OUT starts_at timestamptz, OUT ends_at timestamptz
)
LANGUAGE plpgsql STABLE AS $$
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

-- The time for an account. A clock that is stepped back waits for the account's past, so that what is final
-- stays final. A past that is more than a day ahead was itself the accident, and must not stop time.
CREATE FUNCTION quota.time_for(p_account quota.account, p_settings quota.settings) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT coalesce(p_settings.frozen_at, greatest(
        clock_timestamp(),
        CASE WHEN p_account.seen_at < clock_timestamp() + interval '1 day' THEN p_account.seen_at END))
$$;

-- Whether the agenda has anything for the account.
CREATE FUNCTION quota.is_behind(p_account quota.account, p_policy_version integer, p_now timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (least(p_account.holds_due_at, p_account.plan_due_at, p_account.rollover_due_at) <= p_now
            OR p_account.policy_version < p_policy_version) IS TRUE
$$;

-- Takes the earliest thing that is due, again and again. At one instant, periods roll over first, then the
-- terms change, then holds expire. A long backlog is worked off in steps: the account is then still behind.
-- Locks: the caller holds the account, here and below.
CREATE FUNCTION quota.catch_up(
    p_account quota.account, p_policy_version integer, p_now timestamptz
) RETURNS quota.account
LANGUAGE plpgsql AS $$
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

-- Expires up to p_most of the holds that are due by p_until, in order, each at its own time.
CREATE FUNCTION quota.expire_holds(
    p_account quota.account, p_until timestamptz, p_most integer, OUT count integer, OUT next_due_at timestamptz
)
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION quota.expiry_event(p_hold quota.reservations) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'account', p_hold.account, 'id', p_hold.id, 'resource', p_hold.resource, 'member', p_hold.member,
        'reserved', p_hold.reserved, 'committed', p_hold.committed, 'metadata', coalesce(p_hold.metadata, '{}'))
$$;

-- Expires holds that cost nothing. A crashed worker leaves thousands, and with no cut to make and nothing to
-- bill, they go together: what quota.settle would do to each, in one statement for each table.
CREATE FUNCTION quota.drop_holds(p_account text, p_ids text[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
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

-- The terms of each of the account's budgets that has rollover.
CREATE FUNCTION quota.rolling_budgets(p_account quota.account) RETURNS SETOF quota.terms
LANGUAGE plpgsql STABLE AS $$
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

-- When the first period with rollover ends. Each is put in use, so that an idle account's periods answer a
-- new zone or anchor just as a busy one's do.
CREATE FUNCTION quota.schedule_rollover(p_account quota.account, p_at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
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

-- Rolls over every period that ends by p_until. Nothing else may happen to the account before then.
CREATE FUNCTION quota.roll_over(p_account quota.account, p_until timestamptz) RETURNS quota.account
LANGUAGE plpgsql AS $$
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

-- Works out the chain of one budget's rollovers in memory, and stores only the grants that outlast p_until.
CREATE FUNCTION quota.roll_budget_over(p_account quota.account, p_terms quota.terms, p_until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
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
