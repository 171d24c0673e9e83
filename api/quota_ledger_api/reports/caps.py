"""An account's caps, for the members, rates and tags that have used the most of them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from quota_ledger import AsyncLedger, Balance, CapUsage, Policy
from quota_ledger.policy.model import rate_names
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger_api.database import Query


class Counted(NamedTuple):
    """A member, a rate or a value of a tag, whose use of a resource a running cap counts."""

    resource: str
    tag: str
    value: str
    place: int = 1
    """Among the tag's values, from the busiest."""
    out_of: int = 1


def busiest_values(
    account: str, policy: Policy, now: datetime, *, top: int, after: int = 0, tag: str | None = None
) -> Query[list[Counted]]:
    """The `top` values, past the first `after`, of one tag or of each."""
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
                   row_number() OVER (PARTITION BY resource, tag ORDER BY max(taken) DESC, value) AS place,
                   count(*) OVER (PARTITION BY resource, tag) AS out_of
              FROM running
             WHERE value <> '' AND tag = ANY (CAST(:tags AS text[]))
               AND (tag <> 'rate' OR value = ANY (CAST(:rates AS text[])))
             GROUP BY 1, 2, 3
        )
        SELECT * FROM ranked WHERE place - :after BETWEEN 1 AND :top ORDER BY place, tag
        """,
        {
            "account": account,
            "now": now,
            "top": top,
            "after": after,
            "tags": [tag] if tag else [*BUILT_IN_TAGS, *policy.tags],
            "rates": list(rate_names(policy)),
        },
        lambda rows: [Counted(**row) for row in rows],
    )


def as_labels(values: Mapping[str, str]) -> dict[str, Any]:
    """A balance's arguments, from tags that may have `member` and `rate` among them."""
    tags = dict(values)
    return {"member": tags.pop("member", None), "rate": tags.pop("rate", None), "tags": tags}


async def caps_for(ledger: AsyncLedger, balance: Balance, counted: Iterable[Counted]) -> list[CapUsage]:
    """The balance's caps, with those that count by a tag shown for the values in `counted`.

    The ledger is asked, since a value may have a limit of its own.
    """
    values: dict[str, list[str]] = {}
    for each in counted:
        if each.resource == balance.resource:
            values.setdefault(each.tag, []).append(each.value)
    valued: list[CapUsage] = []
    for one_of_each in zip_longest(*values.values()):
        tags = {name: value for name, value in zip(values, one_of_each, strict=True) if value}
        found = await ledger.balance(balance.account, balance.resource, **as_labels(tags))
        valued += [cap for cap in found.caps if cap.value]
    shown = {(cap.by, cap.per, cap.id) for cap in valued}
    general = [cap for cap in balance.caps if cap.used + cap.held or (cap.by, cap.per, cap.id) not in shown]
    return sorted([*valued, *general], key=lambda cap: (cap.by != "account", cap.by))
