-- Stores one process's rows of quota.refusals, each with its whole count so far, and adds their growth to the totals.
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
