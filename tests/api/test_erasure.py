import asyncio
from datetime import timedelta

import psycopg
import pytest

from quota_ledger import (
    AccountErased,
    AsyncLedger,
    Identity,
    RemoteLedger,
    Unavailable,
    UnknownAccount,
    UnknownPlan,
    commands,
)
from quota_ledger.billing.stripe.meters import MeterSender
from quota_ledger.client import internals
from quota_ledger.ledger.erasure import tables
from quota_ledger.ledger.erasure.job import finish_erasures
from tests.support import billing
from tests.support import webhooks as hooks
from tests.support.erasure import dump_of, names_in_redis, tables_with
from tests.support.gates import IP, emptied
from tests.support.servers import wait_until
from tests.support.services import ADMIN_KEY, in_process, serving
from tests.support.stripe_meters import Meters

POLICY = (
    billing.POLICY.replace("[resources.tokens]", "[resources.tokens]\nlow = 1_000_000")
    + """
[resources.projects]
stock = true
[addons.seat]
adds = { tokens = 10 }
[operations.ping]
[rate_limits.by-account]
by = "account"
limit = 100
window = "1h"
algorithm = "sliding_log"
[rate_limits.by-member]
by = "member"
limit = 1
window = "1h"
ban = { after = 1, within = "1h", lasts = "1h" }
"""
)
METERED = billing.POLICY.replace(
    "[resources.tokens]", '[resources.tokens]\nstripe_meter = { event_name = "tokens", report = "usage" }'
)


@pytest.fixture
async def api(database_url, redis_url, use_policy, clock):
    use_policy(POLICY)
    async with in_process(database_url, redis_url=emptied(redis_url), **hooks.SECRETS) as client:
        yield client


async def erase(api, account):
    await api.service.ledger.erase_account(account)
    assert await api.service.ledger.finish_erasures() == 1


async def knock(api, account, times=1):
    who = Identity(account=account, member=f"ana@{account}"[:20].replace("/", ""))
    return [(await api.service.gate.admit("ping", ip=IP, identity=who)).outcome for _ in range(times)]


def story_of(name):
    """Every biller's events, with ids that have the account's name in them."""
    customer, subscription, invoice = f"cus_{name}", f"sub_{name}", f"in_{name}"
    started = hooks.subscription(id=subscription, account=None, customer=customer)
    checkout = {"account": name, "customer": customer}
    return [
        hooks.stripe_event(
            "checkout.session.completed", hooks.checkout(**checkout, payment=None, subscription=subscription)
        ),
        hooks.subscription_event("created", started),
        hooks.stripe_event("invoice.paid", hooks.invoice("paid", id=invoice, subscription=subscription)),
        hooks.stripe_event("invoice_payment.paid", hooks.invoice_payment(invoice, f"pi_{name}_1")),
        hooks.stripe_event(
            "charge.dispute.closed",
            hooks.movement("dispute", "lost", id=f"dp_{name}", payment=f"pi_{name}_1"),
        ),
        hooks.stripe_event(
            "checkout.session.completed", hooks.checkout("credits", **checkout, payment=f"pi_{name}_2")
        ),
        hooks.paddle_event(
            "transaction.completed",
            hooks.paddle_transaction(
                {"pri_credits": 1}, id=f"txn_{name}", account=name, customer_id=f"ctm_{name}"
            ),
        ),
        hooks.paddle_event(
            "adjustment.created",
            hooks.paddle_adjustment("refund", {"pri_credits": 500}, transaction=f"txn_{name}"),
        ),
        hooks.standard_event("plan.changed", account=name, plan="team", addons={"seat": 1}),
        hooks.standard_event("pack.purchased", account=name, pack="pro-month", payment="1"),
        hooks.standard_event("pack.refunded", account=name, pack="credits", payment="never bought"),
    ]


async def live_a_full_life(api, sql, name):
    ledger = api.service.ledger
    await hooks.deliver(api, *story_of(name))
    waiting = hooks.standard_event("pack.purchased", account=name, pack="not in the policy", payment="2")
    assert (await hooks.deliver(api, waiting))["state"] == "waiting"
    await ledger.set_cap(name, "daily", "tokens", 500, per="day")
    await ledger.set_item(name, "projects", "site", force=True)
    await ledger.reserve(name, "tokens", 5, key="held")
    await ledger.charge(name, "tokens", 5, key="job", member="ana")
    await ledger.refund(name, "job", 1, key="back")
    assert await knock(api, name, 3) == ["allowed", "rate_limited", "banned"]
    await api.service.gate.flush()
    sql("INSERT INTO quota.metered VALUES (%s, now(), now())", name)
    sql("INSERT INTO quota.imports VALUES (%s, '', '{}')", name)
    sql(
        "INSERT INTO quota.console_actions (id, at, action, account, summary, reason, api_key) "
        "VALUES (%s, now(), 'grant', %s, '', '', '')",
        *(name, name),
    )


async def test_every_table_is_erased_or_known_to_have_no_accounts(async_ledger, sql):
    by_account = {table.name for table in await internals(async_ledger).run(tables.with_an_account_column())}
    covered = {"erasures", *by_account, *tables.BY_BILLERS_IDS, *tables.BY_CASCADE}
    columns = sql(
        "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'quota'"
    )
    every = {row["tablename"] for row in sql("SELECT tablename FROM pg_tables WHERE schemaname = 'quota'")}
    with_accounts = {row["table_name"] for row in columns if row["column_name"].endswith("account")}

    assert every - covered == set(tables.WITHOUT_ACCOUNTS), "say in erasure/tables.py how it is erased"
    assert with_accounts & set(tables.WITHOUT_ACCOUNTS) == set()


async def test_neither_a_dump_nor_redis_has_the_id_afterwards(api, sql, database_url, redis_url):
    for name in ("gone", "stays"):
        await live_a_full_life(api, sql, name)
    before, in_redis_before = dump_of(database_url), names_in_redis(redis_url)
    by_account = {table.name for table in await api.service.database.run(tables.with_an_account_column())}
    assert tables_with("gone", before) >= by_account | set(tables.BY_BILLERS_IDS), "give it a row in each"
    assert len([name for name in in_redis_before if "gone" in name]) == 5

    await knock(api, "gone")  # its refusal is still in the gate's memory
    await api.service.ledger.erase_account("gone")
    assert (await api.service.ledger.audit()).ok
    assert await finish_erasures(internals(api.service.ledger), rows_per_step=2) == 1
    # Nothing brings it back: not its calls, and not its billers.
    assert await knock(api, "gone") == ["account_erased"]
    assert (await api.post("/v1/accounts/gone/reservations/held/commit")).status_code == 410
    for event in story_of("gone"):
        assert await hooks.deliver(api, event) == {"state": "done", "reason": "Its account has been erased."}
    await api.service.gate.flush()

    after = dump_of(database_url)
    assert tables_with("gone", after) == set()
    assert [line for line in after.splitlines() if "stays" in line] == [
        line for line in before.splitlines() if "stays" in line
    ]
    assert names_in_redis(redis_url) == {name for name in in_redis_before if "gone" not in name}
    assert (await api.service.ledger.audit()).ok


async def test_an_id_that_looks_like_others_takes_nothing_of_theirs(api, sql, redis_url):
    others = ["pro}:x", "pro}", "pro2", "p"]
    for name in others:
        await knock(api, name, 2)
    waiting = hooks.standard_event("pack.purchased", account="other", pack="pro", payment="pro")
    await hooks.deliver(api, waiting)
    theirs = names_in_redis(redis_url)

    for name in ("pro", "p*", "[p]\\"):
        await knock(api, name, 2)
        await erase(api, name)

    assert names_in_redis(redis_url) == theirs
    assert sql("SELECT id, state FROM quota.webhook_events") == [{"id": waiting["id"], "state": "waiting"}]


async def test_every_command_is_refused_from_the_moment_that_it_is_closed(api):
    bodies = {
        **dict.fromkeys(("reserve", "charge", "grant"), {"resource": "tokens", "amount": 1}),  # noqa: RUF024
        "extend": {"hold_seconds": 1},
        "adjust": {"resource": "tokens", "used": 1, "reason": "r"},
        "set_cap": {"resource": "tokens", "limit": 1, "per": "day"},
    }
    span = {"from": "2026-06-01T00:00:00Z", "to": "2026-07-01T00:00:00Z"}
    refusing = [each for each in commands.COMMANDS.values() if AccountErased in each.errors]

    async def answers():
        for command in refusing:
            resource = "projects" if "items" in command.path else "tokens"
            response = await api.request(
                command.method,
                command.path.format(account="acme", id="job", resource=resource),
                json=bodies.get(command.name),
                params=span if command is commands.GET_STATEMENT else None,
                headers={"Idempotency-Key": "job"} if command.keyed else None,
            )
            yield command.name, response.status_code, response.json().get("code")

    await api.service.ledger.charge("acme", "tokens", 1, key="job")
    for state in ("erasing", "erased"):
        response = await api.delete("/v1/accounts/acme")
        assert (response.status_code, response.json()) == (
            202,
            {"state": state, "replayed": state == "erased"},
        )
        assert [each async for each in answers()] == [(each.name, 410, "account_erased") for each in refusing]
        assert (await api.get("/v1/accounts")).json()["items"] == []
        await api.service.ledger.finish_erasures()
    assert {each.name for each in commands.COMMANDS.values() if each.ids and each not in refusing} == {
        "erase_account"
    }


async def test_in_one_batch_the_calls_before_it_pass_and_those_after_it_do_not(async_ledger, use_policy, sql):
    use_policy(POLICY)
    before, erasure, after = await asyncio.gather(
        async_ledger.charge("acme", "tokens", 1, key="before"),
        async_ledger.erase_account("acme"),
        async_ledger.charge("acme", "tokens", 1, key="after"),
        return_exceptions=True,
    )

    assert (before.committed, erasure.state, type(after)) == (1, "erasing", AccountErased)
    assert sql("SELECT account FROM quota.accounts") == []


def test_it_is_reopened_only_on_request_once_erased_and_then_as_new(ledger, use_policy):
    use_policy(POLICY)
    ledger.set_account("acme", plan="pro")
    ledger.charge("acme", "tokens", 70, key="job")
    ledger.erase_account("acme")
    with pytest.raises(AccountErased, match="still being erased"):
        ledger.set_account("acme", reopen=True)
    ledger.finish_erasures()
    with pytest.raises(UnknownPlan):
        ledger.set_account("acme", plan="gold", reopen=True)
    with pytest.raises(AccountErased):
        ledger.set_account("acme", plan="pro")

    assert ledger.set_account("acme", reopen=True).plan == "free"
    assert ledger.charge("acme", "tokens", 5, key="job").available == 95
    assert ledger.set_account("acme", reopen=True).plan == "free"
    assert (ledger.finish_erasures(), ledger.balance("acme", "tokens").available) == (0, 95)
    assert (ledger.erase_account("acme").state, ledger.finish_erasures()) == ("erasing", 1)


def test_it_rolls_back_with_the_callers_transaction(ledger, use_policy, database_url):
    use_policy(POLICY)
    ledger.charge("acme", "tokens", 70, key="job")
    with psycopg.connect(database_url) as connection:
        ledger.erase_account("acme", connection=connection)
        connection.rollback()

    assert (ledger.finish_erasures(), ledger.balance("acme", "tokens").available) == (0, 30)


def test_without_a_default_plan_an_unknown_account_is_unknown(ledger, use_policy):
    use_policy(POLICY.replace('default_plan = "free"', ""))

    with pytest.raises(UnknownAccount):
        ledger.erase_account("acme")


async def test_copies_of_the_job_and_other_reports_run_beside_it(async_ledger, use_policy, clock):
    use_policy(POLICY)
    names = [f"account-{number}" for number in range(6)]
    await asyncio.gather(*(async_ledger.charge(name, "tokens", 1, key="job") for name in names))

    async def erase_all():
        for name in names[1:]:
            await async_ledger.erase_account(name)
            await asyncio.gather(async_ledger.finish_erasures(), async_ledger.finish_erasures())

    erasing, span = asyncio.create_task(erase_all()), (clock.now, clock.now + timedelta(days=1))
    while not erasing.done():
        assert (await async_ledger.audit()).ok
        assert names[0] in [line.account async for line in async_ledger.statement_lines(*span)]
    await erasing

    assert {(await async_ledger.erase_account(name)).state for name in names[1:]} == {"erased"}


async def test_while_redis_is_away_the_rows_go_and_the_erasure_stays_open(
    database_url, use_policy, sql, tmp_path
):
    use_policy(POLICY)
    async with AsyncLedger(database_url, redis_url=f"unix://{tmp_path}/none.sock", timeout=20) as ledger:
        await ledger.charge("acme", "tokens", 1, key="job")
        await ledger.erase_account("acme")

        with pytest.raises(Unavailable, match="Redis"):
            await ledger.finish_erasures()
        assert (await ledger.erase_account("acme")).state == "erasing"
    assert sql("SELECT * FROM quota.entries") == []


@pytest.mark.parametrize("is_finished", [False, True], ids=["closed", "erased"])
async def test_a_new_payment_fails_without_its_body_and_an_old_one_never_applies_twice(api, sql, is_finished):
    ledger = api.service.ledger
    old, new = (
        hooks.stripe_event("payment_intent.succeeded", hooks.payment_intent("credits", id=id))
        for id in ("pi_old", "pi_new")
    )
    await hooks.deliver(api, old)
    await ledger.erase_account("acme")
    if is_finished:
        await ledger.finish_erasures()

    assert (await hooks.deliver(api, old | {"id": "evt_again"}))["state"] == "done"
    assert (await hooks.deliver(api, new))["state"] == "failed"
    await ledger.finish_erasures()
    assert "erased account" in (await api.service.payments.inbox.replay("stripe", new["id"])).reason
    assert sql("SELECT id, body, account FROM quota.webhook_events") == [
        {"id": new["id"], "body": b"", "account": None}
    ]

    await ledger.set_account("acme", reopen=True)
    await hooks.deliver(api, old, new)
    assert [grant.reason for grant in (await ledger.list_grants("acme")).items] == [
        "Pack credits, stripe payment pi_new"
    ]


async def test_a_subscription_that_renews_is_reported_and_counts_again_after_reopening(api):
    story = story_of("gone")
    await hooks.deliver(api, *story)
    await erase(api, "gone")
    renewal = hooks.invoice("paid", "subscription_cycle", id="in_next", subscription="sub_gone")

    assert (await hooks.deliver(api, hooks.stripe_event("invoice.paid", renewal)))["state"] == "failed"
    await api.service.ledger.set_account("gone", reopen=True, stripe_customer="cus_gone")
    await hooks.deliver(api, story[1])
    assert (await api.service.ledger.get_account("gone")).plan == "pro"


async def test_a_customer_who_pays_for_another_account_too_goes_on_doing_so(api):
    ledger = api.service.ledger
    await hooks.deliver(api, hooks.subscription_event("created", hooks.subscription(price="price_team")))
    await ledger.set_account("other", stripe_customer="cus_1")
    await erase(api, "acme")

    await hooks.deliver(
        api,
        hooks.subscription_event("updated", hooks.subscription(price="price_team", account=None)),
        hooks.subscription_event("created", hooks.subscription(id="sub_2", account=None)),
    )
    assert (await ledger.get_account("other")).plan == "pro"


@pytest.mark.parametrize("outcome", ["sent", "given up", "never sent"])
async def test_it_waits_for_its_meters_last_report(database_url, use_policy, clock, stripe_stand_in, outcome):
    use_policy(METERED)
    meters = Meters(stripe_stand_in, clock)
    async with in_process(database_url, **stripe_stand_in.settings) as api:
        ledger = api.service.ledger
        sender = MeterSender(ledger, api.service.payments.stripe)
        anchor = clock.now - timedelta(days=31, hours=-1)  # its month ends in an hour
        await ledger.set_account("acme", stripe_customer="cus_1", billing_anchor=anchor)
        await ledger.charge("acme", "tokens", 70, key="job")
        await ledger.erase_account("acme")

        assert await finish_erasures(internals(ledger), reports_usage=True) == 0
        await sender.collect()
        assert await ledger.finish_erasures() == 0
        clock.advance(hours={"sent": 0, "given up": 2, "never sent": 24}[outcome])
        if outcome != "never sent":
            await sender.send_due()
        assert await ledger.finish_erasures() == 1

    assert meters.values == ([70] if outcome == "sent" else [])


@pytest.mark.slow
def test_serve_reports_the_meter_and_erases_by_itself(
    database_url, use_policy, ledger, clock, stripe_stand_in
):
    use_policy(METERED)
    meters = Meters(stripe_stand_in, clock)
    with serving("--test-clock", database_url=database_url, **stripe_stand_in.settings) as server:
        ledger.set_account("gone", stripe_customer="cus_gone")
        ledger.charge("gone", "tokens", 70, key="job")
        with RemoteLedger(server.url, api_key=ADMIN_KEY, timeout=60) as remote:
            wait_until(lambda: remote.erase_account("gone").state == "erased", seconds=90)
            with pytest.raises(AccountErased):
                remote.charge("gone", "tokens", 1, key="late")

    assert (meters.values, tables_with("gone", dump_of(database_url))) == ([70], set())
