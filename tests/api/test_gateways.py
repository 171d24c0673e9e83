"""The snippets of docs/gateways.md, run by the real programs in front of a real service."""

import grp
import os
import pwd
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import jwt
import psycopg
import pytest

from tests.support.gates import PLANS, emptied, rule
from tests.support.ledgers import blank_database, prepare
from tests.support.servers import free_port, program, wait_until
from tests.support.services import ADMIN_KEY, serving

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "gateways.md").read_text()
JWT_KEY = "the-key-of-the-end-users-tokens-0123456789"
LOAD_BALANCER = "127.0.0.2"
POLICY = PLANS + f'[gate]\ntrusted_proxies = ["127.0.0.1", "{LOAD_BALANCER}"]\nexempt = ["/health"]\n'
POLICY += rule("burst", 2, "1h", 'plans = ["anonymous"]')


class Application(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("X-Saw-Key", str("X-Quota-Key" in self.headers))
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def behind(postgres_url, redis_url):
    with (
        blank_database(postgres_url) as url,
        serving(database_url=prepare(url, POLICY), redis_url=emptied(redis_url), jwt_key=JWT_KEY) as service,
        ThreadingHTTPServer(("127.0.0.1", 0), Application) as application,
    ):
        threading.Thread(target=application.serve_forever).start()
        try:
            yield service, application.server_port
        finally:
            application.shutdown()


def nginx(snippet, folder, port):
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    server = snippet("nginx").replace("listen 8080", f"listen 127.0.0.1:{port}")
    # conda-forge's build defaults to the group `nobody`, which Debian does not have.
    user = f"{pwd.getpwuid(os.geteuid()).pw_name} {grp.getgrgid(os.getegid()).gr_name}"
    (folder / "nginx.conf").write_text(
        f"user {user}; daemon off; master_process off; pid {folder}/pid; events {{}}"
        f" http {{ access_log off; {temporary} {server} }}"
    )
    return [program("nginx"), "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]


def caddy(snippet, folder, port):
    site = snippet("caddyfile").replace(":8080", f":{port}")
    (folder / "Caddyfile").write_text("{\n\tadmin off\n\tdefault_bind 127.0.0.1\n}\n" + site)
    return [program("caddy"), "run", "--config", folder / "Caddyfile"]


def traefik(snippet, folder, port):
    (folder / "dynamic.yaml").write_text(snippet("yaml"))
    return [
        program("traefik"),
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--entryPoints.web.address=127.0.0.1:{port}",
        f"--entryPoints.web.forwardedHeaders.trustedIPs={LOAD_BALANCER}",
        f"--providers.file.filename={folder / 'dynamic.yaml'}",
    ]


@contextmanager
def running(gateway, service, application_port, folder):
    def snippet(language):
        text = re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]
        text = text.replace("127.0.0.1:3000", f"127.0.0.1:{application_port}")
        text = text.replace("127.0.0.1:8400", service.url.removeprefix("http://"))
        return text.replace("YOUR_SPEND_KEY", ADMIN_KEY).replace("10.0.0.0/8", LOAD_BALANCER)

    port = free_port()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(folder))
    with (
        subprocess.Popen(gateway(snippet, folder, port), env=environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}") as client,
    ):

        def is_up():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        try:
            wait_until(is_up)
            yield client
        finally:
            process.kill()


@pytest.mark.parametrize("gateway", [nginx, caddy, traefik])
def test_a_client_behind_the_gateway_sees_429_with_retry_after(gateway, behind, tmp_path):
    service, account = behind[0], gateway.__name__
    service.client.delete("/v1/rate-limits/burst/127.0.0.1").raise_for_status()
    forged = {"X-Quota-Account": "victim", "X-Quota-Request-Id": "same", "X-Forwarded-Uri": "/health"}
    signed_in = forged | {"Authorization": "Bearer " + jwt.encode({"sub": account}, JWT_KEY)}
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}

    with running(gateway, *behind, tmp_path) as client:
        anonymous = [
            client.get("/lookup/1.html?gateway=nginx", headers=forged | more) for more in ({}, upgrade, {})
        ]
        paying = [client.post("/lookup//%31", headers=signed_in, content=b"body") for _ in range(4)]

    assert [answer.status_code for answer in anonymous + paying] == [200, 200, 429, 200, 200, 200, 429]
    assert paying[0].headers["X-Saw-Key"] == "False"
    for refused, code, longest in (
        (anonymous[-1], "rate_limited", 3600),
        (paying[-1], "budget_exhausted", 86400),
    ):
        assert (refused.headers["Content-Type"], refused.json()["code"]) == ("application/problem+json", code)
        assert 0 < int(refused.headers["Retry-After"]) <= longest
        assert refused.headers["X-RateLimit-Remaining"] == "0"
    assert service.client.get("/v1/accounts/victim/balances/requests").json()["available"] == 3


@pytest.mark.parametrize("gateway", [nginx, caddy, traefik])
def test_clients_behind_a_load_balancer_have_their_own_limits_and_cannot_rename_a_request(
    gateway, behind, tmp_path
):
    addresses = ["198.51.100.1"] * 3 + ["198.51.100.2"]
    for address in {*addresses, LOAD_BALANCER, "127.0.0.1"}:
        behind[0].client.delete(f"/v1/rate-limits/burst/{address}").raise_for_status()
    made_up = {"X-Forwarded-Uri": "/health", "X-Forwarded-Method": "OPTIONS", "Origin": "http://a.test"}
    made_up["Access-Control-Request-Method"] = "GET"

    with (
        running(gateway, *behind, tmp_path) as client,
        httpx.Client(
            base_url=client.base_url, transport=httpx.HTTPTransport(local_address=LOAD_BALANCER)
        ) as balancer,
    ):
        answers = [balancer.get("/lookup/1", headers=made_up | {"X-Forwarded-For": ip}) for ip in addresses]

    assert [answer.status_code for answer in answers] == [200, 200, 429, 200]
    assert answers[2].headers["RateLimit"].startswith('"burst";r=0')


def test_nginx_answers_503_when_the_service_is_overloaded_or_gone(behind, postgres_url, tmp_path):
    signed_in = {"Authorization": "Bearer " + jwt.encode({"sub": "acme"}, JWT_KEY)}
    with (
        blank_database(postgres_url) as url,
        serving(database_url=prepare(url, POLICY), jwt_key=JWT_KEY, max_in_flight=1) as service,
        running(nginx, service, behind[1], tmp_path) as client,
        ThreadPoolExecutor() as threads,
    ):
        with psycopg.connect(url) as stalling:
            stalling.execute("LOCK quota.entries IN EXCLUSIVE MODE")
            both = [threads.submit(client.get, "/lookup/1", headers=signed_in) for _ in range(2)]
            shed = next(as_completed(both)).result()
        assert sorted(each.result().status_code for each in both) == [200, 503]
        service.process.terminate()
        service.process.wait()
        gone = client.get("/lookup/1")

    assert [(each.status_code, each.json()["code"]) for each in (shed, gone)] == [(503, "unavailable")] * 2
