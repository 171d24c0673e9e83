-- Makes the transaction's commit wait until all that it wrote or saw is on disk, and on the synchronous
-- standby if there is one, whatever the server's default.
CREATE FUNCTION quota.make_durable() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') = 'on' AND current_setting('synchronous_standby_names') = ''
        OR quota.force_commit_to_wait()
$$;

-- A commit that wrote nothing waits for nothing, yet a repeat may answer for a call that only the primary
-- has. So this writes an empty record to the WAL, which comes after that call's and touches no table.
CREATE FUNCTION quota.force_commit_to_wait() RETURNS boolean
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

-- A pooler may still lead here after a switchover, when the new primary has moved on.
CREATE FUNCTION quota.may_be_former_primary() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT current_setting('default_transaction_read_only') = 'on'
$$;

-- The ledger's time: the database's clock, unless the test clock holds it still.
CREATE FUNCTION quota.now() RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    v_frozen_at timestamptz := (SELECT frozen_at FROM quota.settings);
BEGIN
    RETURN coalesce(v_frozen_at, clock_timestamp());
END $$;
