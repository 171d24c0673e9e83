-- Runs several accounts' calls, given as [[account, calls], ...], in one transaction and so one flush to disk.
-- It waits for no lock: a busy account's answer is null. Under Citus the accounts live on different
-- nodes, and the whole answer is NULL, which tells the client to send each by itself.
CREATE FUNCTION quota.run_batch(p_batch jsonb) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
    v_answers json[] := '{}';
BEGIN
    IF v_settings.distributed THEN
        RETURN NULL;
    END IF;
    FOR i IN 0 .. jsonb_array_length(p_batch) - 1 LOOP
        v_answers := v_answers || quota.answer(v_settings, p_batch -> i ->> 0, p_batch -> i -> 1, 0);
    END LOOP;
    RETURN to_json(v_answers);
END $$;
