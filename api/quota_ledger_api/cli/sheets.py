"""Reads the rows of a CSV file, as people save it. Nothing is guessed."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar
from unicodedata import normalize

from quota_ledger.errors import InvalidRequest

T = TypeVar("T")

MAX_LINES_ABOVE_HEADER = 100
MAX_LINE_CHARACTERS = 100_000

BLANK = re.compile(r"[-\u2013\u2014]?")
TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)

_DELIMITERS = ",;\t|"


class MissingColumns(InvalidRequest):
    def __init__(self, detail: str, columns: list[str]) -> None:
        super().__init__(detail)
        self.columns = columns


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    places: dict[str, int]


def read_file(path: Path, encoding: str, parse: Callable[[TextIO], T]) -> T:
    """Raises `InvalidRequest`, with the file's name before any cause."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            return parse(file)
    except InvalidRequest as error:
        cause = error.detail
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeError:
        cause = (
            f"is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        )
    except LookupError:
        raise InvalidRequest(f"encoding: there is no text encoding {encoding!r}") from None
    raise InvalidRequest(f"{path}: {cause}")


def plain(heading: str) -> str:
    return "_".join(re.findall(r"[^\s_\ufeff-]+", normalize("NFC", heading).casefold()))


class Sheet:
    """`wanted` has the headings that each column may have, the usual one first."""

    def __init__(self, file: TextIO, wanted: Mapping[str, Sequence[str]], required: Collection[str]) -> None:
        lines = _bounded_lines(file)
        top = list(islice(lines, MAX_LINES_ABOVE_HEADER + 1))
        self._header = header = _find_header(top, wanted, required)
        self._lines = chain(top[header.line :], lines)
        self._headings = [plain(cell) for cell in header.cells]
        self._width = max(index for index, heading in enumerate(self._headings) if heading) + 1
        self.columns = header.places.keys()
        """The wanted ones that it has."""
        self.other_headings = [
            cell.strip()
            for place, cell in enumerate(header.cells)
            if self._headings[place] and place not in header.places.values()
        ]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number that a spreadsheet gives it."""
        rows = csv.reader(self._lines, delimiter=self._header.delimiter, skipinitialspace=True, strict=True)
        number = self._header.line
        try:
            for number, cells in enumerate(rows, start=self._header.line + 1):
                yield number, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InvalidRequest(f"row {number + 1}: has a misplaced quotation mark ({error})") from None

    def by_column(self, cells: list[str]) -> dict[str, str] | None:
        """None if the wanted cells are blank, or the header again. Raises `ValueError` for too many cells."""
        padded, delimiter = cells + [""] * self._width, self._header.delimiter
        found = {column: padded[place] for column, place in self._header.places.items()}
        if all(map(BLANK.fullmatch, found.values())):
            return None
        if any(cells[self._width :]):
            raise ValueError(
                f"has more cells than the header: {delimiter.join(cells)[:120]!r}. "
                f"A cell that contains {delimiter!r} needs quotation marks."
            )
        pairs = zip(padded[: self._width], self._headings, strict=False)
        return None if all(plain(cell) == heading for cell, heading in pairs) else found


def _bounded_lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InvalidRequest(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        yield line


def _find_header(lines: list[str], wanted: Mapping[str, Sequence[str]], required: Collection[str]) -> _Header:
    """The first line that has every required column, under any delimiter."""
    candidates = [
        _as_header(number, line, delimiter, wanted)
        for number, line in enumerate(lines, start=1)
        for delimiter in _DELIMITERS
    ]
    if complete := [each for each in candidates if each.places.keys() >= set(required)]:
        # A title may be one column's name, so a line with two comes first.
        header = next((each for each in complete if len(each.places) > 1), complete[0])
        headings = [plain(cell) for cell in header.cells]
        for place in header.places.values():
            if headings.count(headings[place]) > 1:
                raise InvalidRequest(
                    f"row {header.line}: two columns are called {header.cells[place][:80]!r}"
                )
        return header

    def likeness(header: _Header) -> tuple[int, int]:
        return len(header.places), sum(bool(plain(cell)) for cell in header.cells)

    nearest = max(candidates, key=likeness, default=None)
    if nearest is None or not any(likeness(nearest)):
        raise InvalidRequest("is empty")
    missing = sorted(set(required) - nearest.places.keys())
    names = " or ".join(repr(wanted[column][0]) for column in missing)
    found = ", ".join(repr(cell[:40]) for cell in nearest.cells[:30])
    raise MissingColumns(f"has no column called {names}. Row {nearest.line} has {found}.", missing)


def _as_header(number: int, line: str, delimiter: str, wanted: Mapping[str, Sequence[str]]) -> _Header:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    headings = [plain(cell) for cell in cells]
    places = {
        column: headings.index(name)
        for column, names in wanted.items()
        for name in map(plain, reversed(names))
        if name in headings
    }
    return _Header(number, delimiter, cells, places)
