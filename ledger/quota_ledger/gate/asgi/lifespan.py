"""Hears of the server's shutdown, whether or not the application takes part in the lifespan protocol."""

import logging
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger("quota_ledger.gate")


async def run_lifespan(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, *, on_shutdown: Callable[[], Awaitable[None]]
) -> None:
    """`on_shutdown` runs before the application's own, and so while its ledger is still open."""
    unanswered: str | None = None
    last_answer: str | None = None

    async def receive_event() -> Message:
        nonlocal unanswered
        message = await receive()
        unanswered = message["type"]
        if unanswered == "lifespan.shutdown":
            await on_shutdown()
        return message

    async def answer(message: Message) -> None:
        nonlocal unanswered, last_answer
        unanswered, last_answer = None, message["type"]
        await send(message)

    try:
        await app(scope, receive_event, answer)
    except Exception:
        if last_answer is not None:
            raise
        # To raise before any answer is how an application declines, as Django does.
        level = logging.WARNING if unanswered else logging.DEBUG
        logger.log(level, "The application takes no part in the lifespan protocol", exc_info=True)

    while last_answer in (None, "lifespan.startup.complete"):
        event = unanswered or (await receive_event())["type"]
        await answer({"type": f"{event}.complete"})
