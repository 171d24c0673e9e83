"""Signing in and out."""

import re
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from quota_ledger.errors import Forbidden, QuotaError, Unauthorized
from quota_ledger_api.console import sessions
from quota_ledger_api.console.pages import redirect, render, router
from quota_ledger_api.console.wording import link
from quota_ledger_api.http.reading import read_body

_OWN_PAGE = re.compile(r"/console(/[a-z]+)?(\?[!-~]*)?")


def _destination(asked: str | None) -> str:
    return asked if asked and _OWN_PAGE.fullmatch(asked) else link("")


def refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Forbidden("This form was sent from another site. Use the one on this page.")


@router.get("/")
async def console_with_slash() -> Response:
    return redirect(link(""))


@router.get("/sign-in")
async def console_sign_in_form(request: Request) -> Response:
    return render(request, "sign_in.html", next=_destination(request.query_params.get("next")), error=None)


@router.post("/sign-in")
async def console_sign_in(request: Request) -> Response:
    form = dict(parse_qsl((await read_body(request)).decode(errors="replace")))
    destination = _destination(form.get("next"))
    try:
        refuse_other_sites(request)
        if not (key := form.get("key", "").strip()):
            raise Unauthorized("Enter an API key.")
        token = await sessions.start(request.app.state.service, key)
    except QuotaError as error:
        return render(request, "sign_in.html", error.status, next=destination, error=error.detail)
    response = redirect(destination)
    response.set_cookie(
        sessions.COOKIE,
        token,
        max_age=int(sessions.LASTS.total_seconds()),
        path=link(""),
        httponly=True,
        # Safe to believe from anyone: it only makes the sender's own cookie stricter.
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )
    return response


@router.post("/sign-out")
async def console_sign_out(request: Request) -> Response:
    refuse_other_sites(request)
    await sessions.end(request.app.state.service, request.cookies.get(sessions.COOKIE, ""))
    response = redirect(link("/sign-in"))
    response.delete_cookie(sessions.COOKIE, path=link(""))
    return response
