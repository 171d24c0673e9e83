-- Makes the transaction fit to write the ledger, and gives the settings that its calls will follow.
CREATE FUNCTION quota.begin_writing() RETURNS quota.settings
LANGUAGE plpgsql AS $$
BEGIN
    -- Any stricter level would go on reading from a snapshot older than the account's lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = format(
            'the ledger needs a READ COMMITTED transaction, not %s', upper(current_setting('transaction_isolation')));
    END IF;
    PERFORM quota.make_durable();
    RETURN (SELECT s FROM quota.settings s);
END $$;
