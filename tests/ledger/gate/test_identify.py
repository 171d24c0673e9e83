import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.requests import Request

from quota_ledger import Identity, InvalidRequest
from quota_ledger.middleware import api_key, chain, internal_secret, jwt_token

KEY = "k" * 64
SECRET = "s" * 32
NOBODY, ACME = Identity(), Identity("acme", subject="acme")


def request(path="/page", **headers):
    lines = [(name.replace("_", "-").encode(), value.encode("latin-1")) for name, value in headers.items()]
    return Request({"type": "http", "method": "GET", "path": path, "headers": lines})


def bearer(claims, key=KEY, algorithm="HS256"):
    return {"authorization": "bearer " + jwt.encode(claims, key, algorithm)}


async def lookup(key):
    return Identity("by-key") if key == "good" else None


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, NOBODY),
        ({"x_api_key": "good", **bearer({"sub": "acme"})}, Identity("by-key")),
        ({"x_api_key": "bad", **bearer({"sub": "acme"})}, ACME),
        ({"cookie": "session=" + jwt.encode({"sub": "acme"}, KEY), "authorization": "Bearer \xff.a.b"}, ACME),
        (bearer({"sub": 42}), Identity("42", subject="42")),
        pytest.param(bearer({"sub": "acme"}, key="x" * 64), NOBODY, id="forged"),
        pytest.param(bearer({"sub": "acme"}, key=None, algorithm="none"), NOBODY, id="unsigned"),
        pytest.param(
            bearer({"sub": "acme"}, algorithm="HS512"), NOBODY, id="an algorithm that is not pinned"
        ),
        pytest.param(bearer({"sub": "acme", "exp": 1}), NOBODY, id="expired"),
        pytest.param(bearer({"sub": ["acme"]}), NOBODY, id="no usable subject"),
    ],
)
async def test_the_first_piece_that_knows_the_caller_wins(headers, expected):
    identify = chain(api_key(lookup), jwt_token(KEY, algorithms=["HS256"], cookie="session"))

    assert await identify(request(**headers)) == expected


async def test_an_api_key_may_be_a_bearer_token():
    identify = chain(api_key(lookup, header="Authorization"))

    assert await identify(request(authorization="Bearer good")) == Identity("by-key")


@pytest.mark.parametrize(
    ("more", "expected"),
    [({}, Identity("acme", "ann", "ann")), ({"aud": "other"}, None), ({"iss": "other"}, None)],
)
def test_a_public_key_with_its_audience_issuer_and_claims(more, expected):
    private = ec.generate_private_key(ec.SECP256R1())
    pem = private.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    identify = jwt_token(
        pem, algorithms=["ES256"], account_claim="org", member_claim="sub", audience="a", issuer="i"
    )
    claims = {"org": "acme", "sub": "ann", "aud": "a", "iss": "i"} | more

    assert identify(request(**bearer(claims, private, "ES256"))) == expected


@pytest.mark.parametrize(
    ("path", "given", "skipped"),
    [
        ("/page", SECRET, {"burst"}),
        ("/other", SECRET, False),
        ("/page", "\xe9" * 32, False),
        ("/page", "", False),
    ],
)
async def test_the_internal_secret_skips_only_its_rules_on_its_routes(path, given, skipped):
    identify = chain(internal_secret(SECRET, skip=["burst"], routes=["/page"]), api_key(lookup))

    identity = await identify(request(path, x_internal_secret=given, x_api_key="good"))

    assert (identity.account, identity.skip_rate_limits) == ("by-key", skipped)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jwt_token("", algorithms=["HS256"]), "must not be empty"),
        (lambda: jwt_token(KEY, algorithms=["none"]), "must list the signature algorithms"),
        (lambda: jwt_token(KEY, algorithms="HS256"), "must list the signature algorithms"),
        (lambda: jwt_token(KEY, algorithms=["HS257"]), "not a JWT algorithm"),
        (lambda: jwt_token(KEY, algorithms=["HS256", "RS256"]), "not a key for RS256"),
        (lambda: internal_secret("", skip=["a"], routes=["/"]), "at least 32 characters"),
        (lambda: internal_secret(SECRET, skip=["a"], routes=["page"]), "routes: "),
    ],
)
def test_an_unsafe_setup_is_refused(make, cause):
    with pytest.raises(InvalidRequest, match=cause):
        make()
