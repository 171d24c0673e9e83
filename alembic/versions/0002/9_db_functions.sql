-- Written by scripts/freeze_revision.py.

CREATE OR REPLACE FUNCTION quota.make_durable() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') = 'on' AND current_setting('synchronous_standby_names') = ''
        OR quota.force_commit_to_wait()
$$;

CREATE OR REPLACE FUNCTION quota.force_commit_to_wait() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction;
    END IF;
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN pg_logical_emit_message(true, 'quota-ledger', ''::text) IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION quota.may_be_former_primary() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT current_setting('default_transaction_read_only') = 'on'
$$;

CREATE OR REPLACE FUNCTION quota.store_policy(p_policy jsonb, p_force boolean) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_version integer;
    v_now timestamptz := quota.now();
    v_tags text[] := ARRAY(SELECT jsonb_array_elements_text(p_policy -> 'tags'));
    v_fault text;
BEGIN
    PERFORM quota.make_durable();
    SELECT policy_version INTO v_version FROM quota.settings FOR UPDATE;
    IF EXISTS (SELECT FROM quota.policies WHERE version = v_version AND source = p_policy ->> 'source') THEN
        RETURN json_build_object('version', v_version);
    END IF;
    v_fault := quota.policy_fault(p_policy, p_force);
    IF v_fault IS NOT NULL THEN
        RETURN json_build_object('fault', v_fault);
    END IF;
    -- Raises if this server does not know the zone, which would otherwise fail every call.
    PERFORM quota.period('day', p_policy ->> 'timezone', v_now, v_now);

    v_version := v_version + 1;
    INSERT INTO quota.policies (version, source, applied_at, default_plan, timezone, tags)
    VALUES (v_version, p_policy ->> 'source', v_now, p_policy ->> 'default_plan', p_policy ->> 'timezone',
            v_tags);
    UPDATE quota.settings
       SET policy_version = v_version, default_plan = p_policy ->> 'default_plan', timezone = p_policy ->> 'timezone',
           oldest_served_revision = greatest(oldest_served_revision, p_policy ->> 'oldest_served_revision');

    UPDATE quota.resources SET retired = true;
    INSERT INTO quota.resources
           (name, max_amount, hold_seconds, commits_on_expiry, alerts, retired, stock, low, has_rates)
    SELECT name, max_amount, hold_seconds, commits_on_expiry, alerts, false, stock IS TRUE, low, has_rates IS TRUE
      FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources')
    ON CONFLICT (name) DO UPDATE
    SET max_amount = excluded.max_amount, hold_seconds = excluded.hold_seconds, alerts = excluded.alerts,
        commits_on_expiry = excluded.commits_on_expiry, stock = excluded.stock, low = excluded.low,
        has_rates = excluded.has_rates, retired = false;
    INSERT INTO quota.resource_terms SELECT *, v_version FROM quota.resources;

    UPDATE quota.plans SET retired = true;
    INSERT INTO quota.plans (name, rank, retired, features)
    SELECT name, rank, false, coalesce(features, '{}')
      FROM jsonb_populate_recordset(NULL::quota.plans, p_policy -> 'plans')
    ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, features = excluded.features, retired = false;

    INSERT INTO quota.terms
    SELECT t.* FROM jsonb_array_elements(p_policy -> 'budgets') budget, jsonb_populate_record(
        NULL::quota.terms,
        budget || jsonb_build_object('version', v_version, 'caps', quota.caps_from(budget -> 'caps'))) t;
    INSERT INTO quota.terms
    SELECT t.* FROM quota.terms dropped,
           jsonb_populate_record(ROW(dropped.*)::quota.terms, jsonb_build_object('version', v_version)) t
     WHERE dropped.version = v_version - 1 AND dropped.plan IN (SELECT name FROM quota.plans WHERE retired);

    INSERT INTO quota.addons (version, name, adds, features, retired)
    SELECT v_version, name, adds, features, false
      FROM jsonb_populate_recordset(NULL::quota.addons, p_policy -> 'addons');
    INSERT INTO quota.addons (version, name, adds, features, retired)
    SELECT v_version, name, adds, features, true FROM quota.addons WHERE version = v_version - 1
    ON CONFLICT DO NOTHING;

    PERFORM quota.store_rates(p_policy -> 'rates', v_version);
    RETURN json_build_object('version', v_version);
END $$;

CREATE OR REPLACE FUNCTION quota.policy_fault(p_policy jsonb, p_force boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_name text;
BEGIN
    FOR v_name IN
        SELECT name FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources') wanted
          JOIN quota.resources stored USING (name)
         WHERE stored.stock <> (wanted.stock IS TRUE)
    LOOP
        IF EXISTS (SELECT 1 FROM quota.entries WHERE resource = v_name) THEN  -- Citus needs a column
            RETURN format('resources.%s.stock: cannot change once the resource has entries; use a new name', v_name);
        END IF;
    END LOOP;

    -- Until an account is open, any other price list may take the place of the first, such as the starter's.
    PERFORM FROM quota.accounts LIMIT 1;
    IF NOT p_force AND (p_policy -> 'resources' = '[]' OR FOUND) AND NOT (
        SELECT bool_or(p_policy -> section @> jsonb_build_array(jsonb_build_object('name', name)))
          FROM (SELECT 'resources', name FROM quota.resources WHERE NOT retired
                UNION ALL SELECT 'plans', name FROM quota.plans WHERE NOT retired) in_force (section, name))
    THEN
        RETURN 'policy: would retire every resource and plan that is in force, so that calls are refused. '
            || 'If that is meant, apply it with force.';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION quota.store_rates(p_rates jsonb, p_version integer) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    UPDATE quota.rates stored SET until_version = p_version
     WHERE until_version IS NULL AND NOT EXISTS (
        SELECT FROM jsonb_populate_recordset(NULL::quota.rates, p_rates) wanted
         WHERE (wanted.resource, wanted.name, wanted.prices) = (stored.resource, stored.name, stored.prices)
           AND (wanted.above_tokens, wanted.above_prices)
               IS NOT DISTINCT FROM (stored.above_tokens, stored.above_prices));
    INSERT INTO quota.rates (resource, name, since_version, prices, above_tokens, above_prices)
    SELECT resource, name, p_version, prices, above_tokens, above_prices
      FROM jsonb_populate_recordset(NULL::quota.rates, p_rates) wanted
     WHERE NOT EXISTS (
        SELECT FROM quota.rates stored
         WHERE (stored.resource, stored.name) = (wanted.resource, wanted.name) AND stored.until_version IS NULL);
END $$;

CREATE OR REPLACE FUNCTION quota.caps_from(p_caps jsonb) RETURNS quota.cap[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT jsonb_populate_record(NULL::quota.cap, to_jsonb(gathered)) FROM (
            SELECT cap ->> 'kind' AS kind, cap ->> 'per' AS per,
                   coalesce(
                       cap ->> 'tag', CASE cap ->> 'kind' WHEN 'member_cap' THEN 'member' ELSE 'account' END) AS tag,
                   min(cap ->> 'size') FILTER (WHERE NOT cap ? 'value') AS size,
                   jsonb_object_agg(cap ->> 'value', cap -> 'size') FILTER (WHERE cap ? 'value') AS sizes,
                   min(number) AS first_listed
              FROM jsonb_array_elements(p_caps) WITH ORDINALITY listed (cap, number)
             GROUP BY 1, 2, 3) gathered
         ORDER BY first_listed);
END $$;

CREATE OR REPLACE FUNCTION quota.rate(p_resource text, p_name text, p_version integer) RETURNS quota.rates
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_rate quota.rates;
BEGIN
    SELECT * INTO v_rate FROM quota.rates
     WHERE resource = p_resource AND name = p_name AND since_version <= p_version
       AND (until_version IS NULL OR until_version > p_version);
    RETURN v_rate;
END $$;
