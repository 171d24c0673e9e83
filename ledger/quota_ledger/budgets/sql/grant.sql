-- Gives the account credits of its own, or revokes some of them: `revoked` is the total that may no
-- longer be spent (omitted: all). What is already spent stays spent.
-- Retry: safe; the grant's id is its key. Locks: the caller holds the account.
CREATE FUNCTION quota.grant(p_account quota.accounts, p_call jsonb, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_entry quota.journal := quota.new_entry(p_account.account, (p_call ->> 'op')::quota.entry_kind, p_call, p_now);
    v_ends_at timestamptz := coalesce(p_call ->> 'expires_at', 'infinity');
    v_grant quota.grants;
    v_counter quota.counters;
    v_replayed boolean;
BEGIN
    SELECT * INTO v_grant FROM quota.grants WHERE account = p_account.account AND id = v_entry.key;
    SELECT * INTO v_counter FROM quota.counters WHERE account = p_account.account AND id = v_grant.counter;
    v_replayed := FOUND;

    IF v_entry.kind = 'revoke' THEN
        IF NOT FOUND THEN
            RETURN quota.refusal('unknown_grant', format('The account has no grant %L.', v_entry.key));
        END IF;
        v_entry.resource := v_counter.resource;
        v_entry.amount := least((p_call ->> 'revoked')::bigint, v_counter.size) - v_counter.revoked;
        v_replayed := v_entry.amount = 0;
        UPDATE quota.counters SET revoked = revoked + v_entry.amount
         WHERE account = p_account.account AND id = v_counter.id
        RETURNING * INTO v_counter;
    ELSIF v_grant.fingerprint <> (p_call ->> 'fingerprint')::bigint THEN
        RETURN quota.conflict(v_grant.id);
    ELSIF NOT v_replayed THEN
        IF NOT EXISTS (SELECT FROM quota.resources WHERE name = v_entry.resource AND NOT retired) THEN
            RETURN quota.unknown_resource(v_entry.resource);
        ELSIF v_ends_at <= p_now THEN
            RETURN quota.refusal('invalid_request', 'expires_at: must be in the future');
        END IF;
        v_counter := ROW(
            p_account.account, NULL, v_entry.resource, 'grant', NULL, v_entry.key, '', '-infinity', v_ends_at,
            v_entry.amount, 0, 0, 0, 0);
        v_counter := (quota.open_slots(ARRAY[v_counter]))[1];
        v_grant := ROW(p_account.account, v_entry.key, v_counter.id, p_call ->> 'fingerprint', v_entry.reason, p_now);
        INSERT INTO quota.grants VALUES (v_grant.*);
    END IF;

    IF NOT v_replayed THEN
        PERFORM quota.post(ARRAY[v_entry]);
    END IF;
    RETURN json_build_object('grant', v_grant, 'counter', v_counter, 'now', p_now, 'replayed', v_replayed);
END $$;
