"""What applying one policy over another would change."""

import json
from collections.abc import Iterator
from typing import Any

from quota_ledger.policy.model import Policy

# The last plan wins among an account's plans, and the first rule among equal refusals.
_ORDERED_TABLES = ("plans", "rate_limits")


def policy_changes(old: Policy | None, new: Policy) -> list[str]:
    """One line for each key that is added (+), removed (-) or changed (~). Empty if they mean the same."""
    old = old or Policy()
    before, after = (dict(_keys(each.model_dump(mode="json", exclude_none=True))) for each in (old, new))
    # A key at its default is not worth a line when its whole table comes or goes.
    written_before, written_after = (
        dict(_keys(each.model_dump(mode="json", exclude_defaults=True))) for each in (old, new)
    )
    lines = []
    for key in after | before:
        if key in before and key in after:
            if before[key] != after[key]:
                lines.append(f"~ {key}: {before[key]} -> {after[key]}")
        elif key in written_after:
            lines.append(f"+ {key}{_assignment(after[key])}")
        elif key in written_before:
            lines.append(f"- {key}{_assignment(before[key])}")
    for table in _ORDERED_TABLES:
        was, now = getattr(old, table), getattr(new, table)
        if [name for name in was if name in now] != [name for name in now if name in was]:
            lines.append(f"~ order of {table}: {', '.join(was)} -> {', '.join(now)}")
    return lines


def _keys(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Every dotted key with its value as text; a table's own value is empty."""
    for name, value in table.items():
        if isinstance(value, dict):
            is_plans_budgets = name == "budgets" and prefix.startswith("plans.") and prefix.count(".") == 2
            if prefix and not is_plans_budgets:
                yield prefix + name, ""
            yield from _keys(value, f"{prefix}{name}.")
        else:
            yield prefix + name, json.dumps(value, ensure_ascii=False)


def _assignment(value: str) -> str:
    return f" = {value}" if value else ""
