"""`demo`, on a ledger that is thrown away afterwards."""

import asyncio
import secrets
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
import uvicorn
from pydantic import SecretStr

from quota_ledger_api import embedded
from quota_ledger_api.app import create_app
from quota_ledger_api.cli.common import FINDING, out, progress_bar
from quota_ledger_api.cli.serve import UVICORN_OPTIONS, listen
from quota_ledger_api.demo.tour import tour
from quota_ledger_api.demo.week import fill
from quota_ledger_api.settings import Settings

commands = typer.Typer()


@commands.command()
def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Instead, make a week of synthetic traffic and serve the console.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve. 0 picks a free one.")] = 8400,
) -> None:
    """Take a half-minute tour on a throw-away ledger."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1", port)) if serve else None
        out.print("Starting a throw-away PostgreSQL…")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quota-ledger-demo-")))
        url = stack.enter_context(embedded.private_postgres(folder))
        if listener:
            _serve_a_week(listener, url, stack.enter_context(embedded.private_redis(folder)))
        elif not asyncio.run(tour(url)):
            raise typer.Exit(FINDING)


def _serve_a_week(listener: socket.socket, database_url: str, redis_url: str) -> None:
    key = secrets.token_urlsafe(24)
    # Not from the environment, whose Stripe key or events URL must never get synthetic traffic.
    settings = Settings.model_construct(
        database_url=SecretStr(database_url), redis_url=SecretStr(redis_url), admin_key=SecretStr(key)
    )
    out.print("Sending a week of synthetic traffic through the API…")
    with progress_bar("Hours") as on_progress:
        requests = asyncio.run(fill(settings, on_progress))
    out.print(f"Sent {requests:,} requests.")
    out.print(f"\nThe console is at http://127.0.0.1:{listener.getsockname()[1]}/console", style="bold")
    out.print(f"Sign in with the key {key}\nCtrl+C stops it, and deletes everything.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again after a clean stop
    uvicorn.Server(uvicorn.Config(create_app(settings, synthetic=True), **UVICORN_OPTIONS)).run([listener])
