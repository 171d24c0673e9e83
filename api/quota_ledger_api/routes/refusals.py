"""The refusal log."""

from typing import Annotated

from fastapi import Query

from quota_ledger import Page
from quota_ledger.gate.records import refusals as queries
from quota_ledger.gate.records.refusals import Refusal, RefusalFilter
from quota_ledger_api.http.routing import Reading, api_router, may_raise

router = api_router("Gate", "/v1")


@router.get("/refusals", responses=may_raise())
async def list_refusals(service: Reading, query: Annotated[RefusalFilter, Query()]) -> Page[Refusal]:
    """What the gate refused, and what dry-run rules would have, newest first. Each shows within 2 seconds."""
    return await service.database.run(queries.list_refusals(query))
