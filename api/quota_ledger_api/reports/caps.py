"""An account's caps, for the members, rates and tags that have used the most of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import zip_longest

from quota_ledger import AsyncLedger, Balance, CapUsage, Policy
from quota_ledger_api.database import Query, Row

Values = Mapping[str, Sequence[str]]
"""By `member`, `rate` or a tag's name."""


def busiest_values(account: str, policy: Policy, now: datetime, top: int) -> Query[dict[str, Values]]:
    """By resource, the `top` values of each tag that its running caps count by."""
    rates = {rate for resource in policy.resources.values() for rate in resource.rates}

    def parse(rows: Sequence[Row]) -> dict[str, Values]:
        found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            if row["tag"] != "rate" or row["value"] in rates:
                found[row["resource"]][row["tag"]].append(row["value"])
        return dict(found)

    return Query(
        """
        WITH running AS (  -- reads what quota.scope writes
            SELECT resource, used + held AS taken,
                   CASE kind WHEN 'member_cap' THEN 'member' ELSE split_part(member, '/', 1) END AS tag,
                   substr(member, strpos(member, '/') + 1) AS value
              FROM quota.counters
             WHERE account = :account AND member <> '' AND starts_at <= :now AND ends_at > :now
        ), ranked AS (
            SELECT resource, tag, value,
                   row_number() OVER (PARTITION BY resource, tag ORDER BY max(taken) DESC, value) AS place
              FROM running WHERE value <> '' AND tag = ANY (CAST(:tags AS text[])) GROUP BY 1, 2, 3
        )
        SELECT resource, tag, value FROM ranked WHERE place <= :top ORDER BY place
        """,
        {"account": account, "now": now, "top": top, "tags": ["member", "rate", *policy.tags]},
        parse,
    )


async def caps_for(ledger: AsyncLedger, balance: Balance, values: Values) -> list[CapUsage]:
    """The balance's caps, with those that count by a tag shown for these values of it.

    The ledger is asked, since a value may have a limit of its own.
    """
    valued: list[CapUsage] = []
    for one_of_each in zip_longest(*values.values()):
        tags = {name: value for name, value in zip(values, one_of_each, strict=True) if value}
        member, rate = tags.pop("member", None), tags.pop("rate", None)
        found = await ledger.balance(balance.account, balance.resource, member=member, rate=rate, tags=tags)
        valued += [cap for cap in found.caps if cap.value]
    shown = {(cap.by, cap.per, cap.id) for cap in valued}
    general = [cap for cap in balance.caps if cap.used + cap.held or (cap.by, cap.per, cap.id) not in shown]
    return sorted([*valued, *general], key=lambda cap: (cap.by != "account", cap.by))
