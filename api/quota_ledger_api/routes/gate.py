"""The gate, for applications in any language and for gateways."""

import logging
from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Path
from pydantic import AfterValidator, Field
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger import Decision, Identity, Reservation, errors
from quota_ledger.gate.asgi.middleware import forwarded_for
from quota_ledger.gate.charging import terms_of
from quota_ledger.gate.http import is_preflight
from quota_ledger.policy import RateName, Tags, Usage
from quota_ledger.policy.addresses import parse_address
from quota_ledger.values import Amount, Flag, Id, Input, Metadata, Output, checked_id, did_you_mean
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.http.problems import problem_response
from quota_ledger_api.http.reading import header, header_id, idempotency_key
from quota_ledger_api.http.routing import Spending, TheService, api_router, authorize, may_raise
from quota_ledger_api.service import Service

MAX_PATH_CHARACTERS = 8192

router = api_router("Gate", "/v1")
logger = logging.getLogger("quota_ledger.gate")

_REFUSALS = may_raise(
    *(errors.RateLimited, errors.Banned, errors.CapacityExceeded),
    *(errors.BudgetExhausted, errors.ConcurrencyExceeded, errors.NotInPlan, errors.AccountSuspended),
    *(errors.UnknownAccount, errors.UnknownOperation, errors.UnknownRate, errors.AmountTooLarge),
    *(errors.IdempotencyConflict, errors.ReservationClosed, errors.AccountErased),
)


def _parameter(name: str, place: str, description: str, *, required: bool = False) -> dict[str, Any]:
    schema = {"type": "string"}
    return {"name": name, "in": place, "description": description, "required": required, "schema": schema}


def _check_address(text: str) -> str:
    if parse_address(text) is None:
        raise ValueError("must be an IPv4 or IPv6 address")
    return text


def _decoded_path(name: str, target: str) -> str:
    if not target.startswith("/") or len(target) > MAX_PATH_CHARACTERS:
        raise errors.InvalidRequest(
            f"{name}: must start with '/' and be at most {MAX_PATH_CHARACTERS} characters"
        )
    return unquote(target.partition("?")[0].partition("#")[0])


class AdmitRequest(Input):
    operation: Id | None = Field(None, description="Or give `method` and `path`.", examples=["lookup"])
    method: Annotated[str, Field(pattern="^[A-Za-z-]{1,20}$")] | None = Field(
        None, description="With `path`, finds the operation."
    )
    path: str | None = Field(None, description="As it came: percent-encoded, with or without its query.")
    ip: Annotated[str, AfterValidator(_check_address)] | None = Field(
        examples=["203.0.113.7"], description="The client's address, or the peer's. Null for a Unix socket."
    )
    forwarded_for: str | None = Field(
        None, description="The request's `X-Forwarded-For`. Believed if `ip` is in `trusted_proxies`."
    )
    account: Id | None = Field(None, description="Left out, the caller is anonymous.", examples=["acme"])
    member: Id | None = Field(None, description="Who in the account is calling.")
    subject: str | None = Field(None, description="Any text to count by, such as a login name.")
    amount: Amount | None = Field(None, description="Replaces the operation's `cost`.")
    rate: RateName | None = Field(None, description="Replaces the operation's `rate`.")
    usage: Usage | None = Field(None, description="In place of `amount`: quantities for the rate to price.")
    also: dict[Id, Amount] | None = Field(
        None, description="Amounts of further resources, beside or in place of the operation's."
    )
    tags: Tags | None = Field(None, description="Values for tags that the policy declares.")
    skip_rate_limits: Flag | Annotated[list[Id], Field(max_length=100)] = Field(
        False, description="All of them, or the rules that are named."
    )
    metadata: Metadata | None = Field(None, description="Kept with the reservation, or with the refusal.")
    terms: Flag = Field(False, description="Asks for `terms` in the answer, as a middleware needs them.")


class Terms(Output):
    """The answers for which a request's debit is given back, unless its real cost was reported."""

    free_statuses: list[int] = Field(description="The policy's, for this operation.")
    slash_redirects: list[int] = Field(
        description="Statuses that are free if their `Location` only adds or drops slashes."
    )
    headers_if_given_back: dict[str, str] = Field(description="The limit headers to send then.")


class Admission(Output):
    allowed: Literal[True] = Field(description="Always true: a refusal is an error.")
    plan: str | None = Field(
        description='"anonymous" with no account; null on an exempt route.', examples=["free"]
    )
    reservation: Reservation | None = Field(description="If it is `held`, commit or release it.")
    terms: Terms | None = Field(
        None, exclude_if=lambda terms: terms is None, description="If asked for, and there is a reservation."
    )


@router.post(
    "/admit",
    response_model=Admission,
    responses=_REFUSALS,
    openapi_extra={"parameters": [_parameter("Idempotency-Key", "header", "A repeat is debited once.")]},
)
async def admit(service: Spending, request: Request, body: AdmitRequest) -> Response:
    """Check the rate limits, then debit the budget. Pass the answer's limit headers on to your client."""
    if isinstance(body.skip_rate_limits, list):
        rules = (await service.policy()).rate_limits
        for name in set(body.skip_rate_limits) - rules.keys():
            raise errors.InvalidRequest(
                f"skip_rate_limits: no rule is named {name!r}{did_you_mean(name, rules)}"
            )
    decision = await service.gate.admit(
        body.operation,
        method=body.method,
        path=body.path and _decoded_path("path", body.path),
        ip=body.ip,
        forwarded_for=body.forwarded_for,
        identity=Identity(
            body.account, body.member, body.subject, body.skip_rate_limits, body.metadata or {}
        ),
        amount=body.amount,
        rate=body.rate,
        usage=body.usage,
        also=body.also,
        tags=body.tags,
        key=idempotency_key(request),
    )
    if decision.refusal:
        return _refusal(decision)
    headers = decision.headers
    if decision.reservation and decision.reservation.replayed:
        headers["Idempotent-Replayed"] = "true"
    terms = Terms(**terms_of(decision)) if body.terms and decision.reservation else None
    answer = Admission(allowed=True, plan=decision.plan, reservation=decision.reservation, terms=terms)
    return Response(answer.model_dump_json(), headers=headers, media_type="application/json")


@router.get(
    "/forward-auth",
    response_class=Response,
    responses=_REFUSALS,
    openapi_extra={
        "parameters": [
            _parameter("gateway", "query", "`nginx` refuses with 403, `X-Quota-Status` and `X-Quota-Code`."),
            _parameter("X-Quota-Key", "header", "An API key that may spend.", required=True),
            _parameter("X-Forwarded-Method", "header", "The client's method.", required=True),
            _parameter("X-Forwarded-Uri", "header", "The client's path and query.", required=True),
            _parameter("X-Forwarded-For", "header", "Believed if the gateway is in `trusted_proxies`."),
            _parameter("X-Quota-Account", "header", "Who pays, unless a valid JWT says so."),
            _parameter("X-Quota-Member", "header", "Goes with `X-Quota-Account`."),
            _parameter(
                "X-Quota-Tags", "header", "Goes with `X-Quota-Account`, as in `team:search, key:k-1`."
            ),
            _parameter("X-Quota-Request-Id", "header", "A repeat is debited once."),
        ]
    },
)
async def forward_auth(service: TheService, request: Request) -> Response:
    """`admit` for nginx, Caddy and Traefik. A gateway reports no outcome, so the cost is charged at once."""
    try:
        await authorize(service, header(request, "X-Quota-Key"), Scope.SPEND)
        with service.place_for_a_request():
            decision = await _admit_forwarded(service, request)
    except errors.Unauthorized:
        raise
    except errors.QuotaError as error:
        decision = Decision(refusal=error)
    if decision.refusal is None:
        return Response(headers={**decision.headers, "Cache-Control": "no-store"})
    # Other parameters are ignored: Caddy may pass the client's query on.
    if request.query_params.get("gateway") != "nginx":
        return _refusal(decision)
    # nginx turns any other status into a 500.
    response = problem_response(errors.Forbidden(decision.refusal.detail))
    response.headers.update(
        {**decision.headers, "X-Quota-Status": str(decision.refusal.status), "X-Quota-Code": decision.outcome}
    )
    return response


@router.delete(
    "/rate-limits/{rule}/{value:path}",
    status_code=204,
    responses=may_raise(),
    openapi_extra={
        "parameters": [
            _parameter("value", "path", "An address, account, `account/member` or subject.", required=True)
        ]
    },
)
async def clear_rate_limit(
    service: Spending, request: Request, rule: Annotated[str, Path(description="Its name in the policy.")]
) -> Response:
    """Clear a rule's counter, cooldown and ban for one caller: after a good login, or by support."""
    await service.gate.clear(checked_id("rule", rule), request.path_params["value"])
    return Response(status_code=204)


def _refusal(decision: Decision) -> Response:
    assert decision.refusal
    response = problem_response(decision.refusal)
    response.headers.update(decision.headers)
    return response


def _forwarded_tags(request: Request) -> dict[str, str]:
    """A tag with no value is left out, as when the gateway's variable for it is empty."""
    tags = {}
    for item in filter(str.strip, (header(request, "X-Quota-Tags") or "").split(",")):
        name, colon, value = map(str.strip, item.partition(":"))
        if not colon or name in tags:
            raise errors.InvalidRequest("X-Quota-Tags: must name each tag once, as in `team:search, key:k-1`")
        tags[name] = value
    return {name: value for name, value in tags.items() if value}


async def _admit_forwarded(service: Service, request: Request) -> Decision:
    method, target = header(request, "X-Forwarded-Method"), header(request, "X-Forwarded-Uri")
    if not (method and target):
        raise errors.InvalidRequest("X-Forwarded-Method and X-Forwarded-Uri: the gateway must send both")
    if is_preflight(method, request):
        return Decision(exempt=True)

    async def identify() -> Identity:
        if (found := await service.identify_by_jwt(request)).account:
            return found
        account, member = header_id(request, "X-Quota-Account"), header_id(request, "X-Quota-Member")
        return Identity(account, member, tags=_forwarded_tags(request) if account else {})

    peer, hops = request.client.host if request.client else None, forwarded_for(request.scope)
    decision = await service.gate.admit(
        method=method,
        path=_decoded_path(
            "X-Forwarded-Uri", target.encode(errors="surrogateescape").decode(errors="replace")
        ),
        ip=peer,
        forwarded_for=hops,
        identity=identify,
        key=header_id(request, "X-Quota-Request-Id"),
        hold=False,
    )
    if decision.address == peer and peer and not (hops and hops.endswith(peer)):
        _warn_of_a_shared_address(peer)
    return decision


@lru_cache(maxsize=64)
def _warn_of_a_shared_address(gateway: str) -> None:
    logger.warning(
        "Clients of the gateway at %s are counted under its own address. "
        "List it in the policy's gate.trusted_proxies, and have it send X-Forwarded-For.",
        gateway,
    )
