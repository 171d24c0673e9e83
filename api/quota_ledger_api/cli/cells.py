"""Numbers and ids in a spreadsheet's cells."""

import re
from typing import Literal

from quota_ledger.values import MAX_AMOUNT

DecimalMark = Literal[".", ","]

_SPACES = "'\u2019 \u00a0\u202f\u2009"  # these only ever group digits
_NEGATIVE = re.compile(r"[-\u2212] ?(.+)|\((.+)\)|(.+)-")
_EXPONENT = re.compile(r"[0-9]+([.,][0-9]+)?[eE][-+]?[0-9]+")
# What a spreadsheet would run as a formula, trim, or read as a number or a date and show differently.
_NOT_KEPT_AS_TEXT = re.compile(
    r"[-=+@'\uff1d\uff0b\uff0d\uff20\s].*|(?![1-9][0-9]{0,10}\Z)[.(]?[0-9][-+.,:%)eE0-9 ]*", re.DOTALL
)


def as_text(id: str) -> str:
    """A cell that a spreadsheet leaves alone."""
    return f"'{id}" if _NOT_KEPT_AS_TEXT.fullmatch(id) else id


def from_text(cell: str) -> str:
    """The reverse of `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def read_quantity(cell: str, decimal_mark: DecimalMark | None = None) -> int:
    """A whole number, however its digits are grouped.

    Raises:
        ValueError: with the end of a sentence that starts with the cell's text.
    """
    digits = cell.removeprefix("'")
    negative = _NEGATIVE.fullmatch(digits)
    digits = "".join(negative.groups("")) if negative else digits.removeprefix("+")
    if _EXPONENT.fullmatch(digits):
        raise ValueError("is in scientific notation, so it may be rounded: format the column as a number")
    readings = {found for mark in decimal_mark or ".," if (found := _read(digits, mark))}
    if not readings:
        raise ValueError(
            "is not a number" + (f" with the decimal mark '{decimal_mark}'" if decimal_mark else "")
        )
    if len(readings) > 1:
        raise ValueError("is ambiguous: say which mark starts the decimals, with --decimal . or --decimal ,")
    whole, fraction = readings.pop()
    if fraction:
        raise ValueError("is not a whole number, and the ledger counts whole units")
    if len(whole) > len(str(MAX_AMOUNT)) + 3:
        raise ValueError("is too large")
    return -int(whole) if negative else int(whole)


def _read(digits: str, mark: str) -> tuple[str, str] | None:
    """The digits before and after the decimal mark, without needless zeros."""
    separators = _SPACES + ("," if mark == "." else ".")
    # Groups are of three digits, or of two before the last, as in India.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?P<by>[{separators}])(?:(?:[0-9]{{3}}(?P=by))*|(?:[0-9]{{2}}(?P=by))+)[0-9]{{3}}"
    )
    match = re.fullmatch(rf"(?P<whole>[0-9]+|{grouped})(?:[{mark}](?P<fraction>[0-9]+))?", digits)
    if match is None:
        return None
    return re.sub(r"[^0-9]", "", match["whole"]).lstrip("0") or "0", (match["fraction"] or "").rstrip("0")
