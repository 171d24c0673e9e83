from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quota_ledger.policy import BudgetOverride, PolicyError, load_policy, parse_policy, policy_changes
from quota_ledger.policy.fields import MAX_DURATION, format_duration, parse_duration

BASE = """
[resources.tokens]
max_amount = 100
[plans.free]
budgets.tokens = { allowance = 10, per = "day" }
[plans.pro]
stripe_prices = ["price_1"]
[operations.lookup]
routes = ["GET /a/*"]
"""
RULE = '[rate_limits.r]\nlimit = 5\nwindow = "1m"\n'
BUDGET = "[plans.x.budgets.tokens]\n"


@pytest.mark.parametrize(
    ("added", "fault"),
    [
        (BUDGET + "alowance = 1", "plans.x.budgets.tokens.alowance: unknown key; did you mean 'allowance'?"),
        (BUDGET + "zzz = 1", "unknown key; the keys here: allowance, per, overage, concurrency, caps"),
        (BUDGET + "allowance = 1", "plans.x.budgets.tokens: needs `per`"),
        (BUDGET + "overage = 1", "needs `per`"),
        (BUDGET + 'per = "dai"', "did you mean 'day'?"),
        (BUDGET + "allowance = -1", "allowance: must be a whole number from 0"),
        (BUDGET + "allowance = 1.5", "allowance: must be a whole number from 0"),
        (BUDGET + "allowance = true", "allowance: must be a whole number from 0"),
        (BUDGET + 'caps = [{limit = 1, per = "day"}, {limit = 2, per = "day"}]', "2 caps per day by account"),
        (
            BUDGET + 'caps = [{limit = 1, per = "day", bye = 1}]',
            "caps[0].bye: unknown key; did you mean 'by'?",
        ),
        ("[plans.x.budgets.token]", "'token' is not defined under [resources]; did you mean 'tokens'?"),
        ('[plans.x]\nstripe_prices = ["price_1"]', "'price_1' is already in plans.pro.stripe_prices"),
        ("[plans.anonymous]", "the name 'anonymous' is taken"),
        ('[plans."a b"]', "a name is 1 to 64 ASCII letters"),
        ('[resources.x]\nhold_for = "31d"', "hold_for: must be at most 30d"),
        ("[resources.x]\nhold_for = 300", 'hold_for: must be a duration such as "90s"'),
        ("[resources.x]\nalerts = [0]", "alerts[0]: must be greater than or equal to 1"),
        ('[packs.x]\nresource = "tokens"', "needs either `resource` and `amount`, or `plan`"),
        ('[packs.x]\nplan = "prro"', "did you mean 'pro'?"),
        ('[retention]\nledger = "34d"', "retention.ledger: must be at least 35d"),
        ('[retention]\nwebhooks = "34d"', "retention.webhooks: must be at least 35d"),
        ('[gate]\ntrusted_proxies = ["10.0.0.1/8"]', "trusted_proxies[0]: 10.0.0.1/8 has host bits set"),
        ('[gate]\nexempt = ["GET /A/*/"]', "is already in operations.lookup.routes"),
        ('[gate]\nexempt = ["get /x"]', "'get' is not an HTTP method; did you mean 'GET'?"),
        ('[gate]\nexempt = ["/x/{id}"]', "with * where it varies"),
        ('[gate]\nexempt = ["api/x"]', 'must look like "/path/*"'),
        ("[operations.x]\nhold = true", "`hold` needs a `resource`"),
        ('[operations.x]\nresource = "tokens"\ncost = 101', "cost: is over resources.tokens.max_amount"),
        ("[rate_limits.r]\nlimit = 5", "rate_limits.r.window: is required"),
        (RULE.replace("1m", "minut"), "did you mean 'minute'?"),
        (RULE.replace("1m", "0s"), 'window: must be a duration from "1s"'),
        (RULE.replace(".r]", ".cap]"), "the name 'cap' is taken"),
        (RULE + 'operations = ["lokup"]', "operations[0]: 'lokup' is not defined under [operations]"),
        (RULE + "plans = []", "must not be empty"),
        (RULE + "burst = 9", '`burst` needs algorithm = "token_bucket"'),
        (RULE + 'by = "account"\nbefore_identity = true', '`before_identity` needs by = "ip" or "global"'),
        (RULE + 'plans = ["free"]\nbefore_identity = true', "the plan is not known yet"),
        (RULE + 'by = "account"\nplans = ["anonymous"]', "an anonymous caller has no account"),
        (RULE + 'by = "global"\nban = {after = 1, within = "1s", lasts = "1s"}', "would lock everyone out"),
        (RULE.replace("5", "10_001") + 'algorithm = "sliding_log"', "at most 10000 requests"),
        ("[plans.free]", "not valid TOML"),
        pytest.param("x = " + "[" * 5000, "not valid TOML", id="deep nesting"),
        pytest.param("#" * 1_000_000, "over the limit", id="a huge file"),
    ],
)
def test_a_fault_is_named_with_its_place(added, fault):
    with pytest.raises(PolicyError) as raised:
        parse_policy(BASE + added)

    assert fault in str(raised.value)


def test_every_fault_is_listed_at_once():
    with pytest.raises(PolicyError) as raised:
        parse_policy('version = 1\ntimezone = "America/Sao_Paolo"\ndefault_plan = "fre"\n' + BASE)

    assert sorted(fault.split(":")[0] for fault in raised.value.faults) == [
        "default_plan",
        "timezone",
        "version",
    ]


@pytest.mark.parametrize("terms", ["", 'allowance = "unlimited"', "allowance = 0"])
def test_a_budget_that_never_resets_needs_no_period(terms):
    assert parse_policy(BASE + BUDGET + terms).plans["x"].budgets["tokens"].per == "month"


def test_a_file_saved_on_windows_reads_like_any_other(tmp_path):
    path = tmp_path / "quota.toml"
    path.write_text(BASE, encoding="utf-8-sig", newline="\r\n")

    assert load_policy(path) == parse_policy(BASE)


@pytest.mark.parametrize(
    ("content", "fault"), [(None, "No such file"), (BASE.encode("utf-16"), "is not UTF-8")]
)
def test_an_unreadable_file_is_a_policy_error(tmp_path, content, fault):
    if content:
        (tmp_path / "quota.toml").write_bytes(content)

    with pytest.raises(PolicyError, match=fault):
        load_policy(tmp_path / "quota.toml")


def test_only_concurrency_can_be_overridden_with_null():
    override = BudgetOverride(allowance=None, concurrency=None, overage=3)

    assert override.model_dump(exclude_unset=True) == {"concurrency": None, "overage": 3}


@pytest.mark.parametrize(
    ("new", "changes"),
    [
        pytest.param("# A comment\n" + BASE + "cost = 1", [], id="the same meaning"),
        (BASE.replace("= 10,", "= 20,"), ["~ plans.free.budgets.tokens.allowance: 10 -> 20"]),
        (BASE.replace("max_amount = 100", ""), ["- resources.tokens.max_amount = 100"]),
        (BASE + "[plans.team]", ["+ plans.team"]),
        (BASE + RULE, ["+ rate_limits.r", "+ rate_limits.r.limit = 5", '+ rate_limits.r.window = "1m"']),
        (
            '[plans.pro]\nstripe_prices = ["price_1"]\n'
            + BASE.replace('[plans.pro]\nstripe_prices = ["price_1"]', ""),
            ["~ order of plans: free, pro -> pro, free"],
        ),
    ],
)
def test_changes_are_one_key_a_line(new, changes):
    assert policy_changes(parse_policy(BASE), parse_policy(new)) == changes


@pytest.mark.parametrize("old", [BASE, BASE + "[plans.budgets]"])
def test_removing_an_empty_table_is_a_change(old):
    assert policy_changes(parse_policy(old + "\n[resources.budgets]"), parse_policy(old)) == [
        "- resources.budgets"
    ]


@settings(derandomize=True, database=None)
@given(st.integers(0, int(MAX_DURATION.total_seconds())))
def test_a_duration_survives_being_written_and_read(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))).total_seconds() == seconds


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text() | st.text("0123456789٣smhdw.-_ \n", max_size=16))
def test_any_text_is_a_plain_duration_or_a_clear_error(text):
    try:
        duration = parse_duration(text)
    except ValueError as error:
        message = str(error)
    else:
        assert text.isascii()
        assert duration.total_seconds() == int(text[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[text[-1]]
        return
    assert message.startswith("must be")


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(
    table=st.sampled_from(
        ["rate_limits.r", "plans.x.budgets.tokens", "resources.x", "gate", "packs.x", "plans.x"]
    ),
    key=st.sampled_from(
        [
            "window",
            "ban",
            "plans",
            "by",
            "caps",
            "per",
            "allowance",
            "budgets",
            "stripe_meter",
            "exempt",
            "plan",
            "alerts",
        ]
    ),
    value=st.sampled_from(
        ["1", '"x"', "[]", "[{a = 1}]", "{report = 1}", "[[1]]", "1979-05-27", "nan", '["/"]']
    ),
)
def test_a_value_of_any_shape_gives_a_policy_or_a_policy_error(table, key, value):
    text = f"{BASE}[{table}]\n{key} = {value}"
    try:
        outcome = parse_policy(text).source
    except PolicyError as error:
        outcome = error.faults[0]

    assert outcome == text or outcome.startswith(table)
