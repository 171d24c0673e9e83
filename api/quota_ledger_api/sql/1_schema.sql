-- What the console needs beside the ledger's own tables.

-- Finds the running allowances among all the past ones. `id > 0` keeps the ledger's own plans off it.
CREATE INDEX counters_allowances ON quota.counters (ends_at) WHERE kind = 'allowance' AND id > 0;

-- Expired holds and uncovered usage are rare, so this stays small. It is spelled as quota.entry spells it.
CREATE INDEX entries_of_trouble ON quota.entries (at) WHERE kind = 'expire' OR coalesce(uncovered, 0) <> 0;

-- Who is signed in. The cookie is a random token, and only hashes are stored.
CREATE TABLE quota.console_sessions (
    token_sha256 bytea PRIMARY KEY,
    key_sha256 bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

-- How the latest audit, and the latest of each reconciliation, came out.
CREATE TABLE quota.last_runs (
    name text PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    findings bigint NOT NULL,
    summary text NOT NULL
);

-- What was done in the console, with which key and why. The id is the form's, so each is done once.
CREATE TABLE quota.console_actions (
    id text PRIMARY KEY,
    at timestamptz NOT NULL,
    action text NOT NULL,
    account text,
    summary text NOT NULL,
    reason text NOT NULL,
    api_key text NOT NULL
);
CREATE INDEX console_actions_by_account ON quota.console_actions (account, at);
CREATE INDEX console_actions_by_time ON quota.console_actions (at);

-- Finds the running grants, bonuses, overage and caps of whole accounts.
CREATE INDEX counters_beside_allowances ON quota.counters (ends_at)
    WHERE kind NOT IN ('allowance', 'concurrency') AND member IN ('', 'account/') AND id > 0;

-- For the search box. The collation keeps the ledger's own plans off it, since many accounts may share an id.
CREATE INDEX grants_by_id ON quota.grants (id COLLATE "C", account);

-- The journal summed across accounts, since it has no index by time. Nothing is decided or billed from this.
CREATE TABLE quota.charge_totals (
    at timestamptz,  -- the start of five minutes
    resource text,  -- empty on the row that says that these minutes have been summed
    plan text,  -- empty for none, like the rate
    rate text,
    net numeric NOT NULL,
    refunded numeric NOT NULL,
    from_overage numeric NOT NULL,
    PRIMARY KEY (at, resource, plan, rate)
);
