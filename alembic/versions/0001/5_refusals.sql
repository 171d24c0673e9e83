-- The refusal log. Most of its rows have no account, so it is never sharded.

CREATE TABLE quota.refusals (
    at timestamptz NOT NULL,  -- of the first refusal that the row stands for
    id uuid NOT NULL,
    last_at timestamptz NOT NULL,
    count bigint NOT NULL CHECK (count > 0),
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    operation text,
    -- Left out, from the last to the first, as a flood grows.
    account text,
    address text,
    member text,
    method text,
    path text COLLATE "C",  -- so that its index serves a search by prefix
    metadata jsonb,
    PRIMARY KEY (at, id)
);
CREATE INDEX refusals_by_account ON quota.refusals (account, at) WHERE account IS NOT NULL;
CREATE INDEX refusals_by_address ON quota.refusals (address, at);
CREATE INDEX refusals_by_code ON quota.refusals (code, at);
CREATE INDEX refusals_by_operation ON quota.refusals (operation, at);
CREATE INDEX refusals_by_path ON quota.refusals (path, at);
CREATE INDEX refusals_by_plan ON quota.refusals (plan, at);
CREATE INDEX refusals_by_rule ON quota.refusals (rule, at);
CREATE INDEX refusals_of_dry_runs ON quota.refusals (at) WHERE dry_run;

-- The same counts by cause, every 5 minutes and again every 60, so that a chart never reads the log itself.
CREATE TABLE quota.refusal_totals (
    at timestamptz NOT NULL,
    count bigint NOT NULL,
    dry_run boolean NOT NULL,
    code text NOT NULL,
    rule text,
    plan text,
    minutes integer NOT NULL,
    UNIQUE NULLS NOT DISTINCT (minutes, at, dry_run, code, rule, plan)
);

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
