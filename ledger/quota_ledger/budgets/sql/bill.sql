-- Adds units to the entry's bill, under whoever paid them. Pure.
CREATE FUNCTION quota.bill(p_entry quota.journal, p_payer quota.counter_kind, p_units bigint) RETURNS quota.journal
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF p_payer = 'allowance' THEN
        p_entry.from_allowance := coalesce(p_entry.from_allowance, 0) + p_units;
    ELSIF p_payer = 'grant' THEN
        p_entry.from_grants := coalesce(p_entry.from_grants, 0) + p_units;
    ELSIF p_payer = 'overage' THEN
        p_entry.from_overage := coalesce(p_entry.from_overage, 0) + p_units;
    END IF;
    RETURN p_entry;
END $$;
