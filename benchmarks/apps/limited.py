"""One empty route behind two Redis rules, by slowapi and by QuotaMiddleware."""

import os

from fastapi import FastAPI, Request, Response
from slowapi import Limiter

from quota_ledger import AsyncLedger, Gate, Identity, QuotaMiddleware

LIMIT = 1_000_000_000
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


def with_slowapi():
    """By its decorator, which is faster than its middleware, and sending limit headers as ours does."""
    storage = os.environ["REDIS_URL"].replace("unix://", "redis+unix://")
    limiter = Limiter(lambda request: request.headers["x-account"], storage_uri=storage, headers_enabled=True)
    app = FastAPI()
    app.state.limiter = limiter

    @app.get("/lookup")
    @limiter.limit(f"{LIMIT}/minute;{LIMIT}/hour")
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
