"""Statements."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from quota_ledger import errors
from quota_ledger.ledger.ranges import Range
from quota_ledger.ledger.statements import Statement, statement
from quota_ledger_api.http.routing import Reading, api_router, may_raise

router = api_router("Budgets", "/v1/accounts/{account}")


class StatementQuery(Range):
    by: Literal["resource", "member"] = Field("resource", description="`member` splits each resource's line.")


@router.get("/statement", responses=may_raise(errors.UnknownAccount))
async def get_statement(
    service: Reading, account: str, query: Annotated[StatementQuery, Query()]
) -> Statement:
    """Usage is dated by its commit and a refund by its own time, so a past range never changes."""
    return await statement(service.ledger, account, query, by_member=query.by == "member")
