"""How near accounts are to being refused, going by what the ledger says is left."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from quota_ledger import Balance, GrantUsage, PeriodUsage
from quota_ledger_api.database import Query
from quota_ledger_api.reports.allowances import LIMITS


class Headroom(NamedTuple):
    account: str
    plan: str | None
    resource: str
    left: int
    out_of: int
    is_capped: bool
    """A cap is what leaves so little, and not the payers."""
    resets_at: datetime | None

    @property
    def taken(self) -> int:
        return self.out_of - self.left

    @property
    def share(self) -> float:
        return self.taken / self.out_of if self.left else 1


class Candidate(NamedTuple):
    account: str
    resource: str
    suspended: bool


def headroom(balance: Balance) -> Headroom | None:
    """The payers together, or a cap on the whole account, whichever is the fuller. None if there is no limit.

    Spent grants are left out, or an old customer would always seem near.
    """

    def room(periods: Sequence[PeriodUsage], grants: Sequence[GrantUsage], *, is_capped: bool) -> Headroom:
        counters: list[PeriodUsage | GrantUsage] = [*periods, *grants]
        left = sum(each.remaining or 0 for each in counters)
        resets = (each.resets_at for each in periods if each.resets_at and each.limit)
        return Headroom(
            balance.account,
            balance.plan,
            balance.resource,
            left,
            out_of=left + sum(each.used + each.held for each in counters),
            is_capped=is_capped,
            resets_at=min(resets, default=None),
        )

    rooms = [room([cap], [], is_capped=True) for cap in balance.caps if cap.by == "account"]
    payers = list(filter(None, [balance.bonus, balance.allowance, balance.overage]))
    if all(each.limit is not None for each in payers):
        live = [grant for grant in balance.grants if grant.remaining or grant.held]
        rooms.append(room(payers, live, is_capped=False))
    return max(rooms, key=lambda each: each.share, default=None)


def shortlist(
    at: datetime, *, plan: str | None, resource: str | None, limit: int, offset: int
) -> Query[list[Candidate]]:
    """Whom to ask the ledger about, the fullest first. Asking about everyone would take too long."""
    return Query(
        f"""
        {LIMITS}, running AS (
            SELECT account, resource, CAST(used + held AS float8) AS taken,
                   CAST(size - revoked AS float8) AS size,
                   quota.pays(kind) AND (kind <> 'grant' OR used + held < size - revoked) AS pays,
                   kind IN ('cap', 'own_cap') AND per IS NOT NULL AS caps
              FROM quota.counters
             WHERE kind NOT IN ('allowance', 'concurrency') AND member IN ('', 'account/') AND id > 0
               AND ends_at > :at AND starts_at <= :at
             UNION ALL
            SELECT account, resource, used + held, 0, true, false FROM quota.counters
             WHERE kind = 'allowance' AND id > 0 AND ends_at > :at AND starts_at <= :at
        ), budgets AS (
            SELECT account, resource, coalesce(sum(taken) FILTER (WHERE pays), 0) AS taken,
                   coalesce(sum(size) FILTER (WHERE pays), 0) AS beside_allowance,
                   max(taken / nullif(size, 0)) FILTER (WHERE caps) AS share_of_cap
              FROM running WHERE resource = coalesce(:resource, resource) GROUP BY 1, 2 HAVING max(taken) > 0
        ), sized AS (  -- the allowance is NULL if it is unlimited
            SELECT b.*, suspended, CAST(coalesce(
                       (TABLE sizes) -> kind -> resource, '{{"size": 0}}') ->> 'size' AS float8) AS allowance
              FROM budgets b JOIN accounts USING (account) WHERE plan = :plan OR CAST(:plan AS text) IS NULL
            OFFSET 0
        ), shares AS (
            SELECT account, resource, suspended, greatest(share_of_cap, CASE allowance + beside_allowance
                       WHEN 0 THEN 1 ELSE taken / (allowance + beside_allowance) END) AS share
              FROM sized
        )
        SELECT account, resource, suspended FROM shares WHERE share > 0
         ORDER BY least(share, 1) DESC, account, resource LIMIT :limit OFFSET :offset
        """,
        {"at": at, "plan": plan, "resource": resource, "limit": limit, "offset": offset},
        lambda rows: [Candidate(**row) for row in rows],
    )
