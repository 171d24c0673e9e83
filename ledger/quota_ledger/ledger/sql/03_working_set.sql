-- The counters that a batch works on in memory, and how they are read. Nothing here writes.

-- One thing that pays or brakes, before it is known whose counter that is.
CREATE TYPE quota.limit AS (
    key text,  -- followed by a scope, it names a counter in the working set
    kind quota.counter_kind,
    per text,
    size bigint,
    tag text,  -- of a cap, as in quota.cap
    sizes jsonb
);

-- What the working set knows of one resource.
CREATE TYPE quota.budget AS (
    resource quota.resource_terms,
    terms quota.terms,
    limits quota.limit[],
    has_folded_grants boolean
);

-- What calls have decided, and the tables do not have yet.
CREATE TYPE quota.writes AS (
    slots quota.slot[], made quota.reservations[], changed quota.reservations[], entries quota.entry[]
);

-- The working set: the counters that one account's batch has read, as its calls have moved them.
CREATE TYPE quota.work AS (
    budgets quota.budget[],
    loaded quota.slot[],
    keys text[],  -- finds a loaded slot's place
    holds_due_at timestamptz,  -- the first expiry among the holds that were made or extended
    entries quota.entry[],  -- booked, and not yet appended
    -- What quota.focus has picked for the call in hand.
    resource text,
    labels jsonb,
    budget quota.budget,
    slots quota.slot[]
);

-- The one place that builds a slot. It is a single expression because every call needs several.
CREATE FUNCTION quota.as_slot(p_counter quota.counters, p_size bigint) RETURNS quota.slot
LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(
        /* place */ NULL, p_counter.account, p_counter.id, p_counter.resource, p_counter.kind, p_counter.per,
        p_counter.starts_at, p_counter.ends_at, p_size, p_counter.used, p_counter.held, p_counter.revoked,
        /* tag */ NULL, /* value */ NULL, /* cap */ NULL, /* is_folded */ NULL,
        /* stored_used */ p_counter.used, /* stored_held */ p_counter.held, /* is_debited */ NULL,
        p_counter.alerted_percent,
        CASE WHEN p_counter.alerted_percent > 0 THEN coalesce(p_counter.alerted_size, p_counter.size) END
    )::quota.slot
$$;

-- A counter by its number, with the size that its row has.
CREATE FUNCTION quota.stored_slot(p_account text, p_counter bigint) RETURNS quota.slot
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_counter quota.counters;
BEGIN
    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account AND id = p_counter;
    RETURN quota.as_slot(v_counter, v_counter.size);
END $$;

CREATE FUNCTION quota.key(p_resource text, p_kind quota.counter_kind, p_per text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(p_resource, '/', p_kind, '/', p_per, '/')
$$;

CREATE FUNCTION quota.limit(
    resource text, kind quota.counter_kind, per text, size bigint, tag text DEFAULT NULL, sizes jsonb DEFAULT NULL
) RETURNS quota.limit
LANGUAGE sql STABLE AS $$
    SELECT ROW(quota.key(resource, kind, per), kind, per, size, tag, sizes)::quota.limit
$$;

-- The counter that a limit has running, or the empty one that it would open. A new period stops short of its
-- neighbours, so a new time zone or anchor never makes two overlap.
CREATE FUNCTION quota.read_slot(
    p_account quota.account, p_resource text, p_kind quota.counter_kind, p_per text, p_size bigint, p_now timestamptz,
    p_scope text DEFAULT ''
) RETURNS quota.slot
LANGUAGE plpgsql STABLE AS $$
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

-- The grants that count at p_now, spent ones included.
CREATE FUNCTION quota.grants_in_force(p_account text, p_resource text, p_rolls_over boolean, p_now timestamptz)
RETURNS SETOF quota.counters
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM quota.counters
     WHERE account = p_account AND resource = p_resource AND member = '' AND ends_at > p_now AND kind = 'grant'
       AND revoked < size AND (p_rolls_over OR is_rollover IS NULL);
END $$;

-- The grants that are not among p_loaded, summed into one slot for each stretch between p_moments in which
-- some expire. An account may have thousands, of which a call needs only the total.
CREATE FUNCTION quota.folded_grants(
    p_account text, p_resource text, p_rolls_over boolean, p_loaded bigint[], p_moments timestamptz[], p_now timestamptz
) RETURNS quota.slot[]
LANGUAGE plpgsql STABLE AS $$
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

-- A budget's limits: the payers in the order of spending, with room for grants on either side of the allowance,
-- and then the brakes.
CREATE FUNCTION quota.limits(
    p_resource text, p_terms quota.terms, p_own_caps jsonb,
    p_before_allowance quota.limit[] DEFAULT NULL, p_after_allowance quota.limit[] DEFAULT NULL
) RETURNS quota.limit[]
LANGUAGE plpgsql STABLE AS $$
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

-- An account's budget, but for its grants. It is the same for all accounts with the same quota.budget_key.
CREATE FUNCTION quota.read_budget(p_account quota.account, p_resource text) RETURNS quota.budget
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION quota.budget_key(p_account quota.account, p_resource text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws(
        ' ', p_resource, p_account.policy_version, quote_nullable(p_account.plan), p_account.overrides,
        quote_nullable(p_account.overrides_plan), p_account.total_addons, p_account.own_caps)
$$;

-- Adds a resource's budget to the working set, with its grants. Those are loaded in the order of spending until
-- they have room for p_units, and the rest are folded.
CREATE FUNCTION quota.load_budget(
    p_work quota.work, p_account quota.account, p_resource text, p_units bigint, p_now timestamptz
) RETURNS quota.work
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION quota.rolls_over(p_budget quota.budget) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_budget.terms).rollover_periods IS NOT NULL
$$;

-- Every loaded slot as it stands now, those in hand included.
CREATE FUNCTION quota.all_slots(p_work quota.work) RETURNS quota.slot[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_slots quota.slot[] := coalesce(p_work.loaded, '{}');
    v_slot quota.slot;
BEGIN
    FOREACH v_slot IN ARRAY coalesce(p_work.slots, '{}') LOOP
        v_slots[v_slot.place] := v_slot;
    END LOOP;
    RETURN v_slots;
END $$;

CREATE FUNCTION quota.has_in_hand(p_work quota.work, p_resource text, p_labels jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (p_work.resource = p_resource AND p_work.labels = p_labels) IS TRUE
$$;

-- Takes in hand the slots that apply to a resource and labels: the payers, the caps, and concurrency. Only
-- those that the working set lacks are read.
CREATE FUNCTION quota.focus(
    p_work quota.work, p_account quota.account, p_resource text, p_labels jsonb, p_now timestamptz,
    p_units bigint DEFAULT 0
) RETURNS quota.work
LANGUAGE plpgsql STABLE AS $$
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

-- The working set is copied from step to step, so a large one is better posted and begun afresh.
CREATE FUNCTION quota.is_large(p_work quota.work) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(cardinality(p_work.loaded), 0) > 100
$$;
