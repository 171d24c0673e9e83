-- Brings in an account from another system. A call has the account's `fields`, and `openings`: for each resource,
-- what is `used` of it and its `credits`.

-- What has been imported: a resource's figures, or under the resource '' the account's own fields. Never pruned.
CREATE TABLE quota.imports (
    account text,
    resource text,
    figures jsonb NOT NULL,
    PRIMARY KEY (account, resource)
);

-- The plan that the account would be on with the call's new fields.
CREATE FUNCTION quota.plan_after_import(p_account quota.account, p_is_open boolean, p_fields jsonb, p_now timestamptz)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION quota.import_fault(p_resource text, p_column text, p_detail text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('resource', p_resource, 'column', p_column, 'detail', p_detail)
$$;

-- What of the call has not been imported yet, and the `faults` that stand in its way. The caller has checked its
-- names against the policy. It writes nothing, so it is the dry run too.
CREATE FUNCTION quota.weigh_import(
    p_account quota.account, p_is_open boolean, p_call jsonb, p_now timestamptz,
    OUT fields jsonb, OUT openings jsonb, OUT faults jsonb, OUT is_news boolean
)
LANGUAGE plpgsql STABLE AS $$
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

-- What importing would answer now. It takes no lock.
CREATE FUNCTION quota.check_import(p_account text, p_call jsonb) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' SET enable_seqscan = off SET jit = off AS $$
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

CREATE FUNCTION quota.import_answer(p_faults jsonb, p_is_news boolean) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT CASE p_faults WHEN '[]' THEN json_build_object('replayed', NOT p_is_news)
        ELSE json_build_object('refused', 'invalid_request', 'faults', p_faults) END
$$;

-- Imports all of the call or none. The plan and the calendar come first, since they say where usage goes.
-- Retry: safe. Locks: the caller holds the account, here and below.
CREATE FUNCTION quota.import_account(p_account quota.account, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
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

-- Adds the entry's amount, unbilled, to the running allowance and to each cap by account. It is a fact and no
-- debit, so a row's size makes room for it. The thresholds that it passes count as announced.
CREATE FUNCTION quota.open_with_usage(p_account quota.account, p_entry quota.entry) RETURNS void
LANGUAGE plpgsql AS $$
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
