"""Random calls, plan changes and clock moves, with every answer compared to the model's."""

import asyncio
import tomllib
from contextlib import contextmanager
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from sqlalchemy.exc import DBAPIError

from quota_ledger import AsyncLedger, QuotaError, parse_policy
from tests.ledger.ledger import model
from tests.support.ledgers import empty

SEED = 20261225
POLICY = """
default_plan = "free"
[resources.tokens]
max_amount = 45
[resources.exports]
on_expiry = "commit"
[plans.free]
budgets.tokens = { allowance = 40, per = "day", overage = 10 }
[plans.team]
budgets.exports = { allowance = 50, per = "week", concurrency = 2 }
[plans.team.budgets.tokens]
allowance = 70
per = "billing_month"
overage = 30
concurrency = 4
caps = [{ limit = 60, per = "day" }, { limit = 45, per = "hour", by = "member" }]
[plans.big]
budgets.tokens = { allowance = 90, per = "day", caps = [{ limit = 150, per = "lifetime", by = "member" }] }
budgets.exports = { allowance = "unlimited", per = "month", caps = [{ limit = 80, per = "day" }] }
"""
OVERRIDES = [
    {},
    {"tokens": {"allowance": 15}},
    {"tokens": {"allowance": "unlimited", "caps": [], "concurrency": None}},
    {"exports": {"allowance": 20, "concurrency": 1}},
]

ACCOUNTS = ["acme", "acme", "acme", "zenith"]
RESOURCES = ["tokens", "tokens", "tokens", "exports"]
AMOUNTS = [0, 1, 3, 5, 5, 10, 10, 20, 30, 40, 41, 50]
SECONDS = [1, 60, 60, 3600, 86400, 30 * 86400]
KEYS = "klmnop"
RECENT = [0, 0, 0, 1, 1, 2, 3, 5]  # how many reservations back
DEBIT = {
    "resource": RESOURCES,
    "amount": AMOUNTS,
    "member": [None, "a"],
    "key": ["new"] * 6 + ["retry", "reused"],
}

# Each call with the choices for its arguments. One that is listed twice is twice as likely.
DEBITS = [("reserve", {**DEBIT, "hold_seconds": SECONDS})] * 2 + [("charge", DEBIT)]
SETTLEMENTS = [
    ("commit", {"id": RECENT, "amount": [None, *AMOUNTS]}),
    ("refund", {"id": RECENT, "amount": [None, None, 0, 1, 3, 5, 10, 20], "key": [*KEYS, *KEYS.upper()]}),
    ("extend", {"id": RECENT, "hold_seconds": SECONDS, "used": [None, *AMOUNTS]}),
] * 2 + [("release", {"id": RECENT})]
CREDITS = [
    ("grant", {"resource": RESOURCES, "amount": [4, 15, 30], "key": KEYS, "expires_at": [None, *SECONDS]}),
] * 2 + [
    ("revoke", {"id": KEYS}),
    ("adjust", {"resource": RESOURCES, "used": [-60, -7, 5, 60], "key": KEYS, "reason": ["import"]}),
]
PLAN_CHANGES = [
    (
        "set_account",
        {"plan": ["team", "team", "big", "free"], "plan_expires_at": [None, None, None, *SECONDS]},
    ),
] * 2 + [
    ("set_account", {"timezone": ["UTC", "America/New_York", "Asia/Kathmandu"]}),
    ("set_account", {"billing_anchor": [0, -3600, 3600, 86400, -40 * 86400]}),
    ("set_account", {"overrides": OVERRIDES, "suspended": [False] * 7 + [True]}),
]
ANY_CALL = DEBITS * 4 + SETTLEMENTS * 2 + CREDITS + PLAN_CHANGES

# Hypothesis picks the steps and a seed for each. Its own choice of arguments leans to the simplest,
# which rarely builds the long histories in which a ledger goes wrong.
dice = st.randoms(use_true_random=True)


def pick(random, calls):
    op, choices = random.choice(calls)
    return random.choice(ACCOUNTS), op, {name: random.choice(values) for name, values in choices.items()}


class LedgerAgainstModel(RuleBasedStateMachine):
    def __init__(self, run, ledger, admin, clock):
        super().__init__()
        self.run, self.ledger, self.clock = run, ledger, clock
        empty(admin)
        clock.set("2028-01-31T22:30:00Z")  # before a short month, a leap day and a change to summer time
        run(ledger.apply_policy(parse_policy(POLICY)))
        self.accounts = {}
        self.requests = {"acme": [], "zenith": []}

    def model_of(self, account):
        return self.accounts.get(account) or model.Account(tomllib.loads(POLICY), self.clock.now)

    def made_concrete(self, account, op, arguments):
        arguments, earlier = dict(arguments), self.requests[account]
        for name in arguments.keys() & {"expires_at", "plan_expires_at", "billing_anchor"}:
            if arguments[name] is not None:
                arguments[name] = self.clock.now + timedelta(seconds=arguments[name])
        if op in ("reserve", "charge"):
            if arguments["key"] == "retry" and earlier:
                return earlier[-min(len(earlier), 1 + arguments["amount"] % 4)]
            arguments["key"] = f"job-{len(earlier) - (arguments['key'] == 'reused')}"
            earlier.append((account, op, arguments))
        elif isinstance(arguments.get("id"), int):
            known = list(self.model_of(account).reservations)
            arguments["id"] = known[-1 - arguments["id"] % len(known)] if known else f"job-{len(earlier)}"
        return account, op, arguments

    def expected(self, account, op, arguments):
        state = self.model_of(account)
        try:
            answer = getattr(state, op)(**arguments)
        except model.Refused as refusal:
            return {"code": refusal.args[0], "retry_after": (*refusal.args, None)[1]}
        self.accounts[account] = state  # only what passes opens an account
        return answer

    async def actual(self, account, op, arguments):
        try:
            return await getattr(self.ledger, op)(account, **arguments)
        except (QuotaError, DBAPIError) as refusal:
            return refusal

    def compare(self, *calls):
        made, expected = [], []
        for call in calls:
            made.append(self.made_concrete(*call))
            expected.append(self.expected(*made[-1]))

        async def at_once():
            return await asyncio.gather(*(self.actual(*call) for call in made))

        for call, wanted, answer in zip(made, expected, self.run(at_once()), strict=True):
            assert {name: getattr(answer, name, answer) for name in wanted} == wanted, call

    @rule(random=dice)
    def send_one_call(self, random):
        self.compare(pick(random, ANY_CALL))

    @rule(random=dice)
    def send_a_batch_of_debits(self, random):
        self.compare(*(pick(random, DEBITS) for _ in range(4)))

    @rule(random=dice)
    def send_a_mixed_batch(self, random):
        self.compare(*(pick(random, ANY_CALL) for _ in range(12)))

    @rule(random=dice)
    def work_on_after_time_has_passed(self, random):
        self.compare(*(pick(random, calls) for calls in (PLAN_CHANGES, CREDITS, DEBITS, SETTLEMENTS)))
        self.move_the_clock(random)
        self.compare(*(pick(random, SETTLEMENTS) for _ in range(3)))

    @rule(random=dice)
    def move_the_clock(self, random):
        self.clock.advance(seconds=random.choice([*SECONDS, 59, 5400, 6 * 86400]))
        for account in self.accounts.values():
            account.move_to(self.clock.now)
        if random.random() < 0.3:
            self.run(self.ledger.sweep())

    @invariant()
    def balances_agree(self):
        # Not zenith's, so that its calls find overdue holds that no read has cleared.
        for resource, member in (("tokens", None), ("tokens", "a"), ("exports", None)):
            balance = self.run(self.ledger.balance("acme", resource, member=member))
            counters = filter(None, [balance.allowance, *balance.grants, balance.overage, *balance.caps])
            assert self.model_of("acme").balance(resource, member) == {
                "available": balance.available,
                "held_reservations": balance.held_reservations,
                "counters": [
                    (c.used, c.held, c.resets_at if hasattr(c, "per") else c.expires_at) for c in counters
                ],
            }

    def teardown(self):
        assert self.run(self.ledger.audit()).differences == []


@pytest.fixture
def run_machine(database_url, admin, clock):
    def run(examples, phases=tuple(Phase)):
        chosen = settings(
            max_examples=examples,
            stateful_step_count=25,
            phases=phases,
            deadline=None,
            database=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        with asyncio.Runner() as runner:
            ledger = AsyncLedger(database_url, timeout=30)
            try:
                machine = seed(SEED)(lambda: LedgerAgainstModel(runner.run, ledger, admin, clock))
                run_state_machine_as_test(machine, settings=chosen)
            finally:
                runner.run(ledger.close())

    return run


def test_every_answer_matches_the_model(run_machine):
    run_machine(examples=50)


@contextmanager
def broken(admin, function, right, wrong):
    (source,) = admin.execute("SELECT pg_get_functiondef(%s::regproc)", [f"quota.{function}"]).fetchone()
    assert right in source
    admin.execute(source.replace(right, wrong))
    try:
        yield
    finally:
        admin.execute(source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        pytest.param("available", "least(v_payable, v_permitted)", "v_payable", id="caps are ignored"),
        pytest.param("reserve", "v_slots := v_split.slots;", "", id="a batch forgets its own debits"),
        pytest.param("refund", " - v_reservation.refunded;", ";", id="a refund forgets earlier ones"),
        pytest.param(
            "slots", "ORDER BY ends_at, id", "ORDER BY ends_at DESC, id", id="grants in the wrong order"
        ),
        pytest.param("catch_up", "v_hold.used_so_far", "0", id="an expiry forgets what was used"),
        pytest.param("reprice", "v_cost - v_covered - v_fits", "0", id="uncovered usage is lost"),
    ],
)
def test_the_model_notices_broken_sql(run_machine, admin, function, right, wrong):
    with broken(admin, function, right, wrong), pytest.raises(AssertionError):
        run_machine(examples=150, phases=[Phase.generate])
