"""`migrate` and `distribute`."""

from typing import Annotated

import typer

from quota_ledger import AsyncLedger
from quota_ledger_api.cli.common import DataDir, located, out, run_on, with_ledger
from quota_ledger_api.database import REVISION, database_of, distribute_tables

commands = typer.Typer()


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Create or upgrade the schema. Safe to run from several machines at once."""
    with located(data_dir, create=True) as settings:
        run_on(settings, AsyncLedger.migrate)
    out.print(f"The schema is ready for revision {REVISION}.")


@commands.command()
def distribute(
    shards: Annotated[
        int | None, typer.Option(min=1, max=1024, help="How many shards. By default one for each worker.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Shard the ledger by account over a Citus cluster. Safe to repeat."""
    sharded = with_ledger(data_dir, lambda ledger: distribute_tables(database_of(ledger), shards))
    out.print(f"Sharded by account: {', '.join(sharded)}.")
