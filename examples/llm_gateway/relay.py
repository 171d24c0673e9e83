"""One call to the model, from its reserve to its commit."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

from openai import AsyncOpenAI
from pydantic import BaseModel

from examples.llm_gateway.chat import USUAL_BYTES_PER_TOKEN, Chat, size_of
from quota_ledger import AsyncLedger
from quota_ledger.llm import StreamUsage, usage_of

Parts = AsyncIterator[dict[str, Any]]


class Caller(BaseModel, extra="forbid"):
    account: str
    member: str | None = None
    tags: dict[str, str] = {}


class Relay:
    def __init__(self, ledger: AsyncLedger, upstream: AsyncOpenAI) -> None:
        self.ledger, self.upstream = ledger, upstream
        self._running: set[asyncio.Task[None]] = set()

    async def answer(self, caller: Caller, chat: Chat) -> Parts:
        """The chunks of a stream, or else the one whole answer.

        The call runs in a task of its own, to its end, even if nobody reads on. The real usage comes only
        with the last chunk, so otherwise a client could hang up just before it and pay a guess.
        """
        parts: asyncio.Queue[dict[str, Any] | Exception | None] = asyncio.Queue()

        async def run() -> None:
            try:
                async for part in self._call(caller, chat):
                    parts.put_nowait(part)
            except Exception as error:
                parts.put_nowait(error)
            parts.put_nowait(None)

        self._running.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._running.discard)
        while (part := await parts.get()) is not None:
            if isinstance(part, Exception):
                raise part
            yield part

    async def finish(self) -> None:
        """Wait for the calls whose clients have left."""
        await asyncio.gather(*self._running)

    async def _call(self, caller: Caller, chat: Chat) -> Parts:
        most = chat.most_usage()

        def guess(output: int) -> dict[str, int]:
            """For an upstream that breaks off, or reports no usage."""
            return {"input": most["input"] // USUAL_BYTES_PER_TOKEN, "output": min(output, most["output"])}

        async with self.ledger.hold(
            caller.account,
            "credits",
            rate=chat.rate,
            usage=most,
            also={"requests": 1},
            member=caller.member,
            tags=caller.tags,
            key=uuid4().hex,  # never the client's: every request does the work anew
            keep_alive=True,
        ) as hold:
            # A failure here, before any usage is set, releases the hold.
            reply = await self.upstream.chat.completions.create(
                model=chat.model,
                messages=chat.messages,
                stream=bool(chat.stream),
                extra_body=chat.upstream_fields(),
            )
            if not chat.stream:
                whole = reply.to_dict(warnings=False)
                hold.usage = usage_of(whole) or guess(size_of(whole.get("choices")) // USUAL_BYTES_PER_TOKEN)
                yield whole
                return
            reported, count = StreamUsage(), 0
            async with reply:
                async for chunk in reply:
                    reported.add(chunk)
                    count += 1
                    hold.usage = reported.usage or guess(count)
                    if chunk.choices or (chat.stream_options or {}).get("include_usage"):
                        yield chunk.to_dict(warnings=False)
