"""Tells the gates' plan cache that an account's plan has changed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quota_ledger.db import plan_cache

log = logging.getLogger("quota_ledger.plan_cache")


class StalePlans:
    def __init__(self, redis_url: str, *, asynchronous: bool) -> None:
        plan_cache.is_cluster(redis_url)  # refuses a bad URL now, rather than at the first upgrade
        self.client: Any = None
        self._redis_url = redis_url
        self._asynchronous = asynchronous

    def forget(self, account: str) -> Any:
        """To be awaited if asynchronous."""
        if self.client is None:
            self.client = plan_cache.connect(self._redis_url, asynchronous=self._asynchronous)
        return plan_cache.forget(self.client, account)


@contextmanager
def tolerating_an_outage(account: str) -> Iterator[None]:
    """The change stands without Redis. Only the rate-limit tier can lag, until the cached plan expires."""
    try:
        yield
    except plan_cache.FAILURES as error:
        log.warning("could not drop the cached plan of %r: %s", account, type(error).__name__)
