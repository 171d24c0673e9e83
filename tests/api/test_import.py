import io
from datetime import UTC, datetime

import pytest

from quota_ledger import BudgetExhausted, Identity, InvalidRequest, parse_policy
from quota_ledger.client import internals
from quota_ledger.ledger import importing
from quota_ledger.ledger.importing import Newcomer, Opening
from quota_ledger_api.cli.dates import read_time
from quota_ledger_api.cli.import_files import Conventions, ImportFile
from tests.support.gates import IP

POLICY = """
default_plan = "free"
[resources.tokens]
alerts = [50, 80, 100]
low = 900
[resources.exports]
[resources.projects]
stock = true
[plans.free]
budgets.tokens = { allowance = 100, per = "month" }
[plans.pro]
budgets.exports = { allowance = 10, per = "month", rollover = { periods = 1 } }
[plans.pro.budgets.tokens]
allowance = 1_000
per = "billing_month"
overage = 500
caps = [
    { limit = 2_000, per = "week" },
    { limit = 1_500, per = "5h" },
    { limit = 300, per = "day", by = "member" },
]
[operations.ping]
"""
HEADER = (
    "account,plan,plan_expires_at,billing_anchor,timezone,stripe_customer,"
    "resource,used,credits,credits_expire_at\n"
)
CLEAN = (
    HEADER
    + "acme,pro,2027-01-31,2026-05-20T09:30:00Z,America/Sao_Paulo,cus_1,tokens,1200,5000,2026-12-31\n"
    + "acme,,,,,,exports,4,,\n"
    + "José,,,,,,,,,\n"
)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def read(text, **conventions):
    return ImportFile(io.StringIO(text, newline=""), parse_policy(POLICY), Conventions(**conventions))


@pytest.fixture
def run_import(cli, use_policy, clock, tmp_path):
    use_policy(POLICY)

    def run(text, *flags, **settings):
        (path := tmp_path / "accounts.csv").write_text(text, encoding="utf-8")
        return cli("import", path, *flags, **settings)

    return run


@pytest.fixture
def bring_in(async_ledger, use_policy, clock):
    """Imports with no check beforehand, and gives the outcome, once the check is seen to agree with it."""
    use_policy(POLICY)

    async def run(text):
        arguments = internals(async_ledger), read(text).newcomers, lambda done, total: None
        foretold, outcome = await importing.check(*arguments), await importing.bring_in(*arguments)
        assert foretold == outcome
        assert (await async_ledger.audit()).ok
        return outcome

    return run


def test_it_brings_in_plans_usage_and_credits_once_with_no_bill_and_no_events(run_import, ledger, sql):
    assert run_import(CLEAN, "--dry-run").stdout.startswith("Accounts to import: 2. Already imported: 0.")
    assert ledger.list_accounts().items == []

    assert run_import(CLEAN).stdout == "Accounts imported: 2. Already imported: 0.\n"
    assert run_import(CLEAN).stdout == "Accounts imported: 0. Already imported: 2.\n"

    acme, tokens = ledger.get_account("acme"), ledger.balance("acme", "tokens")
    assert (acme.plan, acme.plan_expires_at) == ("pro", at("2027-01-31"))
    assert (acme.timezone, acme.stripe_customer) == ("America/Sao_Paulo", "cus_1")
    assert (tokens.allowance.used, tokens.allowance.resets_at) == (1200, at("2026-06-20T09:30"))
    assert [(grant.amount, grant.expires_at) for grant in tokens.grants] == [(5000, at("2026-12-31"))]
    assert (tokens.overage.used, [cap.used for cap in tokens.caps], tokens.available) == (
        0,
        [1200, 1200, 0],
        300,
    )
    assert (ledger.balance("acme", "exports").available, ledger.get_account("José").plan) == (6, "free")
    assert [change.cause for change in ledger.list_plan_changes("acme").items] == ["import"]
    assert ledger.statement("acme", at("2026-01-01"), at("2027-01-01")).lines == []
    assert (sql("SELECT * FROM quota.outbox"), ledger.audit().ok) == ([], True)


def test_every_fault_is_named_by_its_row_and_nothing_changes(run_import, ledger):
    ledger.erase_account("gone")
    result = run_import(
        "account,plan,resource,used,credits,credits_expire_at\n"
        "fine,pro,tokens,5,,\n"
        "a,prp,tokens,-1,,\n"
        "gone,,,,,\n"
        "b,,tokens,1,,\n"
        "b,,exports,1,,\n"
        "c,,tokens,,5,2026-01-31\n"
    )

    assert (result.returncode, ledger.list_accounts().items) == (2, [])
    assert [line.strip() for line in result.stderr.splitlines()][-6:] == [
        "row 3: plan 'prp' is not a plan of the policy; did you mean 'pro'?",
        "row 3: used '-1' must be from 0 to 9,007,199,254,740,991",
        "row 4: The account has been erased.",
        "row 6: used has nowhere to go: the account (plan free) has no budget for exports",
        "row 7: credits_expire_at must be in the future",
        "Nothing was imported.",
    ]


async def test_a_repeat_undoes_nothing_and_other_figures_are_a_fault(bring_in, async_ledger, clock):
    await bring_in(CLEAN)
    await async_ledger.set_account("acme", plan="free")
    clock.advance(days=600)
    await async_ledger.prune()

    assert await bring_in(CLEAN) == importing.Outcome(unchanged=2)
    assert (await async_ledger.get_account("acme")).plan == "free"
    outcome = await bring_in(CLEAN.replace("cus_1", "cus_2").replace("exports,4", "exports,5"))
    assert [(read(CLEAN).row_of(fault), fault.detail) for fault in outcome.faults] == [
        (2, "stripe_customer was already imported as cus_1"),
        (3, "exports was already imported with other figures: credits 0, used 4"),
    ]
    assert await bring_in("account,plan,resource,used\nJosé,pro,exports,3") == importing.Outcome(changed=1)


async def test_usage_adds_to_a_live_accounts_and_meets_its_own_caps(bring_in, async_ledger):
    await async_ledger.set_cap("acme", "mine", "tokens", 60, per="month")
    await async_ledger.charge("acme", "tokens", 10, key="before")
    await async_ledger.reserve("acme", "tokens", 20, key="held")

    await bring_in("account,resource,used\nacme,tokens,50000")
    await async_ledger.commit("acme", "held", 15)

    balance = await async_ledger.balance("acme", "tokens")
    assert (balance.allowance.used, balance.allowance.limit, balance.caps[0].used) == (50_025, 100, 50_025)
    with pytest.raises(BudgetExhausted):
        await async_ledger.charge("acme", "tokens", 1, key="after")
    assert (await async_ledger.audit()).ok


async def test_afterwards_only_new_thresholds_are_announced_and_the_rest_rolls_over(
    bring_in, async_ledger, sql, clock
):
    await bring_in("account,plan,resource,used\nacme,pro,tokens,790\nacme,pro,exports,4")
    await async_ledger.charge("acme", "tokens", 10, key="job")
    clock.set("2026-07-02T00:00:00Z")

    thresholds = sql("SELECT data -> 'threshold' AS at FROM quota.outbox WHERE type = 'budget.threshold'")
    assert (thresholds, (await async_ledger.balance("acme", "exports")).available) == ([{"at": 80}], 16)


async def test_with_no_default_plan_it_still_opens_accounts(bring_in, async_ledger, use_policy):
    use_policy(POLICY.replace('default_plan = "free"', ""))

    assert await bring_in("account,resource,credits\nacme,tokens,7") == importing.Outcome(changed=1)
    assert (await async_ledger.balance("acme", "tokens")).available == 7


async def test_a_gate_sees_the_new_plan_at_once(make_gate):
    gate = await make_gate(POLICY)

    async def plan():
        return (await gate.admit("ping", ip=IP, identity=Identity(account="acme"))).plan

    assert await plan() == "free"
    await importing.bring_in(internals(gate.ledger), read(CLEAN).newcomers, lambda done, total: None)
    assert await plan() == "pro"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace(",", ";").replace("\n", "\r\n"), id="semicolons and CRLF"),
        pytest.param(CLEAN.replace(HEADER, HEADER.replace("_", " ").title()), id="headings as words"),
        pytest.param(
            CLEAN.replace("pro", "PRO").replace("tokens", "Tokens").replace("Sao_P", "sao_p"), id="case"
        ),
        pytest.param("Account\nExported in June\n\n" + CLEAN, id="titles"),
        pytest.param(CLEAN.replace("\n", "\n,,,\n\n"), id="empty rows"),
        pytest.param(CLEAN + HEADER + "Total,,,,,,,1204,5000,\n", id="the header again, and a total"),
        pytest.param(CLEAN + "acme,pro,,,,,exports,4,,\n", id="a row twice"),
        pytest.param(CLEAN.replace("1200", "1 200").replace("5000", "5000.00"), id="numbers"),
        pytest.param(
            CLEAN.replace("2027-01-31", "31/01/2027").replace("2026-12-31", "31 Dec 2026"), id="dates"
        ),
        pytest.param(CLEAN.replace("\n", ",note\n"), id="another column"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text):
    fields = {
        "plan": "pro",
        "plan_expires_at": at("2027-01-31"),
        "billing_anchor": at("2026-05-20T09:30"),
        "timezone": "America/Sao_Paulo",
        "stripe_customer": "cus_1",
    }
    openings = {"tokens": Opening(1200, 5000, at("2026-12-31")), "exports": Opening(4, 0, None)}
    file = read(text)

    assert (file.faults, file.newcomers) == ([], [Newcomer("acme", fields, openings), Newcomer("José")])


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (",pro", "has no account"),
        ("a/b", "account 'a/b' must be valid Unicode with no '/'"),
        ("1.23457E+11", "rounded by a spreadsheet"),
        ("Page 1 of 1", "looks like a note"),
        ("```", "looks like a note"),
        ("acme,free", "gives 'acme' another plan than row 2 does"),
        ("acme,,,,,,exports,5", "gives 'acme' other figures for exports than row 3 does"),
        ("b,,2027-01-31", "has plan_expires_at, and no plan"),
        ("b,pro,01/02/2027", "--dates dmy or --dates mdy"),
        ("b,pro,9999-12-31", "for never, leave it empty"),
        ("b,,,,Europe/Pariss", "did you mean 'Europe/Paris'?"),
        ("b,,,,,,,5", "has used, and no resource"),
        ("b,,,,,,tokens,1.200", "--decimal"),
        ("b,,,,,,tokens,,,2027-01-31", "has credits_expire_at, and no credits"),
        ("b,,,,,,projects,2", "projects is stock"),
        ("b,,,,,,tokens,1,200,,more", "has more cells than the header"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(row, fault):
    ((number, detail),) = read(CLEAN + row).faults

    assert (number, fault in detail) == (5, True), detail


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("account,resource,credit\nacme,tokens,5", "did you mean 'credits'"),
        ("customer,plan\nacme,pro", "has no column called 'account'"),
        ("account,plan\n", "has no accounts"),
    ],
)
def test_a_bad_header_stops_the_file(text, fault):
    with pytest.raises(InvalidRequest, match=fault):
        read(text)


@pytest.mark.parametrize(
    ("cell", "order", "meaning"),
    [
        ("2026-07-02 09:30:00+02", None, "2026-07-02T09:30+02:00"),
        ("2026/7/2 9:30", None, "2026-07-02T09:30"),
        ("2026-07-02 09:30:00 UTC", None, "2026-07-02T09:30Z"),
        ("20260702", None, "2026-07-02"),
        ("13.07.2026", None, "2026-07-13"),
        ("7/13/2026 12:05 AM", None, "2026-07-13T00:05"),
        ("07/07/2026", None, "2026-07-07"),
        ("02/07/26", "dmy", "2026-07-02"),
        ("02/07/2026 1:05:09 p.m.", "mdy", "2026-02-07T13:05:09"),
        ("July 2nd, 2026", "dmy", "2026-07-02"),
        ("2-Jul-26", None, "2026-07-02"),
        ("Thu, 02 Jul 2026 09:30:00 -0300", None, "2026-07-02T09:30-03:00"),
        ("1782984600", None, "2026-07-02T09:30Z"),
    ],
)
def test_a_date_may_be_spelt_in_many_ways(cell, order, meaning):
    assert read_time(cell, order).isoformat() == datetime.fromisoformat(meaning).isoformat()


@pytest.mark.parametrize(
    ("cell", "order", "fault"),
    [
        ("02.07.2026", None, "ambiguous"),
        ("13/07/26", None, "ambiguous"),
        ("13/07/2026", "mdy", "no day of the calendar in the order mdy"),
        ("2026-02-30", None, "no day of the calendar"),
        ("2026-07-02 25:00", None, "no such time"),
        ("2026-07-02 09:30 EST", None, "not a date"),
        ("July 2026", None, "not a date"),
        ("46205", None, "format the column as a date"),
    ],
)
def test_a_date_is_never_guessed(cell, order, fault):
    with pytest.raises(ValueError, match=fault):
        read_time(cell, order)


def test_flags_say_what_the_file_cannot(run_import, ledger):
    result = run_import(
        "account;billing_anchor;resource;used;note\nacme;01/02/2026;tokens;1.200;x",
        *("--dates", "dmy", "--decimal", ",", "--timezone", "Europe/Berlin"),
    )

    assert ("not read: 'note'" in result.stderr, "read as Europe/Berlin" in result.stderr) == (True, True)
    assert ledger.get_account("acme").billing_anchor == at("2026-01-31T23:00")
    assert ledger.balance("acme", "tokens").allowance.used == 1200
