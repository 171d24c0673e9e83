-- What billing has of an account that is being erased, and what it keeps.

-- Hashes of the billers' ids, by which a later event is known to be about an erased account.
CREATE TABLE quota.erased_ids (
    sha256 bytea PRIMARY KEY,
    account_sha256 bytea  -- the id counts while this tombstone stands; NULL on a payment's, which counts for ever
);

CREATE FUNCTION quota.hash_of_billers_id(p_provider text, p_kind text, p_id text) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT quota.hash_of(p_provider || '/' || p_kind || '/' || p_id)
$$;

CREATE FUNCTION quota.is_erased_id(p_provider text, p_kind text, p_id text) RETURNS boolean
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

-- The ids under which billers know a closed account. A customer who also pays for another is not among them.
CREATE FUNCTION quota.billers_ids(p_account text) RETURNS TABLE (provider text, kind text, id text)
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

-- Writes a closed account's tombstone and the hashes of its billers' ids. From here on nothing is added about it.
-- Retry: safe. Locks: the caller holds its row of quota.erasures, here and below.
CREATE FUNCTION quota.write_tombstone(p_account text) RETURNS void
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

-- Retry: safe.
CREATE FUNCTION quota.erase_billing(p_account text) RETURNS void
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
