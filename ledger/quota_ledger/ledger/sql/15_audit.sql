-- Recomputes an account's counters, grants, items and reservations from its journal, and lists the differences.
-- One statement, so one snapshot: it takes no lock, and calls under way cannot cause a false alarm.
CREATE FUNCTION quota.audit(p_account text) RETURNS json
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET jit = off AS $$
BEGIN
    RETURN (
        WITH journal AS NOT MATERIALIZED (
            SELECT * FROM quota.entry WHERE account = p_account
        ), counters AS (
            SELECT * FROM quota.counters WHERE account = p_account
        ), moves AS (
            SELECT reservation, resource, (move).counter, sum((move).used) AS used, sum((move).held) AS held
              FROM (SELECT reservation, resource, unnest(moves) AS move FROM journal) m GROUP BY 1, 2, 3
        ), moved AS (
            SELECT counter AS id, sum(used) AS used, sum(held) AS held FROM moves GROUP BY 1
        ), granted AS (
            SELECT key, min(resource) AS resource, sum(amount) FILTER (WHERE kind = 'grant') AS size,
                   sum(amount) FILTER (WHERE kind = 'revoke') AS revoked
              FROM journal WHERE kind IN ('grant', 'revoke') GROUP BY key
        ), stocked AS (
            SELECT resource, key AS id, sum(amount) AS amount FROM journal WHERE kind = 'item' GROUP BY 1, 2
        ), booked AS (
            SELECT reservation AS id, resource, min(at) AS first_at,
                   sum(amount) FILTER (WHERE kind IN ('reserve', 'charge')) AS reserved,
                   sum(net) AS charged, sum(uncovered) AS uncovered, bool_and(kind = 'reserve')::integer AS is_held
              FROM journal WHERE reservation IS NOT NULL GROUP BY 1, 2
        ), lines AS (
            SELECT id, created_at, state, resource, reserved, quota.charged(ROW(r.*)::quota.reservations) AS charged,
                   uncovered, parts
              FROM quota.reservations r WHERE account = p_account AND resource IS NOT NULL
            UNION ALL
            SELECT id, created_at, state, (line).resource, (line).reserved, quota.charged(line), (line).uncovered,
                (line).parts
              FROM (SELECT id, created_at, state, unnest(also) AS line FROM quota.reservations
                  WHERE account = p_account) r
        ), pruned AS (
            SELECT coalesce(max(pruned_before), '-infinity') AS before FROM quota.accounts WHERE account = p_account
        ), line_figures AS (
            SELECT id, resource, l.parts, CASE l.state WHEN 'held' THEN l.reserved ELSE l.charged END AS covered,
                   ARRAY[l.reserved, l.charged, l.uncovered, (l.state = 'held')::integer]::numeric[] AS stored,
                   ARRAY[b.reserved, b.charged, b.uncovered, b.is_held] AS recomputed
              FROM lines l FULL JOIN booked b USING (id, resource)
             WHERE coalesce(l.created_at, b.first_at) >= (SELECT before FROM pruned)
        ), carried AS (
            -- Each counter's share of a line: by the line's parts, and by its entries' moves.
            SELECT id, resource, counter, sum(in_parts) AS in_parts, sum(in_moves) AS in_moves FROM (
                SELECT id, resource, (part).counter, (part).end_unit - (part).first_unit AS in_parts, 0 AS in_moves
                  FROM (SELECT id, resource, unnest(quota.parts(parts)) AS part FROM line_figures) p
                UNION ALL
                SELECT reservation, resource, counter, 0, used + held FROM moves WHERE reservation IS NOT NULL) shares
             GROUP BY 1, 2, 3 HAVING sum(in_parts) <> sum(in_moves)
        ), figures AS (
            SELECT coalesce(c.resource, g.resource) AS resource,
                   concat_ws(' ',
                             coalesce('grant ' || g.key, c.kind || coalesce(' ' || c.grant_id, ' per ' || c.per, '')),
                             'of ' || nullif(c.member, ''), '(counter ' || id || ')') AS subject,
                   ARRAY['used', 'held', 'size', 'revoked'] AS fields,
                   ARRAY[c.used, c.held, CASE WHEN c.kind <> 'grant' THEN 0 ELSE c.size END,
                         c.revoked]::numeric[] AS stored,
                   ARRAY[coalesce(m.used, 0), coalesce(m.held, 0), coalesce(g.size, 0),
                       coalesce(g.revoked, 0)] AS recomputed
              FROM counters c FULL JOIN moved m USING (id) FULL JOIN granted g ON g.key = c.grant_id
            UNION ALL
            SELECT resource, 'item ' || id, ARRAY['amount'], ARRAY[i.amount]::numeric[], ARRAY[coalesce(s.amount, 0)]
              FROM (SELECT * FROM quota.items WHERE account = p_account) i FULL JOIN stocked s USING (resource, id)
            UNION ALL
            SELECT resource, 'reservation ' || id,
                   ARRAY['reserved', 'charged', 'uncovered', 'is_held'], stored, recomputed
              FROM line_figures
            UNION ALL
            -- Parts are judged only where the line's own figures are right. Two kinds of counter may differ: an
            -- account's cap gives open holds a part as it starts, and an adjustment can leave an allowance too
            -- little to give back. The second query below still pins the allowance's.
            SELECT l.resource, 'reservation ' || l.id,
                   ARRAY['parts on counter ' || counter], ARRAY[in_parts], ARRAY[in_moves]
              FROM carried JOIN line_figures l USING (id, resource) LEFT JOIN counters c ON c.id = counter
             WHERE l.stored = l.recomputed
               AND (c.kind = 'own_cap' AND in_parts > in_moves
                    OR c.kind = 'allowance' AND in_parts < in_moves) IS NOT TRUE
            UNION ALL
            SELECT l.resource, 'reservation ' || l.id, ARRAY['parts'], ARRAY[(
                       SELECT coalesce(sum(end_unit - first_unit), 0) FROM unnest(quota.parts(l.parts))
                        WHERE counter IN (SELECT id FROM counters WHERE quota.pays(kind)))], ARRAY[covered]::numeric[]
              FROM line_figures l
             WHERE l.stored = l.recomputed AND (id, resource) IN (
                    SELECT s.id, s.resource FROM carried s JOIN counters c ON c.id = s.counter
                     WHERE c.kind = 'allowance' AND in_parts < in_moves)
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
