"""The ASGI application of one worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from quota_ledger_api import console
from quota_ledger_api.console.pages import PAGES_AT_ONCE
from quota_ledger_api.database import internals
from quota_ledger_api.http.document import completed
from quota_ledger_api.http.fast_path import FastPath
from quota_ledger_api.http.observing import Observing
from quota_ledger_api.http.problems import ERROR_HANDLERS
from quota_ledger_api.jobs.runner import running_jobs
from quota_ledger_api.metrics import scrape
from quota_ledger_api.metrics.worker import WorkerMetrics
from quota_ledger_api.routes import docs, gate, ledger, refusals, system, usage, webhooks
from quota_ledger_api.service import Service
from quota_ledger_api.settings import Settings


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return self.openapi_schema or completed(super().openapi())

    def build_middleware_stack(self) -> ASGIApp:
        routed = FastPath(super().build_middleware_stack(), [*ledger.router.routes, *gate.router.routes])
        # Outside the handler of faults, so that a 500 is counted and has its request id too.
        return Observing(routed, self.state.metrics, access_log=self.state.access_log)


def create_app(
    settings: Settings | None = None,
    *,
    jobs: bool = True,
    metrics_folder: Path | None = None,
    access_log: bool = False,
    synthetic: bool = False,
) -> FastAPI:
    """`metrics_folder` is shared by the workers of one instance. `synthetic` has the console say so."""
    settings = settings or Settings()
    metrics = WorkerMetrics(metrics_folder)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.service = service = Service(settings)
        app.state.console_turns = asyncio.Semaphore(PAGES_AT_ONCE)
        service.gate.observer = metrics.count_gate_decision
        internals(service.ledger).batcher.on_batch = metrics.batch_sizes.observe
        try:
            async with running_jobs(service, metrics, enabled=jobs):
                yield
        finally:
            await service.close()
            await metrics.publish(service)

    app = _App(
        title="quota-ledger",
        version=version("quota-ledger"),
        summary="Rate limits, and budgets that are never overspent, never charged twice and never stuck.",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads its script from a CDN
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it costs every request, even unused
        exception_handlers=ERROR_HANDLERS,
    )
    app.state.metrics, app.state.access_log, app.state.synthetic = metrics, access_log, synthetic
    # Matched in this order, so the busiest come first.
    for module in (gate, ledger, webhooks, refusals, usage, system, scrape, console, docs):
        app.include_router(module.router)
    if settings.test_clock:
        app.include_router(system.test_clock_router)
    return app
