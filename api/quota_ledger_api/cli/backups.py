"""`url`, `backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from quota_ledger.errors import InvalidRequest
from quota_ledger_api import backups, embedded
from quota_ledger_api.cli.common import DataDir, located, out
from quota_ledger_api.settings import revealed

commands = typer.Typer()


@commands.command()
def url(
    data_dir: DataDir = None,
    redis: Annotated[bool, typer.Option("--redis", help="Print the private Redis's instead.")] = False,
) -> None:
    """Print the private PostgreSQL's URL, for psql or the library. It works while `serve` runs."""
    folder = data_dir or embedded.default_data_dir()
    if (running := embedded.running_redis(folder) if redis else embedded.running_postgres(folder)) is None:
        raise InvalidRequest(
            f"No private {'Redis' if redis else 'PostgreSQL'} is running in {folder}. "
            "Start `quota-ledger serve` first, or name its folder with --data-dir."
        )
    print(running)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="Where to write it. An earlier backup there is replaced.")],
    data_dir: DataDir = None,
) -> None:
    """Write the whole ledger, as it is at one moment, to a file. Safe on a live system."""
    with located(data_dir) as settings:
        backups.back_up(revealed(settings.database_url) or "", file)
    out.print(f"The ledger is backed up in {file} ({decimal(file.stat().st_size)}).")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    data_dir: DataDir = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Lose the ledger that is there, if there is one.")
    ] = False,
) -> None:
    """Bring a ledger back from a backup: all of it, or nothing."""
    backups.check_backup(file)
    with located(data_dir, create=True) as settings:
        backups.restore(revealed(settings.database_url) or "", file, replace=replace)
    out.print(f"The ledger is restored from {file}.")
