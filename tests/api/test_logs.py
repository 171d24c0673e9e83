import asyncio
import io
import json
import logging

import httpx
import pytest

from quota_ledger_api.http import observing
from quota_ledger_api.logs import Formatter
from tests.support.consoles import POLICY
from tests.support.services import ADMIN_KEY, AS_ADMIN, serving

log = logging.getLogger("quota_ledger.test")


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "quota_ledger")
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(Formatter(as_json=True, secrets=[ADMIN_KEY]))
    logging.getLogger("quota_ledger").addHandler(handler)
    yield lambda: [json.loads(line) for line in handler.stream.getvalue().splitlines()]
    logging.getLogger("quota_ledger").removeHandler(handler)


async def test_a_failure_is_logged_under_the_id_in_its_answer_and_a_success_is_not(api, lines):
    success, failure = await api.get("/v1/accounts"), await api.get("/v1/accounts/nobody")

    (line,) = lines()
    assert line["request_id"] == failure.headers["X-Request-Id"] != success.headers["X-Request-Id"]
    fields = {
        "route": "/v1/accounts/{account}",
        "account": "nobody",
        "status": 404,
        "code": "unknown_account",
    }
    assert fields.items() <= line.items()


@pytest.mark.parametrize(("sent", "kept"), [("from-the-proxy.7", True), ('a "b"', False), ("x" * 129, False)])
async def test_a_callers_request_id_is_kept_if_it_is_plain(api, sent, kept):
    response = await api.get("/healthz", headers={"X-Request-Id": sent})

    assert (response.headers["X-Request-Id"] == sent) == kept


async def test_a_fault_has_an_id_and_shared_work_does_not_borrow_it(api, lines):
    async def shared():
        log.info("shared")

    @api.app.get("/fault")
    async def fault():
        await asyncio.create_task(shared())
        log.info("own")
        raise RuntimeError

    transport = httpx.ASGITransport(api.app, raise_app_exceptions=False)
    response = await httpx.AsyncClient(transport=transport).get("http://ledger.test/fault")

    id = response.headers["X-Request-Id"]
    assert [line.get("request_id") for line in lines()] == [None, id, id]
    assert (lines()[-1]["status"], lines()[-1]["level"]) == (500, "warning")


async def test_a_flood_of_failures_is_counted_rather_than_logged(api, lines, monkeypatch):
    monkeypatch.setattr(observing, "perf_counter", lambda: 1.0)
    for _ in range(25):
        await api.get("/nowhere")
    monkeypatch.setattr(observing, "perf_counter", lambda: 2.0)
    await api.get("/nowhere")

    assert [line.get("failures_not_logged") for line in lines()] == [None] * 10 + [15]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("{}", ADMIN_KEY),
        ("key={}", f"ql_{'a' * 8}_{'b' * 48}"),
        ("Invalid API Key provided: {}", "sk_test_madeUp123"),
        ("'{}'", "whsec_bWFkZS11cA=="),
        ("/verify/{}", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln"),
        ("Authorization: Bearer {}", "somebody-elses-token"),
        ("postgresql://app:{}@db/ledger", "hunter2"),
        ("redis://:{}@cache", "hunter2"),
    ],
)
def test_a_secret_reaches_no_part_of_a_line(lines, text, secret):
    leak = text.format(secret)

    log.error("%s", leak, exc_info=ValueError(leak), extra={"refusal": {"metadata": [leak]}})

    (line,) = lines()
    assert secret not in str(line)
    assert str(line).count("[redacted]") == 3


@pytest.mark.parametrize("as_json", [True, False])
def test_a_users_text_cannot_forge_a_line(as_json):
    record = logging.makeLogRecord({"msg": "one\nWARNING two\x1b[2J"})

    assert Formatter(as_json=as_json).format(record).isprintable()


@pytest.mark.slow
def test_serve_logs_json_and_every_request_if_asked(database_url, use_policy):
    use_policy(POLICY)
    with serving("--access-log", database_url=database_url) as server:
        server.client.get(
            "/v1/accounts", params={"search": ADMIN_KEY}, headers=AS_ADMIN | {"X-Request-Id": "r-1"}
        )
        server.client.get(f"/v1/accounts/{ADMIN_KEY}")
        server.client.get("/healthz")
        output = server.output

    events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert [event["status"] for event in events if event.get("request_id") == "r-1"] == [200]
    assert "[redacted]" in output
    assert ADMIN_KEY not in output


def test_a_secret_is_redacted_without_the_space_around_it():
    formatter = Formatter(as_json=True, secrets=["from-a-file\n", " "])

    line = formatter.format(logging.makeLogRecord({"msg": "it refused from-a-file"}))

    assert json.loads(line)["message"] == "it refused [redacted]"
