-- The ledger's tables.
SELECT;
