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

# One row for each account and limited allowance. It is quota.terms for every account at once, which calling
# that function for each would be too slow for. An account that has not used the period has no counter.
_SHARES = """
SELECT t.account, t.plan, t.resource, t.size, coalesce(c.used, 0) AS used, coalesce(c.held, 0) AS held,
       nullif(c.ends_at, 'infinity') AS resets_at,
       coalesce(CAST(c.used + c.held AS float8) / t.size, 0) AS share
  FROM (SELECT a.account, a.plan, r.name AS resource,
               coalesce(a.overrides -> r.name ->> 'per', b.per, 'month') AS per,
               CASE WHEN a.overrides -> r.name ? 'allowance'
                    THEN CAST(a.overrides -> r.name ->> 'allowance' AS bigint)
                    ELSE b.allowance END AS size
          FROM quota.accounts a
               JOIN quota.resources r ON NOT r.retired
               LEFT JOIN quota.budgets b ON b.plan = a.plan AND b.resource = r.name) t
       LEFT JOIN quota.counters c
         ON c.account = t.account AND c.resource = t.resource AND c.per = t.per
        AND c.kind = 'allowance' AND c.id > 0 AND c.ends_at > :at AND c.starts_at <= :at
 WHERE t.size > 0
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
    counts = ", ".join(f"count(*) FILTER (WHERE {test}) AS {band}" for band, test in _BANDS.items())
    return Query(
        f"SELECT plan, resource, {counts} FROM ({_SHARES}) shares GROUP BY 1, 2 ORDER BY 2, 1",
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
