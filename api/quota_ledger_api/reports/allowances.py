"""How much of its allowance each account has used, against the limit that its plan gives it now."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from quota_ledger.db.calls import Query
from quota_ledger.db.pages import where
from quota_ledger.values import Output, UtcTime

Band = Literal["under_10", "from_10_to_50", "from_50_to_99", "exhausted"]

_BANDS: dict[Band, str] = {
    "under_10": "share < 0.1",
    "from_10_to_50": "share >= 0.1 AND share < 0.5",
    "from_50_to_99": "share >= 0.5 AND share < 1",
    "exhausted": "share >= 1",
}

# The allowance of quota.terms, for account `a` with its plan's budget `b`. Calling that function for each
# account would be too slow.
_PER = "coalesce(a.overrides -> {resource} ->> 'per', b.per, 'month')"
_SIZE = """CASE WHEN a.overrides -> {resource} ? 'allowance'
    THEN CAST(a.overrides -> {resource} ->> 'allowance' AS bigint) ELSE b.allowance END"""

# The limited allowances that were running at :at. One that was not used in its period has no counter.
# `per` is tested in a CASE: as a condition, the planner takes it to match almost nothing, and sorts on disk.
_SHARES = f"""
SELECT *, CAST(used + held AS float8) / nullif(size, 0) AS share
  FROM (SELECT a.account, a.plan, c.resource, c.used, c.held, nullif(c.ends_at, 'infinity') AS resets_at,
               CASE c.per WHEN {_PER.format(resource="c.resource")}
                    THEN {_SIZE.format(resource="c.resource")} END AS size
          FROM quota.counters c
               JOIN quota.accounts a USING (account)
               LEFT JOIN quota.budgets b ON b.plan = a.plan AND b.resource = c.resource
         WHERE c.kind = 'allowance' AND c.id > 0 AND c.ends_at > :at AND c.starts_at <= :at
           AND c.resource = ANY (ARRAY(SELECT name FROM quota.resources WHERE NOT retired))) AS running
 WHERE size > 0
"""
_ACCOUNTS_WITH_A_LIMIT = f"""
SELECT a.plan, r.name AS resource, sum(a.accounts) AS accounts
  FROM (SELECT plan, nullif(overrides, '{{}}') AS overrides, count(*) AS accounts
          FROM quota.accounts GROUP BY 1, 2) a
       JOIN quota.resources r ON NOT r.retired
       LEFT JOIN quota.budgets b ON b.plan = a.plan AND b.resource = r.name
 WHERE {_SIZE.format(resource="r.name")} > 0
 GROUP BY 1, 2
"""


class AllowanceBands(Output):
    """How many of a plan's accounts have used, or hold, each share of their allowance."""

    plan: str | None = Field(examples=["free"])
    resource: str = Field(examples=["requests"])
    under_10: int = Field(examples=[812])
    from_10_to_50: int = Field(examples=[140])
    from_50_to_99: int = Field(examples=[31])
    exhausted: int = Field(examples=[9])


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
        SELECT t.plan, t.resource, t.accounts - coalesce(over_10, 0) AS under_10,
               coalesce(over_10 - over_50, 0) AS from_10_to_50,
               coalesce(over_50 - exhausted, 0) AS from_50_to_99, coalesce(exhausted, 0) AS exhausted
          FROM ({_ACCOUNTS_WITH_A_LIMIT}) t LEFT JOIN (
                SELECT plan, resource, count(*) AS over_10, count(*) FILTER (WHERE share >= 0.5) AS over_50,
                       count(*) FILTER (WHERE share >= 1) AS exhausted
                  FROM ({_SHARES}) shares WHERE share >= 0.1 GROUP BY 1, 2
               ) s ON s.resource = t.resource AND s.plan IS NOT DISTINCT FROM t.plan
         ORDER BY 2, 1
        """,
        {"at": at},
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
    conditions = {
        "plan = :plan": plan,
        "resource = :resource": resource,
        "account = ANY(:accounts)": accounts,
        _BANDS[band] if band else "share > 0": True,
    }
    return Query(
        f"SELECT * FROM ({_SHARES}) shares"
        f" WHERE {where(conditions)} ORDER BY share DESC, account, resource LIMIT :top",
        {"at": at, "top": top, "plan": plan, "resource": resource, "accounts": accounts},
        lambda rows: [AllowanceUse(**row) for row in rows],
    )
