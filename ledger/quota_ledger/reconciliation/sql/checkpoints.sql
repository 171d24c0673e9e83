-- Entries that have the same sums as p_entries, which are one account's: one for each resource and member,
-- with what was given back apart from what was charged. Pure.
-- A checkpoint's `at` is the time of its first entry, and its `key` the time of its last, which sorts as text.
CREATE FUNCTION quota.checkpoints(p_entries quota.journal[]) RETURNS quota.journal[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH numbered AS (
            SELECT *, dense_rank() OVER (
                       ORDER BY resource, member, least(from_allowance, from_grants, from_overage) < 0) AS line
              FROM unnest(p_entries)
        ), moved AS (
            SELECT line, moves[i][1] AS counter, sum(moves[i][2])::bigint AS used, sum(moves[i][3])::bigint AS held
              FROM numbered, generate_subscripts(moves, 1) i
             GROUP BY 1, 2
        ), moves AS (
            SELECT line, array_agg(ARRAY[counter, used, held] ORDER BY counter) AS moves
              FROM moved WHERE (used, held) <> (0, 0) GROUP BY line
        ), sums AS (
            SELECT line, account, resource, member, min(at) AS first_at,
                   max(CASE kind WHEN 'checkpoint' THEN key::timestamptz ELSE at END) AS last_at,
                   sum(net) AS net, sum(from_allowance) AS from_allowance, sum(from_grants) AS from_grants,
                   sum(from_overage) AS from_overage, sum(uncovered) AS uncovered
              FROM numbered GROUP BY line, account, resource, member
        )
        SELECT ROW(account, first_at, NULL, 'checkpoint', resource, member, NULL,
                   to_char(last_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), abs(net), net,
                   from_allowance, from_grants, from_overage, uncovered, NULL, NULL, moves)::quota.journal
          FROM sums LEFT JOIN moves USING (line)
         WHERE moves IS NOT NULL OR (from_allowance, from_grants, from_overage, uncovered) <> (0, 0, 0, 0));
END $$;
