"""What is packed to save disk comes back as it went in."""

import pytest
from psycopg.types.json import Jsonb

from quota_ledger.client import internals
from quota_ledger.ledger.lists import EntryFilter, list_entries

UUID = "0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05"
OTHER_SPELLINGS = [
    *(UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f"{UUID}0"),
    *(UUID.replace("b", "ç"), UUID.replace("b", "-")),
]


def test_each_spelling_of_a_uuid_is_an_id_of_its_own(books, sql):
    keys = [UUID, *OTHER_SPELLINGS]
    for key in keys:
        books.charge("acme", "tokens", 1, key=key)

    for key in keys:
        entries = internals(books).run(list_entries("acme", EntryFilter(reservation=key))).items
        assert [entry.reservation for entry in entries] == [key]
    assert sql("SELECT count(*) FROM quota.entries WHERE reservation IS NULL") == [{"count": 1}]


@pytest.mark.parametrize(
    ("triples", "packed"),
    [
        ([], None),
        ([[1, 0, 40]], "1,0,40"),
        ([[1, 30, -40], [207, 2**53 - 1, 0]], "1,30,-40 207,9007199254740991,0"),
    ],
)
def test_triples_are_stored_as_short_text(admin, triples, packed):
    moves = [f"({counter},{used},{held})" for counter, used, held in triples]
    query = "SELECT quota.packed(%s::quota.move[]), quota.unpack(%s)"

    assert admin.execute(query, [moves, packed]).fetchone() == (packed, triples)


def test_the_few_constructors_put_each_figure_under_its_own_name(sql):
    counter = {
        "account": "a",
        "resource": "r",
        "kind": "cap",
        "per": "day",
        "used": 1,
        "held": 2,
        "revoked": 3,
    }
    stored = {**counter, "id": 4, "size": 9, "alerted_percent": 80}
    line = {"resource": "r", "reserved": 5, "committed": 4, "refunded": 2, "uncovered": 1, "parts": "1,0,1"}

    (built,) = sql(
        """
        SELECT jsonb_strip_nulls(to_jsonb(quota.as_slot(c, 9))) AS slot, to_jsonb(quota.lines(r)) AS lines,
               to_jsonb(quota.part(counter => 1, first_unit => 2, end_unit => 3)) AS part,
               to_jsonb(quota.move(counter => 1, used => 2, held => 3)) AS move
          FROM jsonb_populate_record(NULL::quota.counters, %s) c,
               jsonb_populate_record(NULL::quota.reservations, %s) r
        """,
        Jsonb(stored),
        Jsonb(line),
    )

    assert built == {
        "slot": {
            **counter,
            "counter": 4,
            "size": 9,
            "stored_used": 1,
            "stored_held": 2,
            "alerted_percent": 80,
            "alerted_size": 9,
        },
        "lines": [line],
        "part": {"counter": 1, "first_unit": 2, "end_unit": 3},
        "move": {"counter": 1, "used": 2, "held": 3},
    }
