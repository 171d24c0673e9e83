-- Takes the account's lock until the transaction ends, or gives up after p_wait_ms. It is the only lock
-- that ledger calls wait for, so they cannot deadlock each other. A 'shared' one is only ever tried.
CREATE FUNCTION quota.lock(p_account text, p_mode text, p_wait_ms integer, p_sharded boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- The seed keeps these keys apart from an application's own locks on the same ids.
    v_key bigint := hashtextextended(p_account, 487196062817);
    v_locked boolean;
    v_callers_timeout text;
BEGIN
    IF p_sharded THEN
        -- Advisory locks are per node. Citus runs this query on the account's, wherever the caller is.
        SELECT quota.lock(p_account, p_mode, p_wait_ms, false) INTO v_locked
          FROM quota.accounts WHERE account = p_account HAVING count(*) >= 0;  -- one row, even for a new account
        RETURN v_locked;
    END IF;

    v_locked := CASE p_mode
        WHEN 'shared' THEN pg_try_advisory_xact_lock_shared(v_key) ELSE pg_try_advisory_xact_lock(v_key) END;
    IF v_locked OR p_wait_ms = 0 THEN
        RETURN v_locked;
    END IF;
    BEGIN
        v_callers_timeout := current_setting('lock_timeout');
        PERFORM set_config('lock_timeout', p_wait_ms::text, true);
        PERFORM pg_advisory_xact_lock(v_key);
        PERFORM set_config('lock_timeout', v_callers_timeout, true);
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;
