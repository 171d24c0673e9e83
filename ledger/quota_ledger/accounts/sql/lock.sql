-- Takes the account's lock until the transaction ends, or gives up after p_wait_ms.
-- It is the only lock that ledger calls wait for, so they cannot deadlock each other.
CREATE FUNCTION quota.lock(p_account text, p_wait_ms integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_callers_timeout text;
BEGIN
    IF pg_try_advisory_xact_lock(quota.lock_key(p_account)) THEN
        RETURN true;
    ELSIF p_wait_ms = 0 THEN
        RETURN false;
    END IF;

    BEGIN
        v_callers_timeout := current_setting('lock_timeout');
        PERFORM set_config('lock_timeout', p_wait_ms::text, true);
        PERFORM pg_advisory_xact_lock(quota.lock_key(p_account));
        PERFORM set_config('lock_timeout', v_callers_timeout, true);
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;
