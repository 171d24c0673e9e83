"""Deletes all that Redis has of one account: its plan, and its own and its members' counters and bans."""

import re
from typing import Any

from quota_ledger.db import plan_cache

BANS = "ql:bans"
"""The list that operators see. Each is a rule's `store`, a space, and who is banned."""

_KEYS_PER_SCAN = 2000
# A member follows a slash, which no id has, and nothing else that follows the account has a brace.
_OWNER_OF_KEY = re.compile(r"ql:\{account:(.*?)\}(?:/.*|:[^}]*)")
_OWNER_OF_BAN = re.compile(r"[^ ]*:(?:account|member)\.[^ ]* ([^/]*)(?:/.*)?")


async def forget_account(client: Any, account: str) -> None:
    """It scans the keys, since nothing lists an account's members, or the rules that a policy once had."""
    await client.delete(plan_cache.key(account))  # from here on, a gate asks the ledger before it counts
    literally = re.sub(r"[][*?\\]", r"\\\g<0>", account)
    async for key in client.scan_iter(match=f"ql:{{account:{literally}}}*", count=_KEYS_PER_SCAN):
        if _owner(_OWNER_OF_KEY, key) == account:
            await client.delete(key)
    async for ban, _ in client.zscan_iter(BANS, match=f"* {literally}*", count=_KEYS_PER_SCAN):
        if _owner(_OWNER_OF_BAN, ban) == account:
            await client.zrem(BANS, ban)


def _owner(spelling: re.Pattern[str], name: bytes) -> str | None:
    found = spelling.fullmatch(name.decode())
    return found[1] if found else None
