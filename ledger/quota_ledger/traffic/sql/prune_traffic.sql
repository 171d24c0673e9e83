-- Deletes what is past its retention, and the quieter addresses of recent hours. Says how many rows went.
-- The running hour keeps more of them, so that a latecomer has time to climb.
-- Locks: as add_traffic.
CREATE FUNCTION quota.prune_traffic(p_retention interval) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c_kept_while_running CONSTANT integer := 2000;
    c_kept CONSTANT integer := 100;
    v_now timestamptz := quota.now();
    v_old bigint;
    v_quiet bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.traffic', 0));
    DELETE FROM quota.traffic_writers WHERE written_at < now() - interval '7 days';

    WITH plans AS (
        DELETE FROM quota.traffic WHERE at < v_now - p_retention - interval '5 minutes' RETURNING 1
    ), addresses AS (
        DELETE FROM quota.traffic_addresses WHERE at < v_now - p_retention - interval '1 hour' RETURNING 1
    )
    SELECT (SELECT count(*) FROM plans) + (SELECT count(*) FROM addresses) INTO v_old;

    DELETE FROM quota.traffic_addresses WHERE ctid = ANY (ARRAY(
        SELECT ctid
          FROM (SELECT ctid, at, row_number() OVER (PARTITION BY at ORDER BY requests DESC, address) AS place
                  FROM quota.traffic_addresses WHERE at > v_now - interval '1 day') ranked
         WHERE place > CASE WHEN at > v_now - interval '1 hour' THEN c_kept_while_running ELSE c_kept END));
    GET DIAGNOSTICS v_quiet = ROW_COUNT;
    RETURN v_old + v_quiet;
END $$;
