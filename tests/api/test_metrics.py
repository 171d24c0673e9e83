import re
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from quota_ledger_api.metrics.scrape import FAMILIES, PREFIX
from tests.support.consoles import POLICY, send_known_traffic
from tests.support.servers import wait_until
from tests.support.services import AS_ADMIN, in_process, serving

ROOT = Path(__file__).parents[2]
ONE = {"resource": "requests", "amount": 1}


@pytest.fixture(autouse=True)
def policy(use_policy, clock):
    use_policy(POLICY)


def parsed(response):
    """Each value, by its name followed by its labels' values."""
    return {
        " ".join([sample.name.removeprefix(PREFIX), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(response.raise_for_status().text)
        for sample in family.samples
    }


async def test_decisions_are_counted_by_outcome_with_no_caller_in_a_label(api, clock):
    await send_known_traffic(api, clock)
    for number in range(7):
        await api.post("/v1/accounts/half/charges", json=ONE, headers={"Idempotency-Key": str(number)})
    await api.get("/no/such/route/half")

    response = await api.get("/metrics")

    values = parsed(response)
    assert values["decisions_total allowed gate"] == 31
    assert values["decisions_total budget_exhausted gate"] == 2
    assert values["decisions_total allowed ledger"] == 5
    assert values["decisions_total budget_exhausted ledger"] == 2
    assert (values["requests_total charge 429"], values["requests_total other 404"]) == (2, 1)
    assert values["request_duration_seconds_bucket +Inf admit"] == 41
    assert values["request_duration_seconds_sum admit"] > 0
    assert values["batch_size_bucket 1.0"] == values["batch_size_count"] >= 31
    assert values["in_process_keys"] > 0
    assert not re.search(r'half|acme|img|"(198|192|203)\.', response.text)


async def test_the_ledgers_own_state_is_reported(api, ledger, clock, sql):
    for account, seconds in (("a", 1), ("b", 1), ("b2", 600)):
        ledger.reserve(account, "requests", 1, key="k", hold_seconds=seconds)
    clock.advance(seconds=31)
    ledger.commit("a", "k", 14)
    sql("UPDATE quota.outbox SET type = 'meter' WHERE type = 'reservation.expired'")

    values = parsed(await api.get("/metrics"))

    assert (values["reservations_held"], values["reservations_overdue"]) == (2, 1)
    assert values["reservations_expired_last_hour requests"] == 1
    assert (values["uncovered_last_hour requests"], values["uncovered_last_hour tokens"]) == (4, 0)
    assert (values["outbox_messages waiting"], values["outbox_age_seconds"]) == (1, 30)


async def test_outages_are_reported_rather_than_failing_the_scrape(database_url, tmp_path):
    async with in_process(database_url, redis_url=f"unix://{tmp_path}/none") as api:
        await api.post("/v1/admit", json={"operation": "lookup", "ip": "192.0.2.1"})
        values = parsed(await api.get("/metrics"))
        assert (values["redis_outages_total"], values["workers_without_redis"]) == (1, 1)

    async with in_process(f"postgresql:///none?host={tmp_path}") as api:
        api.service.in_flight = 10_000
        assert parsed(await api.get("/metrics"))["postgres_up"] == 0


@pytest.mark.slow
def test_workers_add_up_and_a_dead_ones_counts_stay(database_url):
    with serving("--workers", 2, database_url=database_url) as server:

        def scrape():
            return parsed(httpx.get(f"{server.url}/metrics", headers=AS_ADMIN, timeout=60))

        wait_until(lambda: scrape()["workers"] == 2, seconds=90)
        supervisor = psutil.Process(server.process.pid)
        workers = [child for child in supervisor.children() if "spawn_main" in " ".join(child.cmdline())]
        for resting in workers:  # so that the other one answers
            resting.suspend()
            for number in range(3):
                headers = AS_ADMIN | {"Idempotency-Key": f"{resting.pid}-{number}"}
                httpx.post(f"{server.url}/v1/accounts/a/charges", json=ONE, headers=headers, timeout=60)
            scrape()
            resting.resume()
        assert scrape()["decisions_total allowed ledger"] == 6

        supervisor.suspend()  # so that the dead one is neither collected nor replaced
        try:
            workers[0].kill()
            wait_until(lambda: scrape()["workers"] == 1)
        finally:
            supervisor.resume()
        assert scrape()["decisions_total allowed ledger"] == 6


@pytest.mark.parametrize(("file", "names_all"), [("examples/alerts.yml", False), ("docs/console.md", True)])
def test_the_alerts_and_the_docs_name_real_metrics(file, names_all):
    named = set(re.findall(rf"{PREFIX}(\w+?)(?:_total|_bucket)?\b", (ROOT / file).read_text()))

    assert named == FAMILIES.keys() if names_all else set() < named <= FAMILIES.keys()
