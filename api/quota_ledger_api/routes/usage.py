"""The figures of the console's overview."""

from datetime import timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Query
from pydantic import Field

from quota_ledger.values import Input, Time
from quota_ledger_api.http.routing import Reading, api_router, may_raise
from quota_ledger_api.reports.spans import Span
from quota_ledger_api.reports.usage import Usage, usage

router = api_router("Gate", "/v1")

_DAY = timedelta(days=1)


class UsageRange(Input):
    from_: Time | None = Field(None, alias="from", description="Included. Default: a day before `to`.")
    to: Time | None = Field(None, description="Excluded. Default: up to now.")


@router.get("/usage", responses=may_raise())
async def get_usage(service: Reading, query: Annotated[UsageRange, Query()]) -> Usage:
    """Charges, requests, refusals and the use of allowances, as the console shows them.

    The range is widened to whole five minutes, and may be up to 400 days long.
    """
    policy, now = await service.policy(), await service.now()
    if query.from_ or query.to:
        end = query.to or now + timedelta(microseconds=1)
        span = Span.between(query.from_ or end - _DAY, end)
    else:
        span = Span.latest(_DAY, now, ZoneInfo(policy.timezone))
    return await usage(service.database, policy, span, now)
