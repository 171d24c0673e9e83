-- Batches under Citus. There each statement is planned afresh, which costs more than a call does. So a batch is sent
-- shard by shard, and each part is read and written whole, as on one server.

-- The shard that each account belongs to, whether or not it is open.
CREATE FUNCTION quota.shards_of(p_accounts text[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT get_shard_id_for_distribution_column('quota.accounts', name) FROM unnest(p_accounts) name);
END $$;

-- Without those that quota.lock_all found busy.
CREATE FUNCTION quota.accounts_of(p_batch jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN array_remove(ARRAY(SELECT jsonb_array_elements(p_batch) ->> 'account'), NULL);
END $$;

-- quota.call_batch for accounts that share a shard with p_account, to whose node Citus sends it. If they do not,
-- because the shard has just been split, every one is answered as busy.
CREATE FUNCTION quota.call_shard(p_account text, p_batch jsonb) RETURNS json
LANGUAGE plpgsql
SET timezone = 'UTC' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    v_settings quota.settings := quota.begin_writing();
    v_shards bigint[] := quota.shards_of(p_account || quota.accounts_of(p_batch));
    v_locked jsonb;
BEGIN
    IF v_shards[1] = ALL (v_shards) THEN
        -- On the shard's node, as in quota.lock.
        SELECT quota.lock_all(p_batch) INTO v_locked FROM quota.accounts WHERE account = p_account HAVING count(*) >= 0;
    END IF;
    IF quota.accounts_of(v_locked) = '{}' THEN
        RETURN to_json(array_fill(NULL::json, ARRAY[jsonb_array_length(p_batch)]));
    END IF;
    RETURN to_json(quota.dispatch_all(v_settings, v_locked));
END $$;

-- A row of the view quota.account, or NULL, for each name. For the view itself Citus would read every shard whole.
CREATE FUNCTION quota.read_from_shard(p_names text[]) RETURNS quota.account[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (SELECT jsonb_populate_record(
                           NULL::quota.account,
                           coalesce(to_jsonb(d), '{}') || to_jsonb(a) || jsonb_build_object('seen_at', greatest(
                               d.sealed_at,
                               (SELECT max(at) FROM quota.entries WHERE account = name AND account = ANY (p_names)))))
                  FROM quota.accounts a
                  LEFT JOIN quota.account_details d ON d.account = name AND d.account = ANY (p_names)
                 WHERE a.account = name AND a.account = ANY (p_names))
          FROM unnest(p_names) name);
END $$;
