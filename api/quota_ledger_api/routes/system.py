"""Health checks, and the test clock."""

from typing import Literal

from pydantic import Field

from quota_ledger.errors import InvalidRequest, Unavailable
from quota_ledger.values import Input, Output, Time
from quota_ledger_api.database import clock
from quota_ledger_api.http.problems import documented
from quota_ledger_api.http.routing import Administering, Open, api_router, may_raise

router = api_router("Service")
test_clock_router = api_router("Service")


class Health(Output):
    status: Literal["ok"] = Field("ok", description="Always `ok`: anything else is an error.")


class TestClock(Input):
    now: Time | None = Field(description="The time to hold. Null lets it run.")


@router.get("/readyz", responses=documented(InvalidRequest, Unavailable))
async def readyz(service: Open) -> Health:
    """PostgreSQL can take a write and keep it, in a schema that this release serves. Redis does not count."""
    await service.database.check_ready()
    return Health()


@router.get("/healthz")
async def healthz() -> Health:
    """The process is alive. It answers even when it is shedding load."""
    return Health()


@test_clock_router.put("/v1/test-clock", responses=may_raise())
async def set_test_clock(service: Administering, body: TestClock) -> TestClock:
    """Hold time still for budgets, holds and rate limits, on every instance. Null lets it run again."""
    await service.database.run(clock.freeze(body.now))
    return body
