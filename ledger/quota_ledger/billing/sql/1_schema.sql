-- A biller names things by its own ids, often before we know the account. So no key here starts with
-- the account, and on Citus these tables stay on the coordinator.

-- The inbox: signed events, as they arrived.
CREATE TABLE quota.webhook_events (
    provider text,
    id text,
    type text NOT NULL,
    body bytea NOT NULL,
    received_at timestamptz NOT NULL,
    account text,  -- once it has been applied to one
    -- What would let a waiting event through, so that it need not sit out its backoff.
    awaited_customer text,
    awaited_checkout text,  -- news of the account of the subscription, or the payment, with this id
    awaited_policy integer,
    -- The retry loop's columns, as in quota.outbox.
    state quota.message_state NOT NULL DEFAULT 'waiting',
    attempts integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now(),
    reason text,
    first_tried_at timestamptz,
    finished_at timestamptz,
    PRIMARY KEY (provider, id)
);
CREATE INDEX webhook_events_open ON quota.webhook_events (state, due_at) WHERE state IN ('waiting', 'failed');
CREATE INDEX webhook_events_by_time ON quota.webhook_events (received_at);

-- The tables below are never pruned: they are what makes a late or repeated event harmless.

CREATE TABLE quota.subscriptions (
    provider text,
    id text,
    account text,  -- whose plan it is a source of
    checkout_account text,  -- whom its checkout named
    latest jsonb,  -- the newest word on it, as a SubscriptionSeen
    arrears jsonb NOT NULL DEFAULT '{}',  -- see subscriptions/first_release.py
    PRIMARY KEY (provider, id)
);
CREATE INDEX subscriptions_by_account ON quota.subscriptions (account);

-- One row per payment, made by its purchase or by a refund that came first.
CREATE TABLE quota.payments (
    provider text,
    id text,
    reversals jsonb NOT NULL DEFAULT '[]',
    -- The purchase, with the pack's terms as they were then.
    account text,
    pack text,
    price bigint,  -- in the biller's smallest unit
    bought_at timestamptz,
    amount bigint,
    plan text,
    lasts interval,
    kept interval,  -- what refunds have left of `lasts`; NULL is for ever
    PRIMARY KEY (provider, id)
);
CREATE INDEX payments_for_plans ON quota.payments (account) WHERE plan IS NOT NULL;

-- The accounts that each biller's customers pay for. Stripe's are in quota.accounts.stripe_customer.
CREATE TABLE quota.customers (
    provider text,
    id text,
    account text,
    PRIMARY KEY (provider, id, account)
);

-- What each subscription was before its newest word, as a History.
CREATE TABLE quota.subscription_histories (
    provider text,
    id text,
    history jsonb NOT NULL,
    seen_at timestamptz,  -- when the newest word was so
    PRIMARY KEY (provider, id)
);

-- These two lead from the payment that a refund or a dispute names to what it paid for.
CREATE TABLE quota.invoices (
    provider text,
    id text,
    subscription text,
    purchases text[] NOT NULL DEFAULT '{}',  -- its packs' rows of quota.payments
    PRIMARY KEY (provider, id)
);
CREATE INDEX invoices_by_purchase ON quota.invoices USING gin (purchases);

CREATE TABLE quota.invoice_payments (
    provider text,
    payment text,
    invoice text NOT NULL,
    PRIMARY KEY (provider, payment)
);
CREATE INDEX invoice_payments_by_invoice ON quota.invoice_payments (provider, invoice);

CREATE VIEW quota.payers AS
    SELECT provider, id AS payment, account, NULL AS subscription FROM quota.payments WHERE account IS NOT NULL
    UNION ALL
    SELECT p.provider, p.payment, coalesce(s.account, bought.account), i.subscription
      FROM quota.invoice_payments p
      JOIN quota.invoices i ON (i.provider, i.id) = (p.provider, p.invoice)
      LEFT JOIN quota.subscriptions s ON (s.provider, s.id) = (i.provider, i.subscription)
      LEFT JOIN quota.payments bought ON (bought.provider, bought.id) = (i.provider, i.purchases[1])
     WHERE coalesce(s.account, bought.account) IS NOT NULL;

CREATE TABLE quota.disputes (
    provider text,
    id text,
    payment text NOT NULL,
    lost boolean NOT NULL,
    amount bigint NOT NULL,  -- in the biller's smallest unit
    closed_at timestamptz NOT NULL,
    -- Set when the seller is told that it was lost.
    account text,
    subscription text,
    PRIMARY KEY (provider, id)
);

-- The newest event that set an account's plan, its anchor and its add-ons outright.
CREATE TABLE quota.latest_changes (
    field text,
    account text,
    as_of timestamptz NOT NULL,
    cause text COLLATE "C" NOT NULL,  -- breaks a tie the same way in any order of arrival
    PRIMARY KEY (field, account)
);

-- The stretch of an account's journal that has been summed into meter events.
CREATE TABLE quota.metered (
    account text PRIMARY KEY,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL
) WITH (fillfactor = 70);

-- Meter events stay in the outbox once they are sent, as the record of what Stripe was told.
CREATE INDEX outbox_by_time ON quota.outbox (account, occurred_at);
