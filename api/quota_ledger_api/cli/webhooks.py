"""`webhooks list`, `replay`, `dismiss` and `resend`."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from quota_ledger import AsyncLedger
from quota_ledger.billing.lists import WebhookEvent, dismiss_event, list_events
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.outbox import resend_events, unsent
from quota_ledger.values import checked_id
from quota_ledger_api.cli.common import (
    FINDING,
    AsJson,
    DataDir,
    out,
    print_json,
    print_table,
    read_settings,
    with_ledger,
)
from quota_ledger_api.database import Query, database_of
from quota_ledger_api.payments import Payments

T = TypeVar("T")

commands = typer.Typer(no_args_is_help=True, help="See and retry billers' events, and those going out.")


@commands.command("list")
def list_(
    everything: Annotated[bool, typer.Option("--all", help="Also those that are done or dismissed.")] = False,
    outgoing: Annotated[
        bool, typer.Option("--outgoing", help="Instead, what we could not deliver to others.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """List the events that are waiting or have failed, with the reason. Exits 1 if there are any."""
    if not outgoing:
        _report(_run(data_dir, list_events(only_open=not everything, limit=limit)), as_json)
        return
    if everything:
        raise InvalidRequest("--all is for incoming events, and does not go with --outgoing.")
    messages = _run(data_dir, unsent(sends_events=True, limit=limit))
    if as_json:
        print_json(messages)
    elif messages:
        print_table(
            ["Account", "Type", "Occurred", "State", "Attempts", "Reason"],
            ([m.account, m.type, m.occurred_at, m.state, m.attempts, m.reason] for m in messages),
        )
    else:
        out.print("No delivery is failing.")
    raise typer.Exit(FINDING if messages else 0)


@commands.command()
def replay(
    id: Annotated[
        str | None, typer.Argument(help="Default: every event that is waiting or has failed.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Try events again now. One that is done is never applied twice. Exits 1 if any is still open."""

    async def work(ledger: AsyncLedger) -> list[WebhookEvent]:
        events = await database_of(ledger).run(
            list_events(only_open=id is None, id=id and checked_id("id", id))
        )
        if id is not None and not events:
            raise InvalidRequest(f"There is no event {id!r}.")
        async with Payments(read_settings(), ledger) as payments:
            if off := {event.provider for event in events} - payments.inbox.providers.keys():
                raise InvalidRequest(
                    f"Set QUOTA_LEDGER_{min(off).upper()}_WEBHOOK_SECRET, as for the service."
                )
            return [await payments.inbox.replay(event.provider, event.id) for event in reversed(events)]

    _report(with_ledger(data_dir, work), as_json)


@commands.command()
def dismiss(
    id: Annotated[str, typer.Argument(help="From `webhooks list`.")], data_dir: DataDir = None
) -> None:
    """Stop retrying and reporting an event. `replay ID` takes it up again."""
    if not _run(data_dir, dismiss_event(checked_id("id", id))):
        raise InvalidRequest(f"There is no event {id!r} that is waiting or has failed.")
    out.print(f"Dismissed {id}.")


@commands.command()
def resend(data_dir: DataDir = None) -> None:
    """Have the service send again, at once, every event of ours that has not got through."""
    count = _run(data_dir, resend_events())
    out.print(f"Events to be sent again: {count}.")


def _run(data_dir: Path | None, query: Query[T]) -> T:
    return with_ledger(data_dir, lambda ledger: database_of(ledger).run(query))


def _report(events: list[WebhookEvent], as_json: bool) -> None:
    if as_json:
        print_json(events)
    elif events:
        headings = ["Provider", "Id", "Type", "Received", "State", "Attempts", "Account", "Reason"]
        print_table(headings, (dict(event).values() for event in events))
    else:
        out.print("No event is waiting or has failed.")
    if any(event.state in ("waiting", "failed") for event in events):
        raise typer.Exit(FINDING)
