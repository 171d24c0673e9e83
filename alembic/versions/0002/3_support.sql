-- The scope `support`, the grounds of refusals, and the console's actions.

CREATE TABLE quota.support_keys (
    id text PRIMARY KEY REFERENCES quota.api_keys ON DELETE CASCADE
);

CREATE TABLE quota.refusal_grounds (
    at timestamptz,
    id uuid,
    lifts_at timestamptz,
    amount bigint,
    "limit" bigint,
    available bigint,
    command text,
    resource text,
    terms text,
    PRIMARY KEY (at, id),
    FOREIGN KEY (at, id) REFERENCES quota.refusals ON DELETE CASCADE
);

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
