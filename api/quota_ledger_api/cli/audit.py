"""`audit`."""

import typer

from quota_ledger import AsyncLedger
from quota_ledger.budgets import audit as auditing
from quota_ledger_api.cli.common import (
    FINDING,
    AsJson,
    DataDir,
    out,
    print_json,
    print_table,
    progress_bar,
    with_ledger,
)

commands = typer.Typer()


@commands.command()
def audit(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Recompute every counter from the journal, and name each difference. Safe on a live system."""

    async def run(ledger: AsyncLedger) -> auditing.AuditReport:
        with progress_bar("Auditing") as on_progress:
            return await auditing.audit(ledger.database, on_progress)

    report = with_ledger(data_dir, run)
    if as_json:
        print_json(report)
    elif report.ok:
        out.print(f"The audit is clean: every counter equals its journal. Accounts: {report.accounts:,}.")
    else:
        headings = ["Account", "Resource", "What", "Figure", "Stored", "Journal"]
        print_table(headings, (dict(difference).values() for difference in report.differences))
        out.print(f"Differences: {len(report.differences):,}. Accounts: {report.accounts:,}.")
    raise typer.Exit(0 if report.ok else FINDING)
