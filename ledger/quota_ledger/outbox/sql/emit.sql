-- Queues an event. It is sent only if the calling transaction commits.
CREATE FUNCTION quota.emit(p_account text, p_type text, p_data jsonb, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := gen_random_uuid();
    v_data jsonb := p_data || jsonb_build_object('account', p_account);
BEGIN
    INSERT INTO quota.outbox (account, id, type, data, occurred_at) VALUES (p_account, v_id, p_type, v_data, p_at);
END $$;
