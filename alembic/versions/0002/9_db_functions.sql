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
