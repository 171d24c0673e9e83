"""What one worker process shares between its routes and its background jobs."""

from quota_ledger import AsyncLedger
from quota_ledger.errors import InvalidRequest
from quota_ledger_api.api_keys import Keyring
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


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledger = connect(settings)
        self.database = self.ledger.database
        self.keyring = Keyring(self.database, revealed(settings.admin_key))
        self.in_flight = 0

    async def close(self) -> None:
        await self.ledger.close()
