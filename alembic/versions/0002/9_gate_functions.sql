-- Written by scripts/freeze_revision.py.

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
