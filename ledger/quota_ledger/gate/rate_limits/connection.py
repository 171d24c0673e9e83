"""Commands to Redis: pipelined across requests, bounded in time, and not sent while it is down."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any, NamedTuple

from redis.exceptions import ClusterCrossSlotError, MovedError, NoScriptError

from quota_ledger.db.local import PerLoop
from quota_ledger.db.redis_clients import FAILURES, RedisUrl
from quota_ledger.gate.rate_limits.transports import Cluster, Command, SingleServer, Transport

PROBE_SECONDS = 0.2
START_AFRESH_SECONDS = 5  # a Cluster's map may have to be asked of several nodes in turn
SPOILT_KEY_REPORT_SECONDS = 60
MAX_BATCH = 200
MIN_SPLIT = 32  # below this, a second round trip costs more than the overlap saves

logger = logging.getLogger("quota_ledger.rate_limits")


class RedisDown(Exception):
    """Redis gave no answer, or an error. The command may have run."""


class Script:
    """Lua files, joined in order."""

    def __init__(self, *names: str) -> None:
        folder = files("quota_ledger.gate.rate_limits") / "lua"
        source = b"\n".join((folder / f"{name}.lua").read_bytes() for name in names)
        self.sha = hashlib.sha1(source, usedforsecurity=False).hexdigest()
        _SOURCES[self.sha] = source

    def command(self, keys: Sequence[str], *arguments: str | bytes | int) -> Command:
        return "EVALSHA", self.sha, len(keys), *keys, *arguments


_SOURCES: dict[object, bytes] = {}
_PROBE = Script("probe")


class _Waiter(NamedTuple):
    keys: Sequence[str]
    command: Command
    reply: asyncio.Future[Any]


class _Lane:
    """The commands bound for one server. One batch is in flight, and the next gathers meanwhile."""

    def __init__(self, transport: Transport, node: str) -> None:
        self.transport, self.node = transport, node
        self.waiting: list[_Waiter] = []
        self.task: asyncio.Task[None] | None = None
        self.down = False

    def next_batch(self) -> list[_Waiter]:
        """Half at a time: Redis works on one half while this process answers the other."""
        return self.waiting[: min(max(len(self.waiting) // 2, MIN_SPLIT), MAX_BATCH)]

    async def execute(self, commands: list[Command]) -> list[Any]:
        results = await self.transport.round_trip(self.node, commands)
        # NOSCRIPT is the one answer that proves that nothing ran.
        if forgotten := [index for index, result in enumerate(results) if isinstance(result, NoScriptError)]:
            whole = [_with_source(*commands[index]) for index in forgotten]
            for index, result in zip(
                forgotten, await self.transport.round_trip(self.node, whole), strict=True
            ):
                results[index] = result
        return results

    def give_up(self) -> None:
        for waiter in self.waiting:
            _fail(waiter.reply)
        self.waiting = []


class _Link:
    """One event loop's sockets and tasks."""

    def __init__(self, url: RedisUrl) -> None:
        self.transport = Cluster(url) if url.is_cluster else SingleServer(url)
        self.lanes: dict[str, _Lane] = {}

    def lane_for(self, key: str) -> _Lane:
        node = self.transport.node_of(key)
        return self.lanes.get(node) or self.lanes.setdefault(node, _Lane(self.transport, node))

    async def close(self) -> None:
        tasks = [lane.task for lane in self.lanes.values() if lane.task]
        for lane in self.lanes.values():
            lane.give_up()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.transport.close()


class Connection:
    """To one server or to a Cluster, where each node is up or down by itself."""

    def __init__(self, url: str) -> None:
        self._url = RedisUrl.parse(url)
        self.is_cluster = self._url.is_cluster
        self.outages = 0
        self._links = PerLoop(lambda: _Link(self._url), _Link.close)
        self._report_spoilt_key_at = 0.0

    @property
    def is_down(self) -> bool:
        return any(lane.down for link in self._links.values() for lane in list(link.lanes.values()))

    def run(self, script: Script, keys: Sequence[str], *arguments: str | bytes | int) -> asyncio.Future[Any]:
        return self.send(keys, script.command(keys, *arguments))

    def send(self, keys: Sequence[str], command: Command) -> asyncio.Future[Any]:
        """Run a command at most once, on the server that has its keys, or raise `RedisDown`."""
        lane = self._links.get().lane_for(keys[0])
        if lane.down:
            raise RedisDown
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        lane.waiting.append(_Waiter(keys, command, reply))
        if lane.task is None:
            lane.task = loop.create_task(self._serve(lane))
        return reply

    async def close(self) -> None:
        """Close this event loop's sockets. The next command opens new ones."""
        await self._links.close()

    async def _serve(self, lane: _Lane) -> None:
        try:
            while lane.waiting:
                batch = lane.next_batch()
                try:
                    results = await lane.execute([waiter.command for waiter in batch])
                except FAILURES as error:
                    results = [error] * len(batch)
                del lane.waiting[: len(batch)]
                if keys := self._answer(lane, batch, results):
                    lane.give_up()
                    await self._await_recovery(lane, keys)
        finally:
            lane.give_up()
            lane.task, lane.down = None, False

    def _answer(self, lane: _Lane, batch: list[_Waiter], results: list[Any]) -> Sequence[str] | None:
        """Any error but a spoilt key's takes the lane down. Gives the keys of the command that did so."""
        failed_keys = None
        for waiter, result in zip(batch, results, strict=True):
            if not isinstance(result, Exception):
                if not waiter.reply.done():
                    waiter.reply.set_result(result)
                continue
            _fail(waiter.reply)
            if "WRONGTYPE" in str(result):
                self._report_spoilt_key(result)
            elif not lane.down:
                lane.down, failed_keys = True, waiter.keys
                self.outages += 1
                logger.warning(
                    "Redis is unavailable (%s); each rule's on_outage decides until it is back",
                    self._cause(result),
                )
        return failed_keys

    async def _await_recovery(self, lane: _Lane, keys: Sequence[str]) -> None:
        probe = _PROBE.command([key + ":probe" for key in keys])
        while lane.down:
            await asyncio.sleep(PROBE_SECONDS)
            with suppress(*FAILURES):
                async with asyncio.timeout(START_AFRESH_SECONDS + self._url.connect_seconds):
                    await lane.transport.start_afresh()
                (result,) = await lane.execute([probe])
                lane.down = isinstance(result, Exception)
        logger.warning("Redis is back")

    def _report_spoilt_key(self, error: Exception) -> None:
        if time.monotonic() >= self._report_spoilt_key_at:
            self._report_spoilt_key_at = time.monotonic() + SPOILT_KEY_REPORT_SECONDS
            self.outages += 1
            logger.error(
                "Another program has written a key under ql:, so on_outage decides for it: %s", error
            )

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in time; the URL's socket_timeout is {self._url.reply_seconds:g} s"
        needs_cluster = isinstance(error, ClusterCrossSlotError | MovedError) and not self.is_cluster
        return f"{type(error).__name__}: {error}" + "; a Cluster needs a redis+cluster:// URL" * needs_cluster


def _with_source(_evalsha: object, sha: object, *rest: str | bytes | int) -> Command:
    return "EVAL", _SOURCES[sha], *rest


def _fail(reply: asyncio.Future[Any]) -> None:
    if not reply.done():
        reply.set_exception(RedisDown())
