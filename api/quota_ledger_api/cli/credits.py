"""`grant` and `refund`: giving units to an account that exists."""

from typing import Annotated
from uuid import uuid4
from zoneinfo import ZoneInfo

import typer

from quota_ledger import AsyncLedger
from quota_ledger.commands import GRANT
from quota_ledger.values import validated
from quota_ledger_api.cli.common import AsJson, DataDir, err, out, print_json, shown_cell, with_ledger
from quota_ledger_api.cli.ranges import midnight_if_a_date
from quota_ledger_api.cli.views import AccountId

commands = typer.Typer()

Why = Annotated[str | None, typer.Option("--reason", help="Kept in the journal.")]
Key = Annotated[
    str | None,
    typer.Option(help="Such as a ticket's number. With the same key it is done once. Default: a new one."),
]


@commands.command()
def grant(
    account: AccountId,
    resource: Annotated[str, typer.Argument(help="What is given.")],
    amount: Annotated[int, typer.Argument(help="How much.")],
    reason: Why = None,
    key: Key = None,
    expires_at: Annotated[
        str | None,
        typer.Option(help="A time, or a date, which starts in the policy's time zone. Default: never."),
    ] = None,
    priority: Annotated[int | None, typer.Option(help="The lower pays first. Default: 50.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give an account credits, which outlive any plan."""

    async def give(ledger: AsyncLedger) -> None:
        await ledger.get_account(account)  # a mistyped id would open an account, and leave them there
        end = expires_at and midnight_if_a_date(expires_at, ZoneInfo((await ledger.get_policy()).timezone))
        request = validated(
            GRANT.request, resource=resource, amount=amount, expires_at=end, reason=reason, priority=priority
        )
        made = await ledger.execute(GRANT.bind(request, key=_or_a_new(key), account=account))
        if as_json:
            print_json(made)
            return
        did = "This key had already granted" if made.replayed else "Granted"
        available = (await ledger.balance(account, resource)).available
        out.print(f"{did} {made.amount:,} {resource}. {_available(available)}")

    with_ledger(data_dir, give)


@commands.command()
def refund(
    account: AccountId,
    reservation: Annotated[str, typer.Argument(help="The id of the reservation or charge.")],
    amount: Annotated[int | None, typer.Argument(help="Default: all that is still charged.")] = None,
    reason: Why = None,
    key: Key = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give back part or all of a charge. A whole refund of a hold releases it."""

    async def give_back(ledger: AsyncLedger) -> None:
        now = await ledger.refund(account, reservation, amount, key=_or_a_new(key), reason=reason)
        if as_json:
            print_json(now)
            return
        stands = f"It is {now.state}"
        if now.state == "committed":
            stands = f"{now.refunded:,} of its {now.committed - now.uncovered:,} {now.resource} are refunded"
        repeat = "This key had already been used. " if now.replayed else ""
        out.print(f"{repeat}{stands}. {_available(now.available)}")

    with_ledger(data_dir, give_back)


def _or_a_new(key: str | None) -> str:
    """Said before the call, whose answer may be lost."""
    if key is None:
        key = f"cli-{uuid4().hex[:12]}"
        err.print(f"To retry this safely, add --key {key}")
    return key


def _available(units: int | None) -> str:
    return f"Available now: {'unlimited' if units is None else shown_cell(units)}."
