"""A damaged CSV file is read or refused with a reason, and any cell survives being saved and read."""

import csv
import re
from contextlib import suppress
from io import StringIO
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from quota_ledger import InvalidRequest, parse_policy
from quota_ledger.values import MAX_AMOUNT
from quota_ledger_api.cli.cells import read_quantity
from quota_ledger_api.cli.dates import in_utc, read_time
from quota_ledger_api.cli.exports import Layout, parse_export
from quota_ledger_api.cli.import_files import Conventions, ImportFile
from quota_ledger_api.cli.sheets import Sheet
from tests.fuzz import damaged, fuzzed
from tests.support.price_lists import PRICE_LIST

POLICY = parse_policy(PRICE_LIST)
EXPORT = 'Usage in May\nCustomer,Resource,Quantity\nacme,credits,"1,200.00"\nbo,credits,(5)\nTotal,,1195\n'
IMPORT = (
    "account;plan;billing_anchor;timezone;resource;used;credits;credits_expire_at\r\n"
    "acme;team;2026-01-31T10:00:00+01:00;Europe/Lisbon;credits;1 200;5,0;31/12/2026\r\n"
)
NUMBERS = ["1,234,567.00", "1.234.567,0", "(12)", "-1 200", "1.2E+3", "1'000"]
TIMES = ["2026-03-29T01:30:00.5+01:00", "31/12/2026 11:59 PM", "1 Feb 2026", "Feb 1, 2026", "1767225600"]
splinters = st.sampled_from(
    [
        *",;\t|\"'\r\n\0 .-+:/()eEZ09\ufeff\u00a0\u2028٣²",
        *("00", "13", "24", "60", "0001", "9999", "9" * 20, "9" * 5000, "E+999999999", "nan", "account"),
    ]
)


def damaged_text(text):
    return damaged(re.findall(r"\w+|.", text, re.DOTALL), splinters)


def damaged_cells(cells):
    return st.sampled_from(cells).flatmap(lambda cell: damaged(re.findall(r"[0-9]+|.", cell), splinters))


def as_file(text):
    return StringIO(text, newline="")


@fuzzed(100)
@given(damaged_text(EXPORT))
def test_a_damaged_export_is_read_or_refused(text):
    with suppress(InvalidRequest):
        billed = parse_export(as_file(text), Layout())
        assert all(account and type(quantity) is int for (account, _), quantity in billed.items())


@fuzzed(30)
@given(damaged_text(IMPORT))
def test_a_damaged_import_is_read_or_refused(text):
    with suppress(InvalidRequest):
        read = ImportFile(as_file(text), POLICY, Conventions(zone=ZoneInfo("Pacific/Kiritimati")))
        openings = [opening for newcomer in read.newcomers for opening in newcomer.openings.values()]
        assert all(0 <= opening.used <= MAX_AMOUNT for opening in openings)
        assert all(fault.isprintable() and len(fault) < 1000 for _, fault in read.faults)


@fuzzed(200)
@given(damaged_cells(NUMBERS), st.sampled_from([None, ".", ","]))
def test_a_number_keeps_its_digits_or_is_refused(cell, decimal_mark):
    try:
        number = read_quantity(cell, decimal_mark)
    except ValueError:
        return
    digits = "".join(str(int(each)) for each in re.split("[eE]", cell)[0] if each.isdecimal())
    assert str(abs(number)).strip("0") == digits.strip("0")


@fuzzed(200)
@given(damaged_cells(TIMES), st.sampled_from([None, "dmy", "mdy"]))
def test_a_time_is_read_or_refused(cell, order):
    try:
        moment = read_time(cell, order)
    except ValueError:
        return
    if 1 < moment.year < 9999:
        with suppress(ValueError):  # the clocks skipped it, or showed it twice
            assert not in_utc(moment, ZoneInfo("Europe/Lisbon")).utcoffset()


@fuzzed(100)
@given(
    st.lists(st.lists(st.lists(splinters, max_size=3).map("".join), min_size=2, max_size=2), max_size=3),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_come_back_as_they_were_saved(rows, delimiter, quoting):
    csv.writer(file := as_file(""), delimiter=delimiter, quoting=quoting).writerows([["Id", "Sum"], *rows])
    file.seek(0)

    sheet = Sheet(file, {"id": ["id"], "sum": ["sum"]}, required=["id", "sum"])

    assert [cells for _, cells in sheet.rows()] == [[cell.strip() for cell in row] for row in rows]
