-- Closing an account for erasure. Its row moves out of quota.accounts, so a call meets the tombstone only where
-- it would have opened an account, and costs an open one nothing. The rest is done by ledger/erasure/.

-- The accounts that are closed, and still have rows. Each keeps what its meter needs for a last report.
CREATE TABLE quota.erasures (
    account text PRIMARY KEY,
    closed_at timestamptz NOT NULL,
    stripe_customer text,
    billing_anchor timestamptz,
    first_month_from timestamptz,
    pruned_before timestamptz
);

-- The tombstones.
CREATE TABLE quota.erased_accounts (
    sha256 bytea PRIMARY KEY
);

CREATE FUNCTION quota.hash_of(p_id text) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(p_id, 'UTF8'))
$$;

-- 'erasing', 'erased', or NULL for any other account. The tombstone is written before the erasure's row goes.
CREATE FUNCTION quota.erasure_of(p_account text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_hash bytea := quota.hash_of(p_account);
BEGIN
    IF EXISTS (SELECT FROM quota.erasures WHERE account = p_account) THEN
        RETURN 'erasing';
    END IF;
    RETURN (SELECT 'erased' FROM quota.erased_accounts WHERE sha256 = v_hash);
END $$;

-- The answer to any call or question on an erased account. NULL if it is not erased, or the call may reopen it.
CREATE FUNCTION quota.answer_if_erased(p_account text, p_call jsonb) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_state text := quota.erasure_of(p_account);
BEGIN
    IF v_state IS NULL OR v_state = 'erased' AND p_call ? 'reopen' THEN
        RETURN NULL;
    ELSIF p_call ->> 'op' = 'erase' THEN
        RETURN json_build_object('state', v_state, 'replayed', true);
    ELSIF p_call ->> 'op' = 'tier' THEN  -- release 0.1 expects no refusal
        RETURN json_build_object('plan', NULL, 'settled', false, 'seconds_left', NULL, 'erased', true);
    END IF;
    RETURN quota.refusal('account_erased', CASE WHEN p_call ? 'reopen'
        THEN 'The account is still being erased. It can be reopened once that is done.'
        ELSE 'The account has been erased.' END);
END $$;

-- The same for an account that a call finds unopened, or else whether the call may not open it.
CREATE FUNCTION quota.answer_if_closed(p_account text, p_call jsonb, p_settings quota.settings) RETURNS json
LANGUAGE sql STABLE AS $$
    SELECT coalesce(quota.answer_if_erased(p_account, p_call), CASE
        WHEN p_call ->> 'op' = 'catch_up'
            OR p_settings.default_plan IS NULL AND p_call ->> 'op' NOT IN ('set_account', 'import')
        THEN quota.unknown_account(p_account) END)
$$;

-- Retry: safe; a repeat finds the account closed. Locks: the caller holds the account.
CREATE FUNCTION quota.close_account(p_account quota.account, p_now timestamptz) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO quota.erasures (account, closed_at, stripe_customer, billing_anchor, first_month_from, pruned_before)
    VALUES (
        p_account.account, p_now, p_account.stripe_customer, p_account.billing_anchor, p_account.first_month_from,
        p_account.pruned_before);
    DELETE FROM quota.accounts WHERE account = p_account.account;
    RETURN json_build_object('state', 'erasing', 'replayed', false);
END $$;

-- Webhooks and the refusal log write about accounts without their locks. Each takes this one, shared, before it
-- looks for a tombstone, and a tombstone is written under it. So what they write is either refused or erased.
CREATE FUNCTION quota.tombstones_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended('quota.erased_accounts', 0)
$$;
