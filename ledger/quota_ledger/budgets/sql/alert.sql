-- Announces each threshold that an allowance has reached, once in its period.
CREATE FUNCTION quota.alert(p_allowance quota.counters, p_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_percent integer;
BEGIN
    FOREACH v_percent IN ARRAY (SELECT alerts FROM quota.resources WHERE name = p_allowance.resource) LOOP
        CONTINUE WHEN v_percent <= p_allowance.alerted_percent OR p_allowance.used * 100 / p_allowance.size < v_percent;
        UPDATE quota.counters SET alerted_percent = v_percent
         WHERE account = p_allowance.account AND id = p_allowance.id;
        PERFORM quota.emit(p_allowance.account, 'budget.threshold', jsonb_build_object(
            'resource', p_allowance.resource, 'threshold', v_percent, 'used', p_allowance.used,
            'limit', p_allowance.size, 'per', p_allowance.per,
            'resets_at', nullif(p_allowance.ends_at, 'infinity')), p_at);
    END LOOP;
END $$;
