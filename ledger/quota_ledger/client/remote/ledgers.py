"""The ledgers that talk to the REST service, and so need no database driver or password."""

import math
import re
from typing import Never

import httpx

from quota_ledger.client.asynchronous.methods import AsyncMethods
from quota_ledger.client.blocking.methods import Methods
from quota_ledger.client.remote.retrying import Retrying
from quota_ledger.client.remote.wire import Wire
from quota_ledger.commands import BoundCommand, Result
from quota_ledger.db.local import PerLoop
from quota_ledger.errors import InvalidRequest

ATTEMPTS_PER_TIMEOUT = 3  # so that an answer that never comes leaves time to ask again


def _is_an_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        return False
    is_plain = re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url)
    return bool(is_plain and parsed.raw_host and (parsed.port or 0) <= 65535)


class AsyncRemoteLedger(AsyncMethods[Never]):
    """Budgets behind `quota-ledger serve`. Make one, and use it from any thread, event loop or forked worker.

    Args:
        timeout: Seconds for which a call is retried before it raises `Unavailable`.
        give_up: Take back a reserve or charge that fails after an attempt with no answer, which spends
            its key. False if you will send it again with the same key.
    """

    def __init__(self, url: str, *, api_key: str, timeout: float = 15.0, give_up: bool = True) -> None:
        super().__init__()
        # Neither is quoted, since either may hold a secret.
        if not isinstance(url, str) or not _is_an_address(url):
            raise InvalidRequest("url: must be like https://quota.example.com, with no password or query")
        if not isinstance(api_key, str) or not re.fullmatch(r"[ -~]+", api_key.strip()):
            raise InvalidRequest("api_key: must be a key from `quota-ledger api-keys create`")
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidRequest("timeout: must be a number of seconds above 0")
        headers = {"Authorization": f"Bearer {api_key.strip()}", "Content-Type": "application/json"}
        certificates = httpx.create_ssl_context()  # too slow to load for each event loop
        attempt = timeout / ATTEMPTS_PER_TIMEOUT
        # These come first, since a request that they end was surely not sent.
        limits = httpx.Timeout(None, pool=attempt / 3, connect=attempt / 2)

        def connect() -> Retrying:
            http = httpx.AsyncClient(base_url=url, headers=headers, timeout=limits, verify=certificates)
            return Retrying(Wire(http, attempt), timeout, give_up)

        self._calls = PerLoop(connect, Retrying.close)

    async def execute(self, command: BoundCommand[Result], *, connection: None = None) -> Result:
        """Run one of `quota_ledger.commands`, as the other methods do."""
        if connection is not None:
            raise InvalidRequest("connection: a remote ledger cannot join a transaction")
        result: Result = await self._calls.get().execute(command)
        return result

    async def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        await super().close()
        await self._calls.close()


class RemoteLedger(Methods[Never]):
    """`AsyncRemoteLedger` for blocking code, with the same arguments. Its threads share one event loop."""

    def __init__(self, url: str, *, api_key: str, timeout: float = 15.0, give_up: bool = True) -> None:
        super().__init__()
        self._awaited = AsyncRemoteLedger(url, api_key=api_key, timeout=timeout, give_up=give_up)

    def execute(self, command: BoundCommand[Result], *, connection: None = None) -> Result:
        """Run one of `quota_ledger.commands`, as the other methods do."""
        return self._background.run(self._awaited.execute(command, connection=connection))

    def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        self._background.run(self._awaited.close())
        super().close()
