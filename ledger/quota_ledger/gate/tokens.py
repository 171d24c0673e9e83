"""Who a JWT names. One that fails names nobody, so failures are counted and logged."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jwt

from quota_ledger.db.local import PerProcess
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.gate.http import AnyRequest, cookies
from quota_ledger.gate.identity import Identity
from quota_ledger.gate.signing_keys import FETCH_SECONDS, SigningKeys

LEEWAY_SECONDS = 30
LOG_PAUSE_SECONDS = 60

logger = logging.getLogger("quota_ledger.tokens")

_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "expired",
    jwt.ImmatureSignatureError: "not_yet_valid",
    jwt.InvalidSignatureError: "signature",
    jwt.InvalidAlgorithmError: "algorithm",
    jwt.InvalidAudienceError: "audience",
    jwt.InvalidIssuerError: "issuer",
    jwt.MissingRequiredClaimError: "missing_claim",
}


def is_jwks_address(key: str | bytes) -> bool:
    return isinstance(key, str) and key.startswith(("https://", "http://"))


def jwt_token(
    key: str | bytes,
    *,
    algorithms: Sequence[str],
    cookie: str | None = None,
    account_claim: str = "sub",
    member_claim: str | None = None,
    audience: str | None = None,
    issuer: str | None = None,
    leeway_seconds: float = LEEWAY_SECONDS,
    tag_claims: Mapping[str, str] | None = None,
) -> "TokenReader":
    """Verify a JWT from `Authorization: Bearer`, else from `cookie`. One that fails identifies nobody.

    Args:
        key: a shared secret, a PEM public key, or the address of a JWKS.
        leeway_seconds: how far the issuer's clock may be from ours.
        tag_claims: for each tag, the claim that has its value, such as `{"team": "team_id"}`.

    Raises:
        InvalidRequest: the key does not suit the algorithms.
    """
    if isinstance(algorithms, str) or not algorithms or "none" in map(str.lower, algorithms):
        raise InvalidRequest('algorithms: must list the signature algorithms to accept, such as ["RS256"]')
    if not key:
        raise InvalidRequest("key: must not be empty")
    prepared = [_prepared(key, name) for name in algorithms]  # parsed once, not for each token
    return TokenReader(
        key=prepared[-1],
        published=PerProcess(partial(SigningKeys, str(key))) if is_jwks_address(key) else None,
        checks={
            "algorithms": list(algorithms),
            "options": {"verify_aud": audience is not None, "verify_sub": False},
            "audience": audience,
            "issuer": issuer,
            "leeway": leeway_seconds,
        },
        cookie=cookie,
        account_claim=account_claim,
        member_claim=member_claim,
        tag_claims=tag_claims or {},
    )


def _prepared(key: str | bytes, algorithm_name: str) -> Any:
    try:
        algorithm = jwt.get_algorithm_by_name(algorithm_name)
        if not is_jwks_address(key):
            return algorithm.prepare_key(key)
    except NotImplementedError:
        raise InvalidRequest(f"algorithms: {algorithm_name!r} is not a JWT algorithm") from None
    except (jwt.PyJWTError, ValueError):
        raise InvalidRequest(f"key: is not a key for {algorithm_name}") from None
    if isinstance(algorithm, jwt.algorithms.HMACAlgorithm):
        raise InvalidRequest(f"key: a JWKS address gives public keys, and {algorithm_name} needs a secret")
    return None


@dataclass(eq=False, repr=False, kw_only=True)
class TokenReader:
    """A piece of `identify`. Its answer has to be awaited only while a published key is being fetched."""

    key: Any
    published: PerProcess[SigningKeys] | None
    checks: Mapping[str, Any]
    cookie: str | None
    account_claim: str
    member_claim: str | None
    tag_claims: Mapping[str, str]
    failures: Counter[str] = field(default_factory=Counter)
    """How many tokens have failed in this process, by cause."""
    _log_again_at: dict[str, float] = field(default_factory=dict)

    def __call__(self, request: AnyRequest) -> Identity | Awaitable[Identity | None] | None:
        offered = bearer_token(request), self.cookie and cookies(request).get(self.cookie)
        # Whatever has not a JWT's three parts is meant for another piece, as an API key is.
        tokens = [token for token in offered if token and token.count(".") == 2]
        if self.published:
            for token in tokens:
                if fetching := self.published.get().fetch_for(_key_id(token)):
                    return self._first_valid_after(fetching, tokens)
        return self._first_valid(tokens)

    async def _first_valid_after(self, fetching: Future[None], tokens: list[str]) -> Identity | None:
        await asyncio.wait([asyncio.wrap_future(fetching)], timeout=FETCH_SECONDS)
        return self._first_valid(tokens)

    def _first_valid(self, tokens: list[str]) -> Identity | None:
        return next(filter(None, map(self._verified, tokens)), None)

    def _verified(self, token: str) -> Identity | None:
        if (key := self._key_for(token)) is None:
            self._note_failure("unknown_key")
            return None
        try:
            claims = jwt.decode(token, key, **self.checks)
        except jwt.PyJWTError as error:
            self._note_failure(_CAUSES.get(type(error), "malformed"))
            return None
        if not (account := _text(claims, self.account_claim)):
            self._note_failure("no_account")
            return None
        tags = {tag: value for tag, claim in self.tag_claims.items() if (value := _text(claims, claim))}
        return Identity(account, _text(claims, self.member_claim), _text(claims, "sub"), tags=tags)

    def _key_for(self, token: str) -> Any:
        if self.published is None:
            return self.key
        if (keys := self.published.get().by_id) is None:
            # Taking every caller for anonymous would make every request free.
            raise Unavailable("The keys that verify tokens could not be fetched. Retry shortly.")
        return keys.get(_key_id(token))

    def _note_failure(self, cause: str) -> None:
        self.failures[cause] += 1
        if (now := time.monotonic()) >= self._log_again_at.get(cause, 0):
            self._log_again_at[cause] = now + LOG_PAUSE_SECONDS
            logger.warning("A JWT failed, and identifies nobody: %s (%d so far)", cause, self.failures[cause])


def bearer_token(request: AnyRequest) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _key_id(token: str) -> str | None:
    try:
        return jwt.get_unverified_header(token).get("kid")
    except jwt.PyJWTError:
        return None


def _text(claims: Mapping[str, object], name: str | None) -> str | None:
    claim = claims.get(name) if name else None
    return str(claim) if type(claim) in (str, int) and claim != "" else None
