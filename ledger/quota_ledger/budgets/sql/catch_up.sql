-- Does to an account what time and new policies have done since it was last seen: expires holds and
-- lapses plans, each dated when it was due, so the outcome is the same whoever gets here first.
-- A long backlog is worked off in steps; the caller sees that from holds_due_at.
-- Locks: the caller holds the account.
CREATE FUNCTION quota.catch_up(p_account quota.accounts, p_policy_version integer, p_now timestamptz)
RETURNS quota.accounts
LANGUAGE plpgsql AS $$
DECLARE
    c_holds_per_step CONSTANT integer := 100;
    v_hold quota.reservations;
    v_cost bigint;
BEGIN
    IF p_account.holds_due_at <= p_now THEN
        FOR v_hold IN
            SELECT * FROM quota.reservations
             WHERE account = p_account.account AND state = 'held'
               AND expires_at BETWEEN p_account.holds_due_at AND p_now
             ORDER BY expires_at, id COLLATE "C" LIMIT c_holds_per_step
        LOOP
            p_account := quota.lapse_plans(p_account, v_hold.expires_at);
            SELECT greatest(v_hold.used_so_far, CASE WHEN commits_on_expiry THEN v_hold.reserved ELSE 0 END)
              INTO v_cost FROM quota.resources WHERE name = v_hold.resource;
            v_hold := quota.close(p_account, v_hold, 'expire', v_cost, '{}', v_hold.expires_at);
            PERFORM quota.emit(v_hold.account, 'reservation.expired', jsonb_build_object(
                'id', v_hold.id, 'resource', v_hold.resource, 'member', v_hold.member, 'reserved', v_hold.reserved,
                'committed', v_hold.committed, 'metadata', coalesce(v_hold.metadata, '{}')), v_hold.expires_at);
        END LOOP;

        SELECT min(expires_at) INTO p_account.holds_due_at FROM quota.reservations
         WHERE account = p_account.account AND state = 'held' AND expires_at >= p_account.holds_due_at;
        UPDATE quota.accounts SET holds_due_at = p_account.holds_due_at WHERE account = p_account.account;
        IF p_account.holds_due_at <= p_now THEN
            RETURN p_account;
        END IF;
    END IF;

    p_account := quota.lapse_plans(p_account, p_now);
    IF p_account.policy_version <> p_policy_version THEN
        p_account := quota.choose_plan(p_account, p_now, 'policy', NULL);
    END IF;
    RETURN p_account;
END $$;
