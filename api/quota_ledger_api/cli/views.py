"""`balances` and `entries`: one account, in a terminal."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated

import typer

from quota_ledger import Account, AsyncLedger, Balance, CapUsage, Entry, GrantUsage, PeriodUsage
from quota_ledger.commands import LIST_BALANCES
from quota_ledger.values import validated
from quota_ledger_api.cli.common import AsJson, DataDir, out, print_json, print_table, with_ledger

commands = typer.Typer()

AccountId = Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's id.")]


@commands.command()
def balances(
    account: AccountId,
    member: Annotated[str | None, typer.Option(help="Whose member caps to show.")] = None,
    rate: Annotated[str | None, typer.Option(help="The same for a rate.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="NAME:VALUE", help="The same for a tag. Repeatable.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Show an account's allowances, grants and caps."""
    wanted = validated(LIST_BALANCES.request, member=member, rate=rate, tag=tag or [])

    async def show(ledger: AsyncLedger) -> None:
        found = await ledger.get_account(account)  # a mistyped id would show the default plan, unused
        balances = (await ledger.execute(LIST_BALANCES.bind(wanted, account=account))).items
        if as_json:
            print_json(balances)
            return
        _print_terms(found, await ledger.features(account))
        stock = {name for name, resource in (await ledger.get_policy()).resources.items() if resource.stock}
        for balance in balances:
            available = "unlimited" if balance.available is None else f"{balance.available:,}"
            out.print(f"\n{balance.resource}: {available} available", style="bold")
            rows = _counters(balance, is_stock=balance.resource in stock)
            print_table(["Counter", "Limit", "Used", "Held", "Left", "Ends"], rows)
        if not balances:
            out.print("The account has no budget and no grant.")

    with_ledger(data_dir, show)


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
        rows = [_entry_row(entry) for entry in found]
        if any(entry.rate or entry.tags for entry in found):
            headings += ["Rate", "Usage", "Tags"]
            rows = [row + _pricing(entry) for row, entry in zip(rows, found, strict=True)]
        print_table(headings, rows)
    else:
        out.print("No entries.")


def _entry_row(entry: Entry) -> list[object]:
    id = entry.reservation or entry.key
    return [entry.at, entry.kind, entry.resource, entry.amount, entry.net, id, entry.member, entry.reason]


def _pricing(entry: Entry) -> list[object]:
    def pairs(values: Mapping[str, object] | None) -> str | None:
        return " ".join(f"{name}:{value}" for name, value in values.items()) if values else None

    return [entry.rate, pairs(entry.usage), pairs(entry.tags)]


def _print_terms(account: Account, features: list[str]) -> None:
    out.print(f"Plan: {account.plan or 'none'}", style="bold")
    if addons := account.total_addons:
        out.print("Add-ons:", ", ".join(f"{name} ({quantity:,})" for name, quantity in addons.items()))
    if features:
        out.print("Features:", ", ".join(features))


def _cap_name(cap: CapUsage) -> str:
    name = "cap" if cap.by == "account" else f"{cap.by} cap"
    return f"own {name} {cap.id}" if cap.id else name


def _grant_name(grant: GrantUsage) -> str:
    if grant.source:
        return grant.source
    return f"grant {grant.id}" + ("" if grant.priority is None else f", priority {grant.priority}")


def _counters(balance: Balance, *, is_stock: bool) -> Iterator[list[str | int | datetime | None]]:
    def period(name: str, usage: PeriodUsage) -> list[str | int | datetime | None]:
        limit = "unlimited" if usage.limit is None else usage.limit
        counter = "kept" if is_stock else f"{name} per {usage.per}"
        return [counter, limit, usage.used, usage.held, usage.remaining, usage.resets_at]

    if balance.bonus:
        yield period("bonus", balance.bonus)
    if balance.allowance:
        yield period("allowance", balance.allowance)
    for grant in balance.grants:
        size = grant.amount - grant.revoked
        yield [_grant_name(grant), size, grant.used, grant.held, grant.remaining, grant.expires_at]
    if balance.overage:
        yield period("overage", balance.overage)
    for cap in balance.caps:
        yield period(_cap_name(cap), cap)
    if (slots := balance.concurrency) is not None:
        held = balance.held_reservations
        yield ["concurrency", slots, None, held, max(slots - held, 0), None]
