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
