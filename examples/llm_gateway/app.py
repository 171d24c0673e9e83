"""Streams a model's answer, and charges its tokens to an organisation and one of its members."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from quota_ledger import AsyncLedger, Gate, Identity, QuotaMiddleware, Unauthorized
from quota_ledger.middleware import RequestQuota

API_KEYS = {f"demo-{member}": Identity(account="acme", member=member) for member in ("a", "b", "c")}


class Completion(BaseModel):
    prompt: str = Field(max_length=1_000)
    max_tokens: int = Field(100, ge=1, le=500)


async def model(completion: Completion):
    """Stands in for your provider. A word is a token."""
    for _ in range(completion.max_tokens):
        await asyncio.sleep(0)
        yield "word "


def identify(request: Request) -> Identity:
    if (identity := API_KEYS.get(request.headers.get("x-api-key"))) is None:
        raise Unauthorized("Send an X-API-Key.")  # an anonymous caller would have no budget to pay from
    return identity


def quota_of(request: Request) -> RequestQuota:
    request.state.quota.used = 0  # so that a request that fails validation costs nothing
    return request.state.quota


def create_app() -> FastAPI:
    ledger = AsyncLedger(os.environ["DATABASE_URL"], redis_url=os.environ.get("REDIS_URL"))

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        async with ledger:
            await ledger.migrate()
            await ledger.apply_policy(Path(__file__).with_name("quota.toml"))
            yield

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(QuotaMiddleware, gate=Gate(ledger), identify=identify)

    @app.post("/v1/complete")
    async def complete(completion: Completion, quota: Annotated[RequestQuota, Depends(quota_of)]):
        async def stream():
            quota.used = len(completion.prompt.split())
            async for token in model(completion):
                quota.used += 1  # however the stream ends, this much is committed and the rest given back
                yield token

        return StreamingResponse(stream(), media_type="text/plain")

    return app
