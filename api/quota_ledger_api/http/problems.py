"""Every error as `application/problem+json`, on the wire and in the OpenAPI document."""

from itertools import groupby
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from quota_ledger.errors import BY_CODE, InternalError, InvalidRequest, MethodNotAllowed, NotFound, QuotaError
from quota_ledger.values import invalid_request

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    """RFC 9457. Switch on `code`; `detail` is for people."""

    type: str = Field(description="Always `about:blank`.")
    title: str = Field(description="The status's name.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(
        description="What went wrong, for programs.", json_schema_extra={"enum": [*sorted(BY_CODE)]}
    )
    detail: str = Field(description="The cause, for people. Its wording may change.")
    blocked_by: str = Field(
        "",
        description="A rule's name, `allowance`, `concurrency`, `cap`, or a tag's cap such as `member_cap`.",
    )
    resource: str = Field("", description="The resource whose budget refused.")
    cap: str = Field("", description="The id of the account's own cap, if it was one that refused.")
    retry_after: int = Field(0, description="As in `Retry-After`: left out where no wait is sure.")


def problem_response(error: QuotaError) -> Response:
    challenge = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    return Response(to_json(error.problem()), error.status, {**error.headers, **challenge}, MEDIA_TYPE)


def our_fault() -> InternalError:
    return InternalError("Something went wrong on our side. Retry with the same key.")


def fault_response() -> Response:
    return problem_response(our_fault())


async def _refused(request: Request, error: QuotaError) -> Response:
    return problem_response(error)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    # FastAPI starts each place with "body" or "query", and the library does not.
    return problem_response(invalid_request(fault | {"loc": fault["loc"][1:]} for fault in error.errors()))


async def _client_left(request: Request, error: ClientDisconnect) -> None:
    """There is nobody to answer."""


async def _fault(request: Request, error: Exception) -> Response:
    return fault_response()


async def _not_routed(request: Request, error: HTTPException) -> Response:
    if error.status_code == 404:
        return problem_response(NotFound("There is no such route. An id may not be empty or contain '/'."))
    if error.status_code != 405:
        return problem_response(InvalidRequest(error.detail))
    response = problem_response(MethodNotAllowed(f"This route does not take {request.method}."))
    path = request.scope["route"].path
    routes = (route for route in iter_route_contexts(request.app.routes) if route.path == path)
    response.headers["Allow"] = ", ".join(sorted({each for route in routes for each in route.methods or ()}))
    return response


ERROR_HANDLERS: dict[Any, Any] = {
    QuotaError: _refused,
    RequestValidationError: _invalid,
    ClientDisconnect: _client_left,
    HTTPException: _not_routed,
    Exception: _fault,
}


def documented(*errors: type[QuotaError]) -> dict[int | str, dict[str, Any]]:
    """OpenAPI responses for these errors, with an example of each code."""
    responses: dict[int | str, dict[str, Any]] = {}
    for status, group in groupby(
        sorted(dict.fromkeys(errors), key=lambda kind: kind.status), lambda kind: kind.status
    ):
        examples = {kind.code: {"value": kind(kind.__doc__ or "").problem()} for kind in group}
        responses[status] = {
            "description": ", ".join(f"`{code}`" for code in examples),
            "content": {
                MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}, "examples": examples}
            },
        }
    return responses
