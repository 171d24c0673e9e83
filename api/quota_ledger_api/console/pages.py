"""What every page shares: the check of the session, the templates and the headers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from fastapi import APIRouter
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from quota_ledger import Policy, QuotaError
from quota_ledger.errors import InvalidRequest
from quota_ledger.values import checked_id, validated
from quota_ledger_api.console import charts, sessions
from quota_ledger_api.console.wording import FILTERS, link
from quota_ledger_api.database import Paging, Query
from quota_ledger_api.reports.actions import action_done
from quota_ledger_api.service import Service

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)

PAGES_AT_ONCE = 2  # in each worker: pages use the ledger's own connections

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(prefix="/console", include_in_schema=False)

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _asset(name: str, media_type: str) -> str:
    """Serves a file, and returns an address that changes when the file does."""
    content = (Path(__file__).parent / "static" / name).read_bytes()

    @router.get(f"/{name}")
    async def console_asset() -> Response:
        return Response(content, headers={"Cache-Control": "max-age=86400"}, media_type=media_type)

    return link(f"/{name}", v=sha256(content).hexdigest()[:8])


_templates.filters |= FILTERS
template_globals = _templates.globals
template_globals |= {
    "link": link,
    "segments": charts.segments,
    "stylesheet": _asset("console.css", "text/css"),
    "logo": _asset("logo.svg", "image/svg+xml"),
}


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    page = _templates.get_template(template).render(synthetic=request.app.state.synthetic, **values)
    return HTMLResponse(page, status, _HEADERS)


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


@dataclass
class Visit:
    """One signed-in request for a page."""

    request: Request
    service: Service
    policy: Policy
    now: datetime
    asked: dict[str, str]
    """The query, trimmed, and without the fields that a form left empty."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.policy.timezone)

    def read(self, model: type[Model], **more: object) -> Model:
        """The part of the query that `model` has fields for."""
        names = {field.alias or name for name, field in model.model_fields.items()}
        return validated(model, **{name: value for name, value in self.asked.items() if name in names} | more)

    def paging(self, name: str, limit: int) -> Paging:
        """For one of several lists on a page, whose cursor is `name` in the query."""
        return validated(Paging, cursor=self.asked.get(name), limit=limit)

    async def run(self, query: Query[T]) -> T:
        return await self.service.database.run(query)


View = Callable[[Visit], Awaitable[dict[str, Any]]]


def page(path: str, template: str, *, section: str, about: Sequence[str] = ()) -> Callable[[View], View]:
    """Serves `template`, filled in by the decorated function, to those who are signed in.

    `about` names the ids in the query that say what the page is of. They are not in its path because a
    browser would rewrite one that ends in the id "..".
    """

    def register(view: View) -> View:
        @router.get(path, name=f"console_{view.__name__}")
        async def serve(request: Request) -> Response:
            service: Service = request.app.state.service
            query = request.query_params
            try:
                if not (viewer := await sessions.find(service, request.cookies.get(sessions.COOKIE))):
                    return redirect(link("/sign-in", next=link(path, **query)))
                subject = {name: checked_id(name, query.get(name, "")) for name in about}
                typed = {name: value.strip() for name, value in query.items() if value.strip()} | subject
                done = checked_id("done", typed.pop("done")) if "done" in typed else None
                async with request.app.state.console_turns:
                    just_done = await service.database.run(action_done(done)) if done else None
                    visit = Visit(request, service, await service.policy(), await service.now(), typed)
                    try:
                        values, mistake = await view(visit), None
                    except InvalidRequest as error:  # shown with the form that can put it right
                        visit = replace(visit, asked=subject)
                        values, mistake = await view(visit), error
            except QuotaError as error:
                return render(request, "error.html", error.status, section=section, error=error)
            values |= {"policy": visit.policy, "now": visit.now, "zone": visit.zone, "section": section}
            values |= {"asked": visit.asked, "typed": typed, "mistake": mistake}
            values |= {"viewer": viewer, "just_done": just_done}
            return render(request, template, mistake.status if mistake else 200, **values)

        return view

    return register
