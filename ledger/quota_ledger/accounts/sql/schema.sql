CREATE TABLE quota.accounts (
    account text PRIMARY KEY,
    plan text,  -- derived from plan_sources by quota.choose_plan
    plan_expires_at timestamptz,
    timezone text,
    billing_anchor timestamptz NOT NULL,
    stripe_customer text,
    suspended boolean NOT NULL,
    overrides jsonb NOT NULL,  -- by resource, any columns of quota.budgets
    created_at timestamptz NOT NULL,
    pruned_before timestamptz,  -- earlier entries have been folded into checkpoints
    -- What time or a new policy has outdated is known from this row alone, so every call can afford to look.
    policy_version integer NOT NULL,
    plan_due_at timestamptz,  -- when the next source of its plan ends
    holds_due_at timestamptz  -- no hold expires before this
) WITH (fillfactor = 80);
CREATE INDEX accounts_due ON quota.accounts (least(plan_due_at, holds_due_at))
    WHERE least(plan_due_at, holds_due_at) IS NOT NULL;
CREATE INDEX accounts_stripe_customer ON quota.accounts (stripe_customer) WHERE stripe_customer IS NOT NULL;

-- The plans that an account has a claim to. Each origin keeps its own rows and never sees another's.
CREATE TABLE quota.plan_sources (
    account text,
    origin text,
    plan text,
    ends_at timestamptz,
    PRIMARY KEY (account, origin, plan)
);

CREATE TABLE quota.plan_changes (
    account text,
    id bigserial,
    at timestamptz NOT NULL,
    previous_plan text,
    plan text,
    cause text NOT NULL,
    api_key text,
    PRIMARY KEY (account, id)
);
