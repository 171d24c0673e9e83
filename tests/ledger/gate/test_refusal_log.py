import asyncio
import json
import logging
from datetime import timedelta
from uuid import UUID

import pytest

from quota_ledger import Identity, Unavailable
from quota_ledger.client import internals
from quota_ledger.client import refusal_log as log
from quota_ledger.db.database import execute
from quota_ledger.gate.records import refusals as queries
from quota_ledger.gate.records.refusals import RefusalFilter
from quota_ledger_api.reports.noise import noisiest
from tests.support.gates import IP, PLANS, gate_maker, outcomes, rule
from tests.support.ledgers import prepare
from tests.support.servers import wait_until

NONE_PASS = PLANS + rule("full", 1, "1d", 'by = "global"', 'counts = "cost"')


async def refuse(gate, path="/ping", ip=IP, **request):
    assert not (await gate.admit(method="GET", path=path, ip=ip, amount=2, **request)).allowed


async def logged(gate, **wanted):
    await gate.close()
    return await internals(gate.ledger).run(queries.list_refusals(RefusalFilter(**{"limit": 1000, **wanted})))


async def total(gate, clock):
    day = timedelta(days=1)
    return sum(
        each.refusals
        for each in await internals(gate.ledger).run(queries.totals(clock.now - day, clock.now + day, day))
    )


def save_one_row(clock, count):
    row = {"id": "0" * 32, "at": clock.now, "last_at": clock.now, "dry_run": False, "code": "banned"}
    return log.save(UUID(int=1), [{**row, "count": count}])


async def test_a_refusal_becomes_a_row_and_a_log_line(make_gate, clock, caplog):
    gate = await make_gate(NONE_PASS)
    caplog.set_level(logging.INFO, "quota_ledger.refusals")

    await refuse(
        gate, "/lookup/\n\0\ud800", identity=Identity("acme", "ann", "secret", metadata={"visitor": "v"})
    )

    (row,) = (await logged(gate)).items
    expected = {
        "count": 1,
        "code": "capacity_exceeded",
        "rule": "full",
        "dry_run": False,
        "account": "acme",
        "member": "ann",
        "plan": "free",
        "operation": "lookup",
        "method": "GET",
        "path": "/lookup/\n??",
        "address": IP,
        "metadata": {"visitor": "v"},
        "command": None,
        "resource": "requests",
        "amount": 2,
        "limit": 1,
        "available": 1,
        "terms": "1 unit per 1d across all callers",
        "lifts_at": None,
    }
    assert row.model_dump() == {"at": clock.now, "last_at": clock.now, **expected}
    (line,) = caplog.messages
    assert "\n" not in line
    assert json.loads(line.removeprefix("refused ")).items() >= expected.items()


async def test_dry_runs_and_the_budgets_refusals_are_logged_too(make_gate):
    gate = await make_gate(PLANS + rule("trial", 2, "60s", "dry_run = true"))

    await outcomes(gate, 4, "lookup", identity=Identity("acme"))

    assert {(row.code, row.rule, row.dry_run, row.count) for row in (await logged(gate)).items} == {
        ("rate_limited", "trial", True, 2),
        ("budget_exhausted", "allowance", False, 1),
    }


async def test_repeats_share_a_row_across_writes_but_not_across_minutes(make_gate, clock):
    gate = await make_gate(NONE_PASS)
    for seconds in (0, 1, 58, 1):
        clock.advance(seconds=seconds)
        await refuse(gate)
        await gate.close()

    assert [row.count for row in (await logged(gate)).items] == [1, 3]
    assert await total(gate, clock) == 4


async def test_a_flood_makes_a_bounded_number_of_rows_and_loses_no_count(make_gate, clock, sql):
    async def noon():
        return clock.now

    gate = await make_gate(NONE_PASS, redis_url=None, clock=noon)
    for number in range(3000):
        await refuse(gate, f"/lookup/{number}")
        await refuse(gate, "/lookup/1", ip=f"198.18.{number // 256}.{number % 256}")
    await gate.close()

    assert sql("SELECT count(*), sum(count) FROM quota.refusals") == [
        {"count": log.DETAILED_ROWS + log.CALLER_ROWS + 1, "sum": 6000}
    ]
    assert await total(gate, clock) == 6000
    assert (await internals(gate.ledger).run(noisiest(RefusalFilter(), top=1))).noisiest["address"] == [
        (IP, 3000)
    ]


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        pytest.param(0, 150, 60, {0: 3, 60: 3, 120: 2}, id="whole hours and a rest"),
        pytest.param(30, 150, 60, {30: 3, 90: 3}, id="a time zone on the half hour"),
        pytest.param(0, 60, 30, {0: 2, 30: 1}, id="steps within an hour"),
    ],
)
async def test_totals_are_exact_in_any_steps(make_gate, clock, start, end, step, expected):
    gate, noon, minute = await make_gate(NONE_PASS), clock.now, timedelta(minutes=1)
    for _ in range(9):
        await refuse(gate)
        clock.advance(minutes=20)
    await gate.close()

    found = await internals(gate.ledger).run(
        queries.totals(noon + start * minute, noon + end * minute, step * minute)
    )

    assert {(each.at - noon) / minute: each.refusals for each in found} == expected


async def test_a_write_that_is_repeated_or_late_counts_once(make_gate, clock):
    gate = await make_gate(NONE_PASS)
    for count in (2, 2, 5, 3):
        await internals(gate.ledger).run(save_one_row(clock, count))

    assert ((await logged(gate)).items[0].count, await total(gate, clock)) == (5, 5)


@pytest.mark.parametrize("stored", [[], [1]], ids=["a new row", "a row that grows"])
async def test_a_write_that_is_repeated_while_it_still_runs_counts_once(make_gate, clock, sql, stored):
    gate = await make_gate(NONE_PASS)
    for count in stored:
        await internals(gate.ledger).run(save_one_row(clock, count))

    async with internals(gate.ledger).database.transaction() as slow:
        await slow.run_sync(execute, save_one_row(clock, 2))
        repeat = asyncio.create_task(internals(gate.ledger).run(save_one_row(clock, 5)))
        await asyncio.to_thread(wait_until, lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    await repeat

    assert ((await logged(gate)).items[0].count, await total(gate, clock)) == (5, 5)


async def test_refusals_wait_for_postgresql_to_come_back(own_postgres):
    async with gate_maker(prepare(own_postgres.url, NONE_PASS), None) as make:
        gate = await make(clock=None)
        await internals(gate.ledger).policy()
        own_postgres.stop()
        await refuse(gate)
        await gate.close()
        own_postgres.start()

        assert [row.count for row in (await logged(gate)).items] == [1]


@pytest.mark.parametrize(
    ("wanted", "paths"),
    [
        ({}, ["/lookup/b", "/lookup/a", "/ping"]),
        ({"account": "acme"}, ["/lookup/a"]),
        ({"address": "198.51.100.1"}, ["/lookup/b"]),
        ({"operation": "ping"}, ["/ping"]),
        ({"path": "/lookup/*"}, ["/lookup/b", "/lookup/a"]),
        ({"path": "/lookup/%"}, []),
        ({"plan": "anonymous", "rule": "full", "dry_run": False}, ["/lookup/b", "/ping"]),
        ({"dry_run": True}, []),
        ({"code": "banned"}, []),
        ({"from": "2026-06-15T12:00:01Z", "to": "2026-06-15T12:00:02Z"}, ["/lookup/a"]),
    ],
)
async def test_the_log_is_filtered_and_paged_newest_first(make_gate, clock, wanted, paths):
    gate = await make_gate(NONE_PASS)
    await refuse(gate)
    clock.advance(seconds=1)
    await refuse(gate, "/lookup/a", identity=Identity("acme"))
    clock.advance(seconds=1)
    await refuse(gate, "/lookup/b", ip="198.51.100.1")

    pages = [await logged(gate, limit=1, **wanted)]
    while pages[-1].next_cursor:
        pages.append(await logged(gate, limit=1, cursor=pages[-1].next_cursor, **wanted))

    assert [row.path for page in pages for row in page.items] == paths


async def test_the_writer_prunes_what_is_too_old_or_too_many(make_gate, clock, monkeypatch, sql):
    monkeypatch.setattr(log, "PRUNE_SECONDS", 0)
    gate = await make_gate(NONE_PASS + '[retention]\nrefusals = "50h"')
    for day in range(5):
        clock.advance(days=1)
        await refuse(gate, f"/lookup/{day}")

    assert [row.path for row in (await logged(gate)).items] == ["/lookup/4", "/lookup/3", "/lookup/2"]
    assert sql("SELECT count(*) FROM quota.refusal_totals WHERE minutes = 5") == [{"count": 3}]
    assert await internals(gate.ledger).run(log.prune(timedelta(days=9), max_rows=2)) == 1


async def test_when_two_writes_overlap_and_the_later_fails_the_newest_count_is_written_again(
    async_ledger, clock, sql
):
    has_written, may_answer = asyncio.Event(), asyncio.Event()

    class SlowThenFailing:
        async def run(self, query):
            if has_written.is_set() and not may_answer.is_set():
                raise Unavailable("PostgreSQL is away.")
            await internals(async_ledger).database.run(query)
            has_written.set()
            await may_answer.wait()

    refusals = log.RefusalLog(SlowThenFailing())
    refused = log.Refused(dry_run=False, code="banned", rule=None, plan=None, operation=None)
    now = int(clock.now.timestamp() * 1000)
    refusals.record(refused, now)
    earlier = asyncio.create_task(refusals.flush())
    await has_written.wait()
    refusals.record(refused, now)
    await refusals.flush()
    may_answer.set()
    await earlier
    await refusals.close()

    assert sql("SELECT count FROM quota.refusals") == [{"count": 2}]
