"""The previous release keeps serving while this one migrates, and beside it afterwards."""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import psycopg
import pytest

from benchmarks.releases import previous_release
from quota_ledger import parse_policy
from quota_ledger.db.revision import REVISION
from tests.release.test_dumps import without_additions
from tests.release.upgrade import rest
from tests.release.upgrade.story import (
    CLOSING,
    KEYED,
    OPENING,
    POLICY,
    STORY,
    Load,
    comparable,
    step,
    take,
    tokens,
)
from tests.support import webhooks
from tests.support.ledgers import Clock, differences
from tests.support.servers import wait_until
from tests.support.services import in_process, run_command
from tests.support.stripe_meters import Meters
from tests.support.stripe_stand_in import loopback_server

pytestmark = pytest.mark.slow


def revision_of(url):
    with psycopg.connect(url) as connection:
        return connection.execute("TABLE quota.alembic_version").fetchone()[0]


@contextmanager
def receiver():
    """Gives the settings that send a service's events here, and the events."""
    events = []

    def receive(request):
        events.append(json.loads(request.body))
        return 200, {}

    with loopback_server(receive) as url:
        yield SimpleNamespace(
            settings={"events_url": url, "events_secret": webhooks.STANDARD_SECRET}, events=events
        )


def test_old_instances_answer_as_before_while_this_release_migrates_and_beside_it(
    old, new, start_old_service, blank_url
):
    before = old.take("before", STORY)
    with receiver() as outside:
        server = start_old_service(**webhooks.SECRETS, **outside.settings)
        old.start_load()
        load = Load(**rest.activities(server.client))

        def let_each_activity_run(times):
            def rounds():
                return {**old.rounds(), **load.rounds}

            so_far = rounds()
            wait_until(lambda: all(now >= so_far[name] + times for name, now in rounds().items()), 120)

        try:
            let_each_activity_run(2)
            assert revision_of(blank_url) < REVISION
            new.migrate()
            assert revision_of(blank_url) == REVISION
            new.apply_policy(parse_policy(POLICY))
            by_this_release = take(new, "after", STORY)
            new.reserve("abandoned", "tokens", 10, key="job", hold_seconds=1)
            let_each_activity_run(2)
        finally:
            surprises = old.stop_load() + load.stop()

        assert surprises == []
        expired = ("reservation.expired", "abandoned")
        wait_until(
            lambda: expired in [(each["type"], each["data"]["account"]) for each in outside.events], 90
        )
        assert rest.complaints(server) == []

    assert without_additions(by_this_release, before) == before
    assert (old.differences(), differences(blank_url)) == ([], [])


@pytest.mark.parametrize("old_goes_first", [True, False])
def test_the_releases_may_take_turns_on_one_account(old, new, blank_url, old_goes_first):
    alone = old.take("alone", STORY)
    new.migrate()

    answers = []
    for number, each in enumerate(STORY):
        is_olds_turn = (number % 2 == 0) == old_goes_first
        answers += old.take("shared", [each]) if is_olds_turn else take(new, "shared", [each])

    assert without_additions(answers, alone) == alone
    assert (old.differences(), differences(blank_url)) == ([], [])


def test_an_old_service_may_start_after_the_migration(old, new, start_old_service):
    steps = [OPENING, *KEYED, *CLOSING]
    alone = old.take("alone", steps)
    new.migrate()

    server = start_old_service()

    answers = rest.take(server.client, "acme", steps)
    assert [each.get("available") for each in answers] == [each.get("available") for each in alone]
    assert rest.complaints(server) == []


async def test_the_old_jobs_meter_expire_and_prune_what_this_release_wrote(
    old, new, start_old_service, blank_url, stripe_stand_in
):
    async def statements(api):
        path = "/v1/accounts/acme/statement?from=2026-06-01T00:00:00Z&to=2026-07-01T00:00:00Z"
        return (await api.get(path)).raise_for_status().json(), server.client.get(path).json()

    meter = 'alerts = [50]\nstripe_meter = { event_name = "tokens", report = "usage" }'
    with psycopg.connect(blank_url, autocommit=True) as connection:
        (clock := Clock(connection)).set("2026-06-15T12:00:00Z")
        meters = Meters(stripe_stand_in, clock)
        old.apply_policy(POLICY.replace("alerts = [50]", meter))
        server = start_old_service("--test-clock", **stripe_stand_in.settings)
        new.migrate()
        take(new, "acme", [step("set_account", stripe_customer="cus_1"), *STORY])
        take(new, "idle", [tokens("reserve", 10, "job")])

        async with in_process(blank_url) as api:
            by_new, by_old = await statements(api)
            assert without_additions(by_new, by_old) == by_old
            net = by_old["lines"][0]["net"]
            clock.advance(hours=2)
            wait_until(lambda: sum(meters.values) == net > 0, 60)
            still_held = "SELECT FROM quota.reservations WHERE state = 'held'"
            wait_until(lambda: not connection.execute(still_held).rowcount, 90)

            clock.advance(days=500)
            assert old.prune() > 0
            assert [comparable(each["lines"]) for each in await statements(api)] == [
                comparable(each["lines"]) for each in (by_new, by_old)
            ]

    assert rest.complaints(server) == []
    assert (old.differences(), differences(blank_url)) == ([], [])


def test_the_old_release_serves_an_account_that_this_one_has_pruned(old, new, blank_url):
    with psycopg.connect(blank_url, autocommit=True) as connection:
        (clock := Clock(connection)).set(datetime(2026, 6, 15, tzinfo=UTC))
        old.take("acme", STORY)
        new.migrate()
        clock.advance(days=500)
        balance = old.take("acme", [step("balance", resource="tokens")])[0]

        assert re.search(r"checkpoints: [1-9]", run_command("prune", database_url=blank_url).stdout)

    (charge,) = old.take("acme", [tokens("charge", 10, "later")])
    assert charge["available"] == balance["available"] - 10
    assert (old.differences(), differences(blank_url)) == ([], [])


def test_a_clone_without_the_previous_release_says_how_to_get_it():
    with pytest.raises(LookupError, match="git fetch --unshallow"), previous_release("0" * 40):
        pass
