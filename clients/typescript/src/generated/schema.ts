// Written by scripts/generate_typescript.py. Do not edit.

export interface paths {
    "/v1/admit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Admit
         * @description Check the rate limits, then debit the budget. Pass the answer's limit headers on to your client.
         */
        post: operations["admit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/forward-auth": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Forward Auth
         * @description `admit` for nginx, Caddy and Traefik. A gateway reports no outcome, so the cost is charged at once.
         */
        get: operations["forward_auth"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/rate-limits/{rule}/{value}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * Clear Rate Limit
         * @description Clear a rule's counter, cooldown and ban for one caller: after a good login, or by support.
         */
        delete: operations["clear_rate_limit"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Reservations
         * @description By the time at which they were made.
         */
        get: operations["list_reservations"];
        put?: never;
        /**
         * Reserve
         * @description Hold an amount, all or none, until it is committed, released or expires. The key becomes its id.
         */
        post: operations["reserve"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/charges": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Charge
         * @description Reserve and commit in one step. It takes no concurrency slot.
         */
        post: operations["charge"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations/{id}/commit": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Commit
         * @description Report the real cost. An excess is charged as far as it fits, and the rest is `uncovered`.
         */
        post: operations["commit"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations/{id}/release": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Release
         * @description Give a hold back whole. An unknown id is stored as released, so a delayed reserve cannot land.
         */
        post: operations["release"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations/{id}/extend": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Extend
         * @description Keep a hold for longer, and say what it has cost so far.
         */
        post: operations["extend"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations/{id}/refund": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Refund
         * @description Give back part or all of a charge, to the period and grants that paid it.
         */
        post: operations["refund"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/reservations/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Reservation
         * @description The reservation as it stands.
         */
        get: operations["get_reservation"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/balances/{resource}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Balance
         * @description An account that is not open yet shows the default plan's.
         */
        get: operations["get_balance"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/balances": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Balances
         * @description One for each resource that the account has a budget or a grant for, all on one page.
         */
        get: operations["list_balances"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/grants": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Grants
         * @description Live, spent and expired ones, oldest first.
         */
        get: operations["list_grants"];
        put?: never;
        /**
         * Grant
         * @description Give credits, which outlive any plan. They are spent after the allowance, unless their `priority` is lower. The key becomes the id.
         */
        post: operations["grant"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/grants/{id}/revoke": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Revoke
         * @description Take back what is unspent.
         */
        post: operations["revoke"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/adjustments": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Adjust
         * @description Move the running allowance's usage, for an import or a correction. It is never billed.
         */
        post: operations["adjust"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/entries": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Entries
         * @description The journal.
         */
        get: operations["list_entries"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/statement": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Statement
         * @description Usage is dated by its commit and a refund by its own time, so a past range never changes.
         */
        get: operations["get_statement"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/caps/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        /**
         * Set Cap
         * @description Give the account a cap of its own, or replace it. A call must pass the plan's caps too.
         */
        put: operations["set_cap"];
        post?: never;
        /**
         * Delete Cap
         * @description Remove one of the account's own caps. Safe to repeat.
         */
        delete: operations["delete_cap"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/caps": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Caps
         * @description The account's own caps, by id.
         */
        get: operations["list_caps"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/items/{resource}/{id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        /**
         * Set Item
         * @description Set an item's size, so a repeat changes nothing. Shrinking always passes.
         */
        put: operations["set_item"];
        post?: never;
        /**
         * Delete Item
         * @description Remove an item, which frees its room. Safe to repeat.
         */
        delete: operations["delete_item"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/items/{resource}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Items
         * @description What the account keeps of a stock resource, by id.
         */
        get: operations["list_items"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Account
         * @description The account as it stands.
         */
        get: operations["get_account"];
        /**
         * Set Account
         * @description Open or change an account. A new plan applies to the next call, and keeps the usage.
         */
        put: operations["set_account"];
        post?: never;
        /**
         * Erase Account
         * @description Close the account at once, and have all that is stored of it erased. This cannot be undone. A repeat says how far it has got.
         */
        delete: operations["erase_account"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/plan-changes": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Plan Changes
         * @description The account's plans over time, oldest first, with the cause of each change.
         */
        get: operations["list_plan_changes"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Accounts
         * @description By id.
         */
        get: operations["list_accounts"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/accounts/{account}/features": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Features
         * @description An account that is not open yet has the default plan's.
         */
        get: operations["get_features"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/plans": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Plans
         * @description The plans, add-ons and packs of the policy in force, for a pricing page.
         */
        get: operations["list_plans"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/batch": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Batch
         * @description Up to 1,000 calls, each of which stands alone: one that is malformed or refused stops no other.
         */
        post: operations["batch"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks/stripe": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Receive Stripe Event
         * @description Stripe's subscriptions, checkouts, payments, invoices, refunds and disputes.
         *
         *     On once QUOTA_LEDGER_STRIPE_WEBHOOK_SECRET is set.
         */
        post: operations["receive_stripe_event"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks/paddle": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Receive Paddle Event
         * @description Paddle Billing's subscriptions, transactions and adjustments.
         *
         *     On once QUOTA_LEDGER_PADDLE_WEBHOOK_SECRET is set.
         */
        post: operations["receive_paddle_event"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks/mercado-pago": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Receive Mercado Pago Event
         * @description Mercado Pago's payments and chargebacks, named by `data.id` in the query.
         *
         *     On once QUOTA_LEDGER_MERCADO_PAGO_WEBHOOK_SECRET is set.
         */
        post: operations["receive_mercado_pago_event"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/webhooks/standard": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Receive Standard Event
         * @description `plan.changed`, `pack.purchased` and `pack.refunded` from any biller, as Standard Webhooks.
         *
         *     On once QUOTA_LEDGER_STANDARD_WEBHOOK_SECRET is set.
         */
        post: operations["receive_standard_event"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/refusals": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Refusals
         * @description What the gate refused, and what dry-run rules would have, newest first. Each shows within 2 seconds.
         */
        get: operations["list_refusals"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/usage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Usage
         * @description Charges, requests, refusals and the use of allowances, as the console shows them.
         *
         *     The range is widened to whole five minutes, and may be up to 400 days long.
         */
        get: operations["get_usage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/readyz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Readyz
         * @description PostgreSQL can take a write and keep it, in a schema that this release serves. Redis does not count.
         */
        get: operations["readyz"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/healthz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Healthz
         * @description The process is alive. It answers even when it is shedding load.
         */
        get: operations["healthz"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/test-clock": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        /**
         * Set Test Clock
         * @description Hold time still for budgets, holds and rate limits, on every instance. Null lets it run again.
         */
        put: operations["set_test_clock"];
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export interface webhooks {
    "budget.threshold": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** @description Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once. */
        post: {
            parameters: {
                query?: never;
                header: {
                    /** @description The same each time that one event is sent. */
                    "webhook-id": string;
                    /** @description When this try was sent, in Unix seconds. */
                    "webhook-timestamp": string;
                    /** @description Made with `QUOTA_LEDGER_EVENTS_SECRET`. */
                    "webhook-signature": string;
                };
                path?: never;
                cookie?: never;
            };
            requestBody: {
                content: {
                    "application/json": components["schemas"]["BudgetThresholdEvent"];
                };
            };
            responses: {
                /** @description Any other answer has the event sent again. */
                "2XX": {
                    headers: {
                        [name: string]: unknown;
                    };
                    content?: never;
                };
            };
        };
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "reservation.expired": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** @description Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once. */
        post: {
            parameters: {
                query?: never;
                header: {
                    /** @description The same each time that one event is sent. */
                    "webhook-id": string;
                    /** @description When this try was sent, in Unix seconds. */
                    "webhook-timestamp": string;
                    /** @description Made with `QUOTA_LEDGER_EVENTS_SECRET`. */
                    "webhook-signature": string;
                };
                path?: never;
                cookie?: never;
            };
            requestBody: {
                content: {
                    "application/json": components["schemas"]["ReservationExpiredEvent"];
                };
            };
            responses: {
                /** @description Any other answer has the event sent again. */
                "2XX": {
                    headers: {
                        [name: string]: unknown;
                    };
                    content?: never;
                };
            };
        };
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "plan.changed": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** @description Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once. */
        post: {
            parameters: {
                query?: never;
                header: {
                    /** @description The same each time that one event is sent. */
                    "webhook-id": string;
                    /** @description When this try was sent, in Unix seconds. */
                    "webhook-timestamp": string;
                    /** @description Made with `QUOTA_LEDGER_EVENTS_SECRET`. */
                    "webhook-signature": string;
                };
                path?: never;
                cookie?: never;
            };
            requestBody: {
                content: {
                    "application/json": components["schemas"]["PlanChangedEvent"];
                };
            };
            responses: {
                /** @description Any other answer has the event sent again. */
                "2XX": {
                    headers: {
                        [name: string]: unknown;
                    };
                    content?: never;
                };
            };
        };
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "balance.low": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** @description Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once. */
        post: {
            parameters: {
                query?: never;
                header: {
                    /** @description The same each time that one event is sent. */
                    "webhook-id": string;
                    /** @description When this try was sent, in Unix seconds. */
                    "webhook-timestamp": string;
                    /** @description Made with `QUOTA_LEDGER_EVENTS_SECRET`. */
                    "webhook-signature": string;
                };
                path?: never;
                cookie?: never;
            };
            requestBody: {
                content: {
                    "application/json": components["schemas"]["BalanceLowEvent"];
                };
            };
            responses: {
                /** @description Any other answer has the event sent again. */
                "2XX": {
                    headers: {
                        [name: string]: unknown;
                    };
                    content?: never;
                };
            };
        };
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "dispute.lost": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /** @description Posted to `QUOTA_LEDGER_EVENTS_URL` as a Standard Webhook, at least once. */
        post: {
            parameters: {
                query?: never;
                header: {
                    /** @description The same each time that one event is sent. */
                    "webhook-id": string;
                    /** @description When this try was sent, in Unix seconds. */
                    "webhook-timestamp": string;
                    /** @description Made with `QUOTA_LEDGER_EVENTS_SECRET`. */
                    "webhook-signature": string;
                };
                path?: never;
                cookie?: never;
            };
            requestBody: {
                content: {
                    "application/json": components["schemas"]["DisputeLostEvent"];
                };
            };
            responses: {
                /** @description Any other answer has the event sent again. */
                "2XX": {
                    headers: {
                        [name: string]: unknown;
                    };
                    content?: never;
                };
            };
        };
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export interface components {
    schemas: {
        /**
         * Account
         * @description A customer, with its plan and settings.
         */
        Account: {
            /**
             * Account
             * @description Your own id for the customer.
             */
            account: string;
            /**
             * Plan
             * @description The plan in force, from whichever source.
             */
            plan: string | null;
            /**
             * Plan Expires At
             * @description When that plan ends; null if it does not.
             */
            plan_expires_at: string | null;
            /**
             * Timezone
             * @description Null follows the policy's.
             */
            timezone: string | null;
            /**
             * Billing Anchor
             * Format: date-time
             * @description Where its billing months start.
             */
            billing_anchor: string;
            /**
             * Stripe Customer
             * @description The id that Stripe knows it by.
             */
            stripe_customer: string | null;
            /**
             * Suspended
             * @description It may settle what it holds, but start nothing.
             */
            suspended: boolean;
            /**
             * Overrides
             * @description By resource, the keys of a budget that replace the plan's.
             */
            overrides: {
                [key: string]: {
                    [key: string]: unknown;
                };
            };
            /**
             * Created At
             * Format: date-time
             * @description When it was opened.
             */
            created_at: string;
            /**
             * Overrides Plan
             * @description If set, the overrides apply only on this plan.
             */
            overrides_plan: string | null;
            /**
             * Addons
             * @description The quantities that were set directly.
             */
            addons: {
                [key: string]: number;
            };
            /**
             * Total Addons
             * @description With those of its subscriptions.
             */
            total_addons: {
                [key: string]: number;
            };
        };
        /**
         * AccountCap
         * @description A cap of the account's own. A call must pass it as well as the plan's.
         */
        AccountCap: {
            /**
             * Account
             * @description Whose cap it is.
             * @example acme
             */
            account: string;
            /**
             * Id
             * @description Unique among the account's caps.
             * @example spending-limit
             */
            id: string;
            /**
             * Resource
             * @description What it counts.
             * @example tokens
             */
            resource: string;
            /**
             * Limit
             * @description The most in one period.
             * @example 20000
             */
            limit: number;
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * By
             * @description `account`, `member`, `rate` or a tag.
             * @example account
             */
            by: string;
            /**
             * Value
             * @description The one value of `by` that it applies to.
             */
            value: string | null;
            /**
             * Created At
             * Format: date-time
             * @description When it was first set.
             */
            created_at: string;
        };
        /**
         * AccountChanges
         * @description A field that is left out stays as it is; null clears it.
         * @example {
         *       "plan": "pro",
         *       "timezone": "America/Sao_Paulo"
         *     }
         */
        AccountChanges: {
            /**
             * Plan
             * @description The plan that is given directly, beside any subscription's.
             */
            plan?: string | null;
            /**
             * Plan Expires At
             * @description When that plan ends.
             */
            plan_expires_at?: string | null;
            /**
             * Timezone
             * @description Where its days and months start. Null follows the policy's.
             */
            timezone?: string | null;
            /**
             * Billing Anchor
             * @description Where its billing months start.
             */
            billing_anchor?: string | null;
            /**
             * Stripe Customer
             * @description The id that Stripe knows it by.
             */
            stripe_customer?: string | null;
            /**
             * Suspended
             * @description It may then settle what it holds, but start nothing.
             */
            suspended?: boolean | null;
            /**
             * Overrides
             * @description By resource, any keys of a budget. Replaces all of the account's overrides.
             */
            overrides?: {
                [key: string]: components["schemas"]["BudgetOverride"] | null;
            } | null;
            /**
             * Overrides Plan
             * @description If set, the overrides apply only on this plan.
             */
            overrides_plan?: string | null;
            /**
             * Addons
             * @description Quantities by add-on. Replaces the direct ones, which end at `plan_expires_at`.
             */
            addons?: {
                [key: string]: number;
            } | null;
            /**
             * Reopen
             * @description Opens an erased account again, as a new one.
             */
            reopen?: boolean | null;
        };
        /**
         * Addon
         * @description Something bought by the piece on top of a plan, such as a seat. Each piece `adds` to the allowances.
         */
        Addon: {
            /**
             * Adds
             * @description By resource, what each piece adds to the allowance.
             */
            adds?: {
                [key: string]: number;
            };
            /**
             * Features
             * @description What it unlocks.
             */
            features?: string[];
            /**
             * Stripe Prices
             * @description Stripe's prices that buy it.
             */
            stripe_prices?: string[];
            /**
             * Paddle Prices
             * @description Paddle's prices that buy it.
             */
            paddle_prices?: string[];
        };
        /** AddressTraffic */
        AddressTraffic: {
            /**
             * Address
             * @description The client's address, or its /64.
             * @example 203.0.113.7
             */
            address: string;
            /**
             * Requests
             * @description Allowed or refused.
             * @example 1200
             */
            requests: number;
            /**
             * Refused
             * @description How many of them were refused.
             * @example 40
             */
            refused: number;
        };
        /**
         * AdjustRequest
         * @example {
         *       "reason": "Imported from the old system",
         *       "resource": "tokens",
         *       "used": 2500
         *     }
         */
        AdjustRequest: {
            /**
             * Resource
             * @description Whose allowance moves.
             */
            resource: string;
            /**
             * Used
             * @description Added to the usage, which stops at zero and at the limit.
             */
            used: number;
            /**
             * Reason
             * @description Kept in the journal.
             */
            reason: string;
        };
        /** Admission */
        Admission: {
            /**
             * Allowed
             * @description Always true: a refusal is an error.
             * @constant
             */
            allowed: true;
            /**
             * Plan
             * @description "anonymous" with no account; null on an exempt route.
             * @example free
             */
            plan: string | null;
            /** @description If it is `held`, commit or release it. */
            reservation: components["schemas"]["Reservation"] | null;
            /** @description If asked for, and there is a reservation. */
            terms?: components["schemas"]["Terms"] | null;
        };
        /** AdmitRequest */
        AdmitRequest: {
            /**
             * Operation
             * @description Or give `method` and `path`.
             * @example lookup
             */
            operation?: string | null;
            /**
             * Method
             * @description With `path`, finds the operation.
             */
            method?: string | null;
            /**
             * Path
             * @description As it came: percent-encoded, with or without its query.
             */
            path?: string | null;
            /**
             * Ip
             * @description The client's address, or the peer's. Null for a Unix socket.
             * @example 203.0.113.7
             */
            ip: string | null;
            /**
             * Forwarded For
             * @description The request's `X-Forwarded-For`. Believed if `ip` is in `trusted_proxies`.
             */
            forwarded_for?: string | null;
            /**
             * Account
             * @description Left out, the caller is anonymous.
             * @example acme
             */
            account?: string | null;
            /**
             * Member
             * @description Who in the account is calling.
             */
            member?: string | null;
            /**
             * Subject
             * @description Any text to count by, such as a login name.
             */
            subject?: string | null;
            /**
             * Amount
             * @description Replaces the operation's `cost`.
             */
            amount?: number | null;
            /**
             * Rate
             * @description Replaces the operation's `rate`.
             */
            rate?: string | null;
            /**
             * Usage
             * @description In place of `amount`: quantities for the rate to price.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Also
             * @description Amounts of further resources, beside or in place of the operation's.
             */
            also?: {
                [key: string]: number;
            } | null;
            /**
             * Tags
             * @description Values for tags that the policy declares.
             */
            tags?: {
                [key: string]: string;
            } | null;
            /**
             * Skip Rate Limits
             * @description All of them, or the rules that are named.
             */
            skip_rate_limits?: boolean | string[];
            /**
             * Metadata
             * @description Kept with the reservation, or with the refusal.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Terms
             * @description Asks for `terms` in the answer, as a middleware needs them.
             */
            terms?: boolean;
        };
        /**
         * AllowanceBands
         * @description How many of a plan's accounts have used, or hold, each share of their allowance.
         */
        AllowanceBands: {
            /**
             * Plan
             * @description The accounts' plan.
             * @example free
             */
            plan: string | null;
            /**
             * Resource
             * @description What the allowance is of.
             * @example requests
             */
            resource: string;
            /**
             * Under 10
             * @description Accounts below 10%.
             * @example 812
             */
            under_10: number;
            /**
             * From 10 To 50
             * @description Accounts from 10% to below 50%.
             * @example 140
             */
            from_10_to_50: number;
            /**
             * From 50 To 99
             * @description Accounts from 50% to below 100%.
             * @example 31
             */
            from_50_to_99: number;
            /**
             * Exhausted
             * @description Accounts with none left.
             * @example 9
             */
            exhausted: number;
        };
        /**
         * Balance
         * @description What an account has of one resource now.
         */
        Balance: {
            /**
             * Account
             * @description Whose budget it is.
             * @example acme
             */
            account: string;
            /**
             * Resource
             * @description What the budget is of.
             * @example tokens
             */
            resource: string;
            /**
             * Plan
             * @description The plan in force; null if there is none.
             * @example pro
             */
            plan: string | null;
            /**
             * Available
             * @description What the budget could give now; null if unlimited.
             * @example 98800
             */
            available: number | null;
            /**
             * Held Reservations
             * @description How many reservations are open.
             */
            held_reservations: number;
            /**
             * Concurrency
             * @description The most reservations that may be held at once.
             */
            concurrency: number | null;
            /** @description What the plan gives in this period; null if it has no budget for this. */
            allowance: components["schemas"]["PeriodUsage"] | null;
            /**
             * Caps
             * @description Ceilings that a call must pass, whoever pays for it.
             */
            caps: components["schemas"]["CapUsage"][];
            /**
             * Grants
             * @description The live ones, and the 100 newest that are spent.
             */
            grants: components["schemas"]["GrantUsage"][];
            /** @description Use beyond the allowance and grants; null if none is allowed. */
            overage: components["schemas"]["PeriodUsage"] | null;
            /** @description A second allowance, which pays before all else. */
            bonus?: components["schemas"]["PeriodUsage"] | null;
        };
        /**
         * BatchRequest
         * @example {
         *       "calls": [
         *         {
         *           "account": "acme",
         *           "amount": 40,
         *           "key": "j",
         *           "op": "reserve",
         *           "resource": "tokens"
         *         },
         *         {
         *           "account": "acme",
         *           "amount": 12,
         *           "id": "j",
         *           "op": "commit"
         *         }
         *       ]
         *     }
         */
        BatchRequest: {
            /**
             * Calls
             * @description For any accounts. One account's run in order.
             */
            calls: (components["schemas"]["ReserveCall"] | components["schemas"]["ChargeCall"] | components["schemas"]["CommitCall"] | components["schemas"]["ReleaseCall"] | components["schemas"]["ExtendCall"] | components["schemas"]["RefundCall"])[];
        };
        /** BatchResults */
        BatchResults: {
            /**
             * Results
             * @description One for each call, in the same order.
             */
            results: components["schemas"]["CallResult"][];
        };
        /**
         * Bonus
         * @description A second allowance, with a period of its own. It pays before everything else.
         */
        Bonus: {
            /**
             * Amount
             * @description What each of its periods gives.
             */
            amount: number;
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
        };
        /**
         * Budget
         * @description A plan's terms for one resource. Of these, stock has only the `allowance`.
         */
        Budget: {
            /**
             * Allowance
             * @description What each period gives.
             */
            allowance?: number | "unlimited";
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`. By default `"month"`.
             */
            per?: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * Overage
             * @description How far past the allowance and grants a period may go.
             */
            overage?: number;
            /**
             * Concurrency
             * @description The most reservations that may be held at once.
             */
            concurrency?: number | null;
            /**
             * Caps
             * @description Brakes on usage, whatever pays for it.
             */
            caps?: components["schemas"]["Cap"][];
            /** @description A second allowance, which pays before all else. */
            bonus?: components["schemas"]["Bonus"] | null;
            /** @description Carries what a period leaves into later ones. */
            rollover?: components["schemas"]["Rollover"] | null;
        };
        /**
         * BudgetOverride
         * @description One account's own terms. A key left out follows the plan.
         *
         *     A null `concurrency`, `bonus` or `rollover` lifts the plan's.
         */
        BudgetOverride: {
            /**
             * Allowance
             * @description What each period gives.
             */
            allowance?: number | "unlimited" | null;
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per?: (string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime")) | null;
            /**
             * Overage
             * @description How far past the allowance and grants a period may go.
             */
            overage?: number | null;
            /**
             * Concurrency
             * @description The most reservations that may be held at once.
             */
            concurrency?: number | null;
            /**
             * Caps
             * @description Brakes on usage, whatever pays for it.
             */
            caps?: components["schemas"]["Cap"][] | null;
            /** @description A second allowance, which pays before all else. */
            bonus?: components["schemas"]["Bonus"] | null;
            /** @description Carries what a period leaves into later ones. */
            rollover?: components["schemas"]["Rollover"] | null;
        };
        /** CallResult */
        CallResult: {
            /**
             * Status
             * @description What the call's own route would answer with.
             * @example 201
             */
            status: number;
            /**
             * Replayed
             * @description An earlier call had done this already, and this one changed nothing.
             */
            replayed: boolean;
            /**
             * Body
             * @description A problem if `status` is 400 or more.
             */
            body: components["schemas"]["Reservation"] | components["schemas"]["Problem"];
        };
        /**
         * Cap
         * @description A brake on a period's usage, whatever pays for it.
         */
        Cap: {
            /**
             * Limit
             * @description The most in one period.
             */
            limit: number;
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * By
             * @description `account`, `member`, `rate` or a tag. Each value has its own counter. By default `"account"`.
             */
            by?: string | ("account" | "member" | "rate");
            /**
             * Value
             * @description The one value of `by` that the cap applies to.
             */
            value?: string | null;
        };
        /**
         * CapRequest
         * @example {
         *       "limit": 20000,
         *       "per": "month",
         *       "resource": "tokens"
         *     }
         */
        CapRequest: {
            /**
             * Limit
             * @description The most in one period.
             */
            limit: number;
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * By
             * @description `account`, `member`, `rate` or a tag. Each value has its own counter. By default `"account"`.
             */
            by?: string | ("account" | "member" | "rate");
            /**
             * Value
             * @description The one value of `by` that the cap applies to.
             */
            value?: string | null;
            /**
             * Resource
             * @description What the cap counts.
             */
            resource: string;
        };
        /**
         * CapUsage
         * @description How much of a cap is used in its current period.
         */
        CapUsage: {
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * Limit
             * @description The most in this period; null if unlimited.
             * @example 100000
             */
            limit: number | null;
            /**
             * Used
             * @description Charged in this period, less refunds.
             * @example 1200
             */
            used: number;
            /**
             * Held
             * @description Set aside by open reservations.
             */
            held: number;
            /**
             * Remaining
             * @description `limit` less `used` and `held`, and at least 0; null if unlimited.
             * @example 98800
             */
            remaining: number | null;
            /**
             * Starts At
             * @description When this period began. Null for `lifetime`, or a window that is not open.
             */
            starts_at: string | null;
            /**
             * Resets At
             * @description When this period ends. Null for `lifetime`, or a window that is not open.
             */
            resets_at: string | null;
            /**
             * By
             * @description `account`, `member`, `rate` or a tag.
             * @example account
             */
            by: string;
            /**
             * Value
             * @description The value of `by` that these figures are for.
             */
            value?: string | null;
            /**
             * Id
             * @description Of one of the account's own caps.
             */
            id?: string | null;
        };
        /** Cause */
        Cause: {
            /**
             * Code
             * @description The error's `code`.
             * @example rate_limited
             */
            code: string;
            /**
             * Rule
             * @description The refusal's `blocked_by`.
             * @example burst-free
             */
            rule: string | null;
            /**
             * Refusals
             * @description How many in the range.
             * @example 1200
             */
            refusals: number;
            /**
             * Series
             * @description One count for each step of the range.
             * @example [
             *       310,
             *       475,
             *       415
             *     ]
             */
            series: number[];
        };
        /** Charge */
        Charge: {
            /**
             * Resource
             * @description What was charged.
             * @example credits
             */
            resource: string;
            /**
             * Plan
             * @description The accounts' plan at the time.
             * @example pro
             */
            plan: string | null;
            /**
             * Rate
             * @description The one that priced the work, if any.
             * @example large
             */
            rate: string | null;
            /**
             * Net
             * @description What was charged, less `refunded`.
             * @example 1200
             */
            net: number;
            /**
             * Refunded
             * @description As on a statement.
             * @example 40
             */
            refunded: number;
            /**
             * From Overage
             * @description The part of `net` that was overage.
             * @example 0
             */
            from_overage: number;
            /**
             * Series
             * @description `net` for each step of the range.
             * @example [
             *       310,
             *       475,
             *       415
             *     ]
             */
            series: number[];
        };
        /**
         * ChargeCall
         * @description Reserve and commit in one step. It takes no concurrency slot.
         */
        ChargeCall: {
            /**
             * Resource
             * @description What is spent.
             */
            resource: string;
            /**
             * Amount
             * @description Or `rate` and `usage`. 0 takes only a concurrency slot.
             */
            amount?: number | null;
            /**
             * Member
             * @description Who in the account is spending.
             */
            member?: string | null;
            /**
             * Hold Seconds
             * @description Default: the resource's `hold_for`. A charge holds nothing, and ignores it.
             */
            hold_seconds?: number | null;
            /**
             * Metadata
             * @description Your own notes, kept with the reservation.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Rate
             * @description Prices `usage`. With `amount`, it only labels the call.
             */
            rate?: string | null;
            /**
             * Usage
             * @description Quantities by unit, in place of `amount`.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Also
             * @description Amounts of further resources. All of it fits, or none does.
             */
            also?: {
                [key: string]: number;
            } | null;
            /**
             * Tags
             * @description Values for the policy's `tags`.
             */
            tags?: {
                [key: string]: string;
            } | null;
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "charge";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Key
             * @description Unique within the account. A repeat with the same fields changes nothing.
             */
            key: string;
        };
        /**
         * CommitCall
         * @description Report the real cost. An excess is charged as far as it fits, and the rest is `uncovered`.
         */
        CommitCall: {
            /**
             * Amount
             * @description The real cost. Default: all that was reserved.
             */
            amount?: number | null;
            /**
             * Metadata
             * @description Merged into the reservation's.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Usage
             * @description In place of `amount`, at the prices of the reserve.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Rate
             * @description The rate that did the work, if not the reserved one.
             */
            rate?: string | null;
            /**
             * Also
             * @description The real cost of further resources. Default: as reserved.
             */
            also?: {
                [key: string]: number;
            } | null;
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "commit";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Id
             * @description The reservation's id, which is the key that made it.
             */
            id: string;
        };
        /**
         * CommitRequest
         * @example {
         *       "amount": 1200
         *     }
         */
        CommitRequest: {
            /**
             * Amount
             * @description The real cost. Default: all that was reserved.
             */
            amount?: number | null;
            /**
             * Metadata
             * @description Merged into the reservation's.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Usage
             * @description In place of `amount`, at the prices of the reserve.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Rate
             * @description The rate that did the work, if not the reserved one.
             */
            rate?: string | null;
            /**
             * Also
             * @description The real cost of further resources. Default: as reserved.
             */
            also?: {
                [key: string]: number;
            } | null;
        };
        /**
         * Done
         * @description No fields. What was asked for is now so.
         */
        Done: Record<string, never>;
        /**
         * Empty
         * @description No fields. The body may be left out.
         */
        Empty: Record<string, never>;
        /**
         * Entry
         * @description One line of the journal.
         */
        Entry: {
            /**
             * Id
             * @description Unique in the account's journal, which is in the order of `at` and then of this.
             */
            id: number;
            /**
             * At
             * Format: date-time
             * @description When it took effect.
             */
            at: string;
            /**
             * Account
             * @description Whose journal it is in.
             */
            account: string;
            /**
             * Kind
             * @description What happened.
             * @enum {string}
             */
            kind: "reserve" | "charge" | "commit" | "release" | "expire" | "refund" | "grant" | "revoke" | "adjust" | "checkpoint" | "cap" | "item";
            /**
             * Resource
             * @description What the figures are of.
             */
            resource: string;
            /**
             * Member
             * @description Of its reservation, if one was named.
             */
            member: string | null;
            /**
             * Reservation
             * @description The id of the reservation that it is a step of, if any.
             */
            reservation: string | null;
            /**
             * Key
             * @description Of a refund, a grant, an adjustment, a cap or an item.
             */
            key: string | null;
            /**
             * Amount
             * @description What was reserved, reported as the cost, refunded, granted or adjusted.
             */
            amount: number;
            /**
             * Net
             * @description What this adds to the bill: the sum of the three `from_` figures.
             */
            net: number;
            /**
             * From Allowance
             * @description The part of `net` that the allowance or its bonus paid.
             */
            from_allowance: number;
            /**
             * From Grants
             * @description The part of `net` that grants paid.
             */
            from_grants: number;
            /**
             * From Overage
             * @description The part of `net` that was overage.
             */
            from_overage: number;
            /**
             * Uncovered
             * @description The part of the cost that no budget had room for. Not in `net`.
             */
            uncovered: number;
            /**
             * Reason
             * @description Why, if the call said.
             */
            reason: string | null;
            /**
             * Api Key
             * @description The id of the API key that did it: `env` for the configured one, and null for none.
             */
            api_key: string | null;
            /**
             * Moves
             * @description What it added to each counter.
             */
            moves: components["schemas"]["Move"][];
            /**
             * Rate
             * @description The one that priced the work.
             */
            rate: string | null;
            /**
             * Usage
             * @description The quantities that it charged.
             */
            usage: {
                [key: string]: number;
            } | null;
            /**
             * Tags
             * @description Of its reservation.
             */
            tags: {
                [key: string]: string;
            };
        };
        /**
         * Erasure
         * @description How far an account's erasure has got.
         */
        Erasure: {
            /**
             * State
             * @description `erasing`: it is closed, and still stored. `erased`: only hashes are left.
             * @enum {string}
             */
            state: "erasing" | "erased";
            /**
             * Replayed
             * @description An earlier request had closed it.
             */
            replayed: boolean;
        };
        /**
         * ExtendCall
         * @description Keep a hold for longer, and say what it has cost so far.
         */
        ExtendCall: {
            /**
             * Hold Seconds
             * @description From now.
             */
            hold_seconds: number;
            /**
             * Used
             * @description The cost so far, which is charged if the hold expires.
             */
            used?: number | null;
            /**
             * Usage
             * @description In place of `used`, at the prices of the reserve.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "extend";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Id
             * @description The reservation's id, which is the key that made it.
             */
            id: string;
        };
        /**
         * ExtendRequest
         * @example {
         *       "hold_seconds": 300,
         *       "used": 800
         *     }
         */
        ExtendRequest: {
            /**
             * Hold Seconds
             * @description From now.
             */
            hold_seconds: number;
            /**
             * Used
             * @description The cost so far, which is charged if the hold expires.
             */
            used?: number | null;
            /**
             * Usage
             * @description In place of `used`, at the prices of the reserve.
             */
            usage?: {
                [key: string]: number;
            } | null;
        };
        /** Features */
        Features: {
            /**
             * Features
             * @description Of its plan and add-ons, sorted.
             * @example [
             *       "sso"
             *     ]
             */
            features: string[];
        };
        /**
         * Grant
         * @description Credits that belong to an account, whatever its plan.
         */
        Grant: {
            /**
             * Id
             * @description Unique within the account: the key that made it.
             * @example welcome
             */
            id: string;
            /**
             * Amount
             * @description What was given.
             * @example 50000
             */
            amount: number;
            /**
             * Used
             * @description Charged to it, less refunds.
             */
            used: number;
            /**
             * Held
             * @description Set aside by open reservations.
             */
            held: number;
            /**
             * Revoked
             * @description The unspent units that were taken back.
             */
            revoked: number;
            /**
             * Remaining
             * @description What it has left to spend.
             * @example 50000
             */
            remaining: number;
            /**
             * Expires At
             * @description When what is left is lost; null if never.
             */
            expires_at: string | null;
            /**
             * Priority
             * @description The lower pays first. Null stands at 50.
             */
            priority?: number | null;
            /**
             * Source
             * @description Null if it was given or bought.
             */
            source?: "rollover" | null;
            /**
             * Account
             * @description Who was given it.
             * @example acme
             */
            account: string;
            /**
             * Resource
             * @description What it pays for.
             * @example tokens
             */
            resource: string;
            /**
             * Reason
             * @description Why it was given.
             */
            reason: string | null;
            /**
             * Created At
             * Format: date-time
             * @description When it was given.
             */
            created_at: string;
        };
        /**
         * GrantRequest
         * @example {
         *       "amount": 50000,
         *       "reason": "Welcome bonus",
         *       "resource": "tokens"
         *     }
         */
        GrantRequest: {
            /**
             * Resource
             * @description What is given.
             */
            resource: string;
            /**
             * Amount
             * @description How much.
             */
            amount: number;
            /**
             * Expires At
             * @description Default: never.
             */
            expires_at?: string | null;
            /**
             * Reason
             * @description Kept in the journal.
             */
            reason?: string | null;
            /**
             * Priority
             * @description The lower pays first. Default: 50, after the allowance.
             */
            priority?: number | null;
        };
        /**
         * GrantUsage
         * @description A grant, as a balance shows it.
         */
        GrantUsage: {
            /**
             * Id
             * @description Unique within the account: the key that made it.
             * @example welcome
             */
            id: string;
            /**
             * Amount
             * @description What was given.
             * @example 50000
             */
            amount: number;
            /**
             * Used
             * @description Charged to it, less refunds.
             */
            used: number;
            /**
             * Held
             * @description Set aside by open reservations.
             */
            held: number;
            /**
             * Revoked
             * @description The unspent units that were taken back.
             */
            revoked: number;
            /**
             * Remaining
             * @description What it has left to spend.
             * @example 50000
             */
            remaining: number;
            /**
             * Expires At
             * @description When what is left is lost; null if never.
             */
            expires_at: string | null;
            /**
             * Priority
             * @description The lower pays first. Null stands at 50.
             */
            priority?: number | null;
            /**
             * Source
             * @description Null if it was given or bought.
             */
            source?: "rollover" | null;
        };
        /** Health */
        Health: {
            /**
             * Status
             * @description Always `ok`: anything else is an error.
             * @default ok
             * @constant
             */
            status: "ok";
        };
        /**
         * Item
         * @description Something that an account keeps of a stock resource.
         */
        Item: {
            /**
             * Account
             * @description Who keeps it.
             * @example acme
             */
            account: string;
            /**
             * Resource
             * @description The stock that it takes room in.
             * @example projects
             */
            resource: string;
            /**
             * Id
             * @description Unique within the resource.
             * @example website
             */
            id: string;
            /**
             * Amount
             * @description Its size.
             * @example 1
             */
            amount: number;
            /**
             * Metadata
             * @description Your own notes.
             */
            metadata: {
                [key: string]: unknown;
            };
            /**
             * Created At
             * Format: date-time
             * @description When it was first set.
             */
            created_at: string;
        };
        /**
         * ItemRequest
         * @example {
         *       "amount": 1,
         *       "metadata": {
         *         "name": "Website"
         *       }
         *     }
         */
        ItemRequest: {
            /**
             * Amount
             * @description The item's size. By default `1`.
             */
            amount?: number;
            /**
             * Metadata
             * @description Your own notes. They replace the item's.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Force
             * @description Records the item even if it does not fit.
             */
            force?: boolean;
        };
        JsonValue: unknown;
        /**
         * Line
         * @description What one resource was charged in a statement's range.
         */
        Line: {
            /**
             * Resource
             * @description What the figures are of.
             */
            resource: string;
            /**
             * Day
             * @description Only by day.
             */
            day?: string | null;
            /**
             * Member
             * @description Only by member, and if one was named.
             */
            member?: string | null;
            /**
             * Rate
             * @description Only by rate: the one that priced the work.
             */
            rate?: string | null;
            /**
             * Tags
             * @description Those in `by` that the calls carried.
             */
            tags?: {
                [key: string]: string;
            };
            /**
             * Usage
             * @description The quantities that were charged, by unit. Refunds change none.
             */
            usage?: {
                [key: string]: number;
            };
            /**
             * Charged
             * @description What was charged in the range, before refunds.
             */
            charged: number;
            /**
             * Refunded
             * @description Refunds, and what a late commit or release took off an expiry.
             */
            refunded: number;
            /**
             * Net
             * @description `charged` less `refunded`. The three `from_` figures add up to it.
             */
            net: number;
            /**
             * From Allowance
             * @description The part of `net` that the allowance or its bonus paid.
             */
            from_allowance: number;
            /**
             * From Grants
             * @description The part of `net` that grants paid.
             */
            from_grants: number;
            /**
             * From Overage
             * @description The part of `net` that was overage.
             */
            from_overage: number;
            /**
             * Uncovered
             * @description Work that was reported but did not fit the budget. Not in `net`.
             */
            uncovered: number;
        };
        /**
         * Move
         * @description What a journal entry added to one counter.
         */
        Move: {
            /**
             * Counter
             * @description The number, within the account, of an allowance, grant, cap or other counter.
             */
            counter: number;
            /**
             * Used
             * @description Added to what the counter has used. Negative for a refund.
             */
            used: number;
            /**
             * Held
             * @description Added to what the counter has held. Negative as a hold ends.
             */
            held: number;
        };
        /**
         * Pack
         * @description What a one-off payment buys: a grant (`resource` and `amount`), or time on a `plan`.
         */
        Pack: {
            /**
             * Resource
             * @description What it grants.
             */
            resource?: string | null;
            /**
             * Amount
             * @description How much it grants.
             */
            amount?: number | null;
            /**
             * Plan
             * @description The plan that it gives time on.
             */
            plan?: string | null;
            /**
             * Lasts
             * @description From the purchase. Default: for ever.
             */
            lasts?: string | null;
            /**
             * Priority
             * @description Of its grant. The lower pays first.
             */
            priority?: number | null;
            /**
             * Paddle Prices
             * @description Paddle's prices that buy it.
             */
            paddle_prices?: string[];
        };
        /** Page[AccountCap] */
        Page_AccountCap_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["AccountCap"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Account] */
        Page_Account_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Account"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Balance] */
        Page_Balance_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Balance"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Entry] */
        Page_Entry_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Entry"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Grant] */
        Page_Grant_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Grant"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Item] */
        Page_Item_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Item"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[PlanChange] */
        Page_PlanChange_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["PlanChange"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Refusal] */
        Page_Refusal_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Refusal"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /** Page[Reservation] */
        Page_Reservation_: {
            /**
             * Items
             * @description This page of the list.
             */
            items: components["schemas"]["Reservation"][];
            /**
             * Next Cursor
             * @description Null on the last page.
             */
            next_cursor: string | null;
        };
        /**
         * PeriodUsage
         * @description How much of an allowance, a bonus or overage is used in the current period.
         */
        PeriodUsage: {
            /**
             * Per
             * @description A named period such as `day` or `billing_month`, or a window such as `5h`.
             */
            per: string | ("hour" | "day" | "week" | "month" | "year" | "billing_month" | "billing_year" | "lifetime");
            /**
             * Limit
             * @description The most in this period; null if unlimited.
             * @example 100000
             */
            limit: number | null;
            /**
             * Used
             * @description Charged in this period, less refunds.
             * @example 1200
             */
            used: number;
            /**
             * Held
             * @description Set aside by open reservations.
             */
            held: number;
            /**
             * Remaining
             * @description `limit` less `used` and `held`, and at least 0; null if unlimited.
             * @example 98800
             */
            remaining: number | null;
            /**
             * Starts At
             * @description When this period began. Null for `lifetime`, or a window that is not open.
             */
            starts_at: string | null;
            /**
             * Resets At
             * @description When this period ends. Null for `lifetime`, or a window that is not open.
             */
            resets_at: string | null;
        };
        /** Plan */
        Plan: {
            /**
             * Stripe Prices
             * @description Stripe's prices that buy it.
             */
            stripe_prices?: string[];
            /**
             * Budgets
             * @description By resource.
             */
            budgets?: {
                [key: string]: components["schemas"]["Budget"];
            };
            /**
             * Paddle Prices
             * @description Paddle's prices that buy it.
             */
            paddle_prices?: string[];
            /**
             * Features
             * @description What it unlocks.
             */
            features?: string[];
        };
        /**
         * PlanChange
         * @description One step in an account's history of plans.
         */
        PlanChange: {
            /**
             * At
             * Format: date-time
             * @description When the change took effect.
             */
            at: string;
            /**
             * Previous Plan
             * @description The plan before; null if it had none.
             */
            previous_plan: string | null;
            /**
             * Plan
             * @description The plan after; null if it has none.
             */
            plan: string | null;
            /**
             * Cause
             * @description `direct`, `import`, `expiry`, `policy`, or the payment event behind it.
             */
            cause: string;
            /**
             * Api Key
             * @description The id of the API key that did it: `env` for the configured one, and null for none.
             */
            api_key: string | null;
        };
        /** PlanTraffic */
        PlanTraffic: {
            /**
             * Plan
             * @description "anonymous" with no account; null if no plan was known yet.
             * @example free
             */
            plan: string | null;
            /**
             * Requests
             * @description Allowed or refused.
             * @example 1200
             */
            requests: number;
            /**
             * Refused
             * @description How many of them were refused.
             * @example 40
             */
            refused: number;
            /**
             * Series
             * @description One count for each step of the range.
             * @example [
             *       310,
             *       475,
             *       415
             *     ]
             */
            series: number[];
        };
        /**
         * PriceList
         * @description The plans, add-ons and packs, by name, in the policy's order and with its keys.
         */
        PriceList: {
            /**
             * Default Plan
             * @description The plan of an account that has no other.
             */
            default_plan: string | null;
            /**
             * Plans
             * @description A budget of stock has the `per` of `lifetime`.
             */
            plans: {
                [key: string]: components["schemas"]["Plan"];
            };
            /**
             * Addons
             * @description What is bought by the piece, on top of a plan.
             */
            addons: {
                [key: string]: components["schemas"]["Addon"];
            };
            /**
             * Packs
             * @description What a one-off payment buys.
             */
            packs: {
                [key: string]: components["schemas"]["Pack"];
            };
        };
        /**
         * Problem
         * @description RFC 9457. Switch on `code`; `detail` is for people.
         */
        Problem: {
            /**
             * Type
             * @description Always `about:blank`.
             */
            type: string;
            /**
             * Title
             * @description The status's name.
             */
            title: string;
            /**
             * Status
             * @description The HTTP status.
             */
            status: number;
            /**
             * Code
             * @description What went wrong, for programs.
             * @enum {string}
             */
            code: "account_erased" | "account_suspended" | "amount_too_large" | "bad_signature" | "banned" | "body_too_large" | "budget_exhausted" | "capacity_exceeded" | "concurrency_exceeded" | "forbidden" | "headers_too_large" | "idempotency_conflict" | "idempotency_key_missing" | "internal_error" | "invalid_request" | "method_not_allowed" | "not_committed" | "not_found" | "not_in_plan" | "rate_limited" | "refund_exceeds_charge" | "request_timeout" | "reservation_closed" | "unauthorized" | "unavailable" | "unknown_account" | "unknown_grant" | "unknown_operation" | "unknown_plan" | "unknown_rate" | "unknown_reservation" | "unknown_resource";
            /**
             * Detail
             * @description The cause, for people. Its wording may change.
             */
            detail: string;
            /**
             * Blocked By
             * @description A rule's name, `allowance`, `concurrency`, `cap`, or a tag's cap such as `member_cap`.
             */
            blocked_by?: string;
            /**
             * Resource
             * @description The resource whose budget refused.
             */
            resource?: string;
            /**
             * Cap
             * @description The id of the account's own cap, if it was one that refused.
             */
            cap?: string;
            /**
             * Retry After
             * @description As in `Retry-After`: left out where no wait is sure.
             */
            retry_after?: number;
        };
        /**
         * Receipt
         * @description Any of these means that the event need not be sent again.
         */
        Receipt: {
            /**
             * State
             * @description `done`: applied. `waiting`: kept, and retried. `failed`: kept, but it cannot be applied. `ignored`: a type that the ledger has no use for.
             */
            state: ("waiting" | "done" | "failed" | "dismissed") | "ignored";
            /**
             * Reason
             * @description Why it is waiting, or has failed.
             */
            reason: string | null;
        };
        /**
         * RefundCall
         * @description Give back part or all of a charge, to the period and grants that paid it.
         */
        RefundCall: {
            /**
             * Amount
             * @description Default: all that is still charged.
             */
            amount?: number | null;
            /**
             * Reason
             * @description Kept in the journal.
             */
            reason?: string | null;
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "refund";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Id
             * @description The reservation's id, which is the key that made it.
             */
            id: string;
            /**
             * Key
             * @description Unique within the account. A repeat with the same fields changes nothing.
             */
            key: string;
        };
        /**
         * RefundRequest
         * @example {
         *       "amount": 200,
         *       "reason": "The answer was cut short"
         *     }
         */
        RefundRequest: {
            /**
             * Amount
             * @description Default: all that is still charged.
             */
            amount?: number | null;
            /**
             * Reason
             * @description Kept in the journal.
             */
            reason?: string | null;
        };
        /**
         * Refusal
         * @description Refusals that were alike within a minute. Under a flood, the details and then the caller are null.
         */
        Refusal: {
            /**
             * At
             * Format: date-time
             * @description When the first of them came.
             */
            at: string;
            /**
             * Last At
             * Format: date-time
             * @description When the last of them came.
             */
            last_at: string;
            /**
             * Count
             * @description How many there were.
             * @example 3
             */
            count: number;
            /**
             * Code
             * @description The error's `code`.
             * @example rate_limited
             */
            code: string;
            /**
             * Rule
             * @description The refusal's `blocked_by`.
             * @example burst-free
             */
            rule: string | null;
            /**
             * Dry Run
             * @description The rule would have refused, but did not.
             */
            dry_run: boolean;
            /**
             * Account
             * @description Null for an anonymous caller.
             * @example acme
             */
            account: string | null;
            /**
             * Member
             * @description Who in the account called, if one was named.
             * @example null
             */
            member: string | null;
            /**
             * Plan
             * @description The caller's plan at the time, or `anonymous`.
             * @example free
             */
            plan: string | null;
            /**
             * Operation
             * @description The policy's name for the route, if it has one.
             * @example lookup
             */
            operation: string | null;
            /**
             * Method
             * @description The request's HTTP method.
             * @example GET
             */
            method: string | null;
            /**
             * Path
             * @description The request's path, without its query.
             * @example /api/search
             */
            path: string | null;
            /**
             * Address
             * @description The client's address, or its /64.
             * @example 203.0.113.7
             */
            address: string | null;
            /**
             * Metadata
             * @description Your own notes on the caller, or on a direct call.
             */
            metadata: {
                [key: string]: unknown;
            };
            /**
             * Command
             * @description `reserve` or `charge` for a direct call. Null if the gate refused.
             * @example null
             */
            command: string | null;
            /**
             * Resource
             * @description What was asked for, or what did not fit.
             * @example tokens
             */
            resource: string | null;
            /**
             * Amount
             * @description How much of it was asked for.
             * @example 5000
             */
            amount: number | null;
            /**
             * Limit
             * @description The size then of the rule, the cap, or the payers together.
             * @example 1000
             */
            limit: number | null;
            /**
             * Available
             * @description What the rule or the budget had left.
             * @example 400
             */
            available: number | null;
            /**
             * Terms
             * @description The limit in words.
             * @example An allowance of 1,000 per day
             */
            terms: string | null;
            /**
             * Lifts At
             * @description When the last of them would pass. Null where no wait was sure to be enough.
             */
            lifts_at: string | null;
        };
        /**
         * ReleaseCall
         * @description Give a hold back whole. An unknown id is stored as released, so a delayed reserve cannot land.
         */
        ReleaseCall: {
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "release";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Id
             * @description The reservation's id, which is the key that made it.
             */
            id: string;
        };
        /**
         * Reservation
         * @description One piece of work. It is charged `committed - uncovered - refunded`.
         */
        Reservation: {
            /**
             * Id
             * @description The `Idempotency-Key` that made it.
             * @example job-7
             */
            id: string;
            /**
             * Account
             * @description Who pays for it.
             * @example acme
             */
            account: string;
            /**
             * Member
             * @description Who in the account did the work, if one was named.
             * @example null
             */
            member: string | null;
            /**
             * Resource
             * @description Null if it was released before it arrived.
             * @example tokens
             */
            resource: string | null;
            /**
             * State
             * @description `held` until it is committed or released, or expires.
             * @example committed
             * @enum {string}
             */
            state: "held" | "committed" | "released" | "expired";
            /**
             * Reserved
             * @description What was set aside.
             * @example 4000
             */
            reserved: number;
            /**
             * Committed
             * @description The cost that was reported.
             * @example 1200
             */
            committed: number;
            /**
             * Refunded
             * @description What has been given back since the commit.
             */
            refunded: number;
            /**
             * Uncovered
             * @description The part of the cost that no budget had room for.
             */
            uncovered: number;
            /**
             * Available
             * @description What the budget could give now; null if unlimited.
             * @example 98800
             */
            available: number | null;
            /**
             * Created At
             * Format: date-time
             * @description When it was made.
             */
            created_at: string;
            /**
             * Expires At
             * @description Null if it was never held.
             */
            expires_at: string | null;
            /**
             * Metadata
             * @description Your own notes.
             */
            metadata: {
                [key: string]: unknown;
            };
            /**
             * Rate
             * @description The latest that was reported.
             */
            rate?: string | null;
            /**
             * Usage
             * @description The latest that was reported.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Also
             * @description As committed, or else as reserved.
             */
            also?: {
                [key: string]: number;
            };
            /**
             * Tags
             * @description As the call gave them.
             */
            tags?: {
                [key: string]: string;
            };
            /**
             * Used So Far
             * @description What the latest extend reported, until it is settled.
             */
            used_so_far?: number | null;
        };
        /**
         * ReserveCall
         * @description Hold an amount, all or none, until it is committed, released or expires. The key becomes its id.
         */
        ReserveCall: {
            /**
             * Resource
             * @description What is spent.
             */
            resource: string;
            /**
             * Amount
             * @description Or `rate` and `usage`. 0 takes only a concurrency slot.
             */
            amount?: number | null;
            /**
             * Member
             * @description Who in the account is spending.
             */
            member?: string | null;
            /**
             * Hold Seconds
             * @description Default: the resource's `hold_for`. A charge holds nothing, and ignores it.
             */
            hold_seconds?: number | null;
            /**
             * Metadata
             * @description Your own notes, kept with the reservation.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Rate
             * @description Prices `usage`. With `amount`, it only labels the call.
             */
            rate?: string | null;
            /**
             * Usage
             * @description Quantities by unit, in place of `amount`.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Also
             * @description Amounts of further resources. All of it fits, or none does.
             */
            also?: {
                [key: string]: number;
            } | null;
            /**
             * Tags
             * @description Values for the policy's `tags`.
             */
            tags?: {
                [key: string]: string;
            } | null;
            /**
             * @description What to do. (enum property replaced by openapi-typescript)
             * @enum {string}
             */
            op: "reserve";
            /**
             * Account
             * @description Who pays.
             */
            account: string;
            /**
             * Key
             * @description Unique within the account. A repeat with the same fields changes nothing.
             */
            key: string;
        };
        /**
         * ReserveRequest
         * @example {
         *       "amount": 4000,
         *       "metadata": {
         *         "model": "large"
         *       },
         *       "resource": "tokens"
         *     }
         */
        ReserveRequest: {
            /**
             * Resource
             * @description What is spent.
             */
            resource: string;
            /**
             * Amount
             * @description Or `rate` and `usage`. 0 takes only a concurrency slot.
             */
            amount?: number | null;
            /**
             * Member
             * @description Who in the account is spending.
             */
            member?: string | null;
            /**
             * Hold Seconds
             * @description Default: the resource's `hold_for`. A charge holds nothing, and ignores it.
             */
            hold_seconds?: number | null;
            /**
             * Metadata
             * @description Your own notes, kept with the reservation.
             */
            metadata?: {
                [key: string]: components["schemas"]["JsonValue"];
            } | null;
            /**
             * Rate
             * @description Prices `usage`. With `amount`, it only labels the call.
             */
            rate?: string | null;
            /**
             * Usage
             * @description Quantities by unit, in place of `amount`.
             */
            usage?: {
                [key: string]: number;
            } | null;
            /**
             * Also
             * @description Amounts of further resources. All of it fits, or none does.
             */
            also?: {
                [key: string]: number;
            } | null;
            /**
             * Tags
             * @description Values for the policy's `tags`.
             */
            tags?: {
                [key: string]: string;
            } | null;
        };
        /**
         * Rollover
         * @description What a period leaves of its allowance lasts `periods` more, up to `max` in all.
         */
        Rollover: {
            /**
             * Periods
             * @description How many more periods it lasts.
             */
            periods: number;
            /**
             * Max
             * @description The most that may be unspent, in all.
             */
            max?: number | null;
        };
        /**
         * Statement
         * @description What an account was charged over a range of time.
         */
        Statement: {
            /**
             * Account
             * @description Who was charged.
             */
            account: string;
            /**
             * From
             * Format: date-time
             * @description The start of the range, included.
             */
            from: string;
            /**
             * To
             * Format: date-time
             * @description The end of the range, excluded.
             */
            to: string;
            /**
             * Lines
             * @description One for each resource, split further as `by` asked.
             */
            lines: components["schemas"]["Line"][];
        };
        /**
         * Terms
         * @description The answers for which a request's debit is given back, unless its real cost was reported.
         */
        Terms: {
            /**
             * Free Statuses
             * @description The policy's, for this operation.
             */
            free_statuses: number[];
            /**
             * Slash Redirects
             * @description Statuses that are free if their `Location` only adds or drops slashes.
             */
            slash_redirects: number[];
            /**
             * Headers If Given Back
             * @description The limit headers to send then.
             */
            headers_if_given_back: {
                [key: string]: string;
            };
        };
        /** TestClock */
        TestClock: {
            /**
             * Now
             * @description The time to hold. Null lets it run.
             */
            now: string | null;
        };
        /** Usage */
        Usage: {
            /**
             * From
             * Format: date-time
             * @description The start of the range, included.
             */
            from: string;
            /**
             * To
             * Format: date-time
             * @description The end of the range, excluded.
             */
            to: string;
            /**
             * Step Seconds
             * @description How long each figure of a `series` covers.
             * @example 1800
             */
            step_seconds: number;
            /**
             * Charges
             * @description What all accounts were charged, by resource, plan and rate.
             */
            charges: components["schemas"]["Charge"][];
            /**
             * Charges Are Complete
             * @description False if the range has too many entries that have not been summed yet.
             */
            charges_are_complete: boolean;
            /**
             * Requests
             * @description What the gate decided, exempt routes aside.
             */
            requests: components["schemas"]["PlanTraffic"][];
            /**
             * Refusals
             * @description Without those of dry runs.
             */
            refusals: components["schemas"]["Cause"][];
            /**
             * Todays 429S
             * @description Since midnight in the policy's time zone, whatever the range.
             */
            todays_429s: number;
            /**
             * Busiest Addresses
             * @description Those with the most requests in the range's whole hours, busiest first.
             */
            busiest_addresses: components["schemas"]["AddressTraffic"][];
            /**
             * Allowances
             * @description In the periods that the range ends in.
             */
            allowances: components["schemas"]["AllowanceBands"][];
            /**
             * Anonymous At Daily Limit
             * @description Addresses, on the day that the range ends in.
             */
            anonymous_at_daily_limit: number;
        };
        /** BalanceLow */
        BalanceLow: {
            /**
             * Account
             * @description The account that it happened to.
             */
            account: string;
            /**
             * Resource
             * @description What is running out.
             */
            resource: string;
            /**
             * Remaining
             * @description Bonus, allowance and grants together.
             */
            remaining: number;
            /**
             * Low
             * @description The resource's `low`.
             */
            low: number;
        };
        /** BalanceLowEvent */
        BalanceLowEvent: {
            /**
             * Timestamp
             * Format: date-time
             * @description When it happened, which may be well before it is sent.
             */
            timestamp: string;
            /**
             * Type
             * @description Says which fields `data` has.
             * @constant
             */
            type: "balance.low";
            /** @description What happened. */
            data: components["schemas"]["BalanceLow"];
        };
        /** BudgetThreshold */
        BudgetThreshold: {
            /**
             * Account
             * @description The account that it happened to.
             */
            account: string;
            /**
             * Resource
             * @description The resource of the allowance.
             */
            resource: string;
            /**
             * Threshold
             * @description The percentage that was reached: one of the resource's `alerts`.
             */
            threshold: number;
            /**
             * Used
             * @description Of the allowance, in this period.
             */
            used: number;
            /**
             * Limit
             * @description The allowance.
             */
            limit: number;
            /**
             * Per
             * @description The allowance's period.
             */
            per: string;
            /**
             * Resets At
             * @description Null if it never does.
             */
            resets_at: string | null;
        };
        /** BudgetThresholdEvent */
        BudgetThresholdEvent: {
            /**
             * Timestamp
             * Format: date-time
             * @description When it happened, which may be well before it is sent.
             */
            timestamp: string;
            /**
             * Type
             * @description Says which fields `data` has.
             * @constant
             */
            type: "budget.threshold";
            /** @description What happened. */
            data: components["schemas"]["BudgetThreshold"];
        };
        /** DisputeLost */
        DisputeLost: {
            /**
             * Account
             * @description The account that it happened to.
             */
            account: string;
            /**
             * Provider
             * @description The biller.
             */
            provider: string;
            /**
             * Dispute
             * @description The biller's id for the dispute.
             */
            dispute: string;
            /**
             * Payment
             * @description The biller's id for the payment.
             */
            payment: string | null;
            /**
             * Subscription
             * @description The subscription that it paid for, if any.
             */
            subscription: string | null;
            /**
             * Amount
             * @description In the currency's smallest unit.
             */
            amount: number | null;
        };
        /** DisputeLostEvent */
        DisputeLostEvent: {
            /**
             * Timestamp
             * Format: date-time
             * @description When it happened, which may be well before it is sent.
             */
            timestamp: string;
            /**
             * Type
             * @description Says which fields `data` has.
             * @constant
             */
            type: "dispute.lost";
            /** @description What happened. */
            data: components["schemas"]["DisputeLost"];
        };
        /** PlanChanged */
        PlanChanged: {
            /**
             * Account
             * @description The account that it happened to.
             */
            account: string;
            /**
             * Plan
             * @description The plan now in force.
             */
            plan: string | null;
            /**
             * Previous Plan
             * @description The one before.
             */
            previous_plan: string | null;
            /**
             * Plan Expires At
             * @description When the new plan ends, if it does.
             */
            plan_expires_at: string | null;
            /**
             * Cause
             * @description As in the account's plan changes.
             */
            cause: string;
        };
        /** PlanChangedEvent */
        PlanChangedEvent: {
            /**
             * Timestamp
             * Format: date-time
             * @description When it happened, which may be well before it is sent.
             */
            timestamp: string;
            /**
             * Type
             * @description Says which fields `data` has.
             * @constant
             */
            type: "plan.changed";
            /** @description What happened. */
            data: components["schemas"]["PlanChanged"];
        };
        /** ReservationExpired */
        ReservationExpired: {
            /**
             * Account
             * @description The account that it happened to.
             */
            account: string;
            /**
             * Id
             * @description The reservation's.
             */
            id: string;
            /**
             * Resource
             * @description What was held.
             */
            resource: string;
            /**
             * Member
             * @description Who held it, if one was named.
             */
            member: string | null;
            /**
             * Reserved
             * @description How much was held.
             */
            reserved: number;
            /**
             * Committed
             * @description What the expiry charged.
             */
            committed: number;
            /**
             * Metadata
             * @description The reservation's.
             */
            metadata: {
                [key: string]: unknown;
            };
        };
        /** ReservationExpiredEvent */
        ReservationExpiredEvent: {
            /**
             * Timestamp
             * Format: date-time
             * @description When it happened, which may be well before it is sent.
             */
            timestamp: string;
            /**
             * Type
             * @description Says which fields `data` has.
             * @constant
             */
            type: "reservation.expired";
            /** @description What happened. */
            data: components["schemas"]["ReservationExpired"];
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    admit: {
        parameters: {
            query?: never;
            header?: {
                /** @description A repeat is debited once. */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AdmitRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Admission"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `account_suspended`, `forbidden` */
            403: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_operation`, `unknown_rate`, `amount_too_large`, `idempotency_conflict`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `rate_limited`, `banned`, `budget_exhausted`, `concurrency_exceeded` */
            429: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `capacity_exceeded`, `unavailable` */
            503: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    forward_auth: {
        parameters: {
            query?: {
                /** @description `nginx` refuses with 403, `X-Quota-Status` and `X-Quota-Code`. */
                gateway?: string;
            };
            header: {
                /** @description An API key that may spend. */
                "X-Quota-Key": string;
                /** @description The client's method. */
                "X-Forwarded-Method": string;
                /** @description The client's path and query. */
                "X-Forwarded-Uri": string;
                /** @description Believed if the gateway is in `trusted_proxies`. */
                "X-Forwarded-For"?: string;
                /** @description Who pays, unless a valid JWT says so. */
                "X-Quota-Account"?: string;
                /** @description Goes with `X-Quota-Account`. */
                "X-Quota-Member"?: string;
                /** @description Goes with `X-Quota-Account`, as in `team:search, key:k-1`. */
                "X-Quota-Tags"?: string;
                /** @description A repeat is debited once. */
                "X-Quota-Request-Id"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `account_suspended`, `forbidden` */
            403: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_operation`, `unknown_rate`, `amount_too_large`, `idempotency_conflict`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `rate_limited`, `banned`, `budget_exhausted`, `concurrency_exceeded` */
            429: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `capacity_exceeded`, `unavailable` */
            503: {
                headers: {
                    /** @description For each rule that applied, what is left (`r`) and the seconds until it resets (`t`). */
                    RateLimit?: string;
                    /** @description For each rule that applied, its limit (`q`) and its window in seconds (`w`). */
                    "RateLimit-Policy"?: string;
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    /** @description On a refusal, its `blocked_by`. */
                    "X-RateLimit-Blocked-By"?: string;
                    /** @description The budget's size, or else the limit of the rule with the longest window. */
                    "X-RateLimit-Limit"?: string;
                    /** @description The caller's plan, or `anonymous`. */
                    "X-RateLimit-Plan"?: string;
                    /** @description What is left of that limit. */
                    "X-RateLimit-Remaining"?: string;
                    /** @description When that limit resets, in Unix seconds. Left out if it never does. */
                    "X-RateLimit-Reset"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    clear_rate_limit: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its name in the policy. */
                rule: string;
                /** @description An address, account, `account/member` or subject. */
                value: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            204: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_reservations: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
                /** @description Only those of this resource. */
                resource?: string | null;
                /** @description Only this member's. */
                member?: string | null;
                /** @description Included. */
                from?: string | null;
                /** @description Excluded. */
                to?: string | null;
                /** @description Which comes first. */
                order?: "oldest" | "newest";
                /** @description Only those in this state. */
                state?: ("held" | "committed" | "released" | "expired") | null;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Reservation_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reserve: {
        parameters: {
            query?: never;
            header: {
                /** @description Unique within the account. A repeat with the same body changes nothing. */
                "Idempotency-Key": string;
            };
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ReserveRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            201: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `idempotency_key_missing` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `account_suspended`, `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `idempotency_conflict`, `unknown_resource`, `unknown_rate`, `amount_too_large`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `budget_exhausted`, `concurrency_exceeded` */
            429: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    charge: {
        parameters: {
            query?: never;
            header: {
                /** @description Unique within the account. A repeat with the same body changes nothing. */
                "Idempotency-Key": string;
            };
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ReserveRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            201: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `idempotency_key_missing` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `account_suspended`, `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `idempotency_conflict`, `unknown_resource`, `unknown_rate`, `amount_too_large`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `budget_exhausted` */
            429: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    commit: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the reservation. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["CommitRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `unknown_reservation`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_rate`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    release: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the reservation. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Empty"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    extend: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the reservation. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ExtendRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `unknown_reservation`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `reservation_closed` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_rate`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    refund: {
        parameters: {
            query?: never;
            header: {
                /** @description Unique within the account. A repeat with the same body changes nothing. */
                "Idempotency-Key": string;
            };
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the reservation. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["RefundRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `idempotency_key_missing` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `unknown_reservation`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_committed`, `refund_exceeds_charge` */
            409: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `idempotency_conflict`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_reservation: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the reservation. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Reservation"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `unknown_reservation`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_balance: {
        parameters: {
            query?: {
                /** @description Show the caps that this member's calls must pass. */
                member?: string | null;
                /** @description The same for a rate. */
                rate?: string | null;
                /** @description The same for tags, each as `name:value`. */
                tag?: string[];
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description A resource of the policy. */
                resource: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Balance"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_resource`, `unknown_rate`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_balances: {
        parameters: {
            query?: {
                /** @description Show the caps that this member's calls must pass. */
                member?: string | null;
                /** @description The same for a rate. */
                rate?: string | null;
                /** @description The same for tags, each as `name:value`. */
                tag?: string[];
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Balance_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_rate`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_grants: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Grant_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    grant: {
        parameters: {
            query?: never;
            header: {
                /** @description Unique within the account. A repeat with the same body changes nothing. */
                "Idempotency-Key": string;
            };
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["GrantRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            201: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grant"];
                };
            };
            /** @description `idempotency_key_missing` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `idempotency_conflict`, `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    revoke: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description The `Idempotency-Key` that made the grant. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["Empty"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Grant"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `unknown_grant`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    adjust: {
        parameters: {
            query?: never;
            header: {
                /** @description Unique within the account. A repeat with the same body changes nothing. */
                "Idempotency-Key": string;
            };
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AdjustRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            201: {
                headers: {
                    /** @description `true` if an earlier call had done this, and this one changed nothing. */
                    "Idempotent-Replayed"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Balance"];
                };
            };
            /** @description `idempotency_key_missing` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `idempotency_conflict`, `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_entries: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
                /** @description Only those of this resource. */
                resource?: string | null;
                /** @description Only this member's. */
                member?: string | null;
                /** @description Included. */
                from?: string | null;
                /** @description Excluded. */
                to?: string | null;
                /** @description Which comes first. */
                order?: "oldest" | "newest";
                /** @description Only entries of this kind. */
                kind?: ("reserve" | "charge" | "commit" | "release" | "expire" | "refund" | "grant" | "revoke" | "adjust" | "checkpoint" | "cap" | "item") | null;
                /** @description Only the steps of the reservation with this id. */
                reservation?: string | null;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Entry_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_statement: {
        parameters: {
            query: {
                /** @description Included. */
                from: string;
                /** @description Excluded. */
                to: string;
                /** @description What else splits a resource's line: any of `day`, `member`, `rate` and the policy's tags, with commas between them. */
                by?: string;
                /** @description Where a `day` starts. Default: the policy's. */
                timezone?: string | null;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Statement"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    set_cap: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description Your own name for the cap. */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CapRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AccountCap"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_resource`, `unknown_rate`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_cap: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description Your own name for the cap. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_caps: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
                /** @description Only those of this resource. */
                resource?: string | null;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_AccountCap_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    set_item: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description A resource with `stock = true`. */
                resource: string;
                /** @description Your own id for the item. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["ItemRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Item"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_in_plan`, `account_suspended`, `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `budget_exhausted` */
            429: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    delete_item: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description A resource with `stock = true`. */
                resource: string;
                /** @description Your own id for the item. */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Done"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_items: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
                /** @description A resource with `stock = true`. */
                resource: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Item_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_account: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Account"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    set_account: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["AccountChanges"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Account"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_plan`, `unknown_resource`, `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    erase_account: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Erasure"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_plan_changes: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
            };
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_PlanChange_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unknown_account`, `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_accounts: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
                /** @description Only those on this plan. */
                plan?: string | null;
                /** @description Only those that are, or are not, suspended. */
                suspended?: boolean | null;
                /** @description Only the one that Stripe knows by this id. */
                stripe_customer?: string | null;
                /** @description Part of the account's id, in any letter case. */
                search?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Account_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_features: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Your own id for the customer. */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Features"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `account_erased` */
            410: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_plans: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["PriceList"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    batch: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["BatchRequest"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["BatchResults"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    receive_stripe_event: {
        parameters: {
            query?: never;
            header: {
                /** @description Part of the biller's signature. */
                "Stripe-Signature": string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Receipt"];
                };
            };
            /** @description `bad_signature` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    receive_paddle_event: {
        parameters: {
            query?: never;
            header: {
                /** @description Part of the biller's signature. */
                "Paddle-Signature": string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Receipt"];
                };
            };
            /** @description `bad_signature` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    receive_mercado_pago_event: {
        parameters: {
            query?: never;
            header: {
                /** @description Part of the biller's signature. */
                "x-signature": string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Receipt"];
                };
            };
            /** @description `bad_signature` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    receive_standard_event: {
        parameters: {
            query?: never;
            header: {
                /** @description Part of the biller's signature. */
                "webhook-id": string;
                /** @description Part of the biller's signature. */
                "webhook-timestamp": string;
                /** @description Part of the biller's signature. */
                "webhook-signature": string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Receipt"];
                };
            };
            /** @description `bad_signature` */
            400: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_refusals: {
        parameters: {
            query?: {
                /** @description A page's `next_cursor`. */
                cursor?: string | null;
                /** @description The most items on a page. */
                limit?: number;
                /** @description Only this account's. */
                account?: string | null;
                /** @description An IPv6 address stands for its /64. */
                address?: string | null;
                /** @description Only those of this operation. */
                operation?: string | null;
                /** @description Exact, or a prefix that ends in `*`. */
                path?: string | null;
                /** @description Only callers on this plan, or `anonymous`. */
                plan?: string | null;
                /** @description Only those with this `blocked_by`. */
                rule?: string | null;
                /** @description Only those with this error code. */
                code?: string | null;
                /** @description Only those that were, or were not, dry runs. */
                dry_run?: boolean | null;
                /** @description Included. */
                from?: string | null;
                /** @description Excluded. */
                to?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Page_Refusal_"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_usage: {
        parameters: {
            query?: {
                /** @description Included. Default: a day before `to`. */
                from?: string | null;
                /** @description Excluded. Default: up to now. */
                to?: string | null;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Usage"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    readyz: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    healthz: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
        };
    };
    set_test_clock: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TestClock"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TestClock"];
                };
            };
            /** @description `unauthorized` */
            401: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `forbidden` */
            403: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `not_found` */
            404: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `body_too_large` */
            413: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `invalid_request` */
            422: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description `unavailable` */
            503: {
                headers: {
                    /** @description The seconds to wait. Left out where no wait is sure to help. */
                    "Retry-After"?: string;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
