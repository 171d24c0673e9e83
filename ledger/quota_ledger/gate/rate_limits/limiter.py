"""Redis while it answers, and each rule's `on_outage` while it does not."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from quota_ledger import milliseconds
from quota_ledger.db.local import PerProcess
from quota_ledger.errors import Unavailable
from quota_ledger.gate.rate_limits.connection import RedisDown
from quota_ledger.gate.rate_limits.local import LocalLimiter
from quota_ledger.gate.rate_limits.rules import ActiveBan, Outcome, Rule, RuleSet, Verdict
from quota_ledger.gate.rate_limits.shared import Guess, SharedLimiter


class Limiter:
    """With no `redis_url`, every rule runs in process. `now` is a test's time, or None for the store's."""

    def __init__(self, redis_url: str | None) -> None:
        self._local = PerProcess(LocalLimiter)
        self.shared = SharedLimiter(redis_url) if redis_url else None

    @property
    def local(self) -> LocalLimiter:
        return self._local.get()

    async def check(
        self,
        rules: RuleSet,
        values: Mapping[str, str],
        cost: int,
        now: int | None,
        guess: Guess | None = None,
    ) -> tuple[list[Verdict], int]:
        """The rules' verdicts, and the time at which they were given.

        Raises:
            Unavailable: Redis is down, and a rule says `on_outage = "deny"`.
            WrongGuess: Redis does not have the guessed plan.
            RedisDown: Redis could not check the guess. Go on with `check_in_outage`.
        """
        if self.shared is None:
            now = milliseconds.now_unless(now)
            return self.local.check(rules.in_process, values, cost, now), now

        verdicts: list[Verdict] = []
        decided_at = None
        for group in rules.by_slot if self.shared.connection.is_cluster else (rules,):
            if not (group.rules or guess):
                continue
            try:
                found, decided_at = await self.shared.check(group, values, cost, now, guess)
                if self.shared.connection.outages:
                    self.local.drop_idle(decided_at)
            except RedisDown:
                if guess:
                    raise
                found, decided_at = self.check_in_outage(group, values, cost, now)
            verdicts += found
            guess, refused = None, False
            for verdict in found:
                if verdict.outcome and not verdict.rule.dry_run:
                    refused = True
                    if verdict.outcome is Outcome.LIMITED_AND_BANNED:
                        with suppress(RedisDown):
                            await self.shared.note_ban(verdict.rule, values[verdict.rule.by], decided_at)
            if refused:
                break
        return verdicts, decided_at or milliseconds.now_unless(now)

    def check_in_outage(
        self, rules: RuleSet, values: Mapping[str, str], cost: int, now: int | None
    ) -> tuple[list[Verdict], int]:
        for rule in rules.rules:
            if rule.terms.on_outage == "deny" and not (rule.dry_run or rule.ban_only):
                detail = f"The rate limit {rule.name!r} cannot be checked at the moment. Retry shortly."
                raise Unavailable(detail, blocked_by=rule.name)
        now = milliseconds.now_unless(now)
        return self.local.check(rules.in_outage, values, cost, now), now

    async def clear(self, rule: Rule, value: str) -> None:
        self.local.clear(rule, value)
        try:
            if self.shared:
                await self.shared.clear(rule, value)
        except RedisDown:
            raise Unavailable(
                "Redis is unavailable, so the limit was cleared in this process only."
            ) from None

    async def bans(self, rules: Iterable[Rule], now: int | None) -> list[ActiveBan]:
        """Those in Redis, or this process's own while it decides alone. The latest to end comes first."""
        rules = [rule for rule in rules if rule.ban_after and not rule.dry_run]
        bans = None
        if self.shared:
            with suppress(RedisDown):
                bans = await self.shared.bans(rules, milliseconds.now_unless(now))
        if bans is None:
            bans = self.local.bans(rules, milliseconds.now_unless(now))
        return sorted(bans, key=lambda ban: ban.until, reverse=True)

    async def close(self) -> None:
        if self.shared:
            await self.shared.connection.close()
