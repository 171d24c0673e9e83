"""What is kept of decisions: the refusal log and the traffic tally. Neither makes a request wait."""

from collections.abc import Callable
from datetime import timedelta

from quota_ledger.db.database import Database
from quota_ledger.gate.decision import Decision
from quota_ledger.gate.explain import error_type
from quota_ledger.gate.identity import Identity
from quota_ledger.gate.records.refusal_log import RefusalLog, Refused
from quota_ledger.gate.records.tally import Tally


class Records:
    def __init__(self, database: Database | None, retention: Callable[[], timedelta]) -> None:
        self._log = RefusalLog(database, retention)
        self._tally = Tally(database, retention) if database else None

    def add(self, decision: Decision, method: str | None, path: str | None, now: int | None) -> None:
        """`now` is a test's time, in Unix milliseconds."""
        if self._tally and not decision.exempt:
            self._tally.count(decision.plan, decision.address, not decision.allowed, now)

        causes = [(False, decision.outcome, decision.blocked_by)] if decision.refusal else []
        for verdict in decision._verdicts:
            if verdict.outcome and verdict.rule.dry_run:
                causes.append((True, error_type(verdict).code, verdict.rule.name))
        for dry_run, code, rule in causes:
            who = decision.identity or Identity()
            refused = Refused.of(
                dry_run=dry_run,
                code=code,
                rule=rule,
                plan=decision.plan,
                operation=decision.operation,
                account=who.account,
                address=decision.address,
                member=who.member,
                method=method,
                path=path,
                metadata=who.metadata,
            )
            self._log.record(refused, now)

    async def flush(self) -> None:
        await self._log.flush()
        if self._tally:
            await self._tally.flush()

    async def close(self) -> None:
        await self._log.close()
        if self._tally:
            await self._tally.close()
