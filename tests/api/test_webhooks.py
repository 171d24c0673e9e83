"""Webhooks with real processes: two servers, their background jobs, and the command line."""

import json

import pytest
from standardwebhooks import Webhook

from tests.support.billing import POLICY
from tests.support.gates import emptied
from tests.support.servers import wait_until
from tests.support.services import serving
from tests.support.stripe_stand_in import loopback_server
from tests.support.webhooks import (
    SECRETS,
    STANDARD_SECRET,
    deliver,
    from_stripe,
    standard_event,
    subscription,
    subscription_event,
)

TIERS = """
[operations.ask]
routes = ["/ask"]
resource = "tokens"
cost = 100
[rate_limits.free]
plans = ["free"]
by = "account"
limit = 3
window = "1h"
[rate_limits.pro]
plans = ["pro"]
by = "account"
limit = 50
window = "1h"
"""


@pytest.mark.slow
def test_an_upgrade_on_one_server_lets_the_next_request_pass_on_the_other(
    database_url, redis_url, use_policy
):
    use_policy(POLICY + TIERS)
    received = []

    def receive(request):
        received.append(Webhook(STANDARD_SECRET).verify(request.body, request.headers))
        return (503 if len(received) == 1 else 200), {}

    def ask(server):
        return server.client.post(
            "/v1/admit", json={"operation": "ask", "ip": "203.0.113.7", "account": "acme"}
        )

    settings = {
        "database_url": database_url,
        "redis_url": emptied(redis_url),
        "timeout_seconds": 20,
        **SECRETS,
    }
    with (
        loopback_server(receive) as url,
        serving(**settings) as one,
        serving(**settings, events_url=url, events_secret=STANDARD_SECRET) as other,
    ):
        refusals = [ask(server).json().get("blocked_by") for server in (one, other, one, other, one)]
        assert refusals == [None, "allowance", "allowance", "free", "free"]

        one.client.post(**from_stripe(subscription_event("created", subscription()))).raise_for_status()
        answer = ask(other)

        assert (answer.status_code, answer.json()["plan"]) == (200, "pro")
        assert answer.headers["X-RateLimit-Limit"] == "1000"
        assert '"pro";q=50' in answer.headers["RateLimit-Policy"]
        assert '"free"' not in answer.headers["RateLimit-Policy"]

        # The jobs: a waiting event is applied once its customer is linked, and a refused one is sent again.
        unlinked = subscription(id="sub_2", account=None, customer="cus_2")
        assert (
            one.client.post(**from_stripe(subscription_event("created", unlinked))).json()["state"]
            == "waiting"
        )
        other.client.put("/v1/accounts/b", json={"stripe_customer": "cus_2"})
        wait_until(lambda: len(received) == 3)
        assert sorted(event["data"]["account"] for event in received) == ["acme", "acme", "b"]


async def test_events_are_listed_replayed_and_dismissed_from_the_command_line(shop, cli, ledger, use_policy):
    waiting = standard_event("plan.changed", account="acme", plan="max")
    malformed = standard_event("plan.changed", account="acme")
    await deliver(shop, waiting, malformed)

    listed = cli("webhooks", "list")
    assert listed.returncode == 1
    assert "no plan 'max'" in listed.stdout
    assert "data.plan: Field required" in listed.stdout

    use_policy(POLICY + "[plans.max]")
    assert cli("webhooks", "dismiss", malformed["id"]).returncode == 0
    without_secret = cli("webhooks", "replay")
    assert (without_secret.returncode, "STANDARD_WEBHOOK_SECRET" in without_secret.stderr) == (2, True)
    replayed = cli("webhooks", "replay", "--json", **SECRETS)

    assert replayed.returncode == 0
    assert [(event["id"], event["state"]) for event in json.loads(replayed.stdout)] == [
        (waiting["id"], "done")
    ]
    assert ledger.get_account("acme").plan == "max"


def test_events_that_did_not_get_out_are_listed_and_resent(cli, ledger, use_policy, sql):
    use_policy(POLICY)
    ledger.set_account("acme", plan="pro")
    sql("UPDATE quota.outbox SET state = 'failed', attempts = 84, reason = 'The receiver answered 500.'")

    listed = cli("webhooks", "list", "--outgoing")
    assert (listed.returncode, "answered 500" in listed.stdout) == (1, True)

    assert cli("webhooks", "resend").stdout == "Events to be sent again: 1.\n"
    assert sql("SELECT state, attempts FROM quota.outbox") == [{"state": "waiting", "attempts": 0}]
