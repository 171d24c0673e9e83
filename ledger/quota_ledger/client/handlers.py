"""What PostgreSQL does for each command: one call on an account, or a report of several steps."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from quota_ledger import commands
from quota_ledger.commands import BoundCommand, Command
from quota_ledger.db.calls import Call, CallersConnection, Query
from quota_ledger.db.pages import Page
from quota_ledger.ledger import account_lists, accounts, calls, lists, statements
from quota_ledger.ledger.filters import AccountFilter, ReservationFilter
from quota_ledger.ledger.models import Reservation
from quota_ledger.ledger.statement_models import Statement, StatementQuery
from quota_ledger.ledger.walk import Runner

Build = Callable[[BoundCommand[Any], CallersConnection], Call[Any]]
Report = Callable[..., Awaitable[Any]]
"""Takes a `Runner`, the request, and the command's ids by name."""


def _by_name(builder: Callable[..., Call[Any]]) -> Build:
    """For a builder whose arguments are the command's ids, key and fields."""

    def build(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
        key = {"key": bound.key} if bound.command.keyed else {}
        return builder(**bound.ids, **key, **vars(bound.request), connection=connection)

    return build


def _as_one_page(build: Build) -> Build:
    def build_page(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
        call = build(bound, connection)
        return replace(call, parse=lambda answer: Page(items=call.parse(answer), next_cursor=None))

    return build_page


def _debit(
    op: Literal["reserve", "charge"], bound: BoundCommand[Any], connection: CallersConnection
) -> Call[Any]:
    return calls.debit(op, bound.ids["account"], bound.key or "", bound.request, connection)


def _set_account(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
    return accounts.change_account(bound.ids["account"], bound.request, connection=connection)


CALLS: dict[Command[Any, Any], Build] = {
    commands.RESERVE: partial(_debit, "reserve"),
    commands.CHARGE: partial(_debit, "charge"),
    commands.COMMIT: _by_name(calls.commit),
    commands.RELEASE: _by_name(calls.release),
    commands.EXTEND: _by_name(calls.extend),
    commands.REFUND: _by_name(calls.refund),
    commands.GET_RESERVATION: _by_name(calls.get_reservation),
    commands.GET_BALANCE: _by_name(calls.balance),
    commands.LIST_BALANCES: _as_one_page(_by_name(calls.balances)),
    commands.GRANT: _by_name(calls.grant),
    commands.REVOKE: _by_name(calls.revoke),
    commands.ADJUST: _by_name(calls.adjust),
    commands.SET_ACCOUNT: _set_account,
    commands.GET_ACCOUNT: _by_name(accounts.get_account),
}


def _up_to_date(query: Callable[[str, Any], Query[Any]]) -> Report:
    """Reading the account first expires its overdue holds and plans, and refuses an unknown one."""

    async def report(runner: Runner, wanted: Any, account: str) -> Any:
        built = query(account, wanted)
        await runner.run(accounts.get_account(account))
        return await runner.run(built)

    return report


async def _list_reservations(runner: Runner, wanted: ReservationFilter, account: str) -> Page[Reservation]:
    ids = await _up_to_date(lists.find_reservations)(runner, wanted, account)
    return await runner.run(lists.get_reservations(account, ids))


async def _list_accounts(runner: Runner, wanted: AccountFilter) -> Any:
    return await runner.run(account_lists.list_accounts(wanted))


async def _statement(runner: Runner, wanted: StatementQuery, account: str) -> Statement:
    return await statements.statement(runner, account, wanted, by_member=wanted.by == "member")


REPORTS: dict[Command[Any, Any], Report] = {
    commands.LIST_RESERVATIONS: _list_reservations,
    commands.LIST_ENTRIES: _up_to_date(lists.list_entries),
    commands.LIST_PLAN_CHANGES: _up_to_date(account_lists.list_plan_changes),
    commands.LIST_ACCOUNTS: _list_accounts,
    commands.GET_STATEMENT: _statement,
}
