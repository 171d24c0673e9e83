"""One empty route behind two Redis rules, by slowapi and by QuotaMiddleware."""

import os

from fastapi import FastAPI, Request, Response
from slowapi import Limiter

from quota_ledger import AsyncLedger, Gate, Identity, QuotaMiddleware

LIMIT = 1_000_000_000
SLOWAPI_LIMITS = f"{LIMIT}/minute;{LIMIT}/hour"
RULES = f"""
[rate_limits.minute]
by = "account"
limit = {LIMIT}
window = "60s"
[rate_limits.hour]
by = "account"
limit = {LIMIT}
window = "1h"
[operations.lookup]
routes = ["GET /lookup"]
"""
RULES_AND_BUDGET = RULES + 'resource = "tokens"\n'


def with_slowapi_decorator():
    """Its fastest form. It sends limit headers, as ours does."""
    storage = os.environ["REDIS_URL"].replace("unix://", "redis+unix://")
    app = FastAPI()
    app.state.limiter = Limiter(
        lambda request: request.headers["x-account"], storage_uri=storage, headers_enabled=True
    )

    @app.get("/lookup")
    @app.state.limiter.limit(SLOWAPI_LIMITS)
    async def lookup(request: Request, response: Response):
        return {"ok": True}

    return app


def with_our_middleware():
    """The ledger's policy decides whether there is a budget too."""
    gate = Gate(AsyncLedger(os.environ["DATABASE_URL"], redis_url=os.environ["REDIS_URL"]))
    app = FastAPI()
    app.add_middleware(
        QuotaMiddleware,
        gate=gate,
        identify=lambda request: Identity(account=request.headers.get("x-account")),
    )

    @app.get("/lookup")
    async def lookup(request: Request):
        return {"ok": True}

    return app
