"""The ASGI application of one worker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from quota_ledger.errors import QuotaError
from quota_ledger_api.http.problems import Problem, handle_error
from quota_ledger_api.jobs.runner import running_jobs
from quota_ledger_api.routes import (
    accounts,
    budgets,
    gate,
    refusals,
    reservations,
    statements,
    system,
    usage,
    webhooks,
)
from quota_ledger_api.service import Service
from quota_ledger_api.settings import Settings


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        return document


def create_app(settings: Settings | None = None, *, jobs: bool = True) -> FastAPI:
    settings = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = service = Service(settings)
        try:
            async with running_jobs(service, enabled=jobs):
                yield
        finally:
            await service.close()

    app = _App(
        title="quota-ledger",
        version=version("quota-ledger"),
        summary="Rate limits, and budgets that are never overspent, never charged twice and never stuck.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((QuotaError, HTTPException, Exception), handle_error),
    )
    # Matched in this order, so the busiest come first.
    routers = [
        module.router
        for module in (reservations, gate, budgets, accounts, statements, webhooks, refusals, usage)
    ]
    routers += [system.liveness_router, system.router]
    if settings.test_clock:
        routers.append(system.test_clock_router)
    # Not include_router, which would hand each route back to FastAPI's own argument handling.
    app.router.routes[:0] = [route for router in routers for route in router.routes]
    return app
