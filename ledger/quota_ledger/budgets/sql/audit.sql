-- Recomputes an account's counters, grants and reservations from its journal, and lists the differences.
-- One statement, so one snapshot: it takes no lock, and calls under way cannot cause a false alarm.
CREATE FUNCTION quota.audit(p_account text) RETURNS json
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET jit = off AS $$
BEGIN
    RETURN (
        WITH journal AS NOT MATERIALIZED (
            SELECT * FROM quota.journal WHERE account = p_account
        ), moved AS (
            SELECT moves[i][1] AS id, sum(moves[i][2]) AS used, sum(moves[i][3]) AS held
              FROM (SELECT moves, generate_subscripts(moves, 1) AS i FROM (SELECT moves FROM journal OFFSET 0) j) m
             GROUP BY 1
        ), granted AS (
            SELECT key, min(resource) AS resource, sum(amount) FILTER (WHERE kind = 'grant') AS size,
                   sum(amount) FILTER (WHERE kind = 'revoke') AS revoked
              FROM journal WHERE kind IN ('grant', 'revoke') GROUP BY key
        ), booked AS (
            SELECT reservation AS id, min(at) AS first_at, min(resource) AS resource,
                   sum(amount) FILTER (WHERE kind IN ('reserve', 'charge')) AS reserved,
                   sum(net) AS charged, sum(uncovered) AS uncovered, bool_and(kind = 'reserve')::integer AS is_held
              FROM journal WHERE reservation IS NOT NULL GROUP BY reservation
        ), pruned AS (
            SELECT coalesce(max(pruned_before), '-infinity') AS before FROM quota.accounts WHERE account = p_account
        ), figures AS (
            SELECT coalesce(c.resource, g.resource) AS resource,
                   concat_ws(' ',
                             coalesce('grant ' || g.key, c.kind || coalesce(' ' || c.grant_id, ' per ' || c.per, '')),
                             'of ' || nullif(c.member, ''), '(counter ' || id || ')') AS subject,
                   ARRAY['used', 'held', 'size', 'revoked'] AS fields,
                   ARRAY[c.used, c.held, CASE WHEN c.kind <> 'grant' THEN 0 ELSE c.size END,
                         c.revoked]::numeric[] AS stored,
                   ARRAY[coalesce(m.used, 0), coalesce(m.held, 0),
                         coalesce(g.size, 0), coalesce(g.revoked, 0)] AS recomputed
              FROM (SELECT * FROM quota.counters WHERE account = p_account) c
              FULL JOIN moved m USING (id) FULL JOIN granted g ON g.key = c.grant_id
            UNION ALL
            SELECT coalesce(r.resource, b.resource), 'reservation ' || id,
                   ARRAY['reserved', 'charged', 'uncovered', 'is_held'],
                   ARRAY[r.reserved, r.committed - r.uncovered - r.refunded, r.uncovered,
                         (r.state = 'held')::integer]::numeric[],
                   ARRAY[b.reserved, b.charged, b.uncovered, b.is_held]
              FROM (SELECT * FROM quota.reservations WHERE account = p_account AND resource IS NOT NULL) r
              FULL JOIN booked b USING (id)
             WHERE coalesce(r.created_at, b.first_at) >= (SELECT before FROM pruned)
        )
        SELECT json_agg(difference) FROM (
            SELECT * FROM (
                SELECT p_account AS account, resource, subject,
                       unnest(fields) AS field, unnest(stored) AS stored, unnest(recomputed) AS journal
                  FROM figures WHERE stored IS DISTINCT FROM recomputed) f
             WHERE stored IS DISTINCT FROM journal
               -- Where a whole row is missing on one side, its zeros are no news.
               AND (stored + journal IS NOT NULL OR coalesce(stored, journal) <> 0 OR field = 'reserved')
             ORDER BY subject, field LIMIT 1000) difference);
END $$;
