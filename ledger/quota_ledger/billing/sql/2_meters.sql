-- Sums the account's journal, from where the last call stopped to p_until, into meter events in the
-- outbox. The journal must be final up to p_until. p_meters is [{resource, event_name, report, since}].
-- Retry: safe; the events and the new end commit together. Locks: the account's row of quota.metered.
CREATE FUNCTION quota.collect_usage(p_account text, p_until timestamptz, p_meters jsonb) RETURNS void
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    c_largest constant numeric := 999999999999999;  -- Stripe takes 15 digits
    v_account record;
    v_from timestamptz;
    v_meter record;
    v_delta record;
BEGIN
    SELECT stripe_customer, billing_anchor, first_month_from, pruned_before INTO v_account
      FROM quota.account WHERE account = p_account;
    IF NOT FOUND THEN  -- its last report
        SELECT stripe_customer, billing_anchor, first_month_from, pruned_before INTO v_account
          FROM quota.erasures WHERE account = p_account;
    END IF;
    -- What was used before the subscription began is not Stripe's to bill.
    v_from := greatest(coalesce(v_account.first_month_from, v_account.billing_anchor), v_account.pruned_before);
    IF v_account.stripe_customer IS NULL THEN
        RETURN;
    ELSIF v_from <= p_until THEN
        INSERT INTO quota.metered VALUES (p_account, v_from, v_from) ON CONFLICT DO NOTHING;
    END IF;
    SELECT ends_at INTO v_from FROM quota.metered WHERE account = p_account FOR UPDATE;
    IF NOT FOUND OR v_from >= p_until THEN
        RETURN;
    END IF;

    FOR v_meter IN
        SELECT * FROM jsonb_to_recordset(p_meters) AS (resource text, event_name text, report text, since timestamptz)
    LOOP
        -- No event spans a midnight, which is on a quarter of an hour in every time zone, or the end
        -- of a billing period, which is a whole number of hours from the anchor.
        FOR v_delta IN
            SELECT max(at) AS at, sum(units) AS value
              FROM (SELECT at, CASE v_meter.report WHEN 'usage' THEN net ELSE from_overage END AS units
                      FROM quota.entry
                     WHERE account = p_account AND resource = v_meter.resource
                       AND at >= greatest(v_from, v_meter.since) AND at < p_until) entries
             WHERE units <> 0
             GROUP BY date_bin('15 minutes', at, 'epoch'), date_bin('1 hour', at, v_account.billing_anchor)
            HAVING sum(units) <> 0
             ORDER BY 1
        LOOP
            PERFORM quota.emit(p_account, 'stripe.meter_event', jsonb_build_object(
                        'resource', v_meter.resource, 'event_name', v_meter.event_name,
                        'customer', v_account.stripe_customer,
                        'value', sign(v_delta.value) * least(rest, c_largest)), v_delta.at)
               FROM generate_series(abs(v_delta.value), 1, -c_largest) rest;
        END LOOP;
    END LOOP;
    UPDATE quota.metered SET ends_at = p_until WHERE account = p_account;
END $$;
