-- Written by scripts/freeze_revision.py.

CREATE OR REPLACE FUNCTION quota.save_refusals(p_writer uuid, p_rows jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION quota.prune_refusals(p_retention interval, p_max_rows integer) RETURNS integer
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

CREATE OR REPLACE FUNCTION quota.prune_gate_records(p_keep interval) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_refusals integer := quota.prune_refusals(p_keep, NULL);
BEGIN
    PERFORM quota.prune_traffic(p_keep);  -- last, since the tally's writers wait for its lock
    RETURN v_refusals;
END $$;

CREATE OR REPLACE FUNCTION quota.drop_if_erased() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    v_hash bytea := quota.hash_of(NEW.account);
BEGIN
    PERFORM pg_advisory_xact_lock_shared(quota.tombstones_lock());
    IF EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_hash) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;
