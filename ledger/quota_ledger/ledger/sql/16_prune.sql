-- Removing what is past the retention. Locks: the caller holds the account.

-- One step of removing an account's history from before p_before: about p_limit rows of each table.
-- Retry: safe; call it until `done`.
CREATE FUNCTION quota.prune(
    p_account text, p_before timestamptz, p_limit integer,
    OUT entries integer, OUT reservations integer, OUT done boolean
)
LANGUAGE plpgsql SET timezone = 'UTC' SET enable_seqscan = off SET jit = off AS $$
DECLARE
    c_least_cost CONSTANT integer := 25;  -- of a day, counted in rows, however few it has
    v_policy_zone text := (SELECT timezone FROM quota.settings);
    v_account quota.accounts;
    v_room integer := p_limit;
    v_pruned timestamptz;
    v_next timestamptz;
    v_part record;
    v_to timestamptz;
    v_folded record;
    v_count integer;
BEGIN
    SELECT * INTO STRICT v_account FROM quota.accounts WHERE account = p_account;
    v_pruned := coalesce(v_account.pruned_before, '-infinity');
    entries := 0;
    reservations := 0;

    WHILE v_pruned < p_before AND v_room > 0 LOOP
        SELECT min(at) INTO v_next FROM quota.entries WHERE account = p_account AND at >= v_pruned AND at < p_before;
        IF v_next IS NULL THEN
            v_pruned := p_before;
            EXIT;
        END IF;
        -- No checkpoint spans a moment at which a monthly statement might start.
        SELECT max(starts_at) AS starts_at, min(ends_at) AS ends_at INTO v_part
          FROM (VALUES ('day', 'UTC'), ('day', v_policy_zone), ('day', coalesce(v_account.timezone, 'UTC')),
                       ('billing_month', 'UTC')) calendars (per, zone),
               quota.period(per, zone, v_account.billing_anchor, v_next);
        SELECT at INTO v_to FROM quota.entries WHERE account = p_account AND at >= v_next AND at < v_part.ends_at
         ORDER BY at OFFSET v_room LIMIT 1;
        v_to := least(v_to + interval '1 microsecond', v_part.ends_at, p_before);

        v_folded := quota.fold(p_account, v_part.starts_at, v_next, v_to);
        entries := entries + v_folded.entries;
        reservations := reservations + v_folded.reservations;
        v_room := v_room - greatest(v_folded.entries, c_least_cost);
        v_pruned := v_to;
    END LOOP;
    UPDATE quota.accounts SET pruned_before = v_pruned WHERE account = p_account;
    done := v_pruned >= p_before;

    IF done THEN
        -- Releases of ids that were never reserved, which have no entry to go with.
        DELETE FROM quota.reservations WHERE account = p_account AND id = ANY (ARRAY(
            SELECT id FROM quota.reservations
             WHERE account = p_account AND resource IS NULL AND created_at < p_before LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        reservations := reservations + v_count;
        done := v_count < p_limit;
    END IF;
    IF done THEN
        done := quota.prune_counters(p_account, v_pruned, p_limit) < p_limit;
    END IF;
    IF done THEN
        DELETE FROM quota.keys WHERE account = p_account AND created_at < p_before AND key = ANY (ARRAY(
            SELECT key FROM quota.keys WHERE account = p_account AND created_at < p_before LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        done := v_count < p_limit;
    END IF;
    IF done THEN
        DELETE FROM quota.outbox WHERE account = p_account AND id = ANY (ARRAY(
            SELECT id FROM quota.outbox
             WHERE account = p_account AND occurred_at < p_before
               AND (state = 'done' OR type <> 'stripe.meter_event')
             LIMIT p_limit));
        GET DIAGNOSTICS v_count = ROW_COUNT;
        done := v_count < p_limit;
    END IF;
END $$;

-- Replaces the account's entries from p_from to p_to with checkpoints. Those made since p_merge_from
-- are taken in too, so a day that takes many steps ends up as short as any other.
-- A settled reservation goes with its last entry, so none is left to be mistaken for a later one's.
-- Gives how many of each it removed.
CREATE FUNCTION quota.fold(
    p_account text, p_merge_from timestamptz, p_from timestamptz, p_to timestamptz,
    OUT entries integer, OUT reservations integer
)
LANGUAGE plpgsql AS $$
DECLARE
    -- The audit checks each grant and item against its own entries, so those stay.
    c_kept CONSTANT quota.entry_kind[] := '{grant, revoke, item}';
    v_entries quota.entry[];
    v_members text[];
    v_ids text[];
    v_checkpoint quota.entry;
BEGIN
    SELECT array_agg(ROW(e.*)::quota.entry), array_agg(DISTINCT coalesce(member, '')), array_agg(DISTINCT reservation),
           count(*)
      INTO v_entries, v_members, v_ids, entries FROM quota.entry e
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind <> ALL (c_kept);
    DELETE FROM quota.entries WHERE account = p_account AND at >= p_from AND at < p_to AND kind <> ALL (c_kept);

    DELETE FROM quota.reservations
     WHERE account = p_account AND id = ANY (v_ids) AND state <> 'held' AND coalesce(changed_at, created_at) < p_to;
    GET DIAGNOSTICS reservations = ROW_COUNT;

    FOR v_checkpoint IN
        SELECT * FROM quota.entry
         WHERE account = p_account AND at >= p_merge_from AND at < p_from AND kind = 'checkpoint'
           AND coalesce(member, '') = ANY (v_members)
    LOOP
        v_entries := v_entries || v_checkpoint;
        DELETE FROM quota.entries WHERE account = p_account AND at = v_checkpoint.at AND id = v_checkpoint.id;
    END LOOP;

    PERFORM quota.append(VARIADIC quota.checkpoints(v_entries));
END $$;

-- Entries that have the same sums as p_entries, which are one account's: one for each resource, member and
-- rate, with what was given back apart from what was charged. Each runs from `at` to `last_at`. Pure.
CREATE FUNCTION quota.checkpoints(p_entries quota.entry[]) RETURNS quota.entry[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_huge CONSTANT bigint := 2 ^ 44;  -- an entry with such a figure is summed with no other, lest the sum overflow
BEGIN
    RETURN ARRAY(
        WITH numbered AS (
            SELECT *, dense_rank() OVER (
                       ORDER BY resource, member, rate, least(from_allowance, from_grants, from_overage) < 0,
                                CASE WHEN c_huge < greatest(
                                    abs(net), abs(uncovered), (SELECT max(abs(used) + abs(held)) FROM unnest(moves)))
                                THEN id END) AS line
              FROM unnest(p_entries)
        ), moved AS (
            SELECT line, counter, sum(used)::bigint AS used, sum(held)::bigint AS held
              FROM numbered, unnest(moves) GROUP BY 1, 2
        ), moves AS (
            SELECT line, array_agg(quota.move(counter, used, held) ORDER BY counter) AS moves
              FROM moved WHERE (used, held) <> (0, 0) GROUP BY line
        ), sums AS (
            SELECT line, account, 'checkpoint' AS kind, resource, member, rate, min(at) AS at,
                   to_char(max(last_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS key,
                   abs(sum(net)) AS amount, sum(from_allowance) AS from_allowance, sum(from_grants) AS from_grants,
                   sum(from_overage) AS from_overage, sum(uncovered) AS uncovered,
                   quota.sum_usage(array_agg(usage) FILTER (WHERE usage IS NOT NULL)) AS usage
              FROM numbered GROUP BY line, account, resource, member, rate
        )
        SELECT jsonb_populate_record(NULL::quota.entry, to_jsonb(sums) || jsonb_build_object('moves', moves))
          FROM sums LEFT JOIN moves USING (line)
         WHERE num_nonnulls(moves, usage) > 0
             OR (from_allowance, from_grants, from_overage, uncovered) <> (0, 0, 0, 0));
END $$;

-- Removes up to p_limit counters that ended before any reservation that is left was made, and their moves from
-- the checkpoints. Of the grants, only those from rollover go. Gives how many it removed.
CREATE FUNCTION quota.prune_counters(p_account text, p_pruned_before timestamptz, p_limit integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_ended_by timestamptz := least(
        p_pruned_before - interval '1 day',
        (SELECT min(created_at) FROM quota.reservations
            WHERE account = p_account AND changed_at - created_at > interval '1 day'),
        (SELECT min(created_at) FROM quota.reservations WHERE account = p_account AND state = 'held'));
    v_last bigint := quota.next_counter(p_account) - 1;
    v_ids bigint[];
    v_grants text[];
    v_from timestamptz;
BEGIN
    SELECT array_agg(id), array_agg(grant_id) FILTER (WHERE is_rollover), min(starts_at) - interval '2 days'
      INTO v_ids, v_grants, v_from
      FROM (SELECT * FROM quota.counters
             WHERE account = p_account AND id < v_last AND (kind <> 'grant' OR is_rollover)
               -- A new anchor can move a billing period's end back, to before reservations that it carries.
               AND ends_at < v_ended_by - CASE per WHEN 'billing_month' THEN interval '4 months'
                                                   WHEN 'billing_year' THEN interval '2 years' ELSE '0' END
             ORDER BY id LIMIT p_limit) ended;
    IF v_ids IS NULL THEN
        RETURN 0;
    END IF;

    UPDATE quota.entries e SET moves = kept.moves
      FROM (SELECT at, id, quota.packed(array_agg(move ORDER BY counter) FILTER (WHERE counter <> ALL (v_ids))) AS moves
              FROM quota.entries, unnest(quota.array_literal(moves)::quota.move[]) move
             WHERE account = p_account AND at >= v_from AND at < p_pruned_before AND kind = 'checkpoint'
             GROUP BY at, id HAVING bool_or(counter = ANY (v_ids))) kept
     WHERE e.account = p_account AND e.at = kept.at AND e.id = kept.id;
    DELETE FROM quota.entries
     WHERE account = p_account AND at >= v_from AND at < p_pruned_before AND (
        kind = 'checkpoint' AND num_nonnulls(moves, usage, from_allowance, from_grants, from_overage, uncovered) = 0
        OR kind IN ('grant', 'revoke') AND key = ANY (v_grants));
    DELETE FROM quota.grants WHERE account = p_account AND id = ANY (v_grants);
    DELETE FROM quota.counters WHERE account = p_account AND id = ANY (v_ids);
    RETURN cardinality(v_ids);
END $$;
