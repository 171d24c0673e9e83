"""The gate for code that does not await: a `Gate` on a background thread, so that the rules are the same."""

import asyncio
import atexit
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import datetime
from os import PathLike
from typing import Any, TypeVar
from weakref import WeakSet

from quota_ledger.client import AsyncLedger, Ledger, internals
from quota_ledger.client.background import BackgroundLoop
from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.db.local import PerProcess
from quota_ledger.errors import InvalidRequest
from quota_ledger.gate.admission import Gate, GateStats
from quota_ledger.gate.decision import Decision
from quota_ledger.gate.identity import NOBODY, Identity, Skip
from quota_ledger.gate.rate_limits import ActiveBan
from quota_ledger.policy import Policy

T = TypeVar("T")
AwaitedIdentity = Identity | Callable[[], Awaitable[Identity]]

_gates: WeakSet["BlockingGate"] = WeakSet()


class _GateOnABlockingLedger(Gate):
    @staticmethod
    def _postgres_of(ledger: AsyncLedger | Ledger) -> AsyncPostgres:
        if not isinstance(ledger, Ledger):
            raise InvalidRequest("ledger: must be a Ledger; for a policy file alone, pass policy=")
        return internals(ledger)._awaited


class BlockingGate:
    """`Gate` with no `await`, on a `Ledger`. Make one, and use it from any thread or forked worker.

    Args:
        clock: for tests. Answers the time, or None for the real one.
        observer: called with every decision, on the gate's own thread, so it must be quick.
    """

    def __init__(
        self,
        ledger: Ledger | None = None,
        *,
        policy: Policy | str | PathLike[str] | None = None,
        redis_url: str | None = None,
        instances: int = 1,
        clock: Callable[[], datetime | None] | None = None,
        observer: Callable[[Decision], object] | None = None,
    ) -> None:
        self._gate = _GateOnABlockingLedger(
            ledger,  # type: ignore[arg-type]
            policy=policy,
            redis_url=redis_url,
            instances=instances,
            clock=(lambda: asyncio.to_thread(clock)) if clock else None,
            observer=observer,
        )
        self._background = PerProcess(BackgroundLoop)
        _gates.add(self)

    def admit(
        self,
        operation: str | None = None,
        *,
        method: str | None = None,
        path: str | None = None,
        ip: str | None,
        forwarded_for: str | None = None,
        identity: Identity | Callable[[], Identity] = NOBODY,
        skip_rate_limits: Skip = False,
        amount: int | None = None,
        rate: str | None = None,
        usage: Mapping[str, int] | None = None,
        also: Mapping[str, int] | None = None,
        tags: Mapping[str, str] | None = None,
        key: str | None = None,
        hold: bool = True,
    ) -> Decision:
        """As `Gate.admit`. If `identity` is a function, it is called on this thread."""
        return self._run_identifying(
            identity,
            lambda caller: self._gate.admit(
                operation,
                method=method,
                path=path,
                ip=ip,
                forwarded_for=forwarded_for,
                identity=caller,
                skip_rate_limits=skip_rate_limits,
                amount=amount,
                rate=rate,
                usage=usage,
                also=also,
                tags=tags,
                key=key,
                hold=hold,
            ),
        )

    def settle(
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
        """As `Gate.settle`."""
        self._run(
            self._gate.settle(
                decision, used=used, rate=rate, usage=usage, also=also, failed=failed, status=status
            )
        )

    def clear(self, rule: str, value: str) -> None:
        """As `Gate.clear`."""
        self._run(self._gate.clear(rule, value))

    def bans(self) -> list[ActiveBan]:
        """As `Gate.bans`."""
        return self._run(self._gate.bans())

    def stats(self) -> GateStats:
        return self._gate.stats()

    def flush(self) -> None:
        """As `Gate.flush`."""
        self._run(self._gate.flush())

    def close(self) -> None:
        """As `Gate.close`. It is called when the process exits, since WSGI has no word for a shutdown."""
        if background := self._background.pop():
            try:
                background.run(self._gate.close())
            finally:
                background.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._background.get().run(work)

    def _run_identifying(
        self,
        identity: Identity | Callable[[], Identity],
        work: Callable[[AwaitedIdentity], Coroutine[Any, Any, T]],
    ) -> T:
        """A look-up stays on this thread, where the application keeps its context and its connections."""
        if isinstance(identity, Identity):
            return self._run(work(identity))
        asked: Future[Any] = Future()
        found: Future[Identity] = Future()

        async def ask() -> Identity:
            asked.set_result(None)
            return await asyncio.wrap_future(found)

        working = self._background.get().start(work(ask))
        try:
            wait([asked, working], return_when=FIRST_COMPLETED)
            if asked.done():
                try:
                    found.set_result(identity())
                except Exception as error:
                    found.set_exception(error)
            return working.result()
        finally:
            working.cancel()  # if the wait was interrupted


@atexit.register
def _close_all() -> None:
    for gate in list(_gates):
        gate.close()
