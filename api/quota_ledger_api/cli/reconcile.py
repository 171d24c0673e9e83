"""`reconcile usage` and `reconcile stripe`."""

from pathlib import Path
from typing import Annotated

import typer

from quota_ledger import AsyncLedger
from quota_ledger.billing.comparison.usage import UsageReport, reconcile_usage
from quota_ledger.errors import InvalidRequest
from quota_ledger_api.cli.cells import DecimalMark
from quota_ledger_api.cli.common import (
    FINDING,
    AsJson,
    DataDir,
    out,
    print_json,
    print_table,
    progress_bar,
    read_settings,
    with_ledger,
)
from quota_ledger_api.cli.exports import Layout, read_export
from quota_ledger_api.cli.ranges import between
from quota_ledger_api.cli.reporting import From, Month, To, Zone, chosen_range, note_run
from quota_ledger_api.payments import Payments

commands = typer.Typer(no_args_is_help=True, help="Compare the ledger with the biller's records.")


@commands.command()
def usage(
    file: Annotated[Path, typer.Argument(help="A CSV export with account, resource and quantity.")],
    month: Month = None,
    from_: From = None,
    to: To = None,
    timezone: Zone = None,
    overage: Annotated[bool, typer.Option("--overage", help="Compare overage, not all usage.")] = False,
    resource: Annotated[
        list[str] | None, typer.Option(help="Compare only this. Repeatable. One can stand in for the column.")
    ] = None,
    account_column: Annotated[
        str | None, typer.Option(help="Holds accounts or Stripe customers. Default: account, or customer.")
    ] = None,
    resource_column: str = Layout.resource_column,
    quantity_column: str = Layout.quantity_column,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="The decimal mark, where 1,234 could be either.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Default: UTF-8.", show_default=False)] = Layout.encoding,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List each line of a bill that is missing, extra or different, with its likely cause."""
    resources = resource or []
    only_resource = resources[0] if len(resources) == 1 else None
    layout = Layout(
        account_column=account_column,
        resource_column=resource_column,
        quantity_column=quantity_column,
        only_resource=only_resource,
        decimal_mark=decimal,
        encoding=encoding,
        compared=tuple(resources),
    )
    export = read_export(file, layout)

    async def run(ledger: AsyncLedger) -> tuple[UsageReport, str]:
        period = await chosen_range(ledger, month, from_, to, timezone)
        with progress_bar("Comparing") as on_progress:
            report = await reconcile_usage(
                ledger,
                export,
                period,
                figure="from_overage" if overage else "net",
                resources=resources,
                on_progress=on_progress,
            )
        verdict = "The bill matches the ledger" if report.ok else f"Differences: {len(report.differences):,},"
        summary = f"{verdict} from {period}. Lines that match: {report.matched:,}."
        await note_run(ledger, "reconcile usage", len(report.differences), summary)
        return report, summary

    report, summary = with_ledger(data_dir, run)
    if as_json:
        print_json(report)
    else:
        if report.differences:
            headings = ["Line", "Account", "Resource", "Ledger", "Billed", "Difference", "Likely cause"]
            print_table(headings, (dict(difference).values() for difference in report.differences))
        out.print(summary)
    raise typer.Exit(0 if report.ok else FINDING)


@commands.command()
def stripe(
    month: Month = None,
    from_: From = None,
    to: To = None,
    timezone: Zone = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Mend plans and packs, as their webhooks would have.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Compare Stripe's subscriptions with our plans, and its payments and meters (default: 35 days)."""
    # Imported here: Stripe's library is slow to load, and no other command needs it.
    from quota_ledger.billing.stripe.report import StripeReport, reconcile_stripe

    settings = read_settings()

    async def run(ledger: AsyncLedger) -> tuple[StripeReport, str]:
        period = await chosen_range(ledger, month, from_, to, timezone) if month or from_ or to else None
        async with Payments(settings, ledger) as payments:
            if payments.stripe is None:
                raise InvalidRequest("QUOTA_LEDGER_STRIPE_API_KEY is not set")
            with progress_bar("Comparing") as on_progress:
                report = await reconcile_stripe(
                    ledger, payments.stripe, period, fix=fix, on_progress=on_progress
                )
        fixed = sum(each.fixed for each in report.plans)
        payments_fixed = sum(each.fixed for each in report.payments)
        findings = len(report.plans) - fixed + len(report.payments) - payments_fixed + len(report.meters)
        left_out = ", ".join(report.unreadable)
        summary = (
            (f"Differences: {findings:,}. " if findings else "Stripe matches the ledger. ")
            + (f"Plans fixed: {fixed:,}. " if fixed else "")
            + (f"Payments fixed: {payments_fixed:,}. " if payments_fixed else "")
            + (f"Left out, as the key may not list them: {left_out}. " if left_out else "")
            + f"Subscriptions: {report.subscriptions:,}. Metered customers: {report.customers:,}, "
            + f"from {between(report.from_, report.to)}."
        )
        await note_run(ledger, "reconcile stripe", findings, summary)
        return report, summary

    report, summary = with_ledger(data_dir, run)
    if as_json:
        print_json(report)
    else:
        if report.plans:
            print_table(
                ["Subscription", "Account", "Stripe", "Ledger", "Fixed", "Note"],
                (dict(each).values() for each in report.plans),
            )
        if report.payments:
            print_table(
                ["Finding", "Payment", "Account", "Fixed", "Note"],
                (dict(each).values() for each in report.payments),
            )
        if report.meters:
            print_table(
                ["Finding", "Meter", "Customer", "Accounts", "Ledger", "Sent", "Stripe", "Due", "Cause"],
                ((dict(each) | {"accounts": ", ".join(each.accounts)}).values() for each in report.meters),
            )
        out.print(summary)
    raise typer.Exit(0 if report.ok else FINDING)
