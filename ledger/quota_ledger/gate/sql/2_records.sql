-- Stores one process's rows of quota.refusals, each with its grounds and its whole count so far, and adds their
-- growth to the totals.
-- Retry: safe; a row that has not grown changes nothing.
-- Locks: the writer's own, so that a repeat measures growth from the write that it overlaps.
CREATE FUNCTION quota.save_refusals(p_writer uuid, p_rows jsonb) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.refusals ' || p_writer, 0));
    WITH saved AS (
        INSERT INTO quota.refusals AS stored SELECT * FROM jsonb_populate_recordset(NULL::quota.refusals, p_rows)
            ON CONFLICT (at, id) DO UPDATE SET count = excluded.count, last_at = excluded.last_at
         WHERE stored.count < excluded.count
        RETURNING at, id, count, dry_run, code, rule, plan
    ), grounds AS (
        INSERT INTO quota.refusal_grounds
        SELECT given.* FROM jsonb_populate_recordset(NULL::quota.refusal_grounds, p_rows) AS given
         WHERE (at, id) IN (SELECT at, id FROM saved)
            ON CONFLICT (at, id) DO UPDATE SET lifts_at = excluded.lifts_at
    )
    INSERT INTO quota.refusal_totals AS total (minutes, at, dry_run, code, rule, plan, count)
    SELECT minutes, date_bin(minutes * interval '1 minute', at, 'epoch'), dry_run, code, rule, plan,
           sum(count - coalesce(earlier, 0))
      FROM saved  -- one statement does not see its own writes
      LEFT JOIN LATERAL (
          SELECT count AS earlier FROM quota.refusals WHERE at = saved.at AND id = saved.id LIMIT 1
      ) AS stored ON true
     CROSS JOIN (VALUES (5), (60)) AS spans (minutes)
     GROUP BY 1, 2, 3, 4, 5, 6
     ORDER BY 1, 2, 3, 4, 5, 6  -- writers lock in one order
        ON CONFLICT (minutes, at, dry_run, code, rule, plan) DO UPDATE SET count = total.count + excluded.count;
END $$;

-- Deletes a bounded number of refusals that are too old or too many, and says how many. NULL is the usual most.
-- Locks: waits for no row of the log.
CREATE FUNCTION quota.prune_refusals(p_retention interval, p_max_rows integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_usual_max_rows CONSTANT integer := 2000000;
    c_rows_per_step CONSTANT integer := 50000;
    v_before timestamptz := quota.now() - p_retention;
    v_oldest_with_room timestamptz;
    v_pruned integer;
BEGIN
    DELETE FROM quota.refusal_totals WHERE minutes IN (5, 60) AND at < v_before - interval '1 hour';

    SELECT at INTO v_oldest_with_room FROM quota.refusals
     ORDER BY at DESC OFFSET coalesce(p_max_rows, c_usual_max_rows) - 1 LIMIT 1;
    DELETE FROM quota.refusals WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM quota.refusals WHERE at < greatest(v_before, v_oldest_with_room)
         ORDER BY at LIMIT c_rows_per_step FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS v_pruned = ROW_COUNT;
    RETURN v_pruned;
END $$;

-- Adds one process's counts, as rows of the two tables.
-- Retry: safe; a batch that is not the writer's next changes nothing.
-- Locks: one for the whole tally, which prune_traffic takes too.
CREATE FUNCTION quota.add_traffic(p_writer uuid, p_batch bigint, p_plans jsonb, p_addresses jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('quota.traffic', 0));
    INSERT INTO quota.traffic_writers AS last VALUES (p_writer, p_batch, now())
        ON CONFLICT (writer) DO UPDATE SET batch = p_batch, written_at = now() WHERE last.batch < p_batch;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    INSERT INTO quota.traffic AS total SELECT * FROM jsonb_populate_recordset(NULL::quota.traffic, p_plans)
        ON CONFLICT (at, plan) DO UPDATE
       SET requests = total.requests + excluded.requests, refused = total.refused + excluded.refused;
    INSERT INTO quota.traffic_addresses AS total
    SELECT * FROM jsonb_populate_recordset(NULL::quota.traffic_addresses, p_addresses)
        ON CONFLICT (at, address) DO UPDATE
       SET requests = total.requests + excluded.requests, refused = total.refused + excluded.refused;
END $$;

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

-- One step of pruning all that the gate records. Says how many refusals went; call it until that is none.
CREATE FUNCTION quota.prune_gate_records(p_keep interval) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_refusals integer := quota.prune_refusals(p_keep, NULL);
BEGIN
    PERFORM quota.prune_traffic(p_keep);  -- last, since the tally's writers wait for its lock
    RETURN v_refusals;
END $$;
