"""Pieces of `identify`. Each answers None for a caller that it does not recognise, so that they chain."""

import hmac
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from inspect import isawaitable

from quota_ledger.errors import InvalidRequest
from quota_ledger.gate.http import AnyRequest, route_path
from quota_ledger.gate.identity import NOBODY, Identity, Skip, either_skip
from quota_ledger.gate.tokens import TokenReader, bearer_token
from quota_ledger.policy.routes import Router

MIN_SECRET_CHARACTERS = 32

Found = Identity | Awaitable[Identity | None] | None
Identify = Callable[[AnyRequest], Found]


@dataclass(frozen=True, slots=True)
class Chain:
    pieces: tuple[Identify, ...] = ()
    bypasses: tuple[Callable[[AnyRequest], Skip], ...] = ()

    @property
    def failed_tokens(self) -> Counter[str]:
        """How many JWTs have failed in this process, by cause."""
        return sum((piece.failures for piece in self.pieces if isinstance(piece, TokenReader)), Counter())

    def skips(self, request: AnyRequest) -> Skip:
        """Needs no look-up, so it can be asked before a `before_identity` rule."""
        skip: Skip = False
        for bypass in self.bypasses:
            skip = either_skip(skip, bypass(request))
        return skip

    async def __call__(self, request: AnyRequest) -> Identity:
        found = None
        for piece in self.pieces:
            found = piece(request)
            if found is not None and not isinstance(found, Identity) and isawaitable(found):
                found = await found
            if found is not None:
                break
        return self._caller(request, found)

    def blocking(
        self, request: AnyRequest, wait_for: Callable[[Awaitable[Identity | None]], object]
    ) -> Identity:
        found: object = None
        for piece in self.pieces:
            found = piece(request)
            if isawaitable(found):
                found = wait_for(found)
            if found is not None:
                break
        return self._caller(request, found)

    def _caller(self, request: AnyRequest, found: object) -> Identity:
        identity = NOBODY if found is None else found
        if not isinstance(identity, Identity):
            raise TypeError(f"identify must return an Identity or None, not {type(found).__name__}")
        if self.bypasses and (skip := self.skips(request)):
            return replace(identity, skip_rate_limits=either_skip(identity.skip_rate_limits, skip))
        return identity


def chain(*pieces: Identify) -> Chain:
    """Ask each piece in turn. The first identity wins; if there is none, the caller is anonymous."""
    chains = [piece if isinstance(piece, Chain) else Chain((piece,)) for piece in pieces]
    return Chain(
        tuple(piece for each in chains for piece in each.pieces),
        tuple(bypass for each in chains for bypass in each.bypasses),
    )


def api_key(lookup: Callable[[str], Found], *, header: str = "X-API-Key") -> Identify:
    """Hand the key in `header` to your own `lookup`, which answers None for a key that it does not know."""

    def identify(request: AnyRequest) -> Found:
        key = bearer_token(request) if header.lower() == "authorization" else request.headers.get(header)
        return lookup(key) if key else None

    return identify


def internal_secret(
    secret: str, *, skip: Collection[str], routes: Collection[str], header: str = "X-Internal-Secret"
) -> Chain:
    """Let your own servers skip the rules in `skip` on `routes`. The rest of the chain says who pays.

    Raises:
        InvalidRequest: the secret is short, or a route is malformed.
    """
    if len(secret) < MIN_SECRET_CHARACTERS:
        raise InvalidRequest(f"secret: must be at least {MIN_SECRET_CHARACTERS} characters")
    if isinstance(skip, str) or isinstance(routes, str):
        raise InvalidRequest("skip and routes: must be lists")
    try:
        router = Router({}, exempt=routes)
    except ValueError as error:
        raise InvalidRequest(f"routes: {error}") from None
    expected, names = secret.encode(), frozenset(skip)

    def bypass(request: AnyRequest) -> Skip:
        given = request.headers.get(header, "").encode("latin-1")
        if hmac.compare_digest(given, expected) and router.match(request.method, route_path(request)).exempt:
            return names
        return False

    return Chain(bypasses=(bypass,))
