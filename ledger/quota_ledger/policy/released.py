"""What version 0.1 can read of a policy. This file goes when 0.1 no longer has to run beside us."""

import tomllib
from collections.abc import Iterator
from typing import Any

from quota_ledger.policy.model import Policy


def _any_value(*keys: str) -> dict[str, None]:
    return dict.fromkeys(keys)


# A table is a dict, where "*" stands for any name. A set holds the values that a key may have.
_PERIODS = {"hour", "day", "week", "month", "billing_month", "lifetime"}
_BUDGET = _any_value("allowance", "overage", "concurrency") | {
    "per": _PERIODS,
    "caps": {"limit": None, "per": _PERIODS, "by": {"account", "member"}},
}
_RATE_LIMIT = _any_value(
    *("operations", "plans", "algorithm", "limit", "window", "burst", "counts"),
    *("before_identity", "cooldown", "ban", "on_outage", "dry_run"),
) | {"by": {"ip", "account", "member", "subject", "global"}}
_POLICY = _any_value("timezone", "default_plan") | {
    "resources": {"*": _any_value("max_amount", "hold_for", "on_expiry", "alerts", "stripe_meter")},
    "plans": {"*": {"stripe_prices": None, "budgets": {"*": _BUDGET}}},
    "packs": {"*": _any_value("resource", "amount", "plan", "lasts")},
    "billing": _any_value("past_due_grace"),
    "retention": _any_value("ledger", "refusals", "webhooks"),
    "gate": _any_value("trusted_proxies", "exempt"),
    "operations": {"*": _any_value("routes", "resource", "cost", "hold")},
    "rate_limits": {"*": _RATE_LIMIT},
}


def new_keys(policy: Policy) -> list[str]:
    """The places whose key or value 0.1 would refuse. It reads the text, so a default written out counts."""
    return [place.removeprefix(".") for place in _unknown(tomllib.loads(policy.source), _POLICY, "")]


def _unknown(value: Any, known: Any, place: str) -> Iterator[str]:
    if known is None:
        return
    if isinstance(known, set):
        if value not in known:
            yield place
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown(item, known, f"{place}[{index}]")
    else:
        for key, item in value.items():
            if key in known or "*" in known:
                yield from _unknown(item, known.get(key, known.get("*")), f"{place}.{key}")
            else:
                yield f"{place}.{key}"
