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
