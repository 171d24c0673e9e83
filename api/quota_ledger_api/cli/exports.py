"""Reads a billing system's CSV export, as people save it. Nothing is guessed."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import normalize

from quota_ledger.billing.comparison.cells import AmbiguousNumber, DecimalMark, from_text, read_quantity
from quota_ledger.billing.comparison.usage import Billed
from quota_ledger.errors import InvalidRequest
from quota_ledger.values import check_id

MAX_LINES_ABOVE_HEADER = 100
MAX_LINE_CHARACTERS = 100_000
MAX_FAULTS_LISTED = 20

_DELIMITERS = ",;\t|"
_ACCOUNT_HEADINGS = ("account", "stripe_customer", "stripe_customer_id", "customer", "customer_id")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_BLANK = re.compile(r"[-\u2013\u2014]?")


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


class _Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]
    account: int
    resource: int | None
    quantity: int


def read_export(path: Path, layout: Layout) -> Billed:
    """Raises `InvalidRequest`, with the row and the text of each cell that cannot be read."""
    try:
        with path.open(encoding=layout.encoding, newline="") as file:
            return parse_export(file, layout)
    except InvalidRequest as error:
        cause = error.detail
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeError:
        cause = (
            f"is not {layout.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        )
    except LookupError:
        raise InvalidRequest(f"encoding: there is no text encoding {layout.encoding!r}") from None
    raise InvalidRequest(f"{path}: {cause}")


def parse_export(file: TextIO, layout: Layout) -> Billed:
    lines = _bounded_lines(file)
    top = list(islice(lines, MAX_LINES_ABOVE_HEADER + 1))
    header = _find_header(top, layout)
    billed: Billed = Counter()
    faults = []
    for number, cells in _rows(chain(top[header.line :], lines), header):
        try:
            if row := _read_row(cells, header, layout):
                billed[row[:2]] += row[2]
        except ValueError as error:
            faults.append(f"row {number}: {error}")
            if len(faults) == MAX_FAULTS_LISTED:
                faults.append("(the rest of the file was not read)")
                break
    if faults:
        raise InvalidRequest("\n  ".join(faults))
    return billed


def _bounded_lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InvalidRequest(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _plain(heading: str) -> str:
    return "_".join(re.findall(r"[^\s_\ufeff-]+", normalize("NFC", heading).casefold()))


def _find_header(lines: list[str], layout: Layout) -> _Header:
    """The first line that has every column, under any delimiter."""
    wanted = {
        "account": (layout.account_column,) if layout.account_column else _ACCOUNT_HEADINGS,
        "resource": (layout.resource_column,),
        "quantity": (layout.quantity_column,),
    }
    required = wanted.keys() - ({"resource"} if layout.only_resource else set())
    nearest: tuple[int, int, int, list[str], set[str]] | None = None
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            headings = [_plain(cell) for cell in cells]
            places = {
                column: headings.index(_plain(name))
                for column, names in wanted.items()
                for name in reversed(names)
                if _plain(name) in headings
            }
            if required <= places.keys():
                for place in places.values():
                    if headings.count(headings[place]) > 1:
                        raise InvalidRequest(f"row {number}: two columns are called {cells[place][:80]!r}")
                account, quantity = places["account"], places["quantity"]
                return _Header(number, delimiter, headings, account, places.get("resource"), quantity)
            likeness = (len(places), sum(map(bool, headings)), -number, cells, required - places.keys())
            nearest = likeness if nearest is None or likeness[:3] > nearest[:3] else nearest
    if nearest is None or not nearest[1]:
        raise InvalidRequest("is empty")
    *_, row, cells, missing = nearest
    names = " or ".join(repr(wanted[column][0]) for column in sorted(missing))
    flags = " and ".join(f"--{column}-column" for column in sorted(missing))
    raise InvalidRequest(
        f"has no column called {names}. Row {-row} has {', '.join(repr(cell[:40]) for cell in cells[:30])}. "
        f"Name yours with {flags}."
        + (
            " If the whole file is for one resource, name it with --resource."
            if "resource" in missing
            else ""
        )
    )


def _rows(lines: Iterable[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number that a spreadsheet gives it."""
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number = header.line
    try:
        for number, cells in enumerate(rows, start=header.line + 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InvalidRequest(f"row {number + 1}: has a misplaced quotation mark ({error})") from None


def _read_row(cells: list[str], header: _Header, layout: Layout) -> tuple[str, str, int] | None:
    """None for a row that has no bearing on the comparison, whatever else is wrong with it."""
    width = max(index for index, heading in enumerate(header.headings) if heading) + 1
    padded = cells + [""] * width
    account, quantity = padded[header.account], padded[header.quantity]
    resource = "" if header.resource is None else padded[header.resource]
    if all(map(_BLANK.fullmatch, (account, resource, quantity))):
        return None
    if any(cells[width:]):
        raise ValueError(
            f"has more cells than the header: {header.delimiter.join(cells)[:120]!r}. "
            f"A cell that contains {header.delimiter!r} needs quotation marks."
        )
    if all(_plain(cell) == name for cell, name in zip(padded[:width], header.headings, strict=False)):
        return None

    account = from_text(account)
    resource = str(layout.only_resource) if header.resource is None else from_text(resource)
    if resource and layout.compared and resource.casefold() not in map(str.casefold, layout.compared):
        return None
    if fault := _fault_in_ids(account=account, resource=resource):
        is_a_total = not (account and resource) and any(map(_TOTAL.fullmatch, cells))
        if is_a_total or _bills_nothing(quantity, layout):
            return None
        raise ValueError(fault)
    try:
        return account, resource, read_quantity(quantity, layout.decimal_mark)
    except ValueError as error:
        remedy = ", with --decimal . or --decimal ," if isinstance(error, AmbiguousNumber) else ""
        raise ValueError(f"the quantity {quantity[:80]!r} {error}{remedy}") from None


def _fault_in_ids(**ids: str) -> str | None:
    for column, id in ids.items():
        try:
            check_id(id)
        except ValueError as error:
            return f"the {column} {id[:80]!r} {error if id else 'is empty'}"
    return None


def _bills_nothing(quantity: str, layout: Layout) -> bool:
    with suppress(ValueError):
        return bool(_BLANK.fullmatch(quantity)) or read_quantity(quantity, layout.decimal_mark) == 0
    return False
