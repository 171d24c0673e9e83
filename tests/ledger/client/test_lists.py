"""What only the service could do, through the methods of both ledgers."""

import inspect
from datetime import timedelta

import pytest
from standardwebhooks import Webhook

from quota_ledger import InvalidRequest, UnknownAccount
from tests.support.stripe_stand_in import loopback_server
from tests.support.webhooks import STANDARD_SECRET

PLANS = """
default_plan = "{default}"
resources.tokens = {{}}
plans.free.budgets.tokens = {{ allowance = 100, per = "lifetime" }}
plans.pro.budgets.tokens = {{ allowance = 1000, per = "lifetime" }}
"""


@pytest.fixture(params=["ledger", "async_ledger"])
def ask(request, ledger, async_ledger):
    """Calls a method of one of the two ledgers, and gives its result or all of its items."""
    client = {"ledger": ledger, "async_ledger": async_ledger}[request.param]

    async def call(method, *arguments, **options):
        result = getattr(client, method)(*arguments, **options)
        if inspect.isasyncgen(result):
            return [each async for each in result]
        if inspect.isgenerator(result):
            return list(result)
        return await result if inspect.isawaitable(result) else result

    return call


async def pages(ask, method, *arguments, **options):
    found, cursor = [], None
    while not found or cursor:
        page = await ask(method, *arguments, cursor=cursor, **options)
        found.append(page.items)
        cursor = page.next_cursor
    return found


@pytest.mark.parametrize(("order", "ids"), [("oldest", ["ab", "cd", "e"]), ("newest", ["ed", "cb", "a"])])
async def test_reservations_and_entries_come_a_page_at_a_time(ask, ledger, clock, order, ids):
    for key in "abcde":
        ledger.reserve("acme", "tokens", 1, key=key)
        clock.advance(seconds=key == "c")

    for state in (None, "held"):
        found = await pages(ask, "list_reservations", "acme", state=state, order=order, limit=2)
        assert ["".join(each.id for each in page) for page in found] == ids
    found = await pages(ask, "list_entries", "acme", order=order, limit=2)
    assert ["".join(each.reservation for each in page) for page in found] == ids


async def test_lists_are_filtered_and_show_what_time_has_done(ask, ledger, clock, use_policy):
    use_policy(PLANS.format(default="free"))
    start = clock.now
    ledger.set_account("acme", plan="pro", plan_expires_at=start + timedelta(minutes=1))
    ledger.reserve("acme", "tokens", 1, key="lost", member="ana")
    ledger.charge("acme", "tokens", 1, key="paid")
    clock.advance(hours=1)

    assert [each.id for each in (await ask("list_reservations", "acme", state="expired")).items] == ["lost"]
    entries = await ask(
        "list_entries", "acme", member="ana", from_=start + timedelta(seconds=1), to=clock.now
    )
    assert [each.kind for each in entries.items] == ["expire"]
    assert [each.reservation for each in (await ask("list_entries", "acme", kind="charge")).items] == ["paid"]
    changes = await pages(ask, "list_plan_changes", "acme", limit=1)
    assert [(each.plan, each.cause) for (each,) in changes] == [("pro", "direct"), ("free", "expiry")]


async def test_accounts_are_found_by_part_of_their_id_taken_as_text(ask, ledger):
    for account in ("Acme", "acme_2", "acmes", "zenith"):
        ledger.set_account(account, suspended=account == "acmes")

    async def found(**filters):
        return {
            each.account for page in await pages(ask, "list_accounts", limit=1, **filters) for each in page
        }

    assert await found(search="ACME", suspended=False) == {"Acme", "acme_2"}
    assert await found(search="e_") == {"acme_2"}


@pytest.mark.parametrize("method", ["list_reservations", "list_entries", "list_plan_changes"])
async def test_a_list_names_a_bad_argument_or_an_unknown_account(ask, method):
    with pytest.raises(UnknownAccount):
        await ask(method, "nobody")
    with pytest.raises(InvalidRequest, match="cursor"):
        await ask(method, "nobody", cursor="nonsense")
    with pytest.raises(InvalidRequest, match="limit"):
        await ask(method, "nobody", limit=0)


async def test_month_end_needs_no_service(ask, ledger, clock):
    start = clock.now
    ledger.charge("acme", "tokens", 7, key="paid", member="ana")
    ledger.reserve("zenith", "tokens", 5, key="lost")
    clock.advance(days=500)
    progress = []

    assert await ask("sweep") == 1
    assert (await ask("prune")).reservations == 2
    assert (await ask("audit", on_progress=lambda *told: progress.append(told))).ok
    assert progress == [(2, 2)]
    statement = await ask("statement", "acme", start, clock.now, by="member")
    assert [(line.member, line.net) for line in statement.lines] == [("ana", 7)]
    assert [(line.account, line.net) for line in await ask("statement_lines", start, clock.now)] == [
        ("acme", 7)
    ]


async def test_a_policy_is_read_by_its_version(ask, use_policy):
    use_policy(PLANS.format(default="pro"))

    assert (await ask("get_policy")).default_plan == "pro"
    assert (await ask("get_policy", 1)).default_plan == "free"
    with pytest.raises(InvalidRequest, match="no policy of version 3"):
        await ask("get_policy", 3)


async def test_events_are_sent_signed_and_once(ask, ledger, use_policy):
    use_policy(PLANS.format(default="free"))
    ledger.set_account("acme", plan="pro")
    received = []

    def receive(request):
        received.append(Webhook(STANDARD_SECRET).verify(request.body, request.headers))
        return 200, {}

    with loopback_server(receive) as url:
        assert [await ask("send_events", url, STANDARD_SECRET) for _ in range(2)] == [1, 0]
        with pytest.raises(InvalidRequest, match="secret: must be base64"):
            await ask("send_events", url, "")
    with pytest.raises(InvalidRequest, match="url: must be an http"):
        await ask("send_events", "events", STANDARD_SECRET)

    assert [(event["type"], event["data"]["plan"]) for event in received] == [("plan.changed", "pro")]
