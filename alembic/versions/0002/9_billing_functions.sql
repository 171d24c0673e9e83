-- Written by scripts/freeze_revision.py.

CREATE OR REPLACE FUNCTION quota.collect_usage(p_account text, p_until timestamptz, p_meters jsonb) RETURNS void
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

CREATE OR REPLACE FUNCTION quota.hash_of_billers_id(p_provider text, p_kind text, p_id text) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT quota.hash_of(p_provider || '/' || p_kind || '/' || p_id)
$$;

CREATE OR REPLACE FUNCTION quota.is_erased_id(p_provider text, p_kind text, p_id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_erased quota.erased_ids;
BEGIN
    SELECT * INTO v_erased FROM quota.erased_ids WHERE sha256 = quota.hash_of_billers_id(p_provider, p_kind, p_id);
    IF NOT FOUND OR v_erased.account_sha256 IS NULL THEN
        RETURN FOUND;
    END IF;
    RETURN EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_erased.account_sha256);
END $$;

CREATE OR REPLACE FUNCTION quota.billers_ids(p_account text) RETURNS TABLE (provider text, kind text, id text)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    v_customer text := (SELECT stripe_customer FROM quota.erasures WHERE account = p_account);
BEGIN
    IF v_customer IS NOT NULL AND NOT EXISTS (SELECT 1 FROM quota.accounts WHERE stripe_customer = v_customer) THEN
        RETURN QUERY VALUES ('stripe', 'customer', v_customer);
    END IF;
    RETURN QUERY
    WITH subscribed AS (
        SELECT provider, id FROM quota.subscriptions WHERE coalesce(account, checkout_account) = p_account
    ), bought AS (
        -- A standard event's payment starts with its account, also if only its refund has come.
        SELECT provider, id FROM quota.payments
         WHERE account = p_account OR provider = 'standard' AND starts_with(id, p_account || '/')
    ), invoiced AS (
        SELECT i.provider, i.id FROM quota.invoices i
          JOIN subscribed s ON (s.provider, s.id) = (i.provider, subscription)
        UNION
        SELECT i.provider, i.id FROM quota.invoices i
          JOIN bought b ON b.provider = i.provider AND purchases @> ARRAY[b.id]
    )
    SELECT provider, 'subscription', id FROM subscribed
    UNION SELECT provider, 'invoice', id FROM invoiced
    UNION SELECT provider, 'payment', id FROM bought
    UNION SELECT p.provider, 'payment', payment
            FROM quota.invoice_payments p JOIN invoiced i ON (i.provider, i.id) = (p.provider, invoice)
    UNION SELECT provider, 'customer', id FROM quota.customers c
           WHERE account = p_account AND NOT EXISTS (
               SELECT FROM quota.customers o WHERE (o.provider, o.id) = (c.provider, c.id) AND o.account <> p_account);
END $$;

CREATE OR REPLACE FUNCTION quota.write_tombstone(p_account text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_hash bytea := quota.hash_of(p_account);
BEGIN
    IF EXISTS (SELECT FROM quota.erased_accounts WHERE sha256 = v_hash) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(quota.tombstones_lock());
    INSERT INTO quota.erased_ids (sha256, account_sha256)
    SELECT quota.hash_of_billers_id(provider, kind, id), CASE WHEN kind <> 'payment' THEN v_hash END
      FROM quota.billers_ids(p_account)
        ON CONFLICT (sha256) DO UPDATE SET account_sha256 = excluded.account_sha256;
    INSERT INTO quota.erased_accounts (sha256) VALUES (v_hash);
END $$;

CREATE OR REPLACE FUNCTION quota.erase_billing(p_account text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_ids record;
BEGIN
    FOR v_ids IN
        SELECT provider, array_agg(id) FILTER (WHERE kind = 'subscription') AS subscriptions,
               array_agg(id) FILTER (WHERE kind = 'invoice') AS invoices,
               array_agg(id) FILTER (WHERE kind = 'payment') AS payments
          FROM quota.billers_ids(p_account) GROUP BY provider
    LOOP
        DELETE FROM quota.disputes WHERE provider = v_ids.provider AND payment = ANY (v_ids.payments);
        DELETE FROM quota.payments WHERE provider = v_ids.provider AND id = ANY (v_ids.payments);
        DELETE FROM quota.invoice_payments WHERE provider = v_ids.provider AND invoice = ANY (v_ids.invoices);
        DELETE FROM quota.invoices WHERE provider = v_ids.provider AND id = ANY (v_ids.invoices);
        DELETE FROM quota.subscription_histories WHERE provider = v_ids.provider AND id = ANY (v_ids.subscriptions);
        DELETE FROM quota.subscriptions WHERE provider = v_ids.provider AND id = ANY (v_ids.subscriptions);
    END LOOP;
    -- These have since moved to another account.
    UPDATE quota.subscriptions SET checkout_account = NULL WHERE checkout_account = p_account;
END $$;
