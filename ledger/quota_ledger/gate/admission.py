"""`Gate.admit`, which the middleware, forward-auth and `/v1/admit` all call."""

import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from os import PathLike
from typing import NamedTuple

from quota_ledger.client import AsyncLedger
from quota_ledger.db.local import PerProcess
from quota_ledger.errors import InvalidRequest, NotFound, QuotaError, UnknownOperation
from quota_ledger.gate import explain
from quota_ledger.gate.debits import Debits
from quota_ledger.gate.decision import Decision, Gauge
from quota_ledger.gate.identity import Identity, Skip, counted_as, either_skip, subject_key
from quota_ledger.gate.rate_limits import ActiveBan, Limiter, RuleSet, Verdict
from quota_ledger.gate.records.recorder import Records
from quota_ledger.gate.rulebook import Rulebook
from quota_ledger.gate.tiers import Tiers
from quota_ledger.policy import ANONYMOUS, Operation, Policy, load_policy
from quota_ledger.policy.addresses import UNKNOWN
from quota_ledger.values import checked_amount, did_you_mean

logger = logging.getLogger("quota_ledger.gate")

_NOBODY, _NO_OPERATION = Identity(), Operation()
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)


class GateStats(NamedTuple):
    """This process's figures."""

    redis_outages: int
    redis_is_down: bool
    local_keys: int


class Gate:
    """Decides whether a request may go ahead.

    With a `ledger`, it follows the policy in PostgreSQL, shares rate limits through the ledger's Redis, and
    debits budgets. With a `policy` file instead, it applies rate limits alone, in `redis_url` if given.

    Args:
        instances: how many processes share each limit, so that each takes its part when it decides alone.
        clock: for tests. Answers the time, or None for the real one.
        observer: called with every decision. It runs on the request's path, so it must be quick.
    """

    def __init__(
        self,
        ledger: AsyncLedger | None = None,
        *,
        policy: Policy | str | PathLike[str] | None = None,
        redis_url: str | None = None,
        instances: int = 1,
        clock: Callable[[], Awaitable[datetime | None]] | None = None,
        observer: Callable[[Decision], object] | None = None,
    ) -> None:
        if ledger is not None and not isinstance(ledger, AsyncLedger):
            raise InvalidRequest("ledger: must be an AsyncLedger; for a policy file alone, pass policy=")
        if (ledger is None) == (policy is None) or (ledger and redis_url):
            raise InvalidRequest(
                "A Gate takes either a ledger, which brings its policy and Redis, or a policy."
            )
        if type(instances) is not int or instances < 1:
            raise InvalidRequest("instances: must be a whole number, at least 1")
        if policy is not None and not isinstance(policy, Policy):
            policy = load_policy(policy)
        self.observer = observer
        self._ledger, self._instances, self._clock = ledger, instances, clock
        self._book = Rulebook(policy or Policy(), instances)
        self._limiter = Limiter(ledger.redis_url if ledger else redis_url)
        self._tiers = Tiers(ledger, self._limiter) if ledger else None
        self._debits = Debits(ledger) if ledger else None
        database = ledger.database if ledger else None
        self._records = PerProcess(lambda: Records(database, lambda: self._book.policy.retention.refusals))

    async def admit(
        self,
        operation: str | None = None,
        *,
        method: str | None = None,
        path: str | None = None,
        ip: str | None,
        forwarded_for: str | None = None,
        identity: Identity | Callable[[], Awaitable[Identity]] = _NOBODY,
        skip_rate_limits: Skip = False,
        amount: int | None = None,
        key: str | None = None,
        hold: bool = True,
    ) -> Decision:
        """Decide one request, named by its `operation` or by its `method` and decoded `path`.

        A refusal is a `Decision`, not an exception. Each call spends rate limits, a repeat too.

        Args:
            ip: the peer's address. `forwarded_for` is believed if that is one of `trusted_proxies`.
            identity: or a coroutine function, which is called only once `before_identity` rules have passed.
            skip_rate_limits: as in `Identity`, but known early enough for `before_identity` rules.
            amount: replaces the operation's `cost`.
            key: makes the debit safe to repeat. Never let the end user choose it.
            hold: False charges even an operation with `hold = true`, for a caller that cannot `settle`.

        Raises:
            InvalidRequest, UnknownOperation: the arguments are wrong.
        """
        if operation is None and not (method and path):
            raise InvalidRequest("operation: give either this, or method and path")
        if amount is not None:
            checked_amount("amount", amount)
        skip = either_skip(skip_rate_limits, False)
        started, now = time.perf_counter(), None
        decision = Decision(operation, identity=identity if isinstance(identity, Identity) else None)
        try:
            book = await self._rulebook()
            decision.address = book.addresses.key(ip, forwarded_for)
            if operation is None and method and path:
                decision.operation, decision.exempt = book.router.match(method.upper(), path)
            elif operation not in (known := book.policy.operations):
                hint = did_you_mean(str(operation), known)
                raise UnknownOperation(f"The policy has no operation {str(operation)[:80]!r}{hint}")
            if not decision.exempt:
                now = await self._test_time() if self._clock else None
                terms = book.policy.operations.get(decision.operation or "", _NO_OPERATION)
                cost = terms.cost if amount is None else amount
                caller = await self._limit(book, decision, identity, skip, cost, now)
                if caller.account and terms.resource:
                    await self._debit(decision, caller, terms.resource, cost, key, hold and terms.hold)
        except UnknownOperation:
            raise
        except QuotaError as refusal:
            decision.refusal = refusal.with_traceback(None)
        decision.seconds = time.perf_counter() - started
        self._records.get().add(decision, method, path, now)
        if self.observer:
            try:
                self.observer(decision)
            except Exception:
                logger.exception("The gate's observer failed")
        return decision

    async def settle(self, decision: Decision, *, used: int | None = None, failed: bool = False) -> None:
        """End an allowed request. A hold commits `used`, by default all of it.

        If the request `failed`, its charge is given back, and so is a hold for which no `used` is known.
        A ledger that is down is tried again in the background, and raises nothing.
        """
        if self._debits and decision.reservation:
            await self._debits.settle(decision.reservation, used, failed)

    async def clear(self, rule: str, value: str) -> None:
        """Clear a rule's counter, cooldown and ban for an address, account, `account/member` or subject.

        Raises:
            NotFound: the policy has no such rule.
            Unavailable: Redis is down.
        """
        rules = (await self._rulebook()).rules
        if (found := rules.get(rule)) is None:
            raise NotFound(f"The policy has no rate limit {rule[:80]!r}{did_you_mean(rule, rules)}")
        await self._limiter.clear(found, counted_as(found.by, value))

    async def bans(self) -> list[ActiveBan]:
        """The bans in force, the last to end first. Redis lists up to 10,000."""
        return await self._limiter.bans((await self._rulebook()).rules.values(), await self._test_time())

    def stats(self) -> GateStats:
        redis = self._limiter.shared.connection if self._limiter.shared else None
        return GateStats(
            redis.outages if redis else 0, bool(redis and redis.is_down), self._limiter.local.keys
        )

    async def flush(self) -> None:
        """Internal: writes out the refusal log and the traffic tally now."""
        await self._records.get().flush()

    async def close(self) -> None:
        """Finish settlements, write out the refusal log and let go of Redis. The ledger stays open."""
        if self._debits:
            await self._debits.finish()
        await self._records.get().close()
        await self._limiter.close()

    async def _rulebook(self) -> Rulebook:
        if self._ledger and (policy := await self._ledger.policy()).version != self._book.policy.version:
            self._book = Rulebook(policy, self._instances)
        return self._book

    async def _test_time(self) -> int | None:
        moment = await self._clock() if self._clock else None
        return None if moment is None else (moment - _EPOCH) // _MILLISECOND

    async def _limit(
        self,
        book: Rulebook,
        decision: Decision,
        identity: Identity | Callable[[], Awaitable[Identity]],
        skip: bool | frozenset[str],
        cost: int,
        now: int | None,
    ) -> Identity:
        """Who the caller is, if the rate limits let it pass. Otherwise raises the refusal."""
        operation, values = decision.operation, {"global": "", "ip": decision.address or UNKNOWN}
        if isinstance(identity, Identity):
            skip = either_skip(skip, identity.skip_rate_limits)
            decision.plan = None if identity.account else ANONYMOUS
        if (barrier := book.barrier(operation, skip)).rules:
            _judge(decision, *await self._limiter.check(barrier, values, cost, now))

        caller = decision.identity = identity if isinstance(identity, Identity) else await identity()
        skipped = either_skip(skip, caller.skip_rate_limits)
        if caller.subject is not None:
            values["subject"] = subject_key(caller.subject)
        if caller.account is not None:
            values["account"], values["member"] = caller.account, f"{caller.account}/{caller.member or ''}"
        known = tuple(values)

        def rules_for(plan: str | None) -> RuleSet:
            return book.after_identity(operation, plan, known, skipped)

        if caller.account is not None and self._tiers:
            decision.plan, verdicts, now = await self._tiers.check(book.policy, rules_for, values, cost, now)
        else:
            decision.plan = ANONYMOUS if caller.account is None else book.policy.default_plan
            verdicts, now = await self._limiter.check(rules_for(decision.plan), values, cost, now)
        _judge(decision, verdicts, now)
        return caller

    async def _debit(
        self, decision: Decision, caller: Identity, resource: str, amount: int, key: str | None, hold: bool
    ) -> None:
        if not (self._debits and self._tiers and caller.account):
            return
        debit = await self._debits.debit(caller.account, caller, resource, amount, key=key, hold=hold)
        if debit.plan != decision.plan:
            decision.plan = debit.plan
            await self._tiers.forget(caller.account)
        if debit.limit is not None and debit.remaining is not None:
            resets_at = int(debit.resets_at.timestamp()) if debit.resets_at else None
            decision._gauge = Gauge(debit.limit, debit.remaining, resets_at)
        if isinstance(debit.outcome, QuotaError):
            refusal = debit.outcome
            wait = refusal.retry_after and explain.sure_wait(decision._verdicts, at_least=refusal.retry_after)
            raise type(refusal)(refusal.detail, blocked_by=refusal.blocked_by, retry_after=wait)
        decision.reservation = debit.outcome


def _judge(decision: Decision, verdicts: list[Verdict], now: int) -> None:
    decision._verdicts += verdicts
    decision._now = now
    if verdict := explain.blocking(verdicts):
        decision._gauge = Gauge.of(verdict, now)
        raise explain.refusal(verdict, explain.sure_wait(decision._verdicts))
