-- What the gate saw, allowed or not. These are statistics: nothing is decided or billed from them.

CREATE TABLE quota.traffic (
    at timestamptz,  -- the start of five minutes
    plan text,  -- empty if the request was decided before a plan was known
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, plan)
) WITH (fillfactor = 70);

-- Only the busiest of each hour are kept.
CREATE TABLE quota.traffic_addresses (
    at timestamptz,  -- the start of an hour
    address text COLLATE "C",
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, address)
) WITH (fillfactor = 70);

-- The last batch of each process, so that one sent again after a lost reply is not added twice.
CREATE TABLE quota.traffic_writers (
    writer uuid PRIMARY KEY,
    batch bigint NOT NULL,
    written_at timestamptz NOT NULL
);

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
