-- Packs entries into the journal, which gives each its id. Locks: the caller holds the account.
CREATE FUNCTION quota.append(p_entries quota.journal[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal;
    v_uuid uuid;
BEGIN
    FOREACH v_entry IN ARRAY p_entries LOOP
        -- Only the spelling that a uuid is read back in. Any other is another id.
        v_uuid := CASE WHEN v_entry.reservation ~ '^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
            THEN v_entry.reservation END;
        INSERT INTO quota.entries (
            at, amount, from_allowance, from_grants, from_overage, uncovered, kind, account, resource,
            member, reservation, reservation_uuid, key, reason, api_key, moves)
        VALUES (
            v_entry.at, v_entry.amount, nullif(v_entry.from_allowance, 0), nullif(v_entry.from_grants, 0),
            nullif(v_entry.from_overage, 0), nullif(v_entry.uncovered, 0), v_entry.kind, v_entry.account,
            v_entry.resource, v_entry.member, CASE WHEN v_uuid IS NULL THEN v_entry.reservation END, v_uuid,
            v_entry.key, v_entry.reason, v_entry.api_key, quota.pack(v_entry.moves));
    END LOOP;
END $$;
