"""A loopback proxy that can lose replies and deliver requests late."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Proxy:
    """`connect` opens a stream to the server. The counters say how many requests to treat so, from now."""

    def __init__(self, connect):
        self.replies_to_drop = 0
        self.drops_all_replies = False
        self.requests_to_delay = 0
        self.delay_seconds = 0
        self._connect = connect
        self._late = set()
        self._relays = {}  # each task's connections

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def is_armed(self):
        return self.replies_to_drop or self.drops_all_replies or self.requests_to_delay

    @asynccontextmanager
    async def listening(self):
        async with await asyncio.start_server(self._relay, "127.0.0.1", 0, backlog=1024) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield self
            finally:
                server.close()
                for ends in self._relays.values():
                    for end in ends:
                        end.transport.abort()
                await asyncio.gather(*self._relays)

    async def drain(self):
        """Returns once every delayed request has been delivered and dealt with."""
        while self._late:
            await asyncio.wait(self._late)

    async def _relay(self, from_client, to_client):
        self._relays[asyncio.current_task()] = ends = [to_client]
        with suppress(OSError):
            from_server, to_server = await self._connect()
            ends.append(to_server)
            replies = asyncio.create_task(self._relay_replies(from_server, to_client))
            with suppress(OSError):
                while request := await from_client.read(1 << 16):
                    if self.requests_to_delay:
                        self.requests_to_delay -= 1
                        request += await _what_follows(from_client)
                        await self._deliver_late(request, to_client, to_server, replies)
                        break
                    if not to_server.is_closing():
                        to_server.write(request)
            to_server.transport.abort()
            await replies
        to_client.transport.abort()
        del self._relays[asyncio.current_task()]

    async def _relay_replies(self, from_server, to_client):
        with suppress(OSError):
            while (reply := await from_server.read(1 << 16)) and not to_client.is_closing():
                if self.replies_to_drop or self.drops_all_replies:
                    self.replies_to_drop = max(self.replies_to_drop - 1, 0)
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
            await asyncio.wait([replies], timeout=10)
        task.add_done_callback(self._late.discard)


async def _what_follows(stream):
    """The rest of a request, whose body may be sent apart from its headers."""
    rest = b""
    with suppress(TimeoutError):
        while more := await asyncio.wait_for(stream.read(1 << 16), 0.05):
            rest += more
    return rest
