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
