CREATE TYPE quota.message_state AS ENUM ('waiting', 'done', 'failed', 'dismissed');

-- Messages for other systems, written in the transaction that caused them.
CREATE TABLE quota.outbox (
    account text,
    id uuid,
    type text NOT NULL,
    data jsonb NOT NULL,
    occurred_at timestamptz NOT NULL,
    -- The retry loop's columns, which quota.webhook_events has too.
    state quota.message_state NOT NULL DEFAULT 'waiting',
    attempts integer NOT NULL DEFAULT 0,  -- counted before each starts, so 0 means never sent
    due_at timestamptz NOT NULL DEFAULT now(),  -- the next attempt, or a lease's end; never by the test clock
    reason text,  -- why the last attempt failed
    first_tried_at timestamptz,
    finished_at timestamptz,
    PRIMARY KEY (account, id)
);
CREATE INDEX outbox_open ON quota.outbox (state, type, due_at) WHERE state IN ('waiting', 'failed');

-- Queues an event. It is sent only if the calling transaction commits.
CREATE FUNCTION quota.emit(p_account text, p_type text, p_data jsonb, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := gen_random_uuid();
    v_data jsonb := p_data || jsonb_build_object('account', p_account);
BEGIN
    INSERT INTO quota.outbox (account, id, type, data, occurred_at) VALUES (p_account, v_id, p_type, v_data, p_at);
END $$;
