"""How much of its allowance each account has used, against the limit that its plan gives it now."""

from datetime import datetime
from math import inf
from typing import Literal

from pydantic import Field

from quota_ledger.values import Output
from quota_ledger_api.database import Query

Band = Literal["under_10", "from_10_to_50", "from_50_to_99", "exhausted"]

# Accounts whose terms are alike are grouped, so that the ledger is asked once for each group and resource.
LIMITS = """
WITH accounts AS (
    SELECT account, plan, suspended, policy_version, overrides, overrides_plan, total_addons,
           concat_ws('/', plan, nullif(overrides, '{}'), overrides_plan, total_addons) AS kind
      FROM quota.account_now
), kinds AS MATERIALIZED (
    SELECT kind, plan, policy_version, overrides, overrides_plan, total_addons, count(*) AS accounts
      FROM accounts GROUP BY 1, 2, 3, 4, 5, 6
), limits AS MATERIALIZED (
    SELECT kind, k.plan, accounts, r.name AS resource, t.per, t.allowance AS size
      FROM kinds k, quota.resources r,
           quota.terms(policy_version, k.plan, r.name, overrides, overrides_plan, total_addons) t
     WHERE NOT r.retired
), sizes AS MATERIALIZED (
    -- The same by kind and resource, to look up in: the planner would sort every account to join them.
    SELECT jsonb_object_agg(kind, by_resource) AS by_kind FROM (
        SELECT kind, jsonb_object_agg(resource, jsonb_build_object('per', per, 'size', size)) AS by_resource
          FROM limits WHERE per IS NOT NULL GROUP BY kind) grouped
)"""
# An allowance that was not used in its period has no counter.
_RUNNING = "c.kind = 'allowance' AND c.id > 0 AND ends_at > :at AND starts_at <= :at"
_BANDS: dict[Band, tuple[float, float]] = {
    "under_10": (0, 0.1),
    "from_10_to_50": (0.1, 0.5),
    "from_50_to_99": (0.5, 1),
    "exhausted": (1, inf),
}


class AllowanceBands(Output):
    """How many of a plan's accounts have used, or hold, each share of their allowance."""

    plan: str | None = Field(description="The accounts' plan.", examples=["free"])
    resource: str = Field(description="What the allowance is of.", examples=["requests"])
    under_10: int = Field(description="Accounts below 10%.", examples=[812])
    from_10_to_50: int = Field(description="Accounts from 10% to below 50%.", examples=[140])
    from_50_to_99: int = Field(description="Accounts from 50% to below 100%.", examples=[31])
    exhausted: int = Field(description="Accounts with none left.", examples=[9])


class AllowanceUse(Output):
    account: str
    plan: str | None
    resource: str
    size: int
    used: int
    held: int
    suspended: bool
    out_of: int
    """How many are in its band."""


def bands(at: datetime) -> Query[list[AllowanceBands]]:
    """In the periods that were running at `at`."""
    return Query(
        f"""
        {LIMITS}, shares AS (
            SELECT plan, resource,
                   CAST(used + held AS float8) / nullif(CAST(terms ->> 'size' AS float8), 0) AS share
              FROM (SELECT plan, resource, per, used, held, (TABLE sizes) -> a.kind -> resource AS terms
                      FROM quota.counters c JOIN accounts a USING (account) WHERE {_RUNNING} OFFSET 0) running
             WHERE per = terms ->> 'per'
        )
        SELECT t.plan, t.resource, t.accounts - coalesce(over_10, 0) AS under_10,
               coalesce(over_10 - over_50, 0) AS from_10_to_50,
               coalesce(over_50 - exhausted, 0) AS from_50_to_99, coalesce(exhausted, 0) AS exhausted
          FROM (SELECT plan, resource, sum(accounts) AS accounts FROM limits WHERE size > 0 GROUP BY 1, 2) t
          LEFT JOIN (
                SELECT plan, resource, count(*) AS over_10, count(*) FILTER (WHERE share >= 0.5) AS over_50,
                       count(*) FILTER (WHERE share >= 1) AS exhausted
                  FROM shares WHERE share >= 0.1 GROUP BY 1, 2
               ) s ON s.resource = t.resource AND s.plan IS NOT DISTINCT FROM t.plan
         ORDER BY 2, 1
        """,
        {"at": at},
        lambda rows: [AllowanceBands(**row) for row in rows],
    )


def in_band(
    at: datetime, band: Band, *, plan: str | None, resource: str | None, limit: int, offset: int
) -> Query[list[AllowanceUse]]:
    """The allowances that `bands` counts for one plan, or for no plan, the fullest first."""
    lowest, beyond = _BANDS[band]
    return Query(
        f"""
        {LIMITS}, uses AS (
            SELECT a.account, l.plan, suspended, l.resource, l.size, coalesce(used, 0) AS used,
                   coalesce(held, 0) AS held, CAST(coalesce(used + held, 0) AS float8) / l.size AS share
              FROM accounts a JOIN limits l USING (kind) LEFT JOIN quota.counters c
                ON (c.account, c.resource, c.per) = (a.account, l.resource, l.per) AND {_RUNNING}
             WHERE l.size > 0 AND l.plan IS NOT DISTINCT FROM :plan
               AND l.resource = coalesce(:resource, l.resource)
        )
        SELECT *, count(*) OVER () AS out_of FROM uses WHERE share >= :lowest AND share < :beyond
         ORDER BY share DESC, account, resource LIMIT :limit OFFSET :offset
        """,
        {"at": at, "plan": plan, "resource": resource, "lowest": lowest, "beyond": beyond}
        | {"limit": limit, "offset": offset},
        lambda rows: [AllowanceUse(**row) for row in rows],
    )
