-- How large each limit is, and how much room it has. Nothing here writes.

-- A plan's terms for a resource, under an account's overrides and with its add-ons. This is the one place
-- that says how large a limit is. A NULL `per` means that there is no budget.
CREATE FUNCTION quota.terms(
    p_version integer, p_plan text, p_resource text, p_overrides jsonb, p_overrides_plan text, p_addons jsonb
) RETURNS quota.terms
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION quota.terms_of(p_account quota.account, p_resource text) RETURNS quota.terms
LANGUAGE sql STABLE AS $$
    SELECT quota.terms(
        p_account.policy_version, p_account.plan, p_resource,
        p_account.overrides, p_account.overrides_plan, p_account.total_addons)
$$;

-- The largest integer that every JSON reader keeps exact.
CREATE FUNCTION quota.max_amount() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT 9007199254740991
$$;

CREATE FUNCTION quota.pays(p_kind quota.counter_kind) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_kind IN ('bonus', 'allowance', 'grant', 'overage')
$$;

-- The lower pays first. The allowance stands where a grant with no priority does, and wins the tie.
CREATE FUNCTION quota.priority(p_priority smallint) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_priority, 50)
$$;

-- Whose usage a counter counts: everyone's (''), a member's, or that of one value of a tag ('team/search').
CREATE FUNCTION quota.scope(p_kind quota.counter_kind, p_tag text, p_value text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN p_tag IS NULL OR p_tag = 'account' AND p_kind = 'cap' THEN ''
        WHEN p_kind = 'member_cap' THEN coalesce(p_value, '')
        ELSE p_tag || '/' || coalesce(p_value, '') END
$$;

-- What caps can count a call by: its tags, with the two that are built in.
CREATE FUNCTION quota.labels(p_member text, p_rate text, p_tags jsonb) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_member IS NULL AND p_rate IS NULL THEN coalesce(p_tags, '{}')
        ELSE coalesce(p_tags, '{}') || jsonb_build_object('member', p_member, 'rate', p_rate) END
$$;

-- The account's own cap for one value of a tag, or else its cap for any value, or a row of NULLs.
CREATE FUNCTION quota.own_cap(p_account text, p_resource text, p_tag text, p_per text, p_value text) RETURNS quota.caps
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_cap quota.caps;
BEGIN
    SELECT * INTO v_cap FROM quota.caps
     WHERE account = p_account AND resource = p_resource AND tag = p_tag AND per = p_per
       AND value = coalesce(p_value, '');
    RETURN CASE WHEN NOT FOUND AND p_value <> '' THEN quota.own_cap(p_account, p_resource, p_tag, p_per, '')
        ELSE v_cap END;
END $$;

-- A counter as it applies to a call, with the size that the account's terms give it now.
CREATE TYPE quota.slot AS (
    place integer,  -- in the working set, once a call has had it in hand
    account text,
    counter bigint,  -- NULL until it is opened
    resource text,
    kind quota.counter_kind,
    per text,
    starts_at timestamptz,  -- NULL, like ends_at, on a window that is not open
    ends_at timestamptz,
    size bigint,
    used bigint,
    held bigint,
    revoked bigint,
    tag text,  -- of a cap: what it counts by, the value that it counts, and its id if it is the account's own
    value text,
    cap text,
    is_folded boolean,  -- stands for all the grants that were not loaded, and is never spent itself
    stored_used bigint,  -- as its row has them, until quota.post
    stored_held bigint,
    is_debited boolean,
    alerted_percent integer,
    alerted_size bigint
);

-- How much more fits in a slot. A downgrade can leave one over its size; an unlimited one ends with bigint.
CREATE FUNCTION quota.room(p_slot quota.slot) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(coalesce(p_slot.size, 9223372036854775807) - p_slot.revoked - p_slot.used - p_slot.held, 0)
$$;

-- The most that the slots could give: what the payers have together, within the tightest cap.
-- NULL if unlimited.
CREATE FUNCTION quota.available(p_slots quota.slot[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE AS $$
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

-- The slot of that kind, or a NULL.
CREATE FUNCTION quota.slot_of(p_slots quota.slot[], p_kind quota.counter_kind) RETURNS quota.slot
LANGUAGE plpgsql IMMUTABLE AS $$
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
