-- Erasure and import.

CREATE TABLE quota.erasures (
    account text PRIMARY KEY,
    closed_at timestamptz NOT NULL,
    stripe_customer text,
    billing_anchor timestamptz,
    first_month_from timestamptz,
    pruned_before timestamptz
);

CREATE TABLE quota.erased_accounts (
    sha256 bytea PRIMARY KEY
);

CREATE TABLE quota.imports (
    account text,
    resource text,
    figures jsonb NOT NULL,
    PRIMARY KEY (account, resource)
);

CREATE TABLE quota.erased_ids (
    sha256 bytea PRIMARY KEY,
    account_sha256 bytea
);
