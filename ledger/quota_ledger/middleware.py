"""The gate as ASGI middleware or a FastAPI dependency, and ready-made ways to identify its callers."""

from quota_ledger.gate.asgi.dependency import RouteLimit
from quota_ledger.gate.asgi.middleware import QuotaMiddleware
from quota_ledger.gate.charging import RequestQuota
from quota_ledger.gate.decision import LIMIT_HEADERS
from quota_ledger.gate.identify import api_key, chain, internal_secret
from quota_ledger.gate.tokens import jwt_token

__all__ = [
    "LIMIT_HEADERS",
    "QuotaMiddleware",
    "RequestQuota",
    "RouteLimit",
    "api_key",
    "chain",
    "internal_secret",
    "jwt_token",
]
