"""The public keys that a token's issuer publishes at a JWKS address."""

import logging
import threading
import time
from concurrent.futures import Future

import jwt

MAX_AGE_SECONDS = 300
PAUSE_SECONDS = 10  # between fetches for one reason, so that tokens cannot make us flood the issuer
FETCH_SECONDS = 5

logger = logging.getLogger("quota_ledger.tokens")

_HEADERS = {"User-Agent": "quota-ledger"}  # some CDNs turn away urllib's own


class SigningKeys:
    """Fetched on a thread, so that no request waits unless its key is not known yet."""

    def __init__(self, url: str) -> None:
        self.by_id: dict[str | None, jwt.PyJWK] | None = None
        """The last that could be fetched."""
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=FETCH_SECONDS, headers=_HEADERS)
        self._fetching: Future[None] | None = None
        self._lock = threading.Lock()
        self._stale_at = self._may_search_at = 0.0

    def fetch_for(self, key_id: str | None) -> Future[None] | None:
        """Starts a fetch if one is due. Gives it if it is worth waiting for, since the key is not known."""
        is_known = self.by_id is not None and key_id in self.by_id
        with self._lock:
            now = time.monotonic()
            if self._fetching is None:
                if now >= self._stale_at:
                    self._start()
                elif not is_known and now >= self._may_search_at:
                    self._may_search_at = now + PAUSE_SECONDS
                    self._start()
            return None if is_known else self._fetching

    def _start(self) -> None:
        self._fetching = fetching = Future[None]()
        fetching.set_running_or_notify_cancel()  # so that a waiter who leaves cannot cancel it
        threading.Thread(target=self._fetch, args=[fetching], name="quota-ledger-jwks", daemon=True).start()

    def _fetch(self, fetching: Future[None]) -> None:
        try:
            keys = self._client.get_jwk_set().keys
            self.by_id = {key.key_id: key for key in keys if key.public_key_use in ("sig", None)}
            self._stale_at = time.monotonic() + MAX_AGE_SECONDS
        except Exception as error:
            logger.error("The keys at the JWKS address could not be fetched: %s", error)
            self._stale_at = time.monotonic() + PAUSE_SECONDS
        self._fetching = None
        fetching.set_result(None)
