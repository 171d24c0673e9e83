-- What the console's search and overview need.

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
