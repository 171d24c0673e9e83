"""A request that is not let in costs nothing, even if its debit is made after the gate has given up."""

import asyncio
from contextlib import contextmanager

import psycopg
import pytest

from quota_ledger import AsyncLedger, Gate, Identity
from quota_ledger.client import internals
from quota_ledger.gate import debits
from tests.support.gates import IP, PLANS

POLICY = PLANS + '[operations.stream]\nresource = "requests"\nhold = true\n'
ACME = Identity("acme")


@pytest.fixture
async def gate(database_url, use_policy, ledger, clock, monkeypatch):
    async def lost_on_its_way(*_, **__):
        """The cancel of a statement whose time is up, which would otherwise race with the stall's end."""

    monkeypatch.setattr(psycopg.AsyncConnection, "cancel_safe", lost_on_its_way)
    use_policy(POLICY)
    ledger.charge("acme", "requests", 0, key="opens the account")
    async with AsyncLedger(database_url, timeout=2) as impatient:
        gate = Gate(impatient)
        gate.ledger = impatient
        yield gate
        await gate.close()


@contextmanager
def stalled_journal(database_url):
    """Debits get as far as their entry, and finish when this ends."""
    with psycopg.connect(database_url) as connection:
        connection.execute("LOCK quota.entries IN EXCLUSIVE MODE")
        yield


def kinds(sql):
    return [
        row["kind"]
        for row in sql(
            "SELECT kind::text FROM quota.journal WHERE amount > 0 OR kind = 'release' ORDER BY id"
        )
    ]


@pytest.mark.parametrize(
    ("operation", "story"), [("lookup", ["charge", "refund"]), ("stream", ["reserve", "release"])]
)
async def test_a_debit_behind_a_503_is_given_back(gate, database_url, ledger, sql, operation, story):
    with stalled_journal(database_url):
        assert (await gate.admit(operation, ip=IP, identity=ACME)).outcome == "unavailable"
    await gate.close()

    assert kinds(sql) == story
    assert ledger.balance("acme", "requests").available == 3


async def test_so_is_the_debit_of_a_cancelled_request(gate, sql):
    request = asyncio.create_task(gate.admit("lookup", ip=IP, identity=ACME))
    internals(gate.ledger).batcher.on_batch = lambda size: request.cancel()  # made, and not yet answered

    with pytest.raises(asyncio.CancelledError):
        await request
    await gate.close()

    assert kinds(sql) == ["charge", "refund"]


async def test_a_debit_with_the_callers_key_stays_for_its_retry(gate, database_url, sql):
    with stalled_journal(database_url):
        assert (await gate.admit("lookup", ip=IP, identity=ACME, key="job")).outcome == "unavailable"
    await gate.close()

    assert (await gate.admit("lookup", ip=IP, identity=ACME, key="job")).reservation.replayed
    assert kinds(sql) == ["charge"]


async def test_what_cannot_be_given_back_is_bounded_and_logged(gate, database_url, monkeypatch, caplog):
    monkeypatch.setattr(debits, "MAX_UNDOING", 2)
    monkeypatch.setattr(debits, "CLOSING_PATIENCE_SECONDS", 0.1)

    with stalled_journal(database_url):
        await asyncio.gather(*(gate.admit("lookup", ip=IP, identity=ACME) for _ in range(5)))
        await gate.close()

    logged = [record.message for record in caplog.records if record.name == "quota_ledger.gate"]
    assert sum(line.startswith("Could not take back") and "'acme'" in line for line in logged) == 2
    assert sum("not given back" in line for line in logged) == 1
