-- These come after the functions that they run.

CREATE TRIGGER drop_if_erased BEFORE INSERT ON quota.refusals
    FOR EACH ROW WHEN (NEW.account IS NOT NULL) EXECUTE FUNCTION quota.drop_if_erased();
