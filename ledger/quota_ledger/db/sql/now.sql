-- The ledger's time: the database's clock, unless the test clock holds it still.
CREATE FUNCTION quota.now() RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    v_frozen_at timestamptz := (SELECT frozen_at FROM quota.settings);
BEGIN
    RETURN coalesce(v_frozen_at, clock_timestamp());
END $$;
