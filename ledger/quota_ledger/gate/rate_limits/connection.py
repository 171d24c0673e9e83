"""Commands to Redis: pipelined across requests, bounded in time, and not sent while it is down."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any

import hiredis
from cachetools import TTLCache
from redis.exceptions import ClusterError, NoScriptError, ReadOnlyError, ResponseError

from quota_ledger.db import plan_cache

# The deadline is counted in ticks of the event loop, so that a busy process is not taken for an outage.
TICK_SECONDS, DEADLINE_TICKS = 0.008, 15
PROBE_SECONDS = 0.2
MAX_BATCH = 200

_TROUBLE = (*plan_cache.FAILURES, TimeoutError)

logger = logging.getLogger("quota_ledger.rate_limits")

Command = tuple[str | bytes | int, ...]


class RedisDown(Exception):
    """Redis gave no answer, or an error. The command may have run."""


class Script:
    """Lua files, joined in order."""

    def __init__(self, *names: str) -> None:
        folder = files("quota_ledger.gate.rate_limits") / "lua"
        source = b"\n".join((folder / f"{name}.lua").read_bytes() for name in names)
        self.sha = hashlib.sha1(source, usedforsecurity=False).hexdigest()
        _SOURCES[self.sha] = source


_SOURCES: dict[object, bytes] = {}


class _Lane:
    """The commands bound for one server. One batch is in flight, and the next gathers meanwhile."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self.task: asyncio.Task[None] | None = None
        self.down = False

    def give_up(self) -> None:
        for _, reply in self.waiting:
            _fail(reply)
        self.waiting = []


class Connection:
    """To one server or to a Cluster, where each node is up or down by itself."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.is_cluster = plan_cache.is_cluster(url)
        self.outages = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._client = self._new_client()
        self._lanes: dict[str, _Lane] = {}
        self._reported: TTLCache[type, bool] = TTLCache(maxsize=16, ttl=60)

    @property
    def is_down(self) -> bool:
        return any(lane.down for lane in self._lanes.values())

    def run(self, script: Script, keys: Sequence[str], *arguments: str | bytes | int) -> asyncio.Future[Any]:
        return self.send(keys[0], ("EVALSHA", script.sha, len(keys), *keys, *arguments))

    def send(self, key: str, command: Command) -> asyncio.Future[Any]:
        """Run a command at most once, on the server that has `key`, or raise `RedisDown`."""
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            # Sockets and tasks belong to one loop, and some test clients start a new one for each request.
            self._loop, self._client, self._lanes = loop, self._new_client(), {}
        node = self._node_of(key) if self.is_cluster else ""
        lane = self._lanes.get(node) or self._lanes.setdefault(node, _Lane())
        if lane.down:
            raise RedisDown
        reply = loop.create_future()
        lane.waiting.append((command, reply))
        if lane.task is None:
            lane.task = loop.create_task(self._serve(lane, key))
        return reply

    async def close(self) -> None:
        """Close the sockets. The next command opens new ones."""
        if self._loop is asyncio.get_running_loop():
            self._loop = None
            client, tasks = self._client, [lane.task for lane in self._lanes.values() if lane.task]
            for lane in self._lanes.values():
                lane.give_up()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await client.aclose()

    def _new_client(self) -> Any:
        return plan_cache.connect(self._url, asynchronous=True, timeout_seconds=None)

    def _node_of(self, key: str) -> str:
        nodes = self._client.nodes_manager.slots_cache.get(self._client.keyslot(key))
        return nodes[0].name if nodes else ""

    async def _serve(self, lane: _Lane, key: str) -> None:
        try:
            while lane.waiting:
                batch = lane.waiting[:MAX_BATCH]
                async with _deadline():
                    results = await self._execute([command for command, _ in batch])
                del lane.waiting[: len(batch)]
                for (_, reply), result in zip(batch, results, strict=True):
                    if not isinstance(result, Exception):
                        if not reply.done():
                            reply.set_result(result)
                        continue
                    self._report(result)
                    _fail(reply)
                if trouble := next(filter(_is_outage, results), None):
                    raise trouble
        except _TROUBLE as error:
            lane.down = True
            self.outages += 1
            logger.warning("Redis is unavailable (%r); each rule's on_outage decides until it is back", error)
        finally:
            lane.give_up()
            lane.task = None
        if lane.down:
            lane.task = asyncio.create_task(self._await_recovery(lane, key))

    async def _execute(self, commands: list[Command]) -> list[Any]:
        results = await self._pipeline(commands)
        # NOSCRIPT is the one answer that proves that nothing ran.
        if forgotten := [index for index, result in enumerate(results) if isinstance(result, NoScriptError)]:
            whole = [("EVAL", _SOURCES[commands[index][1]], *commands[index][2:]) for index in forgotten]
            for index, result in zip(forgotten, await self._pipeline(whole), strict=True):
                results[index] = result
        return results

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        results: list[Any] = []
        if self.is_cluster:
            pipeline = self._client.pipeline()  # which follows redirections
            for command in commands:
                pipeline.execute_command(*command)
            results += await pipeline.execute(raise_on_error=False)
            return results

        # The client's own pipeline spends more on encoding a command than the gate does on deciding.
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        pool = self._client.connection_pool
        connection = await pool.get_connection()
        try:
            await connection.send_packed_command(packed)
            for _ in commands:
                try:
                    results.append(await connection.read_response())
                except ResponseError as error:
                    results.append(error)
        finally:
            await pool.release(connection)  # a read or write that failed has disconnected it
        return results

    async def _await_recovery(self, lane: _Lane, key: str) -> None:
        while lane.down:
            await asyncio.sleep(PROBE_SECONDS)
            with suppress(*_TROUBLE):
                # After a failover, the name or the slot leads to another server.
                async with asyncio.timeout(5):
                    if self.is_cluster:
                        await self._client.nodes_manager.initialize()
                    else:
                        await self._client.connection_pool.disconnect()
                async with _deadline():
                    await self._client.unlink(key + ":probe")  # a write, which a replica refuses
                lane.down, lane.task = False, None
        logger.warning("Redis is back")

    def _report(self, error: Exception) -> None:
        if not _is_outage(error) and type(error) not in self._reported:
            self._reported[type(error)] = True
            hint = "" if self.is_cluster else " (a Cluster needs a redis+cluster:// URL)"
            logger.error("Redis refused a command, so on_outage decided: %r%s", error, hint)


def _is_outage(result: object) -> bool:
    """Whether the server is at fault, rather than one command."""
    return isinstance(result, Exception) and (
        not isinstance(result, ResponseError) or isinstance(result, ReadOnlyError | ClusterError)
    )


def _fail(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(RedisDown())


@asynccontextmanager
async def _deadline() -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: int) -> None:
        nonlocal timer
        if left:
            timer = loop.call_later(TICK_SECONDS, tick, left - 1)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(TICK_SECONDS, tick, DEADLINE_TICKS - 1)
        try:
            yield
        finally:
            timer.cancel()
