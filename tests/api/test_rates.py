"""`quota-ledger rates`, against the genai-prices package's own arithmetic."""

import sys
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from typer.testing import CliRunner

from quota_ledger import InvalidRequest, parse_policy
from quota_ledger.llm import usage_of
from quota_ledger.policy.published import published_rate
from quota_ledger_api.cli.main import app
from tests.support.llm_answers import (
    ANTHROPIC_USAGE,
    CHAT_USAGE,
    anthropic_events,
    anthropic_message,
    chat_completion,
)


def rates(*arguments, per_dollar="1_000_000", resource="credits"):
    return CliRunner().invoke(app, ["rates", "--resource", resource, "--per-dollar", per_dollar, *arguments])


def table(*arguments, **options):
    result = rates(*arguments, **options)
    assert result.exit_code == 0, result.output
    (resource,) = parse_policy(result.stdout).resources.values()
    return resource.rates


def test_the_table_is_a_policy_with_the_markup_in_it():
    printed = table("gpt-4o", "gpt-4.1", "--markup", "12.5%", per_dollar="1000", resource="ai.credits")

    assert list(printed) == ["gpt-4o", "gpt-4.1"]
    assert printed["gpt-4o"].listed == {
        "input": Decimal("0.0028125"),
        "cached_input": Decimal("0.00140625"),
        "output": Decimal("0.01125"),
        "web_search": Decimal("11.25"),
    }


@pytest.mark.parametrize(
    ("model", "answer", "dollars"),
    [
        ("gpt-4o", chat_completion(CHAT_USAGE), "0.00375"),
        ("claude-sonnet-4-5", anthropic_message(ANTHROPIC_USAGE), "0.01483"),
        ("claude-sonnet-4-5", anthropic_events(ANTHROPIC_USAGE), "0.01483"),
        ("claude-sonnet-4-5", anthropic_message({"input_tokens": 200_000, "output_tokens": 1_000}), "0.615"),
        (
            "claude-sonnet-4-5",
            anthropic_message({"input_tokens": 200_001, "output_tokens": 1_000}),
            "1.222506",
        ),
    ],
)
def test_an_answer_is_charged_its_published_price(model, answer, dollars, ledger, use_policy):
    plan = 'default_plan = "p"\nplans.p.budgets.credits.allowance = "unlimited"\n'
    use_policy(plan + rates(model, per_dollar="1_000_000_000").stdout)

    charged = ledger.charge("acme", "credits", rate=model, usage=usage_of(answer), key="call")

    assert charged.committed == Decimal(dollars) * 1_000_000_000


def test_a_rate_can_have_another_name_provider_or_variant():
    assert table("large=gpt-4o")["large"] == table("gpt-4o-2024-08-06")["gpt-4o-2024-08-06"]
    assert table("gpt-4o", "--variant", "batch")["gpt-4o:batch"].prices["output"] == 5
    assert table("openai/gpt-4o", "--provider", "openrouter")["openai/gpt-4o"].prices["output"] == 10


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        (["gpt-4o"], "gpt-4o: no unit for storage_searches_kcount ($2.5)"),
        (["gpt-4o-mini", "--per-dollar", "0.00001"], "gpt-4o-mini: input is rounded up to 12 decimal places"),
    ],
)
def test_a_price_that_the_table_cannot_express_is_named(arguments, note):
    result = rates(*arguments)

    assert f"# {note}\n" in result.stdout
    assert f"warning: {note}\n" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gpt-4o", "claude-sonnet-4-5-nonsense"], "only matches it loosely, as claude-sonnet-4-5"),
        (["gpt-nonsense"], "has no such prices from openai"),
        (["nonsense"], "cannot tell its provider; add --provider"),
        (["gpt-4o", "--provider", "nobody"], "has no provider 'nobody'"),
        (["moderation", "--provider", "openai"], "prices its tokens at zero"),
        (["gpt-4o", "--variant", "bach"], "batch, not 'bach'"),
        (["a b=gpt-4o"], "a rate's name is"),
        (["a=gpt-4o", "a=gpt-4.1"], "a: names both"),
        (["gpt-4o", "--per-dollar", "0"], "--per-dollar: must be more than 0"),
        (["gpt-4o", "--per-dollar", "1,000"], "--per-dollar: must be a number"),
        (["gpt-4o", "--markup", "nan"], "--markup: must be a number"),
        (["gpt-4o", "--per-dollar", "9e15", "--markup", "9e15"], "too large"),
        (["gpt-4o", "--resource", "a]"], "--resource: a name is"),
    ],
)
def test_a_doubtful_model_or_a_bad_flag_prints_no_table(arguments, cause):
    result = rates(*arguments)

    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)

    assert "pip install 'quota-ledger[prices]'" in rates("gpt-4o").stderr


@pytest.mark.slow
def test_every_model_costs_what_the_package_says_unless_a_note_says_why_not():
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            try:
                rate, notes = published_rate(model.id, Decimal(1_000_000), provider.id)
            except InvalidRequest:
                continue
            if any("storage_searches" not in note for note in notes) or "input" not in rate.prices:
                continue
            for uncached in (1_000, 600_000):
                usage = {"input": uncached, "cached_input": 70, "cache_write": 20, "cache_write_1h": 3}
                prices = rate.above.prices if rate.above and uncached > rate.above.tokens else rate.prices
                ours = (
                    sum(prices[unit] * count for unit, count in usage.items()) + prices.get("output", 0) * 9
                )
                theirs = genai_prices.Usage(
                    input_tokens=sum(usage.values()),
                    cache_read_tokens=70,
                    cache_write_tokens=23,
                    cache_write_1h_tokens=3,
                    output_tokens=9,
                )
                dollars = genai_prices.calc_price(theirs, model.id, provider_id=provider.id).total_price
                assert ours == dollars * 1_000_000, (provider.id, model.id)
            compared += 1

    assert compared > 2_000
