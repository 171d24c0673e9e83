"""What is kept of decisions: the refusal log and the traffic tally. Neither makes a request wait."""

from collections.abc import Callable
from datetime import datetime

from quota_ledger import milliseconds
from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.client.refusal_log import RefusalLog, Refused
from quota_ledger.gate import explain
from quota_ledger.gate.decision import Decision
from quota_ledger.gate.identity import NOBODY
from quota_ledger.gate.orders import Particulars, weight
from quota_ledger.gate.rate_limits import NEVER
from quota_ledger.gate.records.tally import Tally
from quota_ledger.grounds import Grounds
from quota_ledger.policy import Policy


class Records:
    def __init__(self, postgres: AsyncPostgres | None, policy: Callable[[], Policy]) -> None:
        self._policy = policy
        self._log = postgres.refusal_log.get() if postgres else RefusalLog(None)
        self._tally = Tally(postgres.database, lambda: policy().retention.refusals) if postgres else None

    def add(
        self, decision: Decision, method: str | None, path: str | None, given: Particulars, now: int | None
    ) -> None:
        """`now` is a test's time, in Unix milliseconds."""
        if self._tally and not decision.exempt:
            self._tally.count(decision.plan, decision.address, not decision.allowed, now)

        causes = [(False, decision.refusal, _lifts_at(decision))] if decision.refusal else []
        for verdict in decision._verdicts:
            if verdict.outcome and verdict.rule.dry_run:
                causes.append((True, explain.refusal(verdict, None), _after(decision._now, verdict.wait)))
        for dry_run, error, lifts_at in causes:
            who = decision.identity or NOBODY
            grounds = error._grounds
            resource, amount = self._what_was_asked(grounds, decision.operation, given)
            refused = Refused.of(
                dry_run=dry_run,
                code=error.code,
                rule=error.blocked_by,
                plan=decision.plan,
                operation=decision.operation,
                account=who.account,
                address=decision.address,
                resource=resource,
                limit=grounds.limit,
                amount=amount,
                available=grounds.available,
                terms=grounds.terms,
                member=who.member,
                method=method,
                path=path,
                metadata=who.metadata,
            )
            self._log.record(refused, now, lifts_at)
            self._log.write_soon()

    async def flush(self) -> None:
        await self._log.flush()
        if self._tally:
            await self._tally.flush()

    async def close(self) -> None:
        await self._log.close()
        if self._tally:
            await self._tally.close()

    def _what_was_asked(
        self, grounds: Grounds, name: str | None, given: Particulars
    ) -> tuple[str | None, int | None]:
        """The ledger says so when it refuses. A rule knows of no resource."""
        if grounds.resource:
            return grounds.resource, grounds.amount
        policy = self._policy()
        if (operation := policy.operations.get(name or "")) is None or operation.resource is None:
            return None, given.amount
        return operation.resource, weight(policy, operation, given)


def _lifts_at(decision: Decision) -> datetime | None:
    """What `Retry-After` says, before it is rounded up: when the budget and every rule have room."""
    if decision.refusal is None or decision.refusal.retry_after is None:
        return None
    by_the_rules = _after(decision._now, explain.longest_wait(decision._verdicts))
    by_the_budget = decision.refusal._grounds.lifts_at
    return (
        max(by_the_rules, by_the_budget) if by_the_rules and by_the_budget else by_the_rules or by_the_budget
    )


def _after(now: int, wait: int) -> datetime | None:
    return milliseconds.as_time(now + wait) if 0 < wait < NEVER else None
