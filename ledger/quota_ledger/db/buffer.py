"""How refusals and tallies reach PostgreSQL: kept in memory, written in batches, pruned by their writer."""

import asyncio
import logging
import threading
import time
from uuid import uuid4

from quota_ledger.db.calls import Query
from quota_ledger.db.database import Database
from quota_ledger.errors import QuotaError


class Buffer:
    """One process's unwritten records, of one kind, for any of its threads.

    They change under `_lock`, and then `write_soon` is called. A batch is sent again and again
    until PostgreSQL confirms it, so it must be safe to repeat. What changes meanwhile goes in the next.
    """

    def __init__(
        self,
        database: Database | None,
        logger: logging.Logger,
        *,
        flush_seconds: float,
        prune_seconds: float,
    ) -> None:
        self._database, self._logger = database, logger
        self._flush_seconds, self._prune_seconds = flush_seconds, prune_seconds
        self._prune_at = time.monotonic() + prune_seconds
        self._id = uuid4()
        self._lock = threading.Lock()
        self._unconfirmed: Query[None] | None = None
        self._writers: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}
        self._failing = False

    async def flush(self) -> None:
        """Writes everything, unless PostgreSQL is away."""
        while self._has_work() and await self._write():
            pass

    async def close(self) -> None:
        if writer := self._writers.pop(asyncio.get_running_loop(), None):
            writer.cancel()
            await asyncio.wait([writer])
        await self.flush()

    def _has_unsaved(self) -> bool:
        raise NotImplementedError

    def _take_batch(self) -> Query[None]:
        """Called under `_lock`, when there is something unsaved."""
        raise NotImplementedError

    async def _prune(self, database: Database) -> None:
        raise NotImplementedError

    def write_soon_on(self, loop: asyncio.AbstractEventLoop) -> None:
        """From another thread than the loop's."""
        if loop not in self._writers:
            loop.call_soon_threadsafe(self.write_soon)

    def write_soon(self) -> None:
        if (loop := asyncio.get_running_loop()) not in self._writers:
            self._writers[loop] = loop.create_task(self._keep_writing(loop))

    def _has_work(self) -> bool:
        return self._unconfirmed is not None or self._has_unsaved()

    async def _keep_writing(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while self._has_work():
                await asyncio.sleep(self._flush_seconds)
                await self._write()
        except asyncio.CancelledError:
            if loop in self._writers:  # not by `close`, so the loop is ending, and there may be no other
                await self.flush()
            raise
        finally:
            if self._writers.get(loop) is asyncio.current_task(loop):
                del self._writers[loop]
        if self._has_work():  # another thread added some, and saw this writer just before it ended
            self.write_soon()

    async def _write(self) -> bool:
        """Sends one batch, and says whether it is worth going on."""
        if self._database is None:
            return False
        with self._lock:
            if self._unconfirmed is None and self._has_unsaved():
                self._unconfirmed = self._take_batch()
            if (batch := self._unconfirmed) is None:
                return True
        try:
            await self._database.run(batch)
            self._forget(batch)
            # Whoever writes also prunes, so that the tables are bounded where no service runs.
            if time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + self._prune_seconds
                await self._prune(self._database)
        except QuotaError as error:
            if not self._failing:
                self._logger.warning("Records wait for PostgreSQL: %s", error)
            self._failing = True
            return False
        except Exception:
            # The same batch would fail again, and hold up all that follow.
            self._logger.exception("A batch of records could not be written")
            self._forget(batch)
        self._failing = False
        return True

    def _forget(self, batch: Query[None]) -> None:
        with self._lock:
            if self._unconfirmed is batch:
                self._unconfirmed = None
