"""An OpenAI-compatible proxy that charges each call to an organisation, a team, a person and a key."""

import json
import logging
import os
import tomllib
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

import openai
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import ValidationError

from examples.llm_gateway.chat import Chat
from examples.llm_gateway.relay import Caller, Parts, Relay
from quota_ledger import AsyncLedger, QuotaError, Unauthorized

log = logging.getLogger(__name__)

HERE = Path(__file__).parent


def create_app() -> FastAPI:
    ledger = AsyncLedger(os.environ["DATABASE_URL"])
    upstream = openai.AsyncOpenAI(max_retries=0)  # the client retries, and each try has a hold of its own
    relay = Relay(ledger, upstream)
    keys = tomllib.loads((HERE / "keys.toml").read_text(encoding="utf-8"))
    callers = {digest: Caller(**fields) for digest, fields in keys.items()}

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        async with ledger, upstream:
            await ledger.migrate()
            await ledger.apply_policy(HERE / "quota.toml")
            yield
            await relay.finish()

    app = FastAPI(lifespan=lifespan)
    for kind in (QuotaError, ValidationError, openai.APIError):
        app.add_exception_handler(kind, lambda _, error: as_openai_error(error))

    def identify(request: Request) -> Caller:
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        if (caller := callers.get(sha256(key.encode()).hexdigest())) is None:
            raise Unauthorized("Send a valid API key as a bearer token.")
        return caller

    @app.get("/v1/models")
    async def models(request: Request):
        identify(request)
        rates = (await ledger.get_policy()).resources["credits"].rates
        listed = [{"id": rate, "object": "model", "created": 0, "owned_by": "gateway"} for rate in rates]
        return {"object": "list", "data": listed}

    @app.post("/v1/chat/completions")
    async def complete(request: Request):
        caller, chat = identify(request), Chat.model_validate_json(await request.body())
        parts = relay.answer(caller, chat)
        if not chat.stream:
            (whole,) = [part async for part in parts]
            return JSONResponse(whole)
        first = await anext(parts, None)  # a refusal is raised here, while it can still be a status
        return StreamingResponse(as_events(first, parts), media_type="text/event-stream")

    return app


async def as_events(first: dict | None, rest: Parts):
    try:
        if first:
            yield f"data: {json.dumps(first)}\n\n"
        async for chunk in rest:
            yield f"data: {json.dumps(chunk)}\n\n"
        yield "data: [DONE]\n\n"
    except Exception as error:  # the status has been sent; OpenAI's clients raise on such an event
        yield f"data: {as_openai_error(error).body.decode()}\n\n"


def as_openai_error(error: Exception) -> JSONResponse:
    def answer(status: int, code: str, message: str, headers=None, **more: object) -> JSONResponse:
        body = {"message": message, "type": code, "code": code, **more}
        return JSONResponse({"error": body}, status, headers)

    match error:
        case QuotaError(code="unknown_rate"):
            return answer(404, "model_not_found", error.detail)
        case QuotaError(code="budget_exhausted"):
            headers = error.headers | {"X-Should-Retry": "false"}  # OpenAI's clients retry a 429 by default
            return answer(429, "insufficient_quota", error.detail, headers, blocked_by=error.blocked_by)
        case QuotaError():
            return answer(error.status, error.code, error.detail, error.headers)
        case ValidationError():
            fault = error.errors()[0]
            return answer(400, "invalid_request_error", f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        case openai.BadRequestError(body=dict()):  # about the request, such as a prompt that is too long
            return JSONResponse({"error": error.body}, 400)
        case _:  # about our own key or account upstream, which is not the client's to read
            log.warning("the upstream failed: %s %s", type(error).__name__, getattr(error, "status_code", ""))
            return answer(502, "upstream_error", "The model's provider failed.")
