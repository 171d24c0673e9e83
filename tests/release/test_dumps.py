"""A ledger that an earlier release wrote is taken over whole."""

import json

import psycopg
import pytest

from quota_ledger import Ledger
from tests.release.dump import DUMPS, send
from tests.release.schemas import differing, schema_of
from tests.support.ledgers import blank_database, differences
from tests.support.services import in_process

pytestmark = pytest.mark.parametrize(
    "revision", sorted(file.stem for file in DUMPS.glob("*.sql")) or ["none"]
)


@pytest.fixture
def upgraded_url(blank_url, revision):
    with psycopg.connect(blank_url) as connection:
        connection.execute((DUMPS / f"{revision}.sql").read_text(encoding="utf-8"))
    Ledger(blank_url).migrate()
    return blank_url


def without_additions(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_additions(now[name], then[name]) for name in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def test_an_upgraded_schema_equals_a_new_one(postgres_url, upgraded_url):
    """Fails, too, if a revision is edited after its dump was made."""
    with blank_database(postgres_url) as new_url:
        Ledger(new_url).migrate()

        assert differing(schema_of(upgraded_url), schema_of(new_url)) == []


async def test_an_upgraded_ledger_keeps_its_figures_keys_and_holds(upgraded_url, revision):
    story = json.loads((DUMPS / f"{revision}.json").read_text())
    assert differences(upgraded_url) == []

    async with in_process(upgraded_url) as api:
        api.headers["Authorization"] = f"Bearer {story['api_key']}"
        for call in story["keyed_calls"]:
            retry = await send(api, *call)
            assert "Idempotent-Replayed" in retry.headers or retry.json()["code"] == "reservation_closed", (
                call
            )
        for path, then in story["answers"].items():
            assert without_additions((await api.get(path)).json(), then) == then, path
        commit = await api.post("/v1/accounts/acme/reservations/held/commit", json={"amount": 60})
        admission = await api.post("/v1/admit", json={"operation": "lookup", "ip": "::1", "account": "acme"})

    assert (commit.json()["state"], commit.json()["committed"]) == ("committed", 60)
    assert admission.json()["plan"] == "pro"
    assert differences(upgraded_url) == []
