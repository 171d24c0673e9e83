"""Reading a request strictly. Whatever could be taken in two ways is refused, since it decides who pays."""

from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from starlette.requests import ClientDisconnect, Request

from quota_ledger.errors import BodyTooLarge, InvalidRequest
from quota_ledger.values import checked_id

MAX_BODY_BYTES = 1024 * 1024


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    too_large = int(header(request, "Content-Length") or 0) > limit
    body = bytearray()
    more = True
    while more and not too_large:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        more, too_large = message.get("more_body", False), len(body) > limit
    if too_large:
        raise BodyTooLarge(f"body: is over the limit of {limit} bytes")
    return bytes(body)


def header(request: Request, name: str) -> str | None:
    """A header that may be sent only once. As UTF-8, so that an id matches itself in a path or a body."""
    wanted = name.lower().encode()
    values: list[bytes] = [value for sent, value in request.scope["headers"] if sent == wanted]
    if len(values) > 1:
        raise InvalidRequest(f"{name}: was sent {len(values)} times; send it once")
    return values[0].decode(errors="surrogateescape") if values else None


def header_id(request: Request, name: str) -> str | None:
    value = header(request, name)
    return checked_id(name, value) if value else None


def idempotency_key(request: Request) -> str | None:
    if not (key := header(request, "Idempotency-Key")):
        return None
    # The IETF draft quotes the value, and most clients do not. Both mean the same key.
    return checked_id("Idempotency-Key", key[1:-1] if len(key) > 2 and key[0] == key[-1] == '"' else key)


def bearer_key(request: Request) -> str | None:
    scheme, _, key = (header(request, "Authorization") or "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else None


def check_path(request: Request, pattern: str) -> None:
    """A path is decoded before it is routed: `a%2Fentries` becomes two steps, and `%E8` equals `%E9`."""
    if b"%" not in (path := request.scope.get("raw_path") or b""):
        return
    _check_encoding("path", path)
    steps = path.lower().split(b"/")
    if pattern.endswith(":path}"):  # its last parameter may hold a slash
        del steps[pattern.count("/") :]
    if any(b"%2f" in step for step in steps):
        raise InvalidRequest("path: an id may not contain '/', even as %2F")


def check_query(request: Request, may_repeat: Mapping[str, bool]) -> None:
    """`may_repeat` has every parameter that the route takes."""
    if not (query := request.scope["query_string"]):
        return
    _check_encoding("query", query)
    seen = set()
    for name, _ in request.query_params.multi_items():
        if name not in may_repeat:
            raise InvalidRequest(f"{name[:80]}: unknown query parameter")
        if name in seen and not may_repeat[name]:
            raise InvalidRequest(f"{name}: is in the query more than once")
        seen.add(name)


def _check_encoding(place: str, encoded: bytes) -> None:
    try:
        unquote_to_bytes(encoded.decode("ascii")).decode()
    except UnicodeDecodeError:
        raise InvalidRequest(f"{place}: must be percent-encoded UTF-8, in which é is %C3%A9") from None
