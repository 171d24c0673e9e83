"""How much of its allowance each account has used, against the limit that its plan gives it now."""

from collections.abc import Sequence
from datetime import datetime
from math import inf, ulp
from typing import Literal

from pydantic import Field

from quota_ledger.values import Output, UtcTime
from quota_ledger_api.database import Query

Band = Literal["under_10", "from_10_to_50", "from_50_to_99", "exhausted"]

# Accounts whose terms are alike are grouped, so that the ledger is asked once for each group and resource.
_LIMITS = """
WITH accounts AS (
    SELECT account, plan, policy_version, overrides, overrides_plan, total_addons,
           concat_ws('/', plan, nullif(overrides, '{}'), overrides_plan, total_addons) AS kind
      FROM quota.account_now
     WHERE account = ANY (CAST(:accounts AS text[])) OR CAST(:accounts AS text[]) IS NULL
), kinds AS (
    SELECT kind, plan, policy_version, overrides, overrides_plan, total_addons, count(*) AS accounts
      FROM accounts GROUP BY 1, 2, 3, 4, 5, 6
), limits AS MATERIALIZED (
    SELECT kind, k.plan, accounts, r.name AS resource, t.per, t.allowance AS size
      FROM kinds k, quota.resources r,
           quota.terms(policy_version, k.plan, r.name, overrides, overrides_plan, total_addons) t
     WHERE NOT r.retired AND t.allowance > 0
), shares AS (
    -- An allowance that was not used in its period has no counter.
    SELECT account, l.plan, resource, l.size, used, held, nullif(ends_at, 'infinity') AS resets_at,
           CAST(used + held AS float8) / l.size AS share
      FROM quota.counters c JOIN accounts a USING (account) JOIN limits l USING (resource, per)
     WHERE l.kind = a.kind AND c.kind = 'allowance' AND c.id > 0 AND ends_at > :at AND starts_at <= :at
)
"""
_BANDS: dict[Band | None, tuple[float, float]] = {
    None: (ulp(0), inf),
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
    resets_at: UtcTime | None


def bands(at: datetime) -> Query[list[AllowanceBands]]:
    """In the periods that were running at `at`."""
    return Query(
        f"""
        {_LIMITS}
        SELECT t.plan, t.resource, t.accounts - coalesce(over_10, 0) AS under_10,
               coalesce(over_10 - over_50, 0) AS from_10_to_50,
               coalesce(over_50 - exhausted, 0) AS from_50_to_99, coalesce(exhausted, 0) AS exhausted
          FROM (SELECT plan, resource, sum(accounts) AS accounts FROM limits GROUP BY 1, 2) t LEFT JOIN (
                SELECT plan, resource, count(*) AS over_10, count(*) FILTER (WHERE share >= 0.5) AS over_50,
                       count(*) FILTER (WHERE share >= 1) AS exhausted
                  FROM shares WHERE share >= 0.1 GROUP BY 1, 2
               ) s ON s.resource = t.resource AND s.plan IS NOT DISTINCT FROM t.plan
         ORDER BY 2, 1
        """,
        {"at": at, "accounts": None},
        lambda rows: [AllowanceBands(**row) for row in rows],
    )


def fullest(
    at: datetime,
    top: int,
    *,
    plan: str | None = None,
    resource: str | None = None,
    band: Band | None = None,
    accounts: Sequence[str] | None = None,
) -> Query[list[AllowanceUse]]:
    """The allowances that are in use, the nearest to its limit first."""
    lowest, beyond = _BANDS[band]
    return Query(
        f"""
        {_LIMITS}
        SELECT * FROM shares
         WHERE share >= :lowest AND share < :beyond AND (plan = :plan OR CAST(:plan AS text) IS NULL)
           AND resource = coalesce(:resource, resource)
         ORDER BY share DESC, account, resource LIMIT :top
        """,
        {
            "at": at,
            "top": top,
            "plan": plan,
            "resource": resource,
            "accounts": accounts,
            "lowest": lowest,
            "beyond": beyond,
        },
        lambda rows: [AllowanceUse(**row) for row in rows],
    )
