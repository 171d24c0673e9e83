"""The gateway on a real socket, between the official client and a local upstream."""

import socket
import threading
from contextlib import contextmanager

import openai
import pytest
import uvicorn

from examples.llm_gateway.app import create_app
from tests.support.llm_upstream import running_upstream
from tests.support.servers import wait_until
from tests.support.services import in_process
from tests.support.webhooks import SECRETS, checkout, deliver, stripe_event

pytestmark = pytest.mark.slow

HELLO = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
COST = 45  # 400 uncached at 0.03, 600 cached at 0.015 and 200 out at 0.12
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def upstream(monkeypatch):
    with running_upstream() as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        monkeypatch.setenv("OPENAI_API_KEY", "the-gateways-own")
        yield upstream


@contextmanager
def gateway():
    server = uvicorn.Server(uvicorn.Config(create_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_until(lambda: server.started, seconds=60)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            with openai.OpenAI(base_url=url, api_key="demo-a") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def client(upstream, database_url, clock, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", database_url)
    with gateway() as client:
        yield client
        upstream.may_go_on.set()


def used_and_held(ledger, resource="credits"):
    allowance = ledger.balance("acme", resource).allowance
    return allowance.used, allowance.held


def text_of(client, stream, **fields):
    answer = client.chat.completions.create(**HELLO | fields, stream=stream)
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
    return answer.choices[0].message.content


@whole_and_streamed
def test_an_answer_is_relayed_and_costs_its_real_usage(stream, client, upstream, ledger):
    assert text_of(client, stream, temperature=0.5) == "Hello\u2028!"

    assert (used_and_held(ledger), used_and_held(ledger, "requests")) == ((COST, 0), (1, 0))
    (sent,) = upstream.requests
    assert (sent["authorization"], sent["temperature"]) == ("Bearer the-gateways-own", 0.5)
    assert sent["max_completion_tokens"] == 4096
    (charged,) = ledger.list_reservations("acme").items
    assert (charged.rate, charged.member) == ("gpt-4o", "a")
    assert charged.tags == {"team": "search", "key": "laptop-a"}


def test_a_client_that_asks_for_the_usage_chunk_gets_it(client):
    *_, last = client.chat.completions.create(**HELLO, stream=True, stream_options={"include_usage": True})

    assert last.usage.total_tokens == 1200


def test_a_client_cannot_switch_the_usage_off(client, ledger):
    text_of(client, True, stream_options={"include_usage": False})

    assert used_and_held(ledger) == (COST, 0)


def test_a_stream_holds_its_ceiling_and_a_client_that_hangs_up_pays_the_real_usage(client, upstream, ledger):
    upstream.may_go_on.clear()
    with client.chat.completions.create(**HELLO, stream=True, max_tokens=500, n=2) as stream:
        assert next(stream).choices[0].delta.content == "Hel"
        assert used_and_held(ledger) == (0, 122)  # 44 bytes at 0.03, and twice 500 at 0.12

    client.models.list()  # by now the gateway has seen the client leave
    upstream.may_go_on.set()

    wait_until(lambda: used_and_held(ledger) == (COST, 0))


def test_a_call_whose_client_gave_up_is_paid_before_the_gateway_stops(
    upstream, database_url, ledger, monkeypatch
):
    monkeypatch.setenv("DATABASE_URL", database_url)
    upstream.may_go_on.clear()
    with gateway() as client:
        next(stream := client.chat.completions.create(**HELLO, stream=True))
        stream.close()
        threading.Timer(1, upstream.may_go_on.set).start()

    assert used_and_held(ledger) == (COST, 0)


def test_an_image_is_not_reserved_by_its_bytes(client):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 4_000_000}}

    assert text_of(client, False, messages=[{"role": "user", "content": [image]}])


@whole_and_streamed
@pytest.mark.parametrize(
    ("key", "fields", "status", "code"),
    [
        ("demo-a", {"max_completion_tokens": 400_000}, 429, "insufficient_quota"),
        ("demo-a", {"model": "gpt-9"}, 404, "model_not_found"),
        ("demo-a", {"service_tier": "priority"}, 404, "model_not_found"),
        ("demo-a", {"max_tokens": -1}, 400, "invalid_request_error"),
        ("nobody", {}, 401, "unauthorized"),
    ],
)
def test_a_refusal_is_a_status_and_never_reaches_the_model(
    key, fields, status, code, stream, client, upstream, ledger
):
    ledger.set_account("acme", plan="team")

    with pytest.raises(openai.APIStatusError) as refused:
        client.with_options(api_key=key).chat.completions.create(**HELLO | fields, stream=stream)

    assert (refused.value.status_code, refused.value.code) == (status, code)
    assert refused.value.request.headers["X-Stainless-Retry-Count"] == "0"
    assert (upstream.requests, used_and_held(ledger)) == ([], (0, 0))


@whole_and_streamed
@pytest.mark.parametrize(("status", "relayed"), [(400, 400), (401, 502), (500, 502)])
def test_what_the_upstream_refuses_is_free(status, relayed, stream, client, upstream, ledger):
    upstream.refusal = (status, "In the provider's words.")

    with pytest.raises(openai.APIStatusError) as refused:
        text_of(client.with_options(max_retries=0), stream)

    assert refused.value.status_code == relayed
    assert ("provider's words" in refused.value.message) == (status == 400)
    assert (used_and_held(ledger), used_and_held(ledger, "requests")) == ((0, 0), (0, 0))


def test_a_stream_that_breaks_off_is_an_error_and_costs_what_was_seen(client, upstream, ledger):
    upstream.words, upstream.breaks_off_after = ["word "] * 300, 100

    with pytest.raises(openai.APIError, match="provider failed"):
        text_of(client, True)

    assert ledger.list_reservations("acme").items[0].usage == {"input": 11, "output": 100}
    assert used_and_held(ledger) == (13, 0)


def test_the_models_are_the_policys_rates(client):
    assert [model.id for model in client.models.list()] == ["gpt-4o", "gpt-4o-mini"]


async def test_members_and_the_organisation_run_out_and_a_top_up_lets_the_next_request_pass(
    client, upstream, database_url
):
    upstream.usage = {"prompt_tokens": 0, "completion_tokens": 83_333, "total_tokens": 83_333}  # 10,000

    def refused_after(member):
        for passed in range(10):
            try:
                text_of(client.with_options(api_key=f"demo-{member}"), False)
            except openai.RateLimitError as refusal:
                return passed, refusal.body["blocked_by"]
        return None

    assert refused_after("a") == (4, "member_cap")
    assert refused_after("c") == (4, "member_cap")
    assert refused_after("b") == (2, "allowance")

    async with in_process(database_url, **SECRETS) as service:
        await deliver(service, stripe_event("checkout.session.completed", checkout("top-up")))

    assert refused_after("b") == (2, "team_cap")
