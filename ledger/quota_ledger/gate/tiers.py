"""Checks an account's rate limits, which depend on its plan, in one round trip when nothing has changed."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress

from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.db import plan_cache
from quota_ledger.errors import AccountErased, Unavailable
from quota_ledger.gate.rate_limits import Limiter, RuleSet, Verdict
from quota_ledger.gate.rate_limits.connection import RedisDown
from quota_ledger.gate.rate_limits.shared import Guess, SharedLimiter, WrongGuess
from quota_ledger.ledger import accounts
from quota_ledger.policy import Policy

MAX_REMEMBERED_ACCOUNTS = 100_000
LEDGER_RETRY_SECONDS = 1.0

_NO_PLAN, _NO_GUESS = "", "?"  # neither can be a plan's name


class Tiers:
    """Guesses the plan last seen, and has Redis check the guess in the script that spends the counters."""

    def __init__(self, postgres: AsyncPostgres, limiter: Limiter) -> None:
        self._postgres, self._limiter = postgres, limiter
        self._last_seen: OrderedDict[str, str] = OrderedDict()
        self._outages_seen = 0
        self._cache_suspect_until = self._ledger_down_until = 0.0

    async def check(
        self,
        policy: Policy,
        rules_for: Callable[[str | None], RuleSet],
        values: Mapping[str, str],
        cost: int,
        now: int | None,
    ) -> tuple[str | None, list[Verdict], int]:
        """The account's plan, its rules' verdicts, and their time."""
        account, limiter = values["account"], self._limiter
        if (shared := limiter.shared) is None:
            plan, _ = await self._read(policy, account)
            return plan or None, *await limiter.check(rules_for(plan), values, cost, now)

        guess = Guess(account, policy.version, self._guess(shared, policy, account))
        try:
            return guess.plan or None, *await limiter.check(rules_for(guess.plan), values, cost, now, guess)
        except RedisDown:
            plan, _ = await self._read(policy, account)
            return plan or None, *limiter.check_in_outage(rules_for(plan), values, cost, now)
        except WrongGuess as wrong:
            if wrong.cached_plan is None or guess.plan == _NO_GUESS:
                plan = await self._read_and_cache(shared, policy, account, wrong.now)
            else:
                plan = wrong.cached_plan
        self._last_seen[account] = plan
        if len(self._last_seen) > MAX_REMEMBERED_ACCOUNTS:
            self._last_seen.popitem(last=False)
        return plan or None, *await limiter.check(rules_for(plan), values, cost, now)

    async def forget(self, account: str) -> None:
        """For a debit that shows the cached plan to be wrong, as when a writer could not reach Redis."""
        if self._limiter.shared and not self._limiter.shared.connection.is_down:
            await self._postgres.forget_plans([account])

    def _guess(self, shared: SharedLimiter, policy: Policy, account: str) -> str:
        if shared.connection.outages != self._outages_seen and not shared.connection.is_down:
            # Plans that changed during the outage are still cached, so read each once more.
            self._outages_seen = shared.connection.outages
            self._cache_suspect_until = time.monotonic() + plan_cache.MAX_SECONDS
            self._last_seen.clear()
        if (plan := self._last_seen.get(account)) is not None:
            return plan
        return _NO_GUESS if time.monotonic() < self._cache_suspect_until else policy.default_plan or _NO_PLAN

    async def _read_and_cache(self, shared: SharedLimiter, policy: Policy, account: str, now: int) -> str:
        lease = None
        with suppress(RedisDown):
            lease = await shared.lease_plan(account)
        try:
            plan, seconds = await self._read(policy, account)
        except AccountErased:
            await self.forget(account)  # the lease has its id
            raise
        if lease:
            with suppress(RedisDown):
                await shared.store_plan(lease, Guess(account, policy.version, plan), now, seconds)
        return plan

    async def _read(self, policy: Policy, account: str) -> tuple[str, float]:
        """The plan, and how long it may be cached. Rate limits go on while PostgreSQL is down."""
        if time.monotonic() >= self._ledger_down_until:
            try:
                tier = await self._postgres.run(accounts.tier(account))
                return tier.plan or _NO_PLAN, tier.cache_seconds
            except Unavailable:
                self._ledger_down_until = time.monotonic() + LEDGER_RETRY_SECONDS
        return self._last_seen.get(account, policy.default_plan or _NO_PLAN), 0
