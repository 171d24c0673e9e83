-- The counters that a batch works on in memory, and how they are read. Nothing here writes.

-- A resource's counters as they were read at one moment. Of the grants, only whether there are any.
CREATE TYPE quota.running AS (resource text, at timestamptz, counters quota.counters[], has_grants boolean);

-- What the working set knows of one resource.
CREATE TYPE quota.budget AS (
    resource quota.resource_terms,
    terms quota.terms,
    caps quota.cap[],  -- the plan's, and the account's own
    first_payer integer,  -- the places of the slots that every call shares; the payers are in the order of spending
    last_payer integer,
    concurrency integer,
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
    keys text[],  -- finds a loaded cap's place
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
        -- A new limit has thresholds of its own.
        CASE WHEN coalesce(p_counter.alerted_size, p_counter.size) = p_size
            THEN nullif(p_counter.alerted_percent, 0) END
    )::quota.slot
$$;

-- The periods that are running in some scopes, and whether there are grants.
CREATE FUNCTION quota.running(p_account text, p_resource text, p_scopes text[], p_now timestamptz) RETURNS quota.running
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_running quota.running;
    v_scope text;
    v_counters quota.counters[] := '{}';
BEGIN
    FOREACH v_scope IN ARRAY p_scopes LOOP
        SELECT v_counters || array_agg(c) FILTER (WHERE kind <> 'grant'),
               v_running.has_grants OR bool_or(kind = 'grant')
          INTO v_counters, v_running.has_grants FROM quota.counters c
         WHERE account = p_account AND resource = p_resource AND member = v_scope AND ends_at > p_now
           AND starts_at <= p_now;
    END LOOP;
    v_running.counters := v_counters;
    v_running.resource := p_resource;
    v_running.at := p_now;
    RETURN v_running;
END $$;

-- The counter that a limit has running, or the empty one that it would open. A new period stops short of its
-- neighbours, so a new time zone or anchor never makes two overlap.
CREATE FUNCTION quota.running_slot(
    p_account quota.account, p_running quota.running, p_kind quota.counter_kind, p_per text, p_size bigint,
    p_scope text DEFAULT ''
) RETURNS quota.slot
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_counter quota.counters;
    v_period record;
BEGIN
    FOREACH v_counter IN ARRAY p_running.counters LOOP
        IF v_counter.kind = p_kind AND v_counter.per = p_per AND v_counter.member = p_scope THEN
            RETURN quota.as_slot(v_counter, p_size);
        END IF;
    END LOOP;

    v_counter := NULL;
    v_counter.account := p_account.account;
    v_counter.resource := p_running.resource;
    v_counter.kind := p_kind;
    v_counter.per := p_per;
    v_counter.used := 0;
    v_counter.held := 0;
    v_counter.revoked := 0;
    IF NOT quota.is_window(p_per) THEN
        v_period := quota.period_of(p_account, p_per, p_running.at);
        SELECT greatest(v_period.starts_at, max(ends_at) FILTER (WHERE ends_at <= p_running.at)),
               least(v_period.ends_at, min(starts_at) FILTER (WHERE starts_at > p_running.at))
          INTO v_counter.starts_at, v_counter.ends_at
          FROM quota.counters
         WHERE account = p_account.account AND resource = p_running.resource AND member = p_scope
           AND ends_at > v_period.starts_at AND kind = p_kind AND per = p_per;
    END IF;
    RETURN quota.as_slot(v_counter, p_size);
END $$;

-- The same for one limit by itself.
CREATE FUNCTION quota.read_slot(
    p_account quota.account, p_resource text, p_kind quota.counter_kind, p_per text, p_size bigint, p_now timestamptz,
    p_scope text DEFAULT ''
) RETURNS quota.slot
LANGUAGE sql STABLE AS $$
    SELECT quota.running_slot(
        p_account, quota.running(p_account.account, p_resource, ARRAY[p_scope], p_now), p_kind, p_per, p_size, p_scope)
$$;

-- The slot that a cap has for one value of its tag, or a NULL if it sets that value no limit.
CREATE FUNCTION quota.cap_slot(
    p_account quota.account, p_running quota.running, p_cap quota.cap, p_value text
) RETURNS quota.slot
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_size bigint := coalesce((p_cap.sizes ->> p_value)::bigint, p_cap.size);
    v_own quota.caps;
    v_slot quota.slot;
BEGIN
    IF p_cap.kind = 'own_cap' THEN
        v_own := quota.own_cap(p_account.account, p_running.resource, p_cap.tag, p_cap.per, p_value);
        v_size := v_own.size;
    END IF;
    IF v_size IS NULL THEN
        RETURN NULL;
    END IF;
    v_slot := quota.running_slot(
        p_account, p_running, p_cap.kind, p_cap.per, v_size, quota.scope(p_cap.kind, p_cap.tag, p_value));
    v_slot.tag := p_cap.tag;
    v_slot.value := p_value;
    v_slot.cap := v_own.id;
    RETURN v_slot;
END $$;

-- The grants that count at p_now, spent ones included.
CREATE FUNCTION quota.grants_in_force(p_account text, p_resource text, p_rolls_over boolean, p_now timestamptz)
RETURNS SETOF quota.counters
LANGUAGE sql STABLE AS $$
    SELECT * FROM quota.counters
     WHERE account = p_account AND resource = p_resource AND member = '' AND ends_at > p_now AND kind = 'grant'
       AND revoked < size AND (p_rolls_over OR is_rollover IS NULL)
$$;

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

-- The grants in the order of spending, on either side of the allowance. They are loaded until they have room
-- for p_units, and the rest are folded.
CREATE FUNCTION quota.grant_slots(
    p_account text, p_resource text, p_rolls_over boolean, p_units bigint, p_now timestamptz,
    OUT before_allowance quota.slot[], OUT after_allowance quota.slot[], OUT are_folded boolean
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_least_loaded CONSTANT integer := 16;
    v_grant quota.counters;
    v_slot quota.slot;
    v_loaded bigint[] := '{}';
BEGIN
    FOR v_grant IN
        SELECT * FROM quota.grants_in_force(p_account, p_resource, p_rolls_over, p_now)
         ORDER BY used + revoked >= size, quota.priority(priority), ends_at, id
    LOOP
        are_folded := v_grant.used + v_grant.revoked >= v_grant.size
            OR p_units <= 0 AND cardinality(v_loaded) >= c_least_loaded;
        EXIT WHEN are_folded;
        v_slot := quota.as_slot(v_grant, v_grant.size);
        v_loaded := v_loaded || v_grant.id;
        p_units := p_units - quota.room(v_slot);
        IF quota.priority(v_grant.priority) < quota.priority(NULL) THEN
            before_allowance := before_allowance || v_slot;
        ELSE
            after_allowance := after_allowance || v_slot;
        END IF;
    END LOOP;
    IF are_folded THEN
        after_allowance := after_allowance
            || quota.folded_grants(p_account, p_resource, p_rolls_over, v_loaded, '{}', p_now);
    END IF;
END $$;

CREATE FUNCTION quota.read_budget(p_account quota.account, p_resource text) RETURNS quota.budget
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_resource quota.resource_terms;
    v_budget quota.budget;
BEGIN
    SELECT * INTO v_resource FROM quota.resource_terms WHERE version = p_account.policy_version AND name = p_resource;
    v_budget.resource := v_resource;
    v_budget.terms := quota.terms_of(p_account, p_resource);
    v_budget.caps := coalesce((v_budget.terms).caps, '{}');
    IF p_account.own_caps IS NOT NULL THEN
        v_budget.caps := v_budget.caps || ARRAY(
            SELECT jsonb_populate_record(NULL::quota.cap, cap || '{"kind": "own_cap"}')
              FROM jsonb_array_elements(p_account.own_caps) cap WHERE cap ->> 'resource' = p_resource);
    END IF;
    RETURN v_budget;
END $$;

-- Adds to the loaded slots those that all of a budget's calls share: the payers, in the order of spending, and
-- concurrency.
CREATE FUNCTION quota.load_shared_slots(
    INOUT budget quota.budget, INOUT loaded quota.slot[], p_account quota.account, p_running quota.running,
    p_units bigint
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_terms quota.terms := budget.terms;
    v_grants record;
    v_slots quota.slot[];
    v_after_allowance quota.slot[];
    v_slot quota.slot;
BEGIN
    IF v_terms.bonus_amount IS NOT NULL THEN
        v_slots := v_slots
            || quota.running_slot(p_account, p_running, 'bonus', v_terms.bonus_per, v_terms.bonus_amount);
    END IF;
    IF p_running.has_grants THEN
        v_grants := quota.grant_slots(
            p_account.account, p_running.resource, quota.rolls_over(budget), p_units, p_running.at);
        v_slots := v_slots || v_grants.before_allowance;
        v_after_allowance := v_grants.after_allowance;
        budget.has_folded_grants := v_grants.are_folded;
    END IF;
    IF v_terms.per IS NOT NULL THEN
        v_slots := v_slots || quota.running_slot(p_account, p_running, 'allowance', v_terms.per, v_terms.allowance);
    END IF;
    v_slots := v_slots || v_after_allowance;
    IF v_terms.overage > 0 THEN
        v_slots := v_slots || quota.running_slot(p_account, p_running, 'overage', v_terms.per, v_terms.overage);
    END IF;
    budget.first_payer := cardinality(loaded) + 1;
    budget.last_payer := cardinality(loaded) + coalesce(cardinality(v_slots), 0);
    budget.concurrency := budget.last_payer + 1;

    -- Holds are counted even when unlimited, so that a limit set later knows about them.
    FOREACH v_slot IN ARRAY
        v_slots || quota.running_slot(p_account, p_running, 'concurrency', 'lifetime', v_terms.concurrency)
    LOOP
        v_slot.place := cardinality(loaded) + 1;
        loaded := loaded || v_slot;
    END LOOP;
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

CREATE FUNCTION quota.cap_key(p_resource text, p_cap quota.cap, p_labels jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', p_resource, p_cap.kind, p_cap.per, p_cap.tag, p_labels ->> p_cap.tag)
$$;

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
    v_loaded quota.slot[] := '{}';
    v_keys text[] := p_work.keys;
    v_scope text;
    v_scopes text[];
    v_running quota.running;
    v_shared record;
    v_slots quota.slot[];
    v_slot quota.slot;
    v_cap quota.cap;
    v_key text;
    v_place integer;
BEGIN
    IF quota.has_in_hand(p_work, p_resource, p_labels) THEN
        RETURN p_work;
    ELSIF p_work.budgets IS NOT NULL THEN
        v_loaded := quota.all_slots(p_work);
        FOREACH v_budget IN ARRAY p_work.budgets LOOP
            EXIT WHEN (v_budget.resource).name = p_resource;
        END LOOP;
    END IF;
    IF (v_budget.resource).name IS DISTINCT FROM p_resource THEN
        v_budget := quota.read_budget(p_account, p_resource);
        v_scopes := ARRAY[''];
    END IF;
    FOREACH v_cap IN ARRAY v_budget.caps LOOP
        CONTINUE WHEN array_position(v_keys, quota.cap_key(p_resource, v_cap, p_labels)) IS NOT NULL;
        v_scope := quota.scope(v_cap.kind, v_cap.tag, p_labels ->> v_cap.tag);
        IF array_position(v_scopes, v_scope) IS NULL THEN
            v_scopes := v_scopes || v_scope;
        END IF;
    END LOOP;
    IF v_scopes IS NOT NULL THEN
        v_running := quota.running(p_account.account, p_resource, v_scopes, p_now);
    END IF;

    IF v_budget.concurrency IS NULL THEN
        v_shared := quota.load_shared_slots(v_budget, v_loaded, p_account, v_running, p_units);
        v_budget := v_shared.budget;
        v_loaded := v_shared.loaded;
        p_work.budgets := p_work.budgets || v_budget;
    END IF;
    v_slots := v_loaded[v_budget.first_payer : v_budget.last_payer];
    FOREACH v_cap IN ARRAY v_budget.caps LOOP
        v_key := quota.cap_key(p_resource, v_cap, p_labels);
        v_place := array_position(v_keys, v_key);
        IF v_place IS NULL THEN
            v_slot := quota.cap_slot(p_account, v_running, v_cap, p_labels ->> v_cap.tag);
            CONTINUE WHEN v_slot.kind IS NULL;
            v_place := cardinality(v_loaded) + 1;
            v_slot.place := v_place;
            v_loaded[v_place] := v_slot;
            v_keys[v_place] := v_key;
        END IF;
        v_slots := v_slots || v_loaded[v_place];
    END LOOP;

    p_work.loaded := v_loaded;
    p_work.keys := v_keys;
    p_work.resource := p_resource;
    p_work.labels := p_labels;
    p_work.budget := v_budget;
    p_work.slots := v_slots || v_loaded[v_budget.concurrency];
    RETURN p_work;
END $$;

-- The working set is copied from step to step, so a large one is better posted and begun afresh.
CREATE FUNCTION quota.is_large(p_work quota.work) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(cardinality(p_work.loaded), 0) > 100
$$;
