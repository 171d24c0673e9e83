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

-- Replaces the account's entries from p_from to p_to with checkpoints. Those made since p_merge_from
-- are taken in too, so a day that takes many steps ends up as short as any other.
-- A settled reservation goes with its last entry, so none is left to be mistaken for a later one's.
-- Gives how many of each it removed. Locks: the caller holds the account.
CREATE FUNCTION quota.fold(
    p_account text, p_merge_from timestamptz, p_from timestamptz, p_to timestamptz,
    OUT entries integer, OUT reservations integer
)
LANGUAGE plpgsql AS $$
DECLARE
    v_entries quota.journal[];
    v_members text[];
    v_ids text[];
    v_checkpoint quota.journal;
BEGIN
    -- Grants stay, because the audit checks each grant's size against them.
    SELECT array_agg(j), array_agg(DISTINCT coalesce(member, '')), array_agg(DISTINCT reservation), count(*)
      INTO v_entries, v_members, v_ids, entries FROM quota.journal j
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind NOT IN ('grant', 'revoke');
    DELETE FROM quota.entries
     WHERE account = p_account AND at >= p_from AND at < p_to AND kind NOT IN ('grant', 'revoke');

    DELETE FROM quota.reservations
     WHERE account = p_account AND id = ANY (v_ids) AND state <> 'held' AND coalesce(changed_at, created_at) < p_to;
    GET DIAGNOSTICS reservations = ROW_COUNT;

    FOR v_checkpoint IN
        SELECT * FROM quota.journal
         WHERE account = p_account AND at >= p_merge_from AND at < p_from AND kind = 'checkpoint'
           AND coalesce(member, '') = ANY (v_members)
    LOOP
        v_entries := v_entries || v_checkpoint;
        DELETE FROM quota.entries WHERE account = p_account AND at = v_checkpoint.at AND id = v_checkpoint.id;
    END LOOP;

    PERFORM quota.append(quota.checkpoints(v_entries));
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
