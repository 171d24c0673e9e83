import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quota_ledger.errors import InvalidRequest
from quota_ledger_api.cli.cells import as_text, from_text, read_quantity
from quota_ledger_api.cli.exports import Layout, parse_export, read_export
from quota_ledger_api.cli.sheets import MAX_LINE_CHARACTERS

CLEAN = "account,resource,quantity\nacme,tokens,1200\nJosé,exports,3\n"
BILLED = {("acme", "tokens"): 1200, ("José", "exports"): 3}


def parsed(text, **layout):
    return dict(parse_export(io.StringIO(text, newline=""), Layout(**layout)))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param("\ufeff" + CLEAN.replace("account", '"account"'), id="byte-order mark"),
        pytest.param(
            ' Account , "RESOURCE",Quantity \n acme , tokens, "1200"\nJosé,exports,3', id="case, spaces"
        ),
        pytest.param('Usage, June; "final\nsep=;\n\n' + CLEAN.replace(",", ";"), id="titles"),
        pytest.param(CLEAN.replace("\n", "\n,,\n\n"), id="empty rows"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty columns"),
        pytest.param(CLEAN.replace("1200", "1500") + "acme,tokens,-300\n", id="several rows for an account"),
        pytest.param(CLEAN + "Account,Resource,Quantity\nTotal,,1203\n", id="the header again, and a total"),
        pytest.param(CLEAN.replace("account", "Stripe customer"), id="customers"),
        pytest.param(
            'quantity,note,customer,resource,account\n1200,"a,\nb",Acme Ltd,tokens,acme\n3,,J,exports,José',
            id="other columns, in another order",
        ),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, tmp_path):
    (path := tmp_path / "bill.csv").write_bytes(text.encode())

    assert read_export(path, Layout()) == BILLED


def test_columns_can_be_named_and_one_resource_can_stand_in_for_its_column():
    named = {"account_column": "org id", "resource_column": "SKU", "quantity_column": "Units"}

    assert parsed("Org-ID;sku;units\nacme;tokens;5", **named) == {("acme", "tokens"): 5}
    assert parsed("account,quantity\nacme,5", only_resource="tokens") == {("acme", "tokens"): 5}


@pytest.mark.parametrize(
    "row",
    [
        pytest.param("2026-06-02,2026-06-03,,,", id="a day without usage"),
        pytest.param("2026-06-02,2026-06-03", id="the same, cut short"),
        pytest.param("2026-06-02,2026-06-03,-,-,-", id="dashes"),
        pytest.param("2026-06-02,2026-06-03,,tokens,0", id="nothing, by nobody"),
        pytest.param("2026-06-02,2026-06-03,acme,,", id="an account that used nothing"),
        pytest.param("2026-06-02,2026-06-03,acme,storage,1.75", id="a resource that is not compared"),
        pytest.param(",,,,,,Page 1 of 1", id="a note"),
    ],
)
def test_a_row_with_no_bearing_on_the_comparison_never_stops_it(row):
    text = f"start,end,account,resource,quantity\n{row}\n2026-06-01,2026-06-02,acme,Tokens,5"

    assert parsed(text, compared=("tokens",)) == {("acme", "Tokens"): 5}


def test_a_heading_matches_however_its_accent_is_written():
    text = "Organizac\u0327a\u0303o,resource,quantity\nacme,tokens,5"

    assert parsed(text, account_column="organiza\u00e7\u00e3o") == {("acme", "tokens"): 5}


def test_an_ambiguous_number_names_the_flag_that_settles_it():
    with pytest.raises(InvalidRequest, match="--decimal"):
        parsed('account,resource,quantity\nacme,tokens,"1,234"')


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        *[
            (cell, None, 1234)
            for cell in ("1234", "+1234", "1234.00", "1234,0", "1234.000", "001234", "'1234")
        ],
        *[(cell, None, 1234) for cell in ("1 234", "1\u202f234", "1'234", "1,234.00", "1.234,00")],
        *[(cell, None, 1234567) for cell in ("1,234,567", "1.234.567", "12,34,567")],
        *[(cell, None, -12) for cell in ("-12", "\u221212", "(12)", "12-")],
        ("0.000", None, 0),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("1.000", ".", 1),
        ("9007199254740993", None, 9007199254740993),
    ],
)
def test_a_number_with_one_meaning_is_read_exactly(cell, mark, value):
    assert read_quantity(cell, mark) == value


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *[(cell, "is ambiguous") for cell in ("1,234", "1.234", "1.000", "-12,000")],
        *[(cell, "is not a whole number") for cell in ("12.5", "0,125", "1,234.5")],
        *[
            (cell, "is not a number")
            for cell in ("", "n/a", "#REF!", "$12", "12k", "1,23,4", "1_000", "--1", "NaN")
        ],
        ("1.2E+07", "is in scientific notation"),
        ("9" * 20, "is too large"),
    ],
)
def test_any_other_quantity_is_refused_with_its_row_and_text(cell, cause):
    with pytest.raises(InvalidRequest) as refusal:
        parsed(f'June\n\naccount,resource,quantity\nacme,tokens,1\n\nacme,tokens,"{cell}"\n')

    assert refusal.value.detail.startswith(f"row 6: the quantity {cell!r} {cause}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "is empty"),
        (
            "June\naccount;resource;qty\nacme;tokens;1",
            "no column called 'quantity'. Row 2 has .*'qty'.*--quantity-column",
        ),
        ("account,resource,quantity,Quantity\n", "row 1: two columns are called 'quantity'"),
        (CLEAN + "acme,tokens,1,200", "row 4: has more cells than the header"),
        (CLEAN + ",tokens,5", "row 4: the account '' is empty"),
        (CLEAN + "acme,tokens", "row 4: the quantity '' is not a number"),
        (CLEAN + "a\0,tokens,5", "row 4: the account .* control characters"),
        (CLEAN + 'acme,"tokens,5\nacme,tokens,5', "row 4: has a misplaced quotation mark"),
        (CLEAN + "a,b,x\na,b,y\n", "row 4: .*'x'.*\n  row 5: .*'y'"),
        (CLEAN + "a,b,x\n" * 50, "row 23: .*\n.*the rest of the file was not read"),
        pytest.param("x" * (MAX_LINE_CHARACTERS + 1), "line 1 is longer than", id="an endless line"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parsed(text)


def test_another_encoding_must_be_named(tmp_path):
    (path := tmp_path / "bill.csv").write_text(CLEAN, encoding="utf-16")

    assert read_export(path, Layout(encoding="utf-16")) == BILLED
    with pytest.raises(InvalidRequest, match=r"bill\.csv: is not utf-8 text.*--encoding"):
        read_export(path, Layout())
    with pytest.raises(InvalidRequest, match="no text encoding 'klingon'"):
        read_export(path, Layout(encoding="klingon"))
    with pytest.raises(InvalidRequest, match="No such file"):
        read_export(tmp_path / "other.csv", Layout())


@pytest.mark.parametrize(
    "id", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'x", "007", "1e5", "123456789012", "2026-11"]
)
def test_an_id_that_a_spreadsheet_would_change_is_marked_as_text_and_read_back(id):
    assert as_text(id) == "'" + id
    assert from_text(as_text(id)) == id


@pytest.mark.parametrize("id", ["acme", "42", "user@example.com", "auth0|42", "3m", "o'brien"])
def test_any_other_id_is_left_alone(id):
    assert as_text(id) == from_text(id) == id


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    number=st.integers(-(10**15), 10**15),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
    decimals=st.sampled_from([0, 1, 2, 3]),
)
def test_a_formatted_number_is_read_right_or_called_ambiguous(number, marks, decimals):
    cell = f"{number:,}".replace(",", marks[0]) + (marks[1] + "0" * decimals if decimals else "")

    assert read_quantity(cell, marks[1]) == number
    try:
        outcome = read_quantity(cell)
    except ValueError as error:
        outcome = str(error).partition(":")[0]
    assert outcome in (number, "is ambiguous")


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(seed, tmp_path):
    generator = random.Random(seed)
    splinters = [
        *(bytes([byte]) for byte in b",;\t|\"'\r\n\0 .-(e19\xff"),
        "\ufeff\u0663".encode(),
        b"quantity",
    ]
    path, outcomes = tmp_path / "bill.csv", set()
    for _ in range(1000):
        data = bytearray(CLEAN.encode())
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(data))
            data[at : at + generator.randint(0, 3)] = generator.choice(splinters)
        path.write_bytes(data)
        try:
            outcomes |= set(map(type, read_export(path, Layout()).values()))
        except InvalidRequest:
            outcomes.add(InvalidRequest)

    assert outcomes == {int, InvalidRequest}
