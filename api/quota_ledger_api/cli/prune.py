"""`prune`."""

import typer

from quota_ledger import AsyncLedger, PruneReport
from quota_ledger_api.cli.common import (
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
def prune(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Remove what is past the policy's retention. Safe under traffic; `serve` does it too."""

    async def run(ledger: AsyncLedger) -> PruneReport:
        with progress_bar("Pruning") as on_progress:
            return await ledger.prune(on_progress=on_progress)

    report = with_ledger(data_dir, run)
    if as_json:
        print_json(report)
        return
    out.print(f"Entries from before {report.before:%Y-%m-%d} folded into checkpoints: {report.entries:,}.")
    out.print(
        f"Removed: reservations {report.reservations:,}, refusals {report.refusals:,}, "
        f"webhook events {report.webhook_events:,}."
    )
    if report.busy_accounts:
        out.print(f"Accounts that were locked, and are left for the next run: {report.busy_accounts:,}.")
    if report.skipped:
        out.print("These accounts could not be pruned:")
        print_table(["Account", "Reason"], ([each.account, each.reason] for each in report.skipped))
