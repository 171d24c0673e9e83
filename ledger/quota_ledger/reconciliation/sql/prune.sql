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
