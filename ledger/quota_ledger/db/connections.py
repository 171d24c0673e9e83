"""Connections that give up in time, and believe no unconfirmed commit and no former primary."""

import asyncio
from contextlib import suppress
from threading import Thread
from typing import Any

import psycopg
from psycopg.errors import Diagnostic, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus
from psycopg.types.json import set_json_loads
from pydantic_core import from_json

from quota_ledger.db.failures import Unconfirmed

# The caller waits only briefly for a cancel request, which then goes on by itself. PgBouncer 1.18 crashes
# if the sender of one hangs up before PostgreSQL has taken it.
_CANCEL_WAIT_SECONDS, _CANCEL_SECONDS = 0.5, 15
_cancelling: set[asyncio.Task[None]] = set()


class _Bounded(psycopg.BaseConnection[Any]):
    """When time is up it cancels the statement, and then hangs up.

    Hanging up alone would leave the backend waiting for its lock or its standby, one more each time.
    """

    def bound(self, timeout: float, *, must_be_writable: bool) -> None:
        self._timeout, self._must_be_writable = timeout, must_be_writable
        self._unconfirmed = unconfirmed = list[None]()

        def note(notice: Diagnostic) -> None:
            # A wait for the standby that is cancelled ends in a warning, and the statement succeeds.
            if notice.source_function == "SyncRepWaitForLSN" and notice.severity_nonlocalized == "WARNING":
                unconfirmed.append(None)

        self.add_notice_handler(note)
        set_json_loads(from_json, self)

    def _check_answer(self) -> None:
        if self._unconfirmed:
            self._unconfirmed.clear()
            raise Unconfirmed
        # A server says that it has turned read-only with its next answer, which may be stale already.
        if self._must_be_writable and self.pgconn.parameter_status(b"default_transaction_read_only") == b"on":
            raise ReadOnlySqlTransaction

    def _hang_up_if_busy(self) -> None:
        if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.pgconn.finish()


class BoundedConnection(psycopg.Connection[Any], _Bounded):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            result = super().wait(gen, interval, timeout or self._timeout)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                (thread := Thread(target=self._ask_to_cancel, daemon=True)).start()
                thread.join(_CANCEL_WAIT_SECONDS)
            raise
        finally:
            self._hang_up_if_busy()
        self._check_answer()
        return result

    def _ask_to_cancel(self) -> None:
        with suppress(psycopg.Error):
            self.cancel_safe(timeout=_CANCEL_SECONDS)


class BoundedAsyncConnection(psycopg.AsyncConnection[Any], _Bounded):
    async def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:  # noqa: ASYNC109
        try:
            result = await super().wait(gen, interval, timeout or self._timeout)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                _cancelling.add(task := asyncio.create_task(self._ask_to_cancel()))
                task.add_done_callback(_cancelling.discard)
                await asyncio.wait([task], timeout=_CANCEL_WAIT_SECONDS)
            raise
        finally:
            self._hang_up_if_busy()
        self._check_answer()
        return result

    async def _ask_to_cancel(self) -> None:
        with suppress(psycopg.Error):
            await self.cancel_safe(timeout=_CANCEL_SECONDS)
