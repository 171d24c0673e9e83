"""Any text is a policy that PostgreSQL can serve, or is refused with a reason."""

import re
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from quota_ledger import InvalidRequest, PolicyError, QuotaError, parse_policy
from quota_ledger.policy.cautions import cautions
from quota_ledger.policy.changes import policy_changes
from tests.fuzz import damaged, fuzzed

POLICY = """
default_plan = "free"
timezone = "Europe/Lisbon"
tags = ["team"]
retention = { ledger = "40d", refusals = "1d", webhooks = "90d" }
billing = { past_due_grace = "3d", paused = "end" }
gate = { exempt = ["/health"], free_statuses = ["3xx", 404], trusted_proxies = ["10.0.0.0/8"] }
resources.requests = { max_amount = 50, hold_for = "1m", on_expiry = "commit", alerts = [80] }
resources.projects = { stock = true }
resources.credits.low = 5
resources.credits.rates.large = { input = 0.3, output = "0.5", above = { tokens = 9, input = 1, output = 2 } }
addons.seat = { adds = { credits = 20 }, features = ["sso"], stripe_prices = ["seat"] }
packs.promo = { resource = "credits", amount = 50, priority = 10, lasts = "30d" }
operations.chat = { routes = ["POST /c/*"], resource = "credits", also = { requests = 1 }, requires = "sso" }
rate_limits.burst = { by = "account", limit = 30, window = "1s", plans = ["free"] }
[plans.free.budgets]
requests = { allowance = 200, per = "day", overage = 5, concurrency = 2 }
projects = { allowance = 3 }
[plans.free.budgets.credits]
allowance = 100
per = "month"
bonus = { amount = 5, per = "day" }
rollover = { periods = 1, max = 500 }
caps = [{ limit = 90, per = "5h", by = "team" }, { limit = 80, per = "week", by = "rate", value = "large" }]
"""
VALID = parse_policy(POLICY)
TOKENS = re.findall(r'"[^"]*"|[0-9][0-9.]*|\w+|\s+|.', POLICY)
VALUES = [token for token in TOKENS if re.match('"|[0-9]|true', token)]
ODD_VALUES = [
    *("0", "-1", "-0.0", "1.5", "1e3", "1e-13", "1e400", "0e999999", "1e-999999", "nan", "inf", "0x10"),
    *(str(2**bits + step) for bits in (15, 31, 53, 63) for step in (-1, 0)),
    *("9" * 5000, "true", "false", "[]", "{}", "[[]]", "[{}]", "[0]", "{ a = 1 }", "2026-01-01", "07:30:00"),
    *(f'"{text}"' for text in ("", " ", "unlimited", "lifetime", "0s", "366d", "36500d", "NaN", "1_0", "٣")),
    *(f'"{text}"' for text in (r"\u0000", r"a\nb", "é" * 300, "../UTC", "localtime", "/", "*", "::/0", "'")),
]
values = st.sampled_from(ODD_VALUES) | st.sampled_from(VALUES)


@st.composite
def with_other_values(draw):
    """Still TOML, so that it gets as far as our own checks."""
    tokens = list(TOKENS)
    places = st.sampled_from([at for at, token in enumerate(TOKENS) if token in VALUES])
    for at in draw(st.lists(places, min_size=1, max_size=2)):
        tokens[at] = draw(values)
    return "".join(tokens)


@st.composite
def with_another_name(draw):
    """Wherever it stands, as a key or as a value."""
    name = draw(st.sampled_from(["free", "credits", "team", "large", "seat", "sso", "chat", "input"]))
    other = draw(st.sampled_from([each for each in ODD_VALUES + VALUES if each.startswith('"')]))
    return "".join(other if token.strip('"') == name else token for token in TOKENS)


texts = with_other_values() | with_another_name() | damaged(TOKENS, values | st.sampled_from(TOKENS))


def parsed(text):
    try:
        return parse_policy(text)
    except PolicyError as error:
        faults = error.faults
    assert faults
    assert all(fault.isprintable() and len(fault) < 1000 for fault in faults), faults
    return None


@fuzzed(200)
@given(texts)
def test_any_text_is_a_policy_or_a_list_of_faults(text):
    if policy := parsed(text):
        assert all(cautions(policy))
        assert policy_changes(policy, policy) == []
        assert bool(policy_changes(VALID, policy)) == bool(policy_changes(policy, VALID))


def test_a_policy_that_is_accepted_can_be_served(ledger, clock):
    @fuzzed(30)
    @given(texts, st.uuids().map(str))
    def serve(text, account):
        if not (policy := parsed(text)):
            return
        try:
            ledger.apply_policy(policy, force=True)
        except InvalidRequest:
            return
        for name, resource in policy.resources.items():
            for rate in resource.rates or [None]:
                debit = {"rate": rate, "usage": {"input": 20}} if rate else {"amount": 1}
                with suppress(QuotaError):
                    ledger.reserve(account, name, **debit, key=name)
            balance = ledger.balance(account, name)
            assert balance.available is None or balance.available >= 0

    serve()
