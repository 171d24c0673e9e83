"""Each thing that a ledger can be asked, declared once and apart from how it travels.

A ledger's methods and the REST routes are both made from this table. It needs no database driver.

    ledger.execute(commands.COMMIT.bind(CommitRequest(amount=1200), account="acme", id="job-7"))
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from quota_ledger import errors
from quota_ledger.db.pages import Page, Paging
from quota_ledger.db.signing import acting_api_key
from quota_ledger.ledger.account_models import Account, AccountChanges, Erasure, PlanChange
from quota_ledger.ledger.filters import (
    AccountFilter,
    BalanceFilter,
    EntryFilter,
    ReservationFilter,
    ResourceFilter,
)
from quota_ledger.ledger.models import AccountCap, Balance, Entry, Grant, Item, Reservation
from quota_ledger.ledger.price_list import Features, PriceList
from quota_ledger.ledger.requests import (
    AdjustRequest,
    CapRequest,
    CommitRequest,
    ExtendRequest,
    GrantRequest,
    ItemRequest,
    RefundRequest,
    ReserveRequest,
)
from quota_ledger.ledger.statement_models import Statement, StatementQuery
from quota_ledger.values import Done, Empty, Input, checked_id

__all__ = ["COMMANDS", "BoundCommand", "Command", "acting_api_key"]

Request = TypeVar("Request", bound=Input)
Result = TypeVar("Result", bound=BaseModel)

COMMANDS: "dict[str, Command[Any, Any]]" = {}
"""Every command, by name."""


@dataclass(frozen=True, eq=False)
class Command(Generic[Request, Result]):
    name: str
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    request: type[Request]
    """The body of a POST or PUT, and the query of anything else."""
    result: type[Result]
    subject: str
    """The heading under which the API's reference lists it."""
    scope: Literal["read", "spend", "support", "admin"]
    description: str
    refusals: tuple[type[errors.QuotaError], ...] = ()
    keyed: bool = False
    """It needs an idempotency key. The others are safe to repeat without one."""
    status: int = 200

    def __post_init__(self) -> None:
        COMMANDS[self.name] = self

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The names in its path."""
        return tuple(re.findall(r"{(\w+)}", self.path))

    @property
    def errors(self) -> "tuple[type[errors.QuotaError], ...]":
        """Its own. Any command may also raise `InvalidRequest` or `Unavailable`."""
        is_refused_if_erased = "account" in self.ids and self.result is not Erasure
        erased = (errors.AccountErased,) if is_refused_if_erased else ()
        return (*(_KEY_ERRORS if self.keyed else ()), *self.refusals, *erased)

    def bind(self, request: Request, /, *, key: str | None = None, **ids: str) -> "BoundCommand[Result]":
        """The command with its arguments, which any ledger can `execute`."""
        if key is not None and not self.keyed:
            raise errors.InvalidRequest(f"key: {self.name} takes none")
        if ids.keys() - self.ids:
            raise errors.InvalidRequest(f"{min(ids.keys() - self.ids)[:80]}: {self.name} takes none")
        checked = {name: checked_id(name, ids.get(name)) for name in self.ids}
        return BoundCommand(self, checked, request, checked_id("key", key) if self.keyed else None)


@dataclass(slots=True)
class BoundCommand(Generic[Result]):
    command: Command[Any, Result]
    ids: dict[str, str]
    request: Any
    """An instance of the command's `request`."""
    key: str | None


_ACCOUNT = "/v1/accounts/{account}"
_RESERVATION = _ACCOUNT + "/reservations/{id}"

_KEY_ERRORS = (errors.IdempotencyKeyMissing, errors.IdempotencyConflict)
_NO_RESERVATION = (errors.UnknownAccount, errors.UnknownReservation)
_NO_RESOURCE = (errors.UnknownAccount, errors.UnknownResource)
_DEBIT_REFUSALS = (
    *(errors.BudgetExhausted, errors.NotInPlan, errors.AccountSuspended, errors.ReservationClosed),
    *(*_NO_RESOURCE, errors.UnknownRate, errors.AmountTooLarge),
)

# fmt: off
RESERVE = Command(
    "reserve", "POST", _ACCOUNT + "/reservations", ReserveRequest, Reservation,
    subject="Reservations", scope="spend", keyed=True, status=201,
    refusals=(*_DEBIT_REFUSALS, errors.ConcurrencyExceeded),
    description="Hold an amount, all or none, until it is committed, released or expires. "
    "The key becomes its id.",
)
CHARGE = Command(
    "charge", "POST", _ACCOUNT + "/charges", ReserveRequest, Reservation,
    subject="Reservations", scope="spend", keyed=True, status=201, refusals=_DEBIT_REFUSALS,
    description="Reserve and commit in one step. It takes no concurrency slot.",
)
COMMIT = Command(
    "commit", "POST", _RESERVATION + "/commit", CommitRequest, Reservation,
    subject="Reservations", scope="spend",
    refusals=(*_NO_RESERVATION, errors.ReservationClosed, errors.UnknownRate),
    description="Report the real cost. An excess is charged as far as it fits, and the rest is `uncovered`.",
)
RELEASE = Command(
    "release", "POST", _RESERVATION + "/release", Empty, Reservation,
    subject="Reservations", scope="spend", refusals=(errors.UnknownAccount, errors.ReservationClosed),
    description="Give a hold back whole. An unknown id is stored as released, "
    "so a delayed reserve cannot land.",
)
EXTEND = Command(
    "extend", "POST", _RESERVATION + "/extend", ExtendRequest, Reservation,
    subject="Reservations", scope="spend",
    refusals=(*_NO_RESERVATION, errors.ReservationClosed, errors.UnknownRate),
    description="Keep a hold for longer, and say what it has cost so far.",
)
REFUND = Command(
    "refund", "POST", _RESERVATION + "/refund", RefundRequest, Reservation,
    subject="Reservations", scope="spend", keyed=True,
    refusals=(*_NO_RESERVATION, errors.NotCommitted, errors.RefundExceedsCharge),
    description="Give back part or all of a charge, to the period and grants that paid it.",
)
GET_RESERVATION = Command(
    "get_reservation", "GET", _RESERVATION, Empty, Reservation,
    subject="Reservations", scope="read", refusals=_NO_RESERVATION,
    description="The reservation as it stands.",
)
LIST_RESERVATIONS = Command(
    "list_reservations", "GET", _ACCOUNT + "/reservations", ReservationFilter, Page[Reservation],
    subject="Reservations", scope="read", refusals=(errors.UnknownAccount,),
    description="By the time at which they were made.",
)

GET_BALANCE = Command(
    "get_balance", "GET", _ACCOUNT + "/balances/{resource}", BalanceFilter, Balance,
    subject="Budgets", scope="read", refusals=(*_NO_RESOURCE, errors.UnknownRate),
    description="An account that is not open yet shows the default plan's.",
)
LIST_BALANCES = Command(
    "list_balances", "GET", _ACCOUNT + "/balances", BalanceFilter, Page[Balance],
    subject="Budgets", scope="read", refusals=(errors.UnknownAccount, errors.UnknownRate),
    description="One for each resource that the account has a budget or a grant for, all on one page.",
)
GRANT = Command(
    "grant", "POST", _ACCOUNT + "/grants", GrantRequest, Grant,
    subject="Budgets", scope="support", keyed=True, status=201, refusals=_NO_RESOURCE,
    description="Give credits, which outlive any plan. They are spent after the allowance, "
    "unless their `priority` is lower. The key becomes the id.",
)
LIST_GRANTS = Command(
    "list_grants", "GET", _ACCOUNT + "/grants", Paging, Page[Grant],
    subject="Budgets", scope="read", refusals=(errors.UnknownAccount,),
    description="Live, spent and expired ones, oldest first.",
)
REVOKE = Command(
    "revoke", "POST", _ACCOUNT + "/grants/{id}/revoke", Empty, Grant,
    subject="Budgets", scope="support", refusals=(errors.UnknownAccount, errors.UnknownGrant),
    description="Take back what is unspent.",
)
ADJUST = Command(
    "adjust", "POST", _ACCOUNT + "/adjustments", AdjustRequest, Balance,
    subject="Budgets", scope="support", keyed=True, status=201, refusals=(*_NO_RESOURCE, errors.NotInPlan),
    description="Move the running allowance's usage, for an import or a correction. It is never billed.",
)
LIST_ENTRIES = Command(
    "list_entries", "GET", _ACCOUNT + "/entries", EntryFilter, Page[Entry],
    subject="Budgets", scope="read", refusals=(errors.UnknownAccount,),
    description="The journal.",
)
GET_STATEMENT = Command(
    "get_statement", "GET", _ACCOUNT + "/statement", StatementQuery, Statement,
    subject="Budgets", scope="read", refusals=(errors.UnknownAccount,),
    description="Usage is dated by its commit and a refund by its own time, so a past range never changes.",
)

SET_CAP = Command(
    "set_cap", "PUT", _ACCOUNT + "/caps/{id}", CapRequest, AccountCap,
    subject="Caps", scope="spend", refusals=(*_NO_RESOURCE, errors.UnknownRate),
    description="Give the account a cap of its own, or replace it. A call must pass the plan's caps too.",
)
DELETE_CAP = Command(
    "delete_cap", "DELETE", _ACCOUNT + "/caps/{id}", Empty, Done,
    subject="Caps", scope="spend", refusals=(errors.UnknownAccount,),
    description="Remove one of the account's own caps. Safe to repeat.",
)
LIST_CAPS = Command(
    "list_caps", "GET", _ACCOUNT + "/caps", ResourceFilter, Page[AccountCap],
    subject="Caps", scope="read", refusals=(errors.UnknownAccount,),
    description="The account's own caps, by id.",
)

SET_ITEM = Command(
    "set_item", "PUT", _ACCOUNT + "/items/{resource}/{id}", ItemRequest, Item,
    subject="Stock", scope="spend",
    refusals=(*_NO_RESOURCE, errors.BudgetExhausted, errors.NotInPlan, errors.AccountSuspended),
    description="Set an item's size, so a repeat changes nothing. Shrinking always passes.",
)
DELETE_ITEM = Command(
    "delete_item", "DELETE", _ACCOUNT + "/items/{resource}/{id}", Empty, Done,
    subject="Stock", scope="spend", refusals=_NO_RESOURCE,
    description="Remove an item, which frees its room. Safe to repeat.",
)
LIST_ITEMS = Command(
    "list_items", "GET", _ACCOUNT + "/items/{resource}", Paging, Page[Item],
    subject="Stock", scope="read", refusals=_NO_RESOURCE,
    description="What the account keeps of a stock resource, by id.",
)

SET_ACCOUNT = Command(
    "set_account", "PUT", _ACCOUNT, AccountChanges, Account,
    subject="Accounts", scope="admin", refusals=(errors.UnknownPlan, errors.UnknownResource),
    description="Open or change an account. A new plan applies to the next call, and keeps the usage.",
)
ERASE_ACCOUNT = Command(
    "erase_account", "DELETE", _ACCOUNT, Empty, Erasure,
    subject="Accounts", scope="admin", status=202, refusals=(errors.UnknownAccount,),
    description="Close the account at once, and have all that is stored of it erased. This cannot be undone. "
    "A repeat says how far it has got.",
)
GET_ACCOUNT = Command(
    "get_account", "GET", _ACCOUNT, Empty, Account,
    subject="Accounts", scope="read", refusals=(errors.UnknownAccount,),
    description="The account as it stands.",
)
LIST_PLAN_CHANGES = Command(
    "list_plan_changes", "GET", _ACCOUNT + "/plan-changes", Paging, Page[PlanChange],
    subject="Accounts", scope="read", refusals=(errors.UnknownAccount,),
    description="The account's plans over time, oldest first, with the cause of each change.",
)
LIST_ACCOUNTS = Command(
    "list_accounts", "GET", "/v1/accounts", AccountFilter, Page[Account],
    subject="Accounts", scope="read",
    description="By id.",
)
GET_FEATURES = Command(
    "get_features", "GET", _ACCOUNT + "/features", Empty, Features,
    subject="Accounts", scope="read",
    description="An account that is not open yet has the default plan's.",
)
LIST_PLANS = Command(
    "list_plans", "GET", "/v1/plans", Empty, PriceList,
    subject="Accounts", scope="read",
    description="The plans, add-ons and packs of the policy in force, for a pricing page.",
)
# fmt: on

IN_BATCHES: "tuple[Command[Any, Reservation], ...]" = (RESERVE, CHARGE, COMMIT, RELEASE, EXTEND, REFUND)
"""What `POST /v1/batch` takes."""

__all__ += [name.upper() for name in COMMANDS]
