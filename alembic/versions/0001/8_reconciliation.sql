-- How the latest audit, and the latest of each reconciliation, came out.
CREATE TABLE quota.last_runs (
    name text PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    findings bigint NOT NULL,
    summary text NOT NULL
);

-- The stretch of an account's journal that has been summed into meter events.
CREATE TABLE quota.metered (
    account text PRIMARY KEY,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL
) WITH (fillfactor = 70);

-- Meter events stay in the outbox once they are sent, as the record of what Stripe was told.
CREATE INDEX outbox_by_time ON quota.outbox (account, occurred_at);

-- Sums the account's journal, from where the last call stopped to p_until, into meter events in the
-- outbox. The journal must be final up to p_until. p_meters is [{resource, event_name, report, since}].
-- Retry: safe; the events and the new end commit together. Locks: the account's row of quota.metered.
CREATE FUNCTION quota.collect_usage(p_account text, p_until timestamptz, p_meters jsonb) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    v_account quota.accounts;
    v_from timestamptz;
    v_meter record;
    v_delta record;
BEGIN
    SELECT * INTO STRICT v_account FROM quota.accounts WHERE account = p_account;
    -- The anchor is where a subscription began. What was used before that is not Stripe's to bill.
    SELECT greatest(least(v_account.billing_anchor, starts_at), v_account.pruned_before) INTO v_from
      FROM quota.period('billing_month', 'UTC', v_account.billing_anchor, p_until);
    IF v_account.stripe_customer IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO quota.metered VALUES (p_account, v_from, v_from) ON CONFLICT DO NOTHING;
    SELECT ends_at INTO v_from FROM quota.metered WHERE account = p_account FOR UPDATE;
    IF v_from >= p_until THEN
        RETURN;
    END IF;

    FOR v_meter IN
        SELECT * FROM jsonb_to_recordset(p_meters) AS (resource text, event_name text, report text, since timestamptz)
    LOOP
        -- No event spans a midnight, which is on a quarter of an hour in every time zone, or the end
        -- of a billing period, which is a whole number of hours from the anchor.
        FOR v_delta IN
            SELECT max(at) AS at, sum(units) AS value
              FROM (SELECT at, CASE v_meter.report WHEN 'usage' THEN net ELSE from_overage END AS units
                      FROM quota.journal
                     WHERE account = p_account AND resource = v_meter.resource
                       AND at >= greatest(v_from, v_meter.since) AND at < p_until) entries
             WHERE units <> 0
             GROUP BY date_bin('15 minutes', at, 'epoch'), date_bin('1 hour', at, v_account.billing_anchor)
            HAVING sum(units) <> 0
             ORDER BY 1
        LOOP
            PERFORM quota.emit(p_account, 'stripe.meter_event', jsonb_build_object(
                'resource', v_meter.resource, 'event_name', v_meter.event_name,
                'customer', v_account.stripe_customer, 'value', v_delta.value), v_delta.at);
        END LOOP;
    END LOOP;
    UPDATE quota.metered SET ends_at = p_until WHERE account = p_account;
END $$;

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

-- One step of removing an account's history from before p_before: about p_limit rows of each table.
-- Retry: safe; call it until `done`. Locks: the caller holds the account.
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
