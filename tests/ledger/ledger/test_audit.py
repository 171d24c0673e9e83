import asyncio

import pytest

POLICY = """
default_plan = "basic"
[resources.tokens]
[plans.basic]
budgets.tokens = { allowance = 100, per = "day", overage = 1_000_000, concurrency = 1000 }
"""


@pytest.fixture(autouse=True)
def _history(clock, use_policy, ledger):
    use_policy(POLICY)
    for account in ("acme", "innocent"):
        ledger.grant(account, "tokens", 50, key="pack")
        ledger.charge(account, "tokens", 30, key="paid")
        ledger.refund(account, "paid", 5, key="back")
        ledger.charge(account, "tokens", 0, key="free")
        ledger.reserve(account, "tokens", 10, key="open")
        ledger.release(account, "never reserved")
        ledger.revoke(account, "pack")


async def test_an_untouched_ledger_is_clean(async_ledger):
    report = await async_ledger.audit()

    assert (report.ok, report.accounts, report.differences) == (True, 2, [])


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (
            "UPDATE quota.counters SET used = used + 1 WHERE kind = 'allowance'",
            {("allowance per day", "used", 26, 25)},
        ),
        (
            "UPDATE quota.counters SET held = 0 WHERE kind = 'allowance'",
            {("allowance per day", "held", 0, 10)},
        ),
        ("UPDATE quota.counters SET size = 500 WHERE kind = 'grant'", {("grant pack", "size", 500, 50)}),
        ("UPDATE quota.counters SET revoked = 0 WHERE kind = 'grant'", {("grant pack", "revoked", 0, 50)}),
        (
            "DELETE FROM quota.counters WHERE kind = 'allowance'",
            {("", "used", None, 25), ("", "held", None, 10)},
        ),
        (
            "DELETE FROM quota.counters WHERE kind = 'grant'",
            {("grant pack", "size", None, 50), ("grant pack", "revoked", None, 50)},
        ),
        (
            "DELETE FROM quota.entries WHERE kind = 'refund'",
            {("allowance per day", "used", 25, 30), ("reservation paid", "charged", 25, 30)},
        ),
        ("DELETE FROM quota.entries WHERE reservation = 'free'", {("reservation free", "reserved", 0, None)}),
        ("DELETE FROM quota.entries WHERE kind = 'grant'", {("grant pack", "size", 50, 0)}),
        (
            "UPDATE quota.entries SET from_allowance = 29 WHERE reservation = 'paid' AND kind = 'charge'",
            {("reservation paid", "charged", 25, 24)},
        ),
        (
            "UPDATE quota.reservations SET state = 'released' WHERE id = 'open'",
            {("reservation open", "is_held", 0, 1)},
        ),
        (
            "DELETE FROM quota.reservations WHERE id = 'paid'",
            {("reservation paid", "reserved", None, 30), ("reservation paid", "charged", None, 25)},
        ),
        (
            "UPDATE quota.reservations SET parts = NULL WHERE id = 'open'",
            {
                ("reservation open", "parts", 0, 10),
                ("reservation open", "parts on counter 4", 0, 1),
            },
        ),
        (
            "UPDATE quota.reservations SET parts = NULL WHERE id = 'paid'",
            {("reservation paid", "parts", 0, 25)},
        ),
        (
            "UPDATE quota.reservations SET parts = '1,0,25' WHERE id = 'paid'",
            {("reservation paid", "parts on counter 1", 25, 0)},
        ),
    ],
)
async def test_a_planted_fault_is_named_and_nothing_else(async_ledger, sql, fault, found):
    sql(f"{fault} AND account = 'acme'")

    report = await async_ledger.audit()

    assert not report.ok
    assert {d.account for d in report.differences} == {"acme"}
    assert {
        (d.subject.partition("(counter")[0].strip(), d.field, d.stored, d.journal) for d in report.differences
    } == found


@pytest.mark.parametrize("account", ["acme", "innocent"])
async def test_rows_without_their_account_are_named(async_ledger, sql, account):
    sql("DELETE FROM quota.accounts WHERE account = %s", account)

    report = await async_ledger.audit()

    assert {d.account for d in report.differences} == {account}
    assert {d.field: d.journal for d in report.differences}.items() >= {
        "reservations": 4,
        "grants": 1,
    }.items()


async def test_an_item_is_checked_against_its_entries(async_ledger, use_policy, sql):
    use_policy(POLICY + "[resources.files]\nstock = true")
    await async_ledger.set_item("acme", "files", "logo", amount=7, force=True)
    sql("UPDATE quota.items SET amount = 8")

    report = await async_ledger.audit()

    assert [(d.subject, d.field, d.stored, d.journal) for d in report.differences] == [
        ("item logo", "amount", 8, 7)
    ]


async def test_calls_under_way_raise_no_alarm(async_ledger):
    async def work(worker):
        for number in range(25):
            key = f"{worker}-{number}"
            await async_ledger.reserve("acme", "tokens", 9, key=key)
            await async_ledger.commit("acme", key, number)

    traffic = asyncio.gather(*map(work, range(4)))
    reports = []
    while not traffic.done():
        reports.append(await async_ledger.audit())
    await traffic

    assert len(reports) > 1
    assert all(report.ok for report in reports)
