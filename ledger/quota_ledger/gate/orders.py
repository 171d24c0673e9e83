"""What one request asks of its caller's budget: its operation's terms, with what the call itself says."""

from collections.abc import Mapping
from math import ceil
from typing import Any, NamedTuple

from quota_ledger.errors import InvalidRequest
from quota_ledger.gate.identity import Identity
from quota_ledger.ledger.requests import Also, ReserveRequest
from quota_ledger.policy import INPUT_UNITS, Operation, Policy, RateName, Tags, Usage
from quota_ledger.values import MAX_AMOUNT, Amount, Input, validated


class Particulars(Input):
    """Each takes the place of the operation's or the caller's; `also` and `tags` do so name by name."""

    amount: Amount | None = None
    rate: RateName | None = None
    usage: Usage | None = None
    also: Also | None = None
    tags: Tags | None = None

    @classmethod
    def checked(cls, **given: Any) -> "Particulars":
        particulars = validated(cls, **given)
        if particulars.amount is not None and particulars.usage is not None:
            raise InvalidRequest("amount: give either this or `usage`")
        return particulars


NO_PARTICULARS = Particulars()


class Order(NamedTuple):
    operation: Operation
    given: Particulars
    key: str | None
    may_hold: bool

    @property
    def holds(self) -> bool:
        return self.may_hold and self.operation.hold

    def request(self, caller: Identity) -> ReserveRequest:
        operation, given = self.operation, self.given
        return validated(
            ReserveRequest,
            resource=operation.resource,
            amount=operation.cost if given.amount is None and given.usage is None else given.amount,
            rate=given.rate or operation.rate,
            usage=given.usage,
            also=_merged(operation.also, given.also),
            member=caller.member,
            tags=_merged(caller.tags, given.tags),
            metadata=caller.metadata or None,
        )


def weight(policy: Policy, operation: Operation, given: Particulars) -> int:
    """The cost as a rate limit counts it, which is before PostgreSQL has priced it."""
    if (usage := given.usage) is None:
        return operation.cost if given.amount is None else given.amount
    rates = policy.resources[operation.resource].rates if operation.resource else {}
    if (rate := rates.get(given.rate or operation.rate or "")) is None:
        return operation.cost
    is_above = rate.above and sum(usage.get(unit, 0) for unit in INPUT_UNITS) > rate.above.tokens
    prices = rate.above.prices if rate.above and is_above else rate.prices
    return min(ceil(sum(quantity * prices.get(unit, 0) for unit, quantity in usage.items())), MAX_AMOUNT)


def _merged(usual: Mapping[str, Any], given: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    return {**usual, **given} if given else usual or None
