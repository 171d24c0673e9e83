"""The policy in PostgreSQL: numbered versions of its text, and the rows that the SQL reads."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from pydantic_core import to_json

from quota_ledger.db.calls import CallersConnection, Query, Row, only_value
from quota_ledger.policy.model import Policy
from quota_ledger.policy.plans import Budget, BudgetOverride
from quota_ledger.policy.reading import load_policy, parse_policy


def apply_policy(policy: Policy | str | PathLike[str], *, connection: CallersConnection = None) -> Query[int]:
    """Put a policy, or the file at a path, in force on every instance, and return its version.

    The text that is already in force makes no new version. A plan that the policy drops keeps its
    last terms for the accounts that are on it.

    Raises:
        PolicyError: with the place and cause of each fault.
    """
    compiled = _compile(policy if isinstance(policy, Policy) else load_policy(policy))
    sql = "SELECT quota.apply_policy(CAST(:policy AS jsonb))"
    return Query(sql, {"policy": to_json(compiled).decode()}, only_value, connection)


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
    """A budget, or the keys that an override sets, as columns of `quota.budgets`."""
    columns = budget.model_dump(exclude_unset=isinstance(budget, BudgetOverride))
    if columns.get("allowance") == "unlimited":
        columns["allowance"] = None
    if budget.caps is not None:
        columns["caps"] = [
            {"kind": "member_cap" if cap.by == "member" else "cap", "per": cap.per, "size": cap.limit}
            for cap in budget.caps
        ]
    return columns


def override_from_columns(columns: Row) -> dict[str, Any]:
    """The reverse of `budget_columns`: the keys as a user wrote them."""
    keys = dict(columns)
    if keys.get("allowance", 0) is None:
        keys["allowance"] = "unlimited"
    if "caps" in keys:
        keys["caps"] = [
            {
                "limit": cap["size"],
                "per": cap["per"],
                "by": "member" if cap["kind"] == "member_cap" else "account",
            }
            for cap in keys["caps"]
        ]
    return keys


def _compile(policy: Policy) -> dict[str, Any]:
    return {
        "source": policy.source,
        "default_plan": policy.default_plan,
        "timezone": policy.timezone,
        "resources": [
            {
                "name": name,
                "max_amount": resource.max_amount,
                "hold_seconds": int(resource.hold_for.total_seconds()),
                "commits_on_expiry": resource.on_expiry == "commit",
                "alerts": resource.alerts,
                "retired": False,
            }
            for name, resource in policy.resources.items()
        ],
        "plans": [{"name": name, "rank": rank, "retired": False} for rank, name in enumerate(policy.plans)],
        "budgets": [
            {"plan": name, "resource": resource, **budget_columns(budget)}
            for name, plan in policy.plans.items()
            for resource, budget in plan.budgets.items()
        ],
    }
