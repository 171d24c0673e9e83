"""`Gate.admit`, which the middleware, forward-auth and `/v1/admit` all call."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from os import PathLike
from typing import NamedTuple

from quota_ledger import milliseconds
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.db.local import PerProcess
from quota_ledger.errors import InvalidRequest, NotFound, QuotaError, UnknownOperation
from quota_ledger.gate import explain
from quota_ledger.gate.budgets import Budgets
from quota_ledger.gate.charging import Visit
from quota_ledger.gate.decision import Decision, Gauge
from quota_ledger.gate.identity import NOBODY, Identity, Skip, counted_as, either_skip, subject_key
from quota_ledger.gate.orders import NO_PARTICULARS, Order, Particulars, weight
from quota_ledger.gate.rate_limits import ActiveBan, Limiter, Verdict
from quota_ledger.gate.records.recorder import Records
from quota_ledger.gate.rulebook import Rulebook
from quota_ledger.gate.tiers import Tiers
from quota_ledger.policy import ANONYMOUS, Operation, Policy, load_policy
from quota_ledger.policy.addresses import UNKNOWN
from quota_ledger.values import did_you_mean

logger = logging.getLogger("quota_ledger.gate")

_NO_OPERATION = Operation()


class GateStats(NamedTuple):
    """This process's figures."""

    redis_outages: int
    redis_is_down: bool
    local_keys: int


class Gate:
    """Decides whether a request may go ahead.

    With a `ledger`, it follows the policy in PostgreSQL, shares rate limits through the ledger's Redis, and
    charges budgets. With a `policy` file instead, it applies rate limits alone, in `redis_url` if given.
    It may be used from any thread or event loop, and after a fork.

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
        self._postgres = postgres = None if ledger is None else self._postgres_of(ledger)
        if (ledger is None) == (policy is None) or (ledger and redis_url):
            raise InvalidRequest(
                "A Gate takes either a ledger, which brings its policy and Redis, or a policy."
            )
        if type(instances) is not int or instances < 1:
            raise InvalidRequest("instances: must be a whole number, at least 1")
        if policy is not None and not isinstance(policy, Policy):
            policy = load_policy(policy)
        self.observer = observer
        self._instances, self._clock = instances, clock
        self._book = Rulebook(policy or Policy(), instances)
        self._limiter = Limiter(postgres.redis_url if postgres else redis_url)
        self._tiers = Tiers(postgres, self._limiter) if postgres else None
        self._budgets = Budgets(postgres, self._tiers) if postgres and self._tiers else None
        self._records = PerProcess(lambda: Records(postgres, lambda: self._book.policy))

    async def admit(
        self,
        operation: str | None = None,
        *,
        method: str | None = None,
        path: str | None = None,
        ip: str | None,
        forwarded_for: str | None = None,
        identity: Identity | Callable[[], Awaitable[Identity]] = NOBODY,
        skip_rate_limits: Skip = False,
        amount: int | None = None,
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        tags: Mapping[str, str] | None = None,
        key: str | None = None,
        hold: bool = True,
    ) -> Decision:
        """Decide one request, named by its `operation` or by its `method` and decoded `path`.

        A refusal is a `Decision`, not an exception. Each call spends rate limits, a repeat too, but a
        repeat whose charge was made is let in all the same.

        Args:
            ip: the peer's address. `forwarded_for` is believed if that is one of `trusted_proxies`.
            identity: who is calling. A coroutine function is called only once `before_identity` rules pass.
            skip_rate_limits: as in `Identity`, but known early enough for `before_identity` rules.
            amount: replaces the operation's `cost`.
            usage: in place of `amount`, quantities for `rate` or the operation's rate to price.
            also: amounts of further resources, beside or in place of the operation's.
            tags: beside or in place of the identity's.
            key: makes the charge safe to repeat. Never let the end user choose it.
            hold: False charges even an operation with `hold = true`, for a caller that cannot `settle`.

        Raises:
            InvalidRequest, UnknownOperation: the arguments are wrong.
        """
        if operation is None and not (method and path):
            raise InvalidRequest("operation: give either this, or method and path")
        given = NO_PARTICULARS
        if (amount, rate, usage, also, tags) != (None,) * 5:
            given = Particulars.checked(amount=amount, rate=rate, usage=usage, also=also, tags=tags)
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
                await self._decide(book, decision, identity, skip, Order(terms, given, key, hold), now)
        except UnknownOperation:
            raise
        except QuotaError as refusal:
            decision.refusal = refusal.with_traceback(None)
        decision.seconds = time.perf_counter() - started
        self._records.get().add(decision, method, path, given, now)
        if self.observer:
            try:
                self.observer(decision)
            except Exception:
                logger.exception("The gate's observer failed")
        return decision

    async def settle(
        self,
        decision: Decision,
        *,
        used: int | None = None,
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        failed: bool = False,
        status: int | None = None,
    ) -> None:
        """End an allowed request. A hold commits `used` or `usage`, as `commit` does, by default all of it.

        If the request `failed`, its charge is given back, and so is a hold whose cost is not known.
        A ledger that is down is tried again in the background, and raises nothing.

        Args:
            status: the answer's, if it had one. A 5xx has `failed`, and the policy's `free_statuses` apply.
        """
        visit = self._visit(decision)
        if used is not None and usage is not None:
            raise InvalidRequest("used: give either this or `usage`")
        for name, value in {"used": used, "rate": rate, "usage": usage, "also": also}.items():
            if value is not None:
                setattr(visit.quota, name, value)
        if failed:
            visit.fail()
        elif status is not None:
            visit.answer(status)
        await visit.end()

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
        """Write out the refusal log and the traffic counts now, not within a second."""
        await self._records.get().flush()

    async def close(self) -> None:
        """Finish settlements, write out the refusal log and let go of Redis. The ledger stays open."""
        if self._budgets:
            await self._budgets.close()
        await self._records.get().close()
        await self._limiter.close()

    @staticmethod
    def _postgres_of(ledger: AsyncLedger) -> AsyncPostgres:
        if not isinstance(ledger, AsyncLedger):
            raise InvalidRequest("ledger: must be an AsyncLedger; for a policy file alone, pass policy=")
        return internals(ledger)

    def _visit(self, decision: Decision) -> Visit:
        """For the middleware."""
        return Visit(decision, self._budgets.debits.get() if self._budgets and decision.reservation else None)

    async def _rulebook(self) -> Rulebook:
        if self._postgres and (policy := await self._postgres.policy()).version != self._book.policy.version:
            self._book = Rulebook(policy, self._instances)
        return self._book

    async def _test_time(self) -> int | None:
        moment = await self._clock() if self._clock else None
        return None if moment is None else milliseconds.of(moment)

    async def _decide(
        self,
        book: Rulebook,
        decision: Decision,
        identity: Identity | Callable[[], Awaitable[Identity]],
        skip: bool | frozenset[str],
        order: Order,
        now: int | None,
    ) -> None:
        """The rate limits, then the feature, then the budget. Raises the first refusal."""
        operation, refusal = order.operation, None
        if operation.resource and order.given is not NO_PARTICULARS:
            order.request(NOBODY)  # so that one which makes no sense spends nothing
        try:
            await self._limit(
                book, decision, identity, skip, weight(book.policy, operation, order.given), now
            )
            if operation.requires:
                await self._require(book.policy, decision, operation.requires)
        except QuotaError as error:
            refusal = error

        caller = decision.identity
        if self._budgets and operation.resource and caller and caller.account:
            if refusal:
                refusal = await self._budgets.reconsider(decision, caller.account, caller, order, refusal)
            if not refusal:
                decision._free_statuses = book.free_statuses[decision.operation]
                await self._budgets.debit(decision, caller.account, caller, order)
        if refusal:
            raise refusal

    async def _limit(
        self,
        book: Rulebook,
        decision: Decision,
        identity: Identity | Callable[[], Awaitable[Identity]],
        skip: bool | frozenset[str],
        cost: int,
        now: int | None,
    ) -> None:
        """Finds out who the caller is, and raises the refusal if the rate limits do not let it pass."""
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
        rules_for = partial(book.after_identity, operation, tuple(values), skipped)

        if caller.account is not None and self._tiers:
            decision.plan, verdicts, now = await self._tiers.check(book.policy, rules_for, values, cost, now)
        else:
            decision.plan = ANONYMOUS if caller.account is None else book.policy.default_plan
            verdicts, now = await self._limiter.check(rules_for(decision.plan), values, cost, now)
        _judge(decision, verdicts, now)

    async def _require(self, policy: Policy, decision: Decision, feature: str) -> None:
        account = (decision.identity or NOBODY).account
        features: list[str] = []
        if account and self._budgets:
            features = await self._budgets.features(account)
        elif account and policy.default_plan:
            features = policy.plans[policy.default_plan].features
        if feature not in features:
            raise explain.missing_feature(decision.operation, feature, account)


def _judge(decision: Decision, verdicts: list[Verdict], now: int) -> None:
    decision._verdicts += verdicts
    decision._now = now
    if verdict := explain.blocking(verdicts):
        decision._gauge = Gauge.of(verdict, now)
        raise explain.refusal(verdict, explain.sure_wait(decision._verdicts))
