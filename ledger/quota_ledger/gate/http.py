"""What every adapter reads of a request and of its response, whichever framework they come from."""

from collections.abc import Mapping
from math import inf
from typing import Any

from starlette.requests import Request, cookie_parser

from quota_ledger.errors import BodyTooLarge

MAX_IDENTIFY_BODY_BYTES = 64 * 1024
PROBLEM_TYPE = "application/problem+json"

AnyRequest = Any
"""Starlette's, Django's or the WSGI middleware's. Each has `method` and `headers`."""

_BODILESS_STATUSES = (204, 304)


def route_path(request: AnyRequest) -> str:
    """The decoded path as the application's routes spell it, without the prefix that it is served under."""
    if not isinstance(request, Request):
        return request.path_info or "/"
    path: str = request.scope["path"]
    prefix = request.scope.get("root_path")
    return path.removeprefix(prefix) if prefix and path.startswith(prefix + "/") else path


def cookies(request: AnyRequest) -> Mapping[str, str]:
    if isinstance(request, Request):
        return request.cookies
    return cookie_parser(request.headers.get("cookie", ""))


def is_preflight(method: str, request: AnyRequest) -> bool:
    return (
        method == "OPTIONS"
        and "origin" in request.headers
        and "access-control-request-method" in request.headers
    )


def check_identify_body(length: int) -> None:
    if length > MAX_IDENTIFY_BODY_BYTES:
        raise BodyTooLarge(f"The body of this request may be at most {MAX_IDENTIFY_BODY_BYTES} bytes.")


def awaited_bytes(method: str | None, status: int, content_length: str) -> float:
    """Of the body that the client waits for; infinite if it waits for the application's last word."""
    if status in _BODILESS_STATUSES:
        return 0
    if not content_length.isdecimal():
        return inf
    return 0 if method == "HEAD" else int(content_length)
