"""The faults that lie between a policy's tables, each of which is sound alone."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from quota_ledger.policy.model import PolicyFile, rate_names
from quota_ledger.policy.plans import Addon, Budget, Pack, Plan
from quota_ledger.policy.routes import Pattern
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger.values import did_you_mean


def conflicts(file: PolicyFile) -> Iterator[str]:
    """One line for each, starting with its place."""
    yield from _shared_prices(file)
    yield from _shared_routes(file)
    rates = rate_names(file)
    for name, plan in file.plans.items():
        for resource, budget in plan.budgets.items():
            place = f"plans.{name}.budgets.{resource}"
            if file.resources[resource].stock:
                for key in sorted(budget.model_fields_set - {"allowance"}):
                    yield f"{place}.{key}: {resource!r} is stock, so its budget has only an `allowance`"
            else:
                yield from _budget_faults(place, budget, file.tags, rates)
    for name, pack in file.packs.items():
        yield from _refuse_stock(
            file, f"packs.{name}.resource", pack.resource, "sell more of it as an add-on"
        )
    yield from _operation_faults(file)
    for tag in (*file.tags, *(["rate"] if rates else [])):
        if f"{tag}_cap" in file.rate_limits:
            yield f"rate_limits.{tag}_cap: the name '{tag}_cap' is taken: caps by {tag} refuse under it"


def _budget_faults(place: str, budget: Budget, tags: list[str], rates: set[str]) -> Iterator[str]:
    resets = budget.allowance not in (0, "unlimited") or budget.overage or budget.rollover
    if resets and "per" not in budget.model_fields_set:
        yield f'{place}: needs `per`, such as "day", "month", "billing_month", "lifetime" or "5h"'
    known = ["account", *BUILT_IN_TAGS, *tags]
    for index, cap in enumerate(budget.caps):
        if cap.by not in known:
            hint = did_you_mean(cap.by, known)
            yield f"{place}.caps[{index}].by: {cap.by!r} is not account, member, rate or one of `tags`{hint}"
        elif cap.by == "rate" and not rates:
            yield f"{place}.caps[{index}].by: the policy has no rates"
        elif cap.by == "rate" and cap.value is not None and cap.value not in rates:
            hint = did_you_mean(cap.value, sorted(rates))
            yield f"{place}.caps[{index}].value: there is no rate {cap.value!r}{hint}"


def _operation_faults(file: PolicyFile) -> Iterator[str]:
    products: list[Plan | Addon] = [*file.plans.values(), *file.addons.values()]
    features = sorted({feature for product in products for feature in product.features})
    for name, operation in file.operations.items():
        place = f"operations.{name}"
        if operation.requires is not None and operation.requires not in features:
            hint = did_you_mean(operation.requires, features)
            yield f"{place}.requires: no plan or add-on has the feature {operation.requires!r}{hint}"
        if operation.resource is None:
            continue
        yield from _debit_faults(
            file, f"{place}.resource", f"{place}.cost", operation.resource, operation.cost
        )
        for resource, amount in operation.also.items():
            yield from _debit_faults(file, f"{place}.also", f"{place}.also.{resource}", resource, amount)
        rates = file.resources[operation.resource].rates
        if operation.rate is not None and operation.rate not in rates:
            table, hint = f"resources.{operation.resource}.rates", did_you_mean(operation.rate, rates)
            yield f"{place}.rate: {operation.rate[:128]!r} is not defined under [{table}]{hint}"


def _debit_faults(
    file: PolicyFile, named_at: str, sized_at: str, resource: str, amount: int
) -> Iterator[str]:
    yield from _refuse_stock(file, named_at, resource, "a request cannot use it up")
    ceiling = file.resources[resource].max_amount
    if ceiling is not None and amount > ceiling:
        yield f"{sized_at}: is over resources.{resource}.max_amount ({ceiling})"


def _refuse_stock(file: PolicyFile, place: str, resource: str | None, advice: str) -> Iterator[str]:
    if resource and file.resources[resource].stock:
        yield f"{place}: {resource!r} is stock; {advice}"


def _shared_prices(file: PolicyFile) -> Iterator[str]:
    """A price may be both a plan's and an add-on's, which is how a plan is sold by the seat."""

    def listed(table: str, key: str) -> Iterator[tuple[str, str, Hashable]]:
        products: Mapping[str, Plan | Addon | Pack] = getattr(file, table)
        for name, product in products.items():
            for price in getattr(product, key):
                yield f"{table}.{name}.{key}", price, price

    faults = (
        fault
        for table in ("plans", "addons")
        for prices in (
            listed(table, "stripe_prices"),
            (*listed("packs", "paddle_prices"), *listed(table, "paddle_prices")),
        )
        for fault in _repeats(prices)
    )
    yield from dict.fromkeys(faults)


def _shared_routes(file: PolicyFile) -> Iterator[str]:
    routes = {f"operations.{name}.routes": operation.routes for name, operation in file.operations.items()}
    return _repeats(
        (place, route, Pattern.parse(route).lower())
        for place, listed in {**routes, "gate.exempt": file.gate.exempt}.items()
        for route in listed
    )


def _repeats(items: Iterable[tuple[str, str, Hashable]]) -> Iterator[str]:
    first_places: dict[Hashable, str] = {}
    for place, text, meaning in items:
        if (first := first_places.setdefault(meaning, place)) != place:
            yield f"{place}: {text!r} is already in {first}"
