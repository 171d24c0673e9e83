-- What is acknowledged must be on disk, whatever the server's default. Lasts for the transaction.
CREATE FUNCTION quota.make_durable() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$$;

-- The ledger's time: the database's clock, unless the test clock holds it still.
CREATE FUNCTION quota.now() RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    v_frozen_at timestamptz := (SELECT frozen_at FROM quota.settings);
BEGIN
    RETURN coalesce(v_frozen_at, clock_timestamp());
END $$;
