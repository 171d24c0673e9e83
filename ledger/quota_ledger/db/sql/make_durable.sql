-- What is acknowledged must be on disk, whatever the server's default. Lasts for the transaction.
CREATE FUNCTION quota.make_durable() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$$;
