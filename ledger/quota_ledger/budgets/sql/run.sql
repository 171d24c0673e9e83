-- One account's calls: see quota.answer.
-- Plans are made once per connection, perhaps while the tables are empty, so they are held to indexes.
CREATE FUNCTION quota.run(p_account text, p_calls jsonb, p_wait_ms integer) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
BEGIN
    IF v_settings.distributed THEN
        PERFORM set_config('plan_cache_mode', 'auto', true);  -- Citus needs the values to find the shard
    END IF;
    RETURN quota.answer(v_settings, p_account, p_calls, p_wait_ms);
END $$;
