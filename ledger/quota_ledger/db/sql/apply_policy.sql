-- Makes a compiled policy the one in force, and returns its version.
-- Retry: safe; the text that is already in force makes no new version.
-- Locks: the settings row, which ledger calls only read.
CREATE FUNCTION quota.apply_policy(p_policy jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_version integer;
    v_now timestamptz := quota.now();
BEGIN
    PERFORM quota.make_durable();
    SELECT policy_version INTO v_version FROM quota.settings FOR UPDATE;
    IF EXISTS (SELECT FROM quota.policies WHERE version = v_version AND source = p_policy ->> 'source') THEN
        RETURN v_version;
    END IF;

    -- Raises if this server does not know the zone, which would otherwise fail every call.
    PERFORM quota.period('day', p_policy ->> 'timezone', v_now, v_now);

    v_version := v_version + 1;
    INSERT INTO quota.policies VALUES (v_version, p_policy ->> 'source', v_now);
    UPDATE quota.settings
       SET policy_version = v_version,
           default_plan = p_policy ->> 'default_plan',
           timezone = p_policy ->> 'timezone';

    UPDATE quota.resources SET retired = true;
    INSERT INTO quota.resources
    SELECT * FROM jsonb_populate_recordset(NULL::quota.resources, p_policy -> 'resources')
    ON CONFLICT (name) DO UPDATE
    SET max_amount = excluded.max_amount, hold_seconds = excluded.hold_seconds,
        commits_on_expiry = excluded.commits_on_expiry, alerts = excluded.alerts, retired = false;

    UPDATE quota.plans SET retired = true;
    INSERT INTO quota.plans
    SELECT * FROM jsonb_populate_recordset(NULL::quota.plans, p_policy -> 'plans')
    ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, retired = false;

    DELETE FROM quota.budgets WHERE plan IN (SELECT name FROM quota.plans WHERE NOT retired);
    INSERT INTO quota.budgets SELECT * FROM jsonb_populate_recordset(NULL::quota.budgets, p_policy -> 'budgets');
    RETURN v_version;
END $$;
