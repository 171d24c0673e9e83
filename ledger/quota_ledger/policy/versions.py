"""The policy in PostgreSQL: numbered versions of its text, and the rows that the SQL reads."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from os import PathLike
from typing import Any

from pydantic_core import to_json

from quota_ledger.db.calls import CallersConnection, Query, Row, only_value
from quota_ledger.policy.model import Policy
from quota_ledger.policy.plans import Budget, BudgetOverride, Cap
from quota_ledger.policy.rates import Rate, format_price
from quota_ledger.policy.reading import PolicyError, load_policy, parse_policy
from quota_ledger.policy.released import new_keys

_TABLES_IN_A_BUDGET = {"bonus": ("amount", "per"), "rollover": ("periods", "max")}


def apply_policy(
    policy: Policy | str | PathLike[str], *, force: bool = False, connection: CallersConnection = None
) -> Query[int]:
    def parse(rows: Sequence[Row]) -> int:
        answer = only_value(rows)
        if "fault" in answer:
            raise PolicyError(answer["fault"])
        return int(answer["version"])

    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    if not policy.source and policy.model_dump() != Policy().model_dump():
        # Gates read the stored text, and would not see what the rows say.
        raise PolicyError("policy: has no text to store; make it with `parse_policy` or `load_policy`")
    sql = "SELECT quota.store_policy(CAST(:policy AS jsonb), :force)"
    return Query(sql, {"policy": to_json(_compile(policy)).decode(), "force": force}, parse, connection)


def policy_in_force(known: Policy | None = None) -> Query[Policy]:
    """The empty policy, of version 0, if none was ever applied. `known` saves parsing it again."""

    def parse(rows: Sequence[Row]) -> Policy:
        version, source = (rows[0]["version"], rows[0]["source"]) if rows else (0, "")
        if known and (known.version, known.source) == (version, source):
            return known
        return parse_policy(source, version=version)

    return Query("SELECT version, source FROM quota.policies ORDER BY version DESC LIMIT 1", {}, parse)


def policy_source(version: int) -> Query[str | None]:
    sql = "SELECT (SELECT source FROM quota.policies WHERE version = CAST(:version AS bigint))"
    return Query(sql, {"version": version}, only_value)


def budget_columns(budget: Budget | BudgetOverride) -> dict[str, Any]:
    """A budget, or the keys that an override sets, as columns of `quota.terms`. Overrides are stored so."""
    columns = budget.model_dump(exclude_unset=isinstance(budget, BudgetOverride))
    if columns.get("allowance") == "unlimited":
        columns["allowance"] = None
    for table, keys in _TABLES_IN_A_BUDGET.items():
        if table in columns:
            given = columns.pop(table) or {}
            columns |= {f"{table}_{key}": given.get(key) for key in keys}
    if budget.caps is not None:
        columns["caps"] = [_cap_columns(cap) for cap in budget.caps]
    return columns


def override_from_columns(columns: Row) -> dict[str, Any]:
    """The reverse of `budget_columns`: the keys as a user wrote them."""
    keys = dict(columns)
    if keys.get("allowance", 0) is None:
        keys["allowance"] = "unlimited"
    for table, names in _TABLES_IN_A_BUDGET.items():
        if f"{table}_{names[0]}" in keys:
            given = {name: keys.pop(f"{table}_{name}") for name in names}
            keys[table] = {name: value for name, value in given.items() if value is not None} or None
    if "caps" in keys:
        keys["caps"] = [_cap_keys(cap) for cap in keys["caps"]]
    return keys


def _cap_columns(cap: Cap) -> dict[str, Any]:
    columns = {"kind": "member_cap" if cap.by == "member" else "cap", "per": cap.per, "size": cap.limit}
    if cap.value is not None:
        return {**columns, "tag": cap.by, "value": cap.value}
    return columns if cap.by in ("account", "member") else {**columns, "tag": cap.by}


def _cap_keys(columns: Row) -> dict[str, Any]:
    by = columns.get("tag", "member" if columns["kind"] == "member_cap" else "account")
    keys = {"limit": columns["size"], "per": columns["per"], "by": by}
    return {**keys, "value": columns["value"]} if "value" in columns else keys


def _compile(policy: Policy) -> dict[str, Any]:
    return {
        "source": policy.source,
        "default_plan": policy.default_plan,
        "timezone": policy.timezone,
        "tags": policy.tags,
        "oldest_served_revision": "0002" if new_keys(policy) else None,
        "resources": [
            {
                "name": name,
                "max_amount": resource.max_amount,
                "hold_seconds": int(resource.hold_for.total_seconds()),
                "commits_on_expiry": resource.on_expiry == "commit",
                "alerts": resource.alerts,
                "stock": resource.stock,
                "low": resource.low,
                "has_rates": bool(resource.rates),
            }
            for name, resource in policy.resources.items()
        ],
        "plans": [
            {"name": name, "rank": rank, "features": plan.features}
            for rank, (name, plan) in enumerate(policy.plans.items())
        ],
        "budgets": [
            {"plan": name, "resource": resource, **budget_columns(budget)}
            | ({"per": "lifetime"} if policy.resources[resource].stock else {})
            for name, plan in policy.plans.items()
            for resource, budget in plan.budgets.items()
        ],
        "addons": [
            {"name": name, "adds": addon.adds, "features": addon.features}
            for name, addon in policy.addons.items()
        ],
        "rates": [
            {"resource": resource_name, "name": name, **_rate_columns(rate)}
            for resource_name, resource in policy.resources.items()
            for name, rate in resource.rates.items()
        ],
    }


def _rate_columns(rate: Rate) -> dict[str, Any]:
    def as_text(prices: Mapping[str, Decimal]) -> dict[str, str]:
        return {unit: format_price(price) for unit, price in prices.items()}

    if rate.above is None:
        return {"prices": as_text(rate.prices)}
    above = {"above_tokens": rate.above.tokens, "above_prices": as_text(rate.above.prices)}
    return {"prices": as_text(rate.prices), **above}
