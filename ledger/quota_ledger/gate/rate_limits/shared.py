"""Rate limits and cached plans in Redis, shared by every instance. Any method may raise `RedisDown`."""

import secrets
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from quota_ledger import milliseconds
from quota_ledger.db import plan_cache
from quota_ledger.db.redis_keys import BANS
from quota_ledger.gate.rate_limits.connection import Connection, Script
from quota_ledger.gate.rate_limits.rules import ActiveBan, Outcome, Rule, RuleSet, Verdict

LEASE_MILLISECONDS = 10_000

_OUTCOMES = tuple(Outcome)
_ADMIT = Script("algorithms", "admit")
_LEASE_PLAN, _STORE_PLAN, _NOTE_BAN = Script("lease_plan"), Script("store_plan"), Script("note_ban")


class Guess(NamedTuple):
    """The plan that a request's rules were picked for. Redis checks it in the same round trip."""

    account: str
    policy_version: int
    plan: str


class WrongGuess(Exception):
    """Nothing was spent."""

    def __init__(self, cached_plan: str | None, now: int) -> None:
        self.cached_plan, self.now = cached_plan, now


def _keys(rule: Rule, value: str) -> list[str]:
    # Cluster hashes up to the first "}", so whatever a value holds, its keys share a slot. The rule's
    # name has no brace and comes last, so no value can spell another's key.
    if rule.by == "member":
        account, _, member = value.partition("/")
        key = f"ql:{{account:{account}}}/{member}}}:{rule.store}"
    else:
        key = f"ql:{{{rule.by}:{value}}}:{rule.store}"
    return [key, key + ":log"] if rule.algorithm == "sliding_log" else [key]


class SharedLimiter:
    def __init__(self, url: str) -> None:
        self.connection = Connection(url)

    async def check(
        self, rules: RuleSet, values: Mapping[str, str], cost: int, now: int | None, guess: Guess | None
    ) -> tuple[list[Verdict], int]:
        """The verdicts and Redis's time, from one script call. On a Cluster, the rules share a slot."""
        keys = []
        for rule in rules.rules:
            keys += _keys(rule, values[rule.by])
        arguments: list[str | bytes | int] = [rules.as_json, cost, b"" if now is None else now]
        for calendar in rules.calendars:
            arguments += calendar.around(milliseconds.now_unless(now))
        if guess:
            keys.append(plan_cache.key(guess.account))
            arguments += guess.policy_version, guess.plan

        reply = await self.connection.run(_ADMIT, keys, *arguments)
        if len(reply) == 2:
            raise WrongGuess(None if reply[1] is None else reply[1].decode(), reply[0])
        verdicts = []
        at = 1
        for rule in rules.rules:
            verdicts.append(Verdict(rule, _OUTCOMES[reply[at]], reply[at + 1], reply[at + 2], reply[at + 3]))
            at += 4
        return verdicts, reply[0]

    async def clear(self, rule: Rule, value: str) -> None:
        keys = _keys(rule, value)
        await self.connection.send(keys, ("DEL", *keys))
        if rule.ban_after:
            await self.connection.send([BANS], ("ZREM", BANS, f"{rule.store} {value}"))

    async def note_ban(self, rule: Rule, value: str, now: int) -> None:
        await self.connection.run(_NOTE_BAN, [BANS], f"{rule.store} {value}", now + rule.ban_lasts, now)

    async def bans(self, rules: Iterable[Rule], now: int) -> list[ActiveBan]:
        names = {rule.store: rule.name for rule in rules}
        command = ("ZRANGE", BANS, f"({now}", "+inf", "BYSCORE", "WITHSCORES")
        reply = await self.connection.send([BANS], command)
        bans = []
        for ban, end in zip(reply[::2], reply[1::2], strict=True):
            store, _, value = ban.decode().partition(" ")
            if store in names:
                bans.append(ActiveBan(names[store], value, milliseconds.as_time(int(end))))
        return bans

    async def lease_plan(self, account: str) -> bytes:
        """To be taken before the plan is read from PostgreSQL."""
        key = plan_cache.key(account)
        lease: bytes = await self.connection.run(_LEASE_PLAN, [key], secrets.token_hex(8), LEASE_MILLISECONDS)
        return lease

    async def store_plan(self, lease: bytes, plan: Guess, start: int, seconds: float) -> None:
        end = start + int(min(seconds, plan_cache.MAX_SECONDS) * 1000)
        if end > start:
            key = plan_cache.key(plan.account)
            await self.connection.run(_STORE_PLAN, [key], lease, plan.plan, plan.policy_version, start, end)
