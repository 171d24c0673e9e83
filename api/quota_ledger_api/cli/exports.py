"""Reads a billing system's CSV export."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from quota_ledger.billing.comparison.usage import Billed
from quota_ledger.errors import InvalidRequest
from quota_ledger.values import check_id
from quota_ledger_api.cli.cells import DecimalMark, from_text, read_quantity
from quota_ledger_api.cli.sheets import BLANK, TOTAL, MissingColumns, Sheet, read_file

MAX_FAULTS_LISTED = 20

_ACCOUNT_HEADINGS = ("account", "stripe_customer", "stripe_customer_id", "customer", "customer_id")


@dataclass(frozen=True)
class Layout:
    """What cannot be told from the file."""

    account_column: str | None = None
    resource_column: str = "resource"
    quantity_column: str = "quantity"
    only_resource: str | None = None
    """Stands in for a resource column, if the file has none."""
    decimal_mark: DecimalMark | None = None
    encoding: str = "utf-8-sig"
    compared: tuple[str, ...] = ()
    """If any resources are named, the rows of the others are not read."""


def read_export(path: Path, layout: Layout) -> Billed:
    """Raises `InvalidRequest`, with the row and the text of each cell that cannot be read."""
    return read_file(path, layout.encoding, lambda file: parse_export(file, layout))


def parse_export(file: TextIO, layout: Layout) -> Billed:
    sheet = _sheet(file, layout)
    billed: Billed = Counter()
    faults = []
    for number, cells in sheet.rows():
        try:
            if row := _read_row(cells, sheet, layout):
                billed[row[:2]] += row[2]
        except ValueError as error:
            faults.append(f"row {number}: {error}")
            if len(faults) == MAX_FAULTS_LISTED:
                faults.append("(the rest of the file was not read)")
                break
    if faults:
        raise InvalidRequest("\n  ".join(faults))
    return billed


def _sheet(file: TextIO, layout: Layout) -> Sheet:
    wanted = {
        "account": (layout.account_column,) if layout.account_column else _ACCOUNT_HEADINGS,
        "resource": (layout.resource_column,),
        "quantity": (layout.quantity_column,),
    }
    try:
        return Sheet(file, wanted, required=wanted.keys() - ({"resource"} if layout.only_resource else set()))
    except MissingColumns as error:
        remedy = f"Name yours with {' and '.join(f'--{column}-column' for column in error.columns)}."
        if "resource" in error.columns:
            remedy += " If the whole file is for one resource, name it with --resource."
        raise InvalidRequest(f"{error.detail} {remedy}") from None


def _read_row(cells: list[str], sheet: Sheet, layout: Layout) -> tuple[str, str, int] | None:
    """None for a row that has no bearing on the comparison, whatever else is wrong with it."""
    if (found := sheet.by_column(cells)) is None:
        return None
    account, quantity = from_text(found["account"]), found["quantity"]
    resource = from_text(found["resource"]) if "resource" in found else str(layout.only_resource)
    if resource and layout.compared and resource.casefold() not in map(str.casefold, layout.compared):
        return None
    if fault := _fault_in_ids(account=account, resource=resource):
        is_a_total = not (account and resource) and any(map(TOTAL.fullmatch, cells))
        if is_a_total or _bills_nothing(quantity, layout):
            return None
        raise ValueError(fault)
    try:
        return account, resource, read_quantity(quantity, layout.decimal_mark)
    except ValueError as error:
        raise ValueError(f"the quantity {quantity[:80]!r} {error}") from None


def _fault_in_ids(**ids: str) -> str | None:
    for column, id in ids.items():
        try:
            check_id(id)
        except ValueError as error:
            return f"the {column} {id[:80]!r} {error if id else 'is empty'}"
    return None


def _bills_nothing(quantity: str, layout: Layout) -> bool:
    with suppress(ValueError):
        return bool(BLANK.fullmatch(quantity)) or read_quantity(quantity, layout.decimal_mark) == 0
    return False
