"""`balances` and `entries`: one account, in a terminal."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer

from quota_ledger import AsyncLedger, Balance, Entry, PeriodUsage
from quota_ledger_api.cli.common import AsJson, DataDir, out, print_json, print_table, with_ledger

commands = typer.Typer()

AccountId = Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's id.")]


@commands.command()
def balances(
    account: AccountId,
    member: Annotated[str | None, typer.Option(help="Whose member caps to show.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Show an account's allowances, grants and caps."""

    async def fetch(ledger: AsyncLedger) -> tuple[str | None, list[Balance]]:
        # A mistyped id would otherwise show the default plan, unused.
        return (await ledger.get_account(account)).plan, await ledger.balances(account, member=member)

    plan, found = with_ledger(data_dir, fetch)
    if as_json:
        print_json(found)
        return
    out.print(f"Plan: {plan or 'none'}", style="bold")
    for balance in found:
        available = "unlimited" if balance.available is None else f"{balance.available:,}"
        out.print(f"\n{balance.resource}: {available} available", style="bold")
        print_table(["Counter", "Limit", "Used", "Held", "Left", "Ends"], _counters(balance))
    if not found:
        out.print("The account has no budget and no grant.")


@commands.command()
def entries(
    account: AccountId,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 20,
    resource: Annotated[str | None, typer.Option(help="Only this resource's.")] = None,
    member: Annotated[str | None, typer.Option(help="Only this member's.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Show an account's latest journal entries, newest first."""
    found = with_ledger(
        data_dir,
        lambda ledger: ledger.list_entries(
            account, order="newest", limit=limit, resource=resource, member=member
        ),
    ).items
    if as_json:
        print_json(found)
    elif found:
        headings = ["Time", "Entry", "Resource", "Amount", "Billed", "Id", "Member", "Reason"]
        print_table(headings, map(_entry_row, found))
    else:
        out.print("No entries.")


def _entry_row(entry: Entry) -> list[object]:
    id = entry.reservation or entry.key
    return [entry.at, entry.kind, entry.resource, entry.amount, entry.net, id, entry.member, entry.reason]


def _counters(balance: Balance) -> Iterator[list[str | int | datetime | None]]:
    def period(name: str, usage: PeriodUsage) -> list[str | int | datetime | None]:
        limit = "unlimited" if usage.limit is None else usage.limit
        return [f"{name} per {usage.per}", limit, usage.used, usage.held, usage.remaining, usage.resets_at]

    if balance.allowance:
        yield period("allowance", balance.allowance)
    for grant in balance.grants:
        size = grant.amount - grant.revoked
        yield [f"grant {grant.id}", size, grant.used, grant.held, grant.remaining, grant.expires_at]
    if balance.overage:
        yield period("overage", balance.overage)
    for cap in balance.caps:
        yield period("member cap" if cap.by == "member" else "cap", cap)
    if (slots := balance.concurrency) is not None:
        held = balance.held_reservations
        yield ["concurrency", slots, None, held, max(slots - held, 0), None]
