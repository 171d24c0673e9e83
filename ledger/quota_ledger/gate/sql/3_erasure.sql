-- Keeps an erased account out of the refusal log: its later calls, and the rows that a process still had in memory.
CREATE FUNCTION quota.drop_if_erased() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    v_hash bytea := quota.hash_of(NEW.account);
BEGIN
    PERFORM pg_advisory_xact_lock_shared(quota.tombstones_lock());
    IF EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_hash) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER drop_if_erased BEFORE INSERT ON quota.refusals
    FOR EACH ROW WHEN (NEW.account IS NOT NULL) EXECUTE FUNCTION quota.drop_if_erased();
