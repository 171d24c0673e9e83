"""The gate in front of an ASGI application. The rules of what is charged are in `gate.charging`."""

from quota_ledger.gate.asgi.middleware import QuotaMiddleware, forwarded_for
from quota_ledger.gate.http import is_preflight

__all__ = ["QuotaMiddleware", "forwarded_for", "is_preflight"]
