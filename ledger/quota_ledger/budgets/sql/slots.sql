-- The counters that apply at p_now, each with the size that the plan gives it now: the allowance,
-- grants by expiry, overage, caps, and last of all concurrency. One not yet opened has no id.
-- Spent grants pile up, so they are left out unless asked for.
CREATE FUNCTION quota.slots(
    p_account quota.accounts, p_resource text, p_member text, p_now timestamptz, p_with_spent boolean DEFAULT false
) RETURNS quota.counters[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_running quota.counters[] := ARRAY(
        SELECT c FROM quota.counters c
         WHERE account = p_account.account AND resource = p_resource AND member IN ('', p_member)
           AND ends_at > p_now AND starts_at <= p_now
           AND (kind <> 'grant' OR used + revoked < size OR p_with_spent AND revoked < size)
         ORDER BY ends_at, id);
    v_term quota.term;
    v_member text;
    v_slot quota.counters;
    v_slots quota.counters[] := '{}';
BEGIN
    <<terms>>
    FOREACH v_term IN ARRAY quota.terms(p_account, p_resource) LOOP
        v_member := CASE WHEN v_term.kind = 'member_cap' THEN coalesce(p_member, '') ELSE '' END;
        FOREACH v_slot IN ARRAY v_running LOOP
            CONTINUE WHEN v_slot.kind <> v_term.kind;
            IF v_slot.kind = 'grant' THEN
                v_slots := v_slots || v_slot;
            ELSIF v_slot.per = v_term.per AND v_slot.member = v_member THEN
                v_slot.size := v_term.size;
                v_slots := v_slots || v_slot;
                CONTINUE terms;
            END IF;
        END LOOP;
        IF v_term.kind <> 'grant' THEN
            v_slots := v_slots || quota.new_slot(p_account, p_resource, v_member, v_term, p_now);
        END IF;
    END LOOP;
    IF v_slots[1].kind > 'overage' AND NOT p_with_spent THEN
        -- With no payer the resource is not in the plan, but with a spent one it is exhausted.
        RETURN quota.slots(p_account, p_resource, p_member, p_now, true);
    END IF;
    RETURN v_slots;
END $$;
