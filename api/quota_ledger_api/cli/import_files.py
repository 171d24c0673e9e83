"""Reads a file of accounts to import, and checks each row against the policy and the other rows."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from sys import intern
from typing import Any, TextIO

from quota_ledger import Policy
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.importing import Fault, Newcomer, Opening
from quota_ledger.values import EARLIEST_YEAR, LATEST_YEAR, MAX_AMOUNT, check_id, did_you_mean, zone_names
from quota_ledger_api.cli.cells import DecimalMark, from_text, read_quantity
from quota_ledger_api.cli.dates import DateOrder, in_utc, read_time
from quota_ledger_api.cli.sheets import BLANK, TOTAL, Sheet, plain

MAX_ROWS = 1_000_000
MAX_FAULTS_SOUGHT = 1000

ACCOUNT_FIELDS = ("plan", "plan_expires_at", "billing_anchor", "timezone", "stripe_customer")
_OTHER_HEADINGS = {
    "account": ["account_id"],
    "timezone": ["time_zone"],
    "stripe_customer": ["stripe_customer_id"],
    "credits_expire_at": ["credits_expires_at"],
}
_HEADINGS = {
    column: [column, *_OTHER_HEADINGS.get(column, ()), column.replace("_", "")]
    for column in ("account", *ACCOUNT_FIELDS, "resource", *Opening._fields)
}
_NOTE = re.compile(r".*\s.*|\W+|#.*")
_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


@dataclass(frozen=True)
class Conventions:
    """What cannot be told from the file."""

    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    zone: tzinfo = UTC
    """Of the times that have no offset."""


class _Names:
    """Finds a name in any letter case."""

    def __init__(self, names: Iterable[str], what: str) -> None:
        self._exact = {name: name for name in names}
        self._folded = {name.casefold(): name for name in self._exact}
        self._what = what

    def __call__(self, cell: str) -> str:
        if name := self._exact.get(cell) or self._folded.get(cell.casefold()):
            return name
        raise ValueError(f"is not {self._what}{did_you_mean(cell, self._exact)}")


class ImportFile:
    """Raises `InvalidRequest` for a file that has no rows to speak of. Those of the rows are in `faults`."""

    def __init__(self, file: TextIO, policy: Policy, conventions: Conventions) -> None:
        self.faults: list[tuple[int, str]] = []
        self.assumed_a_zone = False
        self._policy, self._conventions = policy, conventions
        self._newcomers: dict[str, Newcomer] = {}
        self._rows: dict[str, dict[str, int]] = {}
        """By account: where it, each of its fields and each of its resources came first."""
        self._readers: dict[str, Callable[[str], Any]] = {
            **dict.fromkeys(("account", "stripe_customer"), _read_id),
            **dict.fromkeys(("used", "credits"), self._read_amount),
            **dict.fromkeys(("plan_expires_at", "billing_anchor", "credits_expire_at"), self._read_time),
            "plan": _Names(policy.plans, "a plan of the policy"),
            "resource": _Names(policy.resources, "a resource of the policy"),
            "timezone": _Names(zone_names(), "an IANA time zone"),
        }
        sheet = Sheet(file, _HEADINGS, required=["account"])
        _refuse_misspelt_headings(sheet)
        self.ignored_headings = sheet.other_headings
        self._read(sheet)
        self.newcomers = list(self._newcomers.values())
        if not (self.newcomers or self.faults):
            raise InvalidRequest("has no accounts")

    def row_of(self, fault: Fault) -> int:
        rows = self._rows[fault.account]
        return rows[_place_of(fault.resource) if fault.resource else fault.column or "account"]

    def _read(self, sheet: Sheet) -> None:
        for number, cells in sheet.rows():
            if number > MAX_ROWS:
                raise InvalidRequest(f"has more than {MAX_ROWS:,} rows. Split it.")
            try:
                if found := sheet.by_column(cells):
                    given = {column: cell for column, cell in found.items() if not BLANK.fullmatch(cell)}
                    self.faults += ((number, fault) for fault in self._add(number, given, sheet))
            except ValueError as error:
                self.faults.append((number, str(error)))
            if len(self.faults) >= MAX_FAULTS_SOUGHT:
                return

    def _add(self, number: int, cells: dict[str, str], sheet: Sheet) -> Iterator[str]:
        """Gives the row's faults."""
        account = cells.get("account", "")
        if TOTAL.fullmatch(account) and cells.keys() <= {"account", "used", "credits"}:
            return
        if not account:
            raise ValueError("has no account")
        if len(cells) == 1 < len(sheet.columns) and _NOTE.fullmatch(account):
            raise ValueError(f"{account[:80]!r} looks like a note. Delete the row, or give it a plan.")
        values = {}
        for column, cell in cells.items():
            try:
                values[column] = self._readers[column](cell)
            except ValueError as error:
                yield f"{column} {cell[:80]!r} {error}"
        if len(values) == len(cells):
            self._merge(number, values, self._opening(values))

    def _opening(self, values: dict[str, Any]) -> Opening | None:
        used, credits, resource = values.get("used", 0), values.get("credits", 0), values.get("resource")
        if "credits_expire_at" in values and "credits" not in values:
            raise ValueError("has credits_expire_at, and no credits")
        if (used or credits) and resource is None:
            raise ValueError(f"has {'used' if used else 'credits'}, and no resource")
        if resource is None or not values.keys() & {"used", "credits"}:
            return None
        if (used or credits) and self._policy.resources[resource].stock:
            raise ValueError(f"{resource} is stock, which is counted from its items: set those instead")
        return Opening(used, credits, values.get("credits_expire_at") if credits else None)

    def _merge(self, number: int, values: dict[str, Any], opening: Opening | None) -> None:
        account = values["account"]
        newcomer = self._newcomers.get(account) or Newcomer(account)
        rows = self._rows.get(account) or {"account": number}
        fields = {name: values[name] for name in ACCOUNT_FIELDS if name in values}
        for name, value in fields.items():
            if newcomer.fields.get(name, value) != value:
                raise ValueError(f"gives {account[:80]!r} another {name} than row {rows[name]} does")
        if "plan_expires_at" in fields and "plan" not in fields | newcomer.fields:
            raise ValueError("has plan_expires_at, and no plan")
        if opening:
            resource = values["resource"]
            if newcomer.openings.setdefault(resource, opening) != opening:
                earlier = rows[_place_of(resource)]
                raise ValueError(
                    f"gives {account[:80]!r} other figures for {resource} than row {earlier} does"
                )
            rows.setdefault(_place_of(resource), number)
        for name in fields:
            rows.setdefault(name, number)
        newcomer.fields |= fields
        self._newcomers[account], self._rows[account] = newcomer, rows

    def _read_amount(self, cell: str) -> int:
        if not 0 <= (amount := read_quantity(cell, self._conventions.decimal_mark)) <= MAX_AMOUNT:
            raise ValueError(f"must be from 0 to {MAX_AMOUNT:,}")
        return amount

    def _read_time(self, cell: str) -> datetime:
        moment = read_time(cell, self._conventions.date_order)
        if not EARLIEST_YEAR <= moment.year <= LATEST_YEAR:
            raise ValueError(
                f"must be in the years {EARLIEST_YEAR} to {LATEST_YEAR}; for never, leave it empty"
            )
        self.assumed_a_zone |= moment.tzinfo is None
        return in_utc(moment, self._conventions.zone)


def _place_of(resource: str) -> str:
    """Apart from the fields, since a resource may be called `plan`."""
    return intern(f"resource {resource}")


def _read_id(cell: str) -> str:
    if _ROUNDED_ID.fullmatch(cell):
        raise ValueError("has been rounded by a spreadsheet: export the column again, as text")
    return check_id(from_text(cell))


def _refuse_misspelt_headings(sheet: Sheet) -> None:
    """A column that was passed over could not be imported later, once its rows' other figures are in."""
    absent = [column for column in _HEADINGS if column not in sheet.columns]
    for heading in sheet.other_headings:
        if nearest := get_close_matches(plain(heading)[:80], absent, n=1, cutoff=0.8):
            raise InvalidRequest(
                f"has a column called {heading[:80]!r}; did you mean {nearest[0]!r}? Rename it, or delete it."
            )
