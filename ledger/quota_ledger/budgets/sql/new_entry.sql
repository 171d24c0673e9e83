-- The entry that a call will post, with no moves yet. Pure.
CREATE FUNCTION quota.new_entry(p_account text, p_kind quota.entry_kind, p_call jsonb, p_at timestamptz)
RETURNS quota.journal
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_entry quota.journal;
BEGIN
    v_entry.account := p_account;
    v_entry.kind := p_kind;
    v_entry.at := p_at;
    v_entry.resource := p_call ->> 'resource';
    v_entry.member := p_call ->> 'member';
    v_entry.amount := p_call ->> 'amount';
    v_entry.reservation := p_call ->> 'id';
    v_entry.key := p_call ->> 'key';
    v_entry.reason := p_call ->> 'reason';
    v_entry.api_key := p_call ->> 'api_key';
    v_entry.moves := '{}';
    RETURN v_entry;
END $$;
