"""Compares what was billed with what the ledger charged."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Literal, NamedTuple
from unicodedata import normalize

from pydantic import Field

from quota_ledger.billing.comparison.causes import Figure, likely_cause
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.database import Database
from quota_ledger.errors import UnknownResource
from quota_ledger.ledger.ranges import Range
from quota_ledger.ledger.walk import Progress
from quota_ledger.values import Output, UtcTime, did_you_mean

MAX_CAUSES_SOUGHT = 1000  # past that the file or the range is wrong, and each search reads the journal

Billed = Counter[tuple[str, str]]
"""Quantities, by account (or Stripe customer) and resource."""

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
    database = internals(ledger).database
    known = [row["name"] for row in await database.rows("SELECT name FROM quota.resources")]
    for name in set(resources) - set(known):
        raise UnknownResource(f"resource: the policy has no resource {name!r}{did_you_mean(name, known)}")
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    payer_of = await _payers(database, {name for name, _ in export})
    accounts_of = defaultdict(list)
    for account, payer in payer_of.accounts.items():
        accounts_of[payer].append(account)

    billed: Billed = Counter()
    for (name, resource), quantity in export.items():
        spelled = spellings.get(resource) or spellings.get(resource.casefold(), resource)
        billed[payer_of.names.get(name, name), spelled] += quantity
    used: Billed = Counter()
    async for line in ledger.statement_lines(period.from_, period.to, on_progress=on_progress):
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
            cause = await likely_cause(database, accounts, resource, period, figure, billed[key])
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


async def _payers(database: Database, names: set[str]) -> _Payers:
    customer_of: dict[str, str | None] = {}
    listed = list({spelling for name in names for spelling in _spellings(name)})
    for start in range(0, len(listed), _NAMES_PER_QUERY):
        for row in await database.rows(_NAMED, names=listed[start : start + _NAMES_PER_QUERY]):
            customer_of[row["account"]] = row["stripe_customer"]
    known = {*customer_of, *customer_of.values()}
    spelled = {name: next((each for each in _spellings(name) if each in known), name) for name in names}
    # An account's own id wins over another's customer.
    billed_customers = set(spelled.values()) - customer_of.keys()
    sharers = Counter(customer_of.values())
    payers = _Payers({}, {})
    for account, customer in customer_of.items():
        payer = account
        if customer is not None and customer in billed_customers:
            payer = payers.names[customer] = customer if sharers[customer] > 1 else account
        payers.names[account] = payers.accounts[account] = payer
    payers.names.update({name: payers.names.get(ours, ours) for name, ours in spelled.items()})
    return payers


def _spellings(name: str) -> tuple[str, str, str]:
    """An accent may be one character or two, and look the same. The file's own way is tried first."""
    return name, normalize("NFC", name), normalize("NFD", name)
