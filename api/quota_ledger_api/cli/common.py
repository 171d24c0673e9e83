"""What the commands share: flags, finding the ledger, and printing."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from pydantic import SecretStr, ValidationError
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from quota_ledger import AsyncLedger
from quota_ledger.errors import InvalidRequest
from quota_ledger_api import embedded
from quota_ledger_api.logs import printable
from quota_ledger_api.service import connect
from quota_ledger_api.settings import Settings

T = TypeVar("T")

FINDING, BAD_INPUT = 1, 2  # exit codes
COMMAND_TIMEOUT_SECONDS = 300.0  # for one statement; a report may read a large account whole

DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        help="Where the private servers keep their data, if QUOTA_LEDGER_DATABASE_URL is not set.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# Users' ids are never markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"QUOTA_LEDGER_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise InvalidRequest("; ".join(causes)) from None


@contextmanager
def located(data_dir: Path | None, *, create: bool = False) -> Iterator[Settings]:
    """Settings that name a running PostgreSQL: the environment's, or else the data folder's."""
    settings = read_settings()
    with ExitStack() as servers:
        if settings.database_url is None:
            folder = data_dir or embedded.default_data_dir()
            if not create and not (folder / "postgres").exists():
                raise InvalidRequest(
                    f"There is no ledger in {folder}. Make one with `quota-ledger serve`, "
                    "or name yours with --data-dir or QUOTA_LEDGER_DATABASE_URL."
                )
            settings.database_url = SecretStr(servers.enter_context(embedded.private_postgres(folder)))
            if settings.redis_url is None and (redis_url := embedded.running_redis(folder)):
                settings.redis_url = SecretStr(redis_url)
        yield settings


def run_on(settings: Settings, work: Callable[[AsyncLedger], Awaitable[T]]) -> T:
    async def run() -> T:
        async with connect(
            settings.model_copy(update={"timeout_seconds": COMMAND_TIMEOUT_SECONDS})
        ) as ledger:
            return await work(ledger)

    return asyncio.run(run())


def with_ledger(
    data_dir: Path | None, work: Callable[[AsyncLedger], Awaitable[T]], *, create: bool = False
) -> T:
    """With `create`, a private ledger is made and migrated if need be. Another's database never is."""
    is_private = read_settings().database_url is None
    with located(data_dir, create=create) as settings:
        if create and is_private:
            run_on(settings, AsyncLedger.migrate)
        return run_on(settings, work)


def print_json(value: object) -> None:
    print(to_json(value, indent=2, by_alias=True).decode())


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    cells = [list(row) for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        is_number = any(type(row[index]) is int for row in cells)
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in cells:
        table.add_row(*(Text(shown_cell(cell)) for cell in row))
    # A pipe has no width, and an id that is folded cannot be searched for.
    Console(width=None if out.is_terminal else 10_000).print(table)


def shown_cell(cell: object) -> str:
    match cell:
        case None:
            return "-"
        case bool():
            return "yes" if cell else "no"
        case int():
            return f"{cell:,}"
        case datetime():
            return f"{cell:%Y-%m-%d %H:%M:%S}Z"
        case _:
            return printable(str(cell))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the work done and the total. Shows only on a terminal."""
    with Progress(
        console=Console(stderr=True), transient=True, disable=not err.is_terminal, redirect_stdout=False
    ) as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
