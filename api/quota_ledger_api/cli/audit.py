"""`audit`."""

import typer

from quota_ledger import AsyncLedger, AuditReport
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
from quota_ledger_api.cli.reporting import note_run

commands = typer.Typer()


@commands.command()
def audit(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Recompute every counter from the journal, and name each difference. Safe on a live system."""

    async def run(ledger: AsyncLedger) -> AuditReport:
        with progress_bar("Auditing") as on_progress:
            report = await ledger.audit(on_progress=on_progress)
        await note_run(ledger, "audit", len(report.differences) + len(report.skipped), _summary(report))
        return report

    report = with_ledger(data_dir, run)
    if as_json:
        print_json(report)
    else:
        if report.differences:
            headings = ["Account", "Resource", "What", "Figure", "Stored", "Journal"]
            print_table(headings, (dict(difference).values() for difference in report.differences))
        if report.skipped:
            print_table(["Not audited", "Reason"], ([each.account, each.reason] for each in report.skipped))
        out.print(_summary(report))
    raise typer.Exit(0 if report.ok else FINDING)


def _summary(report: AuditReport) -> str:
    if report.ok:
        return f"The audit is clean: every counter equals its journal. Accounts: {report.accounts:,}."
    skipped = f" Not audited: {len(report.skipped):,}." if report.skipped else ""
    return f"Differences: {len(report.differences):,}. Accounts: {report.accounts:,}.{skipped}"
