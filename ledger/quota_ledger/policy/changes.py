"""What applying one policy over another would change."""

import json
from collections.abc import Iterator
from typing import Any

from quota_ledger.policy.model import Policy
from quota_ledger.policy.rates import inline_table

# The last plan wins among an account's plans, and the first rule among equal refusals.
_ORDERED_TABLES = ("plans", "rate_limits")


def policy_changes(old: Policy | None, new: Policy) -> list[str]:
    """One line for each key, cap or rate that is added (+), removed (-) or changed (~).

    Empty if the policies mean the same.
    """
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


def _keys(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Every dotted key with its value as text; a table's own value is empty."""
    key = ".".join(path)
    match path:
        case ("plans", _, "budgets", _, "caps"):
            for cap in value:
                yield f"{key}, {_scope(cap)}", str(cap["limit"])
        case ("resources", _, "rates", _):
            yield key, inline_table(value)
        case _ if not isinstance(value, dict):
            yield key, json.dumps(value, ensure_ascii=False)
        case _:
            if not _only_groups(path):
                yield key, ""
            for name, inner in value.items():
                yield from _keys(inner, (*path, name))


def _only_groups(path: tuple[str, ...]) -> bool:
    """Whether the table means nothing by being there, as a plan or a budget does."""
    return len(path) < 2 or (len(path) == 3 and path[-1] in ("budgets", "rates", "adds", "also"))


def _scope(cap: dict[str, Any]) -> str:
    per, by = cap["per"], cap.get("by", "account")
    if "value" in cap:
        return f"per {per} for the {by} {json.dumps(cap['value'], ensure_ascii=False)}"
    return f"per {per}" if by == "account" else f"per {per} for each {by}"


def _assignment(value: str) -> str:
    return f" = {value}" if value else ""
