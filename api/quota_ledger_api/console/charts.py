"""The geometry of the charts, in percent, so that the SVG fits any width and its text keeps its size."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

from quota_ledger_api.reports.spans import Span

COLOURS = 6  # c0 to c5 in the stylesheet; "rest" is grey
_MOST_TICKS = 8
_TICK_MINUTES = (15, 30, 60, 120, 240, 720, *(days * 1440 for days in (1, 2, 4, 7, 14, 28, 56)))


class Series(NamedTuple):
    name: str
    colour: str
    counts: Sequence[int]


class Piece(NamedTuple):
    colour: str
    start: float
    size: float


class Column(NamedTuple):
    x: float
    label: str
    hint: str
    pieces: list[Piece]


class Chart(NamedTuple):
    series: Sequence[Series]
    columns: list[Column]
    column_width: float
    levels: list[tuple[float, int]]
    ticks: list[tuple[float, str]]


def segments(parts: Sequence[tuple[str, int]], whole: int | None) -> list[Piece]:
    """Laid end to end, and cut off at `whole`."""
    pieces, start = [], 0.0
    for colour, amount in parts:
        if whole and (size := min(100 * amount / whole, 100 - start)) > 0:
            pieces.append(Piece(colour, round(start, 3), round(size, 3)))
            start += size
    return pieces


def with_few_colours(named: Sequence[tuple[str, Sequence[int]]], first_colour: int = 0) -> list[Series]:
    """Those beyond the palette are added up as one."""
    series = [
        Series(name, f"c{(first_colour + place) % COLOURS}", counts)
        for place, (name, counts) in enumerate(named[:COLOURS])
    ]
    if rest := [counts for _, counts in named[COLOURS:]]:
        series.append(Series("other", "rest", list(map(sum, zip(*rest, strict=True)))))
    return series


def over_time(series: Sequence[Series], span: Span, zone: ZoneInfo) -> Chart:
    starts = [(span.start + span.step * index).astimezone(zone) for index in range(span.steps)]
    return _stacked(series, [f"{at:%a} {at.day} {at:%b, %H:%M}" for at in starts], list(_ticks(span, zone)))


def by_day(series: Sequence[Series], days: Sequence[date]) -> Chart:
    labels = [f"{day.day} {day:%b}" for day in days]
    ticks = [(100 * (index + 0.5) / len(days), labels[index]) for index in range(len(days) - 1, -1, -7)]
    return _stacked(series, labels, ticks)


def _stacked(series: Sequence[Series], labels: Sequence[str], ticks: list[tuple[float, str]]) -> Chart:
    stacks = [[max(each.counts[index], 0) for each in series] for index in range(len(labels))]
    highest = max(map(sum, stacks))
    gap = next(gap for power in count() for digit in (1, 2, 5) if 5 * (gap := digit * 10**power) >= highest)
    top = max(-(-highest // gap), 1) * gap
    columns = []
    for index, (label, stack) in enumerate(zip(labels, stacks, strict=True)):
        figures = [f"{each.name}: {each.counts[index]:,}" for each in series if each.counts[index]]
        pieces = segments([(each.colour, size) for each, size in zip(series, stack, strict=True)], top)
        x = round(100 * index / len(labels), 3)
        columns.append(Column(x, label, "\n".join([label, *figures]), pieces))
    levels = [(round(100 - 100 * level / top, 3), level) for level in range(0, top + 1, gap)]
    return Chart(series, columns, 100 / len(labels), levels, ticks)


def _ticks(span: Span, zone: ZoneInfo) -> Iterator[tuple[float, str]]:
    drawn = span.step * span.steps
    every = next(
        gap for minutes in _TICK_MINUTES if drawn / (gap := timedelta(minutes=minutes)) <= _MOST_TICKS
    )
    at = datetime.combine(span.start.astimezone(zone).date(), time(), zone)
    while at < span.end:
        if at >= span.start:
            label = f"{at.day} {at:%b}" if at.time() == time() else f"{at:%H:%M}"
            yield round(100 * ((at - span.start) / drawn), 3), label
        at += every
