"""What PostgreSQL does for each command: one call on an account, or a report of several steps."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from quota_ledger import commands
from quota_ledger.commands import BoundCommand, Command
from quota_ledger.db.calls import Call, CallersConnection, Query
from quota_ledger.db.pages import Page, Paging
from quota_ledger.ledger import account_lists, accounts, calls, lists, statements
from quota_ledger.ledger.account_models import Account
from quota_ledger.ledger.filters import AccountFilter, ReservationFilter
from quota_ledger.ledger.models import Grant, Reservation
from quota_ledger.ledger.price_list import Features, PriceList
from quota_ledger.ledger.walk import Runner
from quota_ledger.values import Done, Empty

Build = Callable[[BoundCommand[Any], CallersConnection], Call[Any]]
Report = Callable[..., Awaitable[Any]]
"""Takes a `Runner`, the request, and the command's ids by name."""


def _by_name(builder: Callable[..., Call[Any]]) -> Build:
    """For a builder that takes the command's ids by name, and its `key` and `request` if it has them."""

    def build(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
        key = {"key": bound.key} if bound.command.keyed else {}
        request = {} if bound.command.request is Empty else {"request": bound.request}
        return builder(**bound.ids, **key, **request, connection=connection)

    return build


def _wrapped(build: Build, wrap: Callable[[Any], BaseModel]) -> Build:
    """For a builder whose answer is not yet the command's result."""

    def build_wrapped(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
        call = build(bound, connection)
        return replace(call, parse=lambda answer: wrap(call.parse(answer)))

    return build_wrapped


def _set_account(bound: BoundCommand[Any], connection: CallersConnection) -> Call[Any]:
    return accounts.change_account(bound.ids["account"], bound.request, connection=connection)


CALLS: dict[Command[Any, Any], Build] = {
    commands.RESERVE: _by_name(partial(calls.debit, "reserve")),
    commands.CHARGE: _by_name(partial(calls.debit, "charge")),
    commands.COMMIT: _by_name(calls.commit),
    commands.RELEASE: _by_name(calls.release),
    commands.EXTEND: _by_name(calls.extend),
    commands.REFUND: _by_name(calls.refund),
    commands.GET_RESERVATION: _by_name(calls.get_reservation),
    commands.GET_BALANCE: _by_name(calls.balance),
    commands.LIST_BALANCES: _wrapped(_by_name(calls.balances), lambda all: Page(items=all, next_cursor=None)),
    commands.GRANT: _by_name(calls.grant),
    commands.REVOKE: _by_name(calls.revoke),
    commands.ADJUST: _by_name(calls.adjust),
    commands.SET_CAP: _by_name(calls.set_cap),
    commands.DELETE_CAP: _wrapped(_by_name(calls.delete_cap), lambda _: Done()),
    commands.SET_ITEM: _by_name(calls.set_item),
    commands.DELETE_ITEM: _wrapped(_by_name(calls.delete_item), lambda _: Done()),
    commands.GET_FEATURES: _wrapped(_by_name(accounts.features), lambda names: Features(features=names)),
    commands.SET_ACCOUNT: _set_account,
    commands.ERASE_ACCOUNT: _by_name(accounts.erase_account),
    commands.GET_ACCOUNT: _by_name(accounts.get_account),
}


def _up_to_date(query: Callable[..., Query[Any]]) -> Report:
    """Reading the account first does what time has made due, and refuses an unknown one."""

    async def report(runner: Runner, wanted: Any, account: str, **ids: str) -> Any:
        built = query(account, wanted, **ids)
        await runner.run(accounts.get_account(account))
        return await runner.run(built)

    return report


async def _list_reservations(runner: Runner, wanted: ReservationFilter, account: str) -> Page[Reservation]:
    ids = await _up_to_date(lists.find_reservations)(runner, wanted, account)
    return await runner.run(lists.get_reservations(account, ids))


async def _list_grants(runner: Runner, paging: Paging, account: str) -> Page[Grant]:
    ids = await _up_to_date(lists.find_grants)(runner, paging, account)
    return Page(items=await runner.run(calls.get_grants(account, ids.items)), next_cursor=ids.next_cursor)


async def _list_items(runner: Runner, paging: Paging, account: str, resource: str) -> Any:
    await runner.run(lists.check_is_stock(resource))
    return await _up_to_date(lists.list_items)(runner, paging, account, resource=resource)


async def _list_accounts(runner: Runner, wanted: AccountFilter) -> Page[Account]:
    return await runner.run(account_lists.list_accounts(wanted))


async def _list_plans(runner: Runner, _: Empty) -> PriceList:
    return PriceList.of(await runner.fresh_policy())


REPORTS: dict[Command[Any, Any], Report] = {
    commands.LIST_RESERVATIONS: _list_reservations,
    commands.LIST_GRANTS: _list_grants,
    commands.LIST_ENTRIES: _up_to_date(lists.list_entries),
    commands.GET_STATEMENT: statements.statement,
    commands.LIST_CAPS: _up_to_date(lists.list_caps),
    commands.LIST_ITEMS: _list_items,
    commands.LIST_PLAN_CHANGES: _up_to_date(account_lists.list_plan_changes),
    commands.LIST_ACCOUNTS: _list_accounts,
    commands.LIST_PLANS: _list_plans,
}
