"""The gate as ASGI middleware, and ready-made ways to identify its callers."""

from quota_ledger.middleware.asgi import LIMIT_HEADERS, QuotaMiddleware, RequestQuota
from quota_ledger.middleware.identify import api_key, chain, internal_secret, jwt_token

__all__ = [
    "LIMIT_HEADERS",
    "QuotaMiddleware",
    "RequestQuota",
    "api_key",
    "chain",
    "internal_secret",
    "jwt_token",
]
