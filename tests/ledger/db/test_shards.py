"""The path that a sharded ledger takes, on one server. A function stands in for Citus's map of shards."""

import asyncio

import psycopg
import pytest
from psycopg.types.json import Jsonb

from quota_ledger import AsyncLedger, Ledger
from quota_ledger.client import internals
from tests.support.ledgers import blank_database, prepare

POLICY = """
default_plan = "pro"
[resources.tokens]
[plans.pro.budgets.tokens]
allowance = 100
per = "lifetime"
"""
SHARDED_BY_INITIAL = """
CREATE FUNCTION get_shard_id_for_distribution_column(regclass, text) RETURNS bigint RETURN ascii($2);
UPDATE quota.settings SET distributed = true;
"""


@pytest.fixture(scope="module")
def sharded(postgres_url):
    """The URL, and a connection."""
    with (
        blank_database(postgres_url) as url,
        psycopg.connect(prepare(url, POLICY), autocommit=True) as connection,
    ):
        connection.execute(SHARDED_BY_INITIAL)
        yield url, connection


async def test_each_shards_accounts_share_a_statement(sharded):
    url, _ = sharded
    accounts, sizes = ["a1", "b1", "a2", "b2", "a3"], []
    async with AsyncLedger(url) as ledger:
        internals(ledger).batcher.on_batch = sizes.append
        await asyncio.gather(*(ledger.reserve(name, "tokens", 50, key="job") for name in accounts))
        done = await asyncio.gather(*(ledger.commit(name, "job", n) for n, name in enumerate(accounts)))

        assert [(each.account, each.available) for each in done] == [
            (name, 100 - n) for n, name in enumerate(accounts)
        ]
        assert sorted(sizes) == [2, 2, 3, 3]
        assert (await ledger.audit()).ok


def test_accounts_that_no_longer_share_a_shard_are_busy_and_unchanged(sharded):
    _, connection = sharded
    call = {"op": "charge", "id": "k", "resource": "tokens", "amount": 1, "fingerprint": 1}
    batch = [{"account": name, "calls": [call]} for name in ("c1", "d1")]

    assert connection.execute("SELECT quota.call_shard('c1', %s)", [Jsonb(batch)]).fetchone() == (
        [None, None],
    )
    assert not connection.execute("SELECT FROM quota.accounts WHERE account IN ('c1', 'd1')").rowcount


def test_an_account_named_twice_in_a_batch_is_busy_the_second_time(sharded):
    url, connection = sharded
    calls = [{"op": "extend", "id": "job", "hold_seconds": 60}, {"op": "commit", "id": "job", "amount": 30}]
    batch = [{"account": "f1", "calls": [call]} for call in calls]
    with Ledger(url) as ledger:
        ledger.reserve("f1", "tokens", 50, key="job")

        [([extended], second)] = connection.execute(
            "SELECT quota.call_shard('f1', %s)", [Jsonb(batch)]
        ).fetchone()

        assert (extended["state"], second) == ("held", None)
        assert ledger.audit().ok


def test_an_account_reads_the_same_from_a_shard_as_from_the_view(sharded):
    url, connection = sharded
    with Ledger(url) as ledger:
        ledger.set_account("e1", timezone="Asia/Tokyo", overrides={"tokens": {"allowance": 7}})
        ledger.set_cap("e1", "daily", resource="tokens", limit=5, per="day")
        ledger.reserve("e1", "tokens", 1, key="job")

    from_shard, from_view = connection.execute(
        "SELECT to_jsonb(quota.read_from_shard('{unknown, e1}')), to_jsonb(quota.read_account('e1', false))"
    ).fetchone()

    assert from_shard == [None, from_view]
    assert from_view["own_caps"]
    assert from_view["seen_at"]
