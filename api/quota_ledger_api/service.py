"""What one worker process shares between its routes and its background jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from quota_ledger import AsyncLedger, Gate, Policy
from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.gate.identify import Chain, chain
from quota_ledger.gate.tokens import is_jwks_address, jwt_token
from quota_ledger_api.api_keys import Keyring
from quota_ledger_api.database import clock, internals
from quota_ledger_api.payments import Payments
from quota_ledger_api.settings import Settings, revealed


def connect(settings: Settings) -> AsyncLedger:
    if settings.database_url is None:
        raise InvalidRequest("QUOTA_LEDGER_DATABASE_URL is not set")
    return AsyncLedger(
        settings.database_url.get_secret_value(),
        redis_url=revealed(settings.redis_url),
        pool_size=settings.pool_size,
        timeout=settings.timeout_seconds,
        prepared_statements=settings.prepared_statements,
    )


def jwt_identifier(settings: Settings) -> Chain:
    """Who an end user's JWT names, for forward-auth. With no key, nobody."""
    if settings.jwt_key is None:
        return chain()
    key = settings.jwt_key.get_secret_value()
    algorithms = settings.jwt_algorithms or ("RS256 ES256 EdDSA" if is_jwks_address(key) else "HS256")
    try:
        return chain(
            jwt_token(
                key,
                algorithms=algorithms.replace(",", " ").split(),
                member_claim="member",
                tag_claims=settings.jwt_tag_claims,
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
                leeway_seconds=settings.jwt_leeway_seconds,
            )
        )
    except InvalidRequest as error:
        raise InvalidRequest(f"QUOTA_LEDGER_JWT_KEY and QUOTA_LEDGER_JWT_ALGORITHMS: {error}") from None


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledger = connect(settings)
        self.database = internals(self.ledger).database
        self.keyring = Keyring(self.database, revealed(settings.admin_key))
        test_clock = internals(self.ledger).frozen_time if settings.test_clock else None
        self.gate = Gate(self.ledger, instances=settings.instances, clock=test_clock)
        self.identify_by_jwt = jwt_identifier(settings)
        self.payments = Payments(settings, self.ledger)
        self.in_flight = 0

    async def policy(self) -> Policy:
        """The policy in force, at most a second old unless PostgreSQL is down."""
        return await internals(self.ledger).policy()

    async def now(self) -> datetime:
        """The ledger's time, which the test clock may hold still."""
        return await self.database.run(clock.now())

    @contextmanager
    def place_for_a_request(self) -> Iterator[None]:
        """Sheds load: past the bound, a request is refused before it starts anything."""
        if self.in_flight >= self.settings.max_in_flight:
            raise Unavailable("Too many requests are under way. Nothing was done: retry later.")
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    async def close(self) -> None:
        await self.gate.close()
        await self.payments.close()
        await self.ledger.close()
