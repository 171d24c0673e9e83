"""JWTs as identity providers issue them: on their own clock, under keys that they publish and change."""

import asyncio
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger import InvalidRequest, QuotaMiddleware, Unavailable
from quota_ledger.gate import signing_keys
from quota_ledger.middleware import chain, jwt_token
from tests.support.gates import PLANS, client_of

KEY = "k" * 64


def carrying(token):
    return Request({"type": "http", "headers": [(b"authorization", b"Bearer " + token.encode())]})


def token_with(key=KEY, **offsets):
    return jwt.encode({"sub": "acme"} | {name: int(time.time()) + by for name, by in offsets.items()}, key)


@pytest.mark.parametrize("offsets", [{"iat": 3}, {"nbf": 3}, {"exp": -3}], ids=str)
async def test_a_little_clock_skew_does_not_make_a_caller_anonymous(make_gate, offsets):
    gate = await make_gate(PLANS)
    await gate.ledger.charge("acme", "requests", 3, key="all of it")
    app = QuotaMiddleware(Response(), gate=gate, identify=jwt_token(KEY, algorithms=["HS256"]))

    answer = await client_of(app).get(
        "/lookup/1", headers={"Authorization": f"Bearer {token_with(**offsets)}"}
    )

    assert answer.status_code == 429


def test_tokens_that_fail_are_counted_and_each_cause_is_logged_once(caplog):
    identify = jwt_token(KEY, algorithms=["HS256"], leeway_seconds=0)
    tokens = [token_with(exp=-3), token_with(exp=-9), token_with(iat=20), token_with("x" * 64)]
    tokens += [jwt.encode({}, KEY), "a.b.c", "an-api-key-for-another-piece"]

    assert [identify(carrying(token)) for token in tokens] == [None] * 7
    expected = {"expired": 2, "not_yet_valid": 1, "signature": 1, "no_account": 1, "malformed": 1}
    assert identify.failures == expected
    assert [cause in line for cause, line in zip(expected, caplog.messages, strict=True)] == [True] * 5
    assert not any(token in caplog.text for token in tokens)


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Publishing)
        self.url = f"http://127.0.0.1:{self.server_port}/.well-known/jwks.json"
        self.keys, self.fetches, self.is_down = {}, 0, False

    def token(self, id, published=True):
        key = self.keys.get(id) or ec.generate_private_key(ec.SECP256R1())
        if published:
            self.keys[id] = key
        return carrying(jwt.encode({"sub": "acme"}, key, "ES256", {"kid": id}))


class Publishing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        keys = [
            jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": id}
            for id, key in self.server.keys.items()
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<h1>Down</h1>" if self.server.is_down else json.dumps({"keys": keys}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def trusting(issuer):
    return chain(jwt_token(issuer.url, algorithms=["ES256"]))


async def test_a_crowd_shares_one_fetch_and_unknown_keys_cause_no_more(issuer):
    identify, request = trusting(issuer), issuer.token("first")

    known = await asyncio.gather(*(identify(request) for _ in range(20)))
    unknown = [await identify(issuer.token(f"other-{number}", published=False)) for number in range(20)]

    assert ({each.account for each in known}, {each.account for each in unknown}) == ({"acme"}, {None})
    assert (identify.failed_tokens, issuer.fetches) == ({"unknown_key": 20}, 2)


async def test_a_new_key_is_fetched_for_its_first_token(issuer):
    identify = trusting(issuer)

    assert [(await identify(issuer.token(id))).account for id in ("first", "second")] == ["acme"] * 2


async def test_known_keys_outlast_an_outage_and_a_withdrawn_one_stops_working(issuer, monkeypatch, caplog):
    monkeypatch.setattr(signing_keys, "MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(signing_keys, "PAUSE_SECONDS", 0.01)
    identify, request = trusting(issuer), issuer.token("first")
    await identify(request)

    async with asyncio.timeout(20):
        issuer.is_down = True
        while "could not be fetched" not in caplog.text:
            assert (await identify(request)).account == "acme"
            await asyncio.sleep(0.01)
        issuer.token("second")
        del issuer.keys["first"]
        issuer.is_down = False
        while (await identify(request)).account:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_with_no_keys_at_all_a_token_is_refused_rather_than_let_in_for_free(issuer):
    issuer.is_down = True

    with pytest.raises(Unavailable, match="keys"):
        await trusting(issuer)(issuer.token("first"))


def test_an_address_is_never_taken_for_a_shared_secret(issuer):
    with pytest.raises(InvalidRequest, match="a JWKS address gives public keys, and HS256"):
        jwt_token(issuer.url, algorithms=["HS256"])
