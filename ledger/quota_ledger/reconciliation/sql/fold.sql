-- Replaces the account's entries from p_from to p_to with checkpoints that have the same sums: one for
-- each resource and member, with what was given back apart from what was charged. Checkpoints made since
-- p_merge_from are taken in too, so a day that takes many steps ends up as short as any other.
-- A checkpoint's `at` is the time of its first entry, and its `key` the time of its last, which sorts as text.
-- A settled reservation goes with its last entry, so none is left to be mistaken for a later one's.
-- Gives how many of each it removed. Locks: the caller holds the account.
CREATE FUNCTION quota.fold(
    p_account text, p_merge_from timestamptz, p_from timestamptz, p_to timestamptz,
    OUT entries integer, OUT reservations integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_entries quota.entries[];
    v_earlier quota.entries[];
    v_members text[];
    v_ids text[];
    v_sum record;
BEGIN
    -- Grants stay, because the audit checks each grant's size against them.
    WITH removed AS (
        DELETE FROM quota.entries e
         WHERE account = p_account AND at >= p_from AND at < p_to AND kind NOT IN ('grant', 'revoke')
        RETURNING e AS entry, member, reservation)
    SELECT array_agg(entry), array_agg(DISTINCT coalesce(member, '')), array_agg(DISTINCT reservation), count(*)
      INTO v_entries, v_members, v_ids, entries FROM removed;

    DELETE FROM quota.reservations
     WHERE account = p_account AND id = ANY (v_ids) AND state <> 'held' AND coalesce(changed_at, created_at) < p_to;
    GET DIAGNOSTICS reservations = ROW_COUNT;

    WITH removed AS (
        DELETE FROM quota.entries e
         WHERE account = p_account AND at >= p_merge_from AND at < p_from AND kind = 'checkpoint'
           AND coalesce(member, '') = ANY (v_members)
        RETURNING e AS entry)
    SELECT array_agg(entry) INTO v_earlier FROM removed;

    FOR v_sum IN
        WITH numbered AS (
            SELECT *, dense_rank() OVER (
                       ORDER BY resource, member, least(from_allowance, from_grants, from_overage, 0) < 0) AS line
              FROM unnest(v_entries || v_earlier)
        ), moved AS (
            SELECT line, move[i][1] AS counter, sum(move[i][2])::bigint AS used, sum(move[i][3])::bigint AS held
              FROM numbered, CAST(moves AS bigint[]) move, generate_subscripts(move, 1) i
             GROUP BY 1, 2
        ), moves AS (
            SELECT line, array_agg(ARRAY[counter, used, held] ORDER BY counter) AS moves
              FROM moved WHERE (used, held) <> (0, 0) GROUP BY line
        ), sums AS (
            SELECT line, resource, member, min(at) AS first_at,
                   max(CASE kind WHEN 'checkpoint' THEN key::timestamptz ELSE at END) AS last_at,
                   nullif(sum(from_allowance), 0)::bigint AS from_allowance,
                   nullif(sum(from_grants), 0)::bigint AS from_grants,
                   nullif(sum(from_overage), 0)::bigint AS from_overage,
                   nullif(sum(uncovered), 0)::bigint AS uncovered
              FROM numbered GROUP BY line, resource, member
        )
        SELECT sums.*, coalesce(moves, '{}')::text AS moves,
               to_char(last_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS key,
               abs(coalesce(from_allowance, 0) + coalesce(from_grants, 0) + coalesce(from_overage, 0)) AS amount
          FROM sums LEFT JOIN moves USING (line)
         WHERE num_nonnulls(moves, from_allowance, from_grants, from_overage, uncovered) > 0
    LOOP
        INSERT INTO quota.entries (
            at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
            member, key, moves)
        VALUES (
            v_sum.first_at, v_sum.amount, v_sum.from_allowance, v_sum.from_grants, v_sum.from_overage, v_sum.uncovered,
            'checkpoint', p_account, v_sum.resource, v_sum.member, v_sum.key, v_sum.moves);
    END LOOP;
END $$;
