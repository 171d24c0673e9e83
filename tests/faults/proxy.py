"""A loopback proxy that can lose replies and deliver requests late."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Proxy:
    """`connect` opens a stream to the server. The counters say how many requests to treat so, from now."""

    def __init__(self, connect):
        self.replies_to_drop = 0
        self.requests_to_delay = 0
        self.delay_seconds = 0
        self._connect = connect
        self._late = set()
        self._relays = set()

    @asynccontextmanager
    async def listening(self):
        async with await asyncio.start_server(self._relay, "127.0.0.1", 0, backlog=1024) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield self
            finally:
                for client in self._relays:
                    client.transport.abort()

    async def drain(self):
        """Returns once every delayed request has been delivered and dealt with."""
        while self._late:
            await asyncio.wait(self._late)

    async def _relay(self, from_client, to_client):
        self._relays.add(to_client)
        with suppress(OSError):
            from_server, to_server = await self._connect()
            replies = asyncio.create_task(self._relay_replies(from_server, to_client))
            with suppress(OSError):
                while request := await from_client.read(1 << 16):
                    if self.requests_to_delay:
                        self.requests_to_delay -= 1
                        await self._deliver_late(request, to_client, to_server, replies)
                        break
                    if not to_server.is_closing():
                        to_server.write(request)
            to_server.transport.abort()
            await replies
        to_client.transport.abort()
        self._relays.discard(to_client)

    async def _relay_replies(self, from_server, to_client):
        with suppress(OSError):
            while (reply := await from_server.read(1 << 16)) and not to_client.is_closing():
                if self.replies_to_drop:
                    self.replies_to_drop -= 1
                    break
                to_client.write(reply)
        to_client.close()

    async def _deliver_late(self, request, to_client, to_server, replies):
        """The client is cut off at once, so its retry, and its next calls, overtake the request."""
        self._late.add(task := asyncio.current_task())
        to_client.transport.abort()
        await asyncio.sleep(self.delay_seconds)
        if not to_server.is_closing():
            to_server.write(request)
            await asyncio.wait([replies], timeout=30)
        task.add_done_callback(self._late.discard)
