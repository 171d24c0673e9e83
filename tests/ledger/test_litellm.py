"""The callback, in the real LiteLLM proxy, in front of a local upstream."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support import llm_answers
from tests.support.litellm_proxy import FILES, install, running_proxy
from tests.support.llm_upstream import running_upstream
from tests.support.servers import wait_until
from tests.test_docs import ROOT, examples

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

MORE_RATES = """
resources.credits.rates.broken = { input = 0.003, output = 0.015 }
resources.credits.rates.claude = { input = 0.003, output = 0.015, web_search = 10 }
"""
MESSAGES = [{"role": "user", "content": "Hello"}]
CHAT = {"model": "large", "messages": MESSAGES, "max_tokens": 4000}  # reserves 61 of 200
CHAT_USAGE = {"input": 400, "cached_input": 600, "output": 200}
STREAM_OR_NOT = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgres_url, admin):
    program, folder = install(tmp_path_factory.mktemp("install")), tmp_path_factory.mktemp("litellm")
    with running_upstream() as upstream, running_upstream() as broken:
        broken.refusal = (500, "The model is down.")
        with running_proxy(program, folder, postgres_url, upstream.url, broken.url) as url:
            yield url, upstream


@pytest.fixture
def upstream(servers):
    _, upstream = servers
    upstream.reset()
    yield upstream
    upstream.may_go_on.set()


@pytest.fixture
def proxy(servers, upstream, use_policy):
    url, _ = servers
    use_policy(FILES["quota.toml"] + MORE_RATES)
    with httpx.Client(base_url=url, headers={"Authorization": "Bearer sk-acme:ada"}, timeout=90) as client:
        yield client


def reservations(ledger):
    return ledger.list_reservations("acme").items


def settled(ledger):
    wait_until(lambda: [each.state != "held" for each in reservations(ledger)] == [True])
    return reservations(ledger)[0]


def test_the_readme_shows_the_callback_that_runs_here():
    assert FILES["budgets.py"] in [block["text"] for block in examples(ROOT / "README.md")]


def test_of_50_calls_at_once_on_a_budget_that_fits_3_only_3_reach_the_model(proxy, upstream, ledger):
    upstream.may_go_on.clear()
    with ThreadPoolExecutor(50) as threads:
        calls = [threads.submit(proxy.post, "/chat/completions", json=CHAT) for _ in range(50)]
        wait_until(lambda: sum(call.done() for call in calls) + len(upstream.requests) == 50, seconds=55)
        upstream.may_go_on.set()
    answers = sorted((call.result() for call in calls), key=lambda answer: answer.status_code)

    assert [answer.status_code for answer in answers] == [200] * 3 + [429] * 47
    assert len(upstream.requests) == 3
    assert answers[-1].json()["error"]["type"] == "budget_exhausted"
    assert int(answers[-1].headers["Retry-After"]) > 0
    assert ledger.balance("acme", "credits").available == 200 - 3 * 5
    assert ledger.audit().ok


@STREAM_OR_NOT
def test_a_chat_is_charged_its_usage_before_the_client_hears_the_end(proxy, upstream, ledger, stream):
    answer = proxy.post("/chat/completions", json=CHAT | {"stream": stream})

    (call,) = reservations(ledger)
    assert "Hel" in answer.text
    assert (call.reserved, call.committed, call.usage, call.member) == (61, 5, CHAT_USAGE, "ada")
    assert "ticket" not in json.dumps(upstream.requests) + answer.text


@STREAM_OR_NOT
def test_anthropics_messages_are_charged(proxy, upstream, ledger, stream):
    usage = llm_answers.ANTHROPIC_USAGE
    upstream.script = (llm_answers.anthropic_events if stream else llm_answers.anthropic_message)(usage)

    proxy.post("/messages", json=CHAT | {"model": "claude", "stream": stream}).raise_for_status()

    cache = {"cached_input": 600, "cache_write": 200, "cache_write_1h": 100}
    assert settled(ledger).usage == {"input": 100, "output": 200, "web_search": 1, **cache}


@STREAM_OR_NOT
def test_a_response_is_charged_and_given_a_ceiling(proxy, upstream, ledger, stream):
    counts = {"input_tokens": 1000, "output_tokens": 200, "total_tokens": 1200}
    whole = llm_answers.response(counts | {"input_tokens_details": {"cached_tokens": 600}})
    upstream.script = [{"type": "response.completed", "response": whole}] if stream else whole

    request = {"model": "large", "input": "Hello", "stream": stream, "metadata": {"mine": "kept"}}
    proxy.post("/responses", json=request).raise_for_status()

    assert settled(ledger).usage == CHAT_USAGE
    (sent,) = upstream.requests
    assert (sent["max_output_tokens"], sent["metadata"]) == (4096, {"mine": "kept"})


def test_an_embedding_is_charged_its_input(proxy, upstream, ledger):
    vectors = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    usage = {"prompt_tokens": 9, "total_tokens": 9}
    upstream.script = {"object": "list", "model": "gpt-4o", "data": vectors, "usage": usage}

    proxy.post("/embeddings", json={"model": "large", "input": "Hello"}).raise_for_status()

    assert (settled(ledger).reserved, settled(ledger).usage) == (1, {"input": 9})


def test_a_client_that_leaves_pays_for_what_was_made(proxy, upstream, ledger):
    upstream.words = ["word " * 1000, "never sent"]
    upstream.may_go_on.clear()
    with proxy.stream("POST", "/chat/completions", json=CHAT | {"stream": True}) as answer:
        assert "word" in next(answer.iter_lines())

    call = settled(ledger)
    assert (call.state, call.committed) == ("committed", 16)
    assert call.usage["output"] == pytest.approx(1000, abs=10)


@STREAM_OR_NOT
def test_a_client_that_leaves_before_any_answer_still_pays(proxy, upstream, ledger, stream):
    upstream.may_begin.clear()
    with pytest.raises(httpx.ReadTimeout):
        proxy.post("/chat/completions", json=CHAT | {"stream": stream}, timeout=1)
    wait_until(lambda: upstream.requests)
    upstream.may_begin.set()

    assert 0 < settled(ledger).committed <= 5


def test_a_stream_that_breaks_is_charged_so_far(proxy, upstream, ledger):
    upstream.words, upstream.breaks_off_after = ["word " * 1000, "never sent"], 1

    proxy.post("/chat/completions", json=CHAT | {"stream": True})

    assert settled(ledger).committed == 16


@STREAM_OR_NOT
def test_a_call_that_fails_is_free(proxy, ledger, stream):
    assert proxy.post("/chat/completions", json=CHAT | {"model": "broken", "stream": stream}).is_server_error
    assert settled(ledger).state == "released"


@STREAM_OR_NOT
def test_a_fallback_is_priced_as_the_model_that_answered(proxy, ledger, stream):
    request = CHAT | {"model": "broken", "fallbacks": ["small"], "stream": stream}
    proxy.post("/chat/completions", json=request).raise_for_status()

    assert (settled(ledger).rate, settled(ledger).committed) == ("small", 2)


def test_what_a_client_says_of_logs_ids_and_metadata_changes_no_charge(proxy, ledger):
    claims = {"quota_ledger_ticket": "mine", "model_group": "small"}
    for field in ("metadata", "litellm_metadata"):
        request = CHAT | {"no-log": True, "user": "zenith", field: claims}
        proxy.post("/chat/completions", json=request, headers={"x-litellm-call-id": "1"}).raise_for_status()

    assert [(each.rate, each.committed) for each in reservations(ledger)] == [("large", 5)] * 2


@pytest.mark.parametrize(
    ("path", "change", "key", "status", "cause"),
    [
        ("/chat/completions", {"n": 4}, "acme:", 429, "budget_exhausted"),
        ("/chat/completions", {"model": "unpriced"}, "acme:", 422, "no rate 'unpriced'"),
        ("/chat/completions", {"max_tokens": -1}, "acme:", 422, "max_tokens: must be"),
        ("/chat/completions", {}, ":", 403, "no account"),
        ("/images/generations", {"prompt": "A cat"}, "acme:", 403, "cannot be metered"),
    ],
)
def test_a_refused_call_names_the_cause_and_reaches_no_model(
    proxy, upstream, path, change, key, status, cause
):
    answer = proxy.post(path, json=CHAT | change, headers={"Authorization": f"Bearer sk-{key}"})

    assert (answer.status_code, upstream.requests) == (status, [])
    assert cause in answer.text
