"""`statement`. Its output can be far larger than memory, so every format is written a line at a time."""

import csv
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import date
from typing import Annotated

import typer
from pydantic_core import to_json
from rich.cells import cell_len

from quota_ledger import AccountLine, AsyncLedger
from quota_ledger.errors import InvalidRequest
from quota_ledger_api.cli.cells import as_text
from quota_ledger_api.cli.common import AsJson, DataDir, progress_bar, shown_cell, with_ledger
from quota_ledger_api.cli.ranges import Range
from quota_ledger_api.cli.reporting import From, Month, To, Zone, chosen_range

commands = typer.Typer()

FIGURES = tuple(name for name, field in AccountLine.model_fields.items() if field.annotation is int)
_NOT_TAGS = ("account", "resource", "day", "member", "rate")


@commands.command()
def statement(
    account: Annotated[str | None, typer.Option(help="Default: every account.")] = None,
    month: Month = None,
    from_: From = None,
    to: To = None,
    timezone: Zone = None,
    by: Annotated[
        str, typer.Option(help="Split each line by any of day, member, rate and tags, such as day,team.")
    ] = "resource",
    by_member: Annotated[bool, typer.Option("--by-member", help="The same as --by member.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Show what was charged and refunded, by account and resource. A past range never changes."""
    if as_csv and as_json:
        raise InvalidRequest("Give --csv or --json, not both.")
    splits = dict.fromkeys(name.strip() for name in [*by.split(","), *(["member"] if by_member else [])])
    ids = tuple(dict.fromkeys(["account", "resource", *splits]))

    async def run(ledger: AsyncLedger) -> None:
        period = await chosen_range(ledger, month, from_, to, timezone)
        with progress_bar("Summing") as on_progress:
            found = ledger.statement_lines(
                period.from_,
                period.to,
                account=account,
                by=list(splits),
                timezone=timezone,
                on_progress=on_progress,
            )
            async with aclosing(found):
                lines = await _started(found)
                if as_csv:
                    await _print_csv(lines, ids)
                elif as_json:
                    await _print_json(lines, account, period)
                else:
                    await _print_table(lines, ids, period)

    with_ledger(data_dir, run)


async def _started(lines: AsyncIterator[AccountLine]) -> AsyncIterator[AccountLine]:
    """The same lines, once the first is there: a statement that is refused prints no heading."""
    first = await anext(lines, None)

    async def resumed() -> AsyncIterator[AccountLine]:
        if first is not None:
            yield first
        async for line in lines:
            yield line

    return resumed()


def _label(line: AccountLine, name: str) -> str | date | None:
    return getattr(line, name) if name in _NOT_TAGS else line.tags.get(name)


def _figures(line: AccountLine) -> list[int]:
    return [getattr(line, name) for name in FIGURES]


async def _print_csv(lines: AsyncIterator[AccountLine], ids: tuple[str, ...]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(ids + FIGURES)
    # With ids quoted, a spreadsheet that splits at semicolons cannot start a formula inside one.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    async for line in lines:
        labels = (_label(line, id) or "" for id in ids)
        writer.writerow(
            [*(each if isinstance(each, date) else as_text(each) for each in labels), *_figures(line)]
        )


async def _print_json(lines: AsyncIterator[AccountLine], account: str | None, period: Range) -> None:
    """For one account, the same as the REST route's answer."""
    heading = to_json({"account": account, "from": period.from_, "to": period.to}).decode()
    print(heading.removesuffix("}"), '"lines":[', sep=",", end="")
    separator = "\n"
    async for line in lines:
        print(separator, line.model_dump_json(exclude={"account"} if account else None), sep="", end="")
        separator = ",\n"
    print("\n]}")


async def _print_table(lines: AsyncIterator[AccountLine], ids: tuple[str, ...], period: Range) -> None:
    headings = [name.replace("_", " ").capitalize() for name in ids + FIGURES]
    widths = [len(heading) for heading in headings]

    def aligned(cells: list[str]) -> str:
        padding = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
        return "   ".join(
            cell + pad if column < len(ids) else pad + cell
            for column, (cell, pad) in enumerate(zip(cells, padding, strict=True))
        )

    # The widths are known only at the end. No cell has a tab or a line break: `shown_cell` escapes them.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as rows:
        async for line in lines:
            cells = [shown_cell(cell) for cell in (*(_label(line, id) for id in ids), *_figures(line))]
            widths = [max(width, cell_len(cell)) for width, cell in zip(widths, cells, strict=True)]
            print(*cells, sep="\t", file=rows)
        if rows.tell() == 0:
            print(f"No usage from {period}.")
            return
        rows.seek(0)
        print(f"From {period}\n", aligned(headings), "─" * len(aligned(headings)), sep="\n")
        for row in rows:
            print(aligned(row.removesuffix("\n").split("\t")))
