"""One round trip to a single server or to a Cluster.

All that the gate needs of redis-py below its documented commands is here, and has a test of its own.
"""

import time
from collections.abc import Sequence
from typing import Any

import hiredis
from redis.exceptions import ResponseError

from quota_ledger.db.redis_clients import RedisUrl
from quota_ledger.gate.rate_limits.deadline import Deadline

SURELY_OPEN_SECONDS = 1.0

Command = tuple[str | bytes | int, ...]


class Transport:
    """Belongs to one event loop. A command that Redis refuses has its error in place of a reply."""

    def __init__(self, url: RedisUrl) -> None:
        self._url = url
        self._client = url.client(asynchronous=True, timed=False)

    def node_of(self, key: str) -> str:
        return ""

    async def round_trip(self, node: str, commands: Sequence[Command]) -> list[Any]:
        raise NotImplementedError

    async def start_afresh(self) -> None:
        """After a failover, the name or the slot leads to another server."""
        raise NotImplementedError

    async def close(self) -> None:
        await self._client.aclose()


class SingleServer(Transport):
    async def round_trip(self, node: str, commands: Sequence[Command]) -> list[Any]:
        # The client's own pipeline spends more on encoding a command than the gate does on deciding.
        packed = b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]
        pool, replies = self._client.connection_pool, list[Any]()
        async with Deadline(self._url.connect_seconds) as deadline:
            connection = await pool.get_connection()
            try:
                deadline.allow(self._url.reply_seconds)
                await connection.send_packed_command(packed)
                for _ in commands:
                    try:
                        replies.append(await connection.read_response())
                    except ResponseError as error:
                        replies.append(error)
            finally:
                await pool.release(connection)  # a read or write that failed has disconnected it
        return replies

    async def start_afresh(self) -> None:
        await self._client.connection_pool.disconnect()


class Cluster(Transport):
    def __init__(self, url: RedisUrl) -> None:
        super().__init__(url)
        self._open_until: dict[str, float] = {}

    def node_of(self, key: str) -> str:
        """Empty until the Cluster's map has been read."""
        nodes = self._client.nodes_manager.slots_cache.get(self._client.keyslot(key))
        return nodes[0].name if nodes else ""

    async def round_trip(self, node: str, commands: Sequence[Command]) -> list[Any]:
        pipeline = self._client.pipeline()  # which follows redirections
        for command in commands:
            pipeline.execute_command(*command)
        # The pipeline connects unseen, so a node that has not answered lately is given time for that.
        is_open = node and time.monotonic() < self._open_until.pop(node, 0)
        async with Deadline(self._url.reply_seconds + (0 if is_open else self._url.connect_seconds)):
            replies: list[Any] = await pipeline.execute(raise_on_error=False)
        self._open_until[node] = time.monotonic() + SURELY_OPEN_SECONDS
        return replies

    async def start_afresh(self) -> None:
        await self._client.nodes_manager.initialize()
