"""The gate as ASGI middleware, and ready-made ways to identify its callers."""

from quota_ledger.gate.asgi import QuotaMiddleware
from quota_ledger.gate.charging import RequestQuota
from quota_ledger.gate.decision import LIMIT_HEADERS
from quota_ledger.gate.identify import api_key, chain, internal_secret
from quota_ledger.gate.tokens import jwt_token

__all__ = [
    "LIMIT_HEADERS",
    "QuotaMiddleware",
    "RequestQuota",
    "api_key",
    "chain",
    "internal_secret",
    "jwt_token",
]
