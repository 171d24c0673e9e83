"""`Ledger` and `AsyncLedger`: the same calls, run blocking or awaited."""

from quota_ledger.client.asynchronous import AsyncLedger
from quota_ledger.client.blocking import Ledger
from quota_ledger.client.hold import Hold

__all__ = ["AsyncLedger", "Hold", "Ledger"]
