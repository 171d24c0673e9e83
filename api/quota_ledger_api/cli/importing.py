"""`import`."""

from pathlib import Path
from typing import Annotated

import typer

from quota_ledger import AsyncLedger
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.ledger import importing
from quota_ledger_api.cli.cells import DecimalMark
from quota_ledger_api.cli.common import DataDir, err, out, progress_bar, with_ledger
from quota_ledger_api.cli.dates import DateOrder
from quota_ledger_api.cli.import_files import MAX_FAULTS_SOUGHT, Conventions, ImportFile
from quota_ledger_api.cli.ranges import read_zone
from quota_ledger_api.cli.sheets import read_file
from quota_ledger_api.database import internals
from quota_ledger_api.logs import printable

commands = typer.Typer()


@commands.command("import")
def import_accounts(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file with a column `account`.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check every row, and change nothing.")] = False,
    dates: Annotated[
        DateOrder | None, typer.Option(help="Whether the day or the month is first in 01/02/2026.")
    ] = None,
    timezone: Annotated[str, typer.Option(help="The zone of the file's times that have no offset.")] = "UTC",
    decimal: Annotated[DecimalMark | None, typer.Option(help="The mark that starts the decimals.")] = None,
    encoding: Annotated[str, typer.Option(help="The file's, if it is not UTF-8.")] = "utf-8-sig",
    data_dir: DataDir = None,
) -> None:
    """Bring in accounts with their plans, usage and credits. Nothing is billed, and no events are sent.

    The other columns are plan, plan_expires_at, billing_anchor, timezone, stripe_customer, resource, used,
    credits and credits_expire_at. Every row is checked before anything changes. Safe to repeat.
    """
    conventions = Conventions(decimal, dates, read_zone(timezone))

    async def run(ledger: AsyncLedger) -> importing.Outcome:
        policy, stores = await ledger.get_policy(), internals(ledger)
        with progress_bar("Reading"):
            file = read_file(path, encoding, lambda text: ImportFile(text, policy, conventions))
        if file.ignored_headings:
            err.print(f"These columns are not read: {', '.join(map(repr, file.ignored_headings))}.")
        if file.assumed_a_zone:
            err.print(f"Times with no offset are read as {timezone}; --timezone names another zone.")
        with progress_bar("Checking") as on_progress:
            outcome = await importing.check(stores, file.newcomers, on_progress)
        _refuse_faults(path, file, outcome, "Nothing was imported.")
        if dry_run or not outcome.changed:
            return outcome
        try:
            with progress_bar("Importing") as on_progress:
                outcome = await importing.bring_in(stores, file.newcomers, on_progress)
        except Unavailable as error:
            raise Unavailable(f"{error.detail} Run the import again, and it will do the rest.") from None
        _refuse_faults(
            path, file, outcome, "Those accounts changed after the check. The others were imported."
        )
        return outcome

    outcome = with_ledger(data_dir, run)
    out.print(
        f"Accounts {'to import' if dry_run else 'imported'}: {outcome.changed:,}. "
        f"Already imported: {outcome.unchanged:,}." + (" Nothing was changed." if dry_run else "")
    )


def _refuse_faults(path: Path, file: ImportFile, outcome: importing.Outcome, consequence: str) -> None:
    faults = sorted([*file.faults, *((file.row_of(fault), fault.detail) for fault in outcome.faults)])
    lines = [f"row {number}: {printable(detail)}" for number, detail in faults[:MAX_FAULTS_SOUGHT]]
    if len(faults) >= MAX_FAULTS_SOUGHT:
        lines.append(f"(only the first {MAX_FAULTS_SOUGHT:,} faults are listed)")
    if lines:
        raise InvalidRequest("\n  ".join([f"{path}:", *lines]) + f"\n{consequence}")
