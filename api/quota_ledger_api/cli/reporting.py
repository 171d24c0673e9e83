"""What the month-end commands share: the range that they cover, and how a check ends."""

import logging
from typing import Annotated

import typer

from quota_ledger import AsyncLedger
from quota_ledger.errors import Unavailable
from quota_ledger_api.cli.ranges import Range, read_range
from quota_ledger_api.database import database_of
from quota_ledger_api.last_runs import record_run

log = logging.getLogger("quota_ledger.reconciliation")

Month = Annotated[str | None, typer.Option(metavar="YYYY-MM", help="Instead of --from and --to.")]
From = Annotated[
    str | None, typer.Option("--from", metavar="TIME", help="Included. A date, or an RFC 3339 time.")
]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Excluded.")]
Zone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Where a month or a date starts. Default: the policy's."),
]


async def chosen_range(
    ledger: AsyncLedger, month: str | None, from_: str | None, to: str | None, timezone: str | None
) -> Range:
    return read_range(
        month=month, from_=from_, to=to, timezone=timezone or (await ledger.get_policy()).timezone
    )


async def note_run(ledger: AsyncLedger, name: str, findings: int, summary: str) -> None:
    """A check can run on a standby, which takes no writes, and its result still stands."""
    try:
        await record_run(database_of(ledger), name, findings, summary)
    except Unavailable:
        log.warning("this run could not be recorded for the console")
