"""Compares what was billed with what the ledger charged."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Literal, NamedTuple

from pydantic import Field

from quota_ledger.billing.comparison.causes import Figure, likely_cause
from quota_ledger.billing.comparison.exports import Billed
from quota_ledger.client import AsyncLedger
from quota_ledger.errors import UnknownResource
from quota_ledger.ledger import statements
from quota_ledger.ledger.ranges import Range
from quota_ledger.ledger.walk import Progress
from quota_ledger.values import Output, UtcTime, did_you_mean

MAX_CAUSES_SOUGHT = 1000  # past that the file or the range is wrong, and each search reads the journal

_NAMES_PER_QUERY = 5000
_NAMED = """
SELECT account, stripe_customer FROM quota.accounts
 WHERE account = ANY (:names) OR stripe_customer = ANY (:names)
"""


class Mismatch(Output):
    kind: Literal["missing", "extra", "different"]
    """`missing` from the bill, `extra` on it, or on both sides and `different`."""
    account: str
    resource: str
    ledger: int
    billed: int
    difference: int
    """Billed, less the ledger."""
    cause: str | None


class UsageReport(Output):
    ok: bool
    from_: UtcTime = Field(serialization_alias="from")
    to: UtcTime
    matched: int
    differences: list[Mismatch]


async def reconcile_usage(
    ledger: AsyncLedger,
    export: Billed,
    period: Range,
    *,
    figure: Figure = "net",
    resources: Collection[str] = (),
    on_progress: Progress | None = None,
) -> UsageReport:
    """Compares every resource, unless `resources` names some."""
    known = [row["name"] for row in await ledger.database.rows("SELECT name FROM quota.resources")]
    for name in set(resources) - set(known):
        raise UnknownResource(f"resource: the policy has no resource {name!r}{did_you_mean(name, known)}")
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    payer_of = await _payers(ledger, {name for name, _ in export})
    accounts_of = defaultdict(list)
    for account, payer in payer_of.accounts.items():
        accounts_of[payer].append(account)

    billed: Billed = Counter()
    for (name, resource), quantity in export.items():
        spelled = spellings.get(resource) or spellings.get(resource.casefold(), resource)
        billed[payer_of.names.get(name, name), spelled] += quantity
    used: Billed = Counter()
    async for line in statements.lines(ledger, period, on_progress=on_progress):
        if units := getattr(line, figure):
            used[payer_of.accounts.get(line.account, line.account), line.resource] += units

    compared = sorted(key for key in used.keys() | billed.keys() if not resources or key[1] in resources)
    differences: list[Mismatch] = []
    for key in compared:
        if used[key] == billed[key]:
            continue
        payer, resource = key
        cause = None
        if key not in used and payer not in accounts_of:
            cause = "the ledger has no such account or Stripe customer"
        elif resource not in known:
            cause = f"the policy has no such resource{did_you_mean(resource, known)}"
        elif len(differences) < MAX_CAUSES_SOUGHT:
            accounts = accounts_of.get(payer, [payer])
            cause = await likely_cause(ledger.database, accounts, resource, period, figure, billed[key])
        differences.append(
            Mismatch(
                kind="missing" if key not in billed else "extra" if key not in used else "different",
                account=payer,
                resource=resource,
                ledger=used[key],
                billed=billed[key],
                difference=billed[key] - used[key],
                cause=cause,
            )
        )
    matched = len(compared) - len(differences)
    return UsageReport(
        ok=not differences, from_=period.from_, to=period.to, matched=matched, differences=differences
    )


class _Payers(NamedTuple):
    """A payer is an account, or a Stripe customer that the file bills for several accounts together."""

    names: dict[str, str]
    """By the name in the file."""
    accounts: dict[str, str]


async def _payers(ledger: AsyncLedger, names: set[str]) -> _Payers:
    customer_of: dict[str, str | None] = {}
    listed = list(names)
    for start in range(0, len(listed), _NAMES_PER_QUERY):
        for row in await ledger.database.rows(_NAMED, names=listed[start : start + _NAMES_PER_QUERY]):
            customer_of[row["account"]] = row["stripe_customer"]
    billed_customers = names - customer_of.keys()  # an account's own id wins over another's customer
    sharers = Counter(customer_of.values())
    payers = _Payers({}, {})
    for account, customer in customer_of.items():
        payer = account
        if customer is not None and customer in billed_customers:
            payer = payers.names[customer] = customer if sharers[customer] > 1 else account
        payers.names[account] = payers.accounts[account] = payer
    return payers
