"""An action's three steps: its form, the preview, and doing it. And the list of what was done.

Each form is signed with the session's secret token, which another site cannot read. The preview's signature
covers its fields and a new id, so what is done is what was shown, and it is done once.
"""

import hmac
import json
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from quota_ledger.commands import acting_api_key
from quota_ledger.errors import Forbidden, InvalidRequest, NotFound, QuotaError, Unavailable
from quota_ledger.values import Input, Reason, checked_id, validated
from quota_ledger_api.api_keys import Caller
from quota_ledger_api.console import sessions
from quota_ledger_api.console.actions import doing
from quota_ledger_api.console.actions.action import Action, Form
from quota_ledger_api.console.actions.kinds import ACTIONS
from quota_ledger_api.console.pages import Visit, page, redirect, render, router, template_globals
from quota_ledger_api.console.sign_in import refuse_other_sites
from quota_ledger_api.console.wording import link
from quota_ledger_api.http.reading import read_body
from quota_ledger_api.reports.actions import action_done, latest_actions
from quota_ledger_api.service import Service

ROWS = 30

template_globals["actions"] = ACTIONS


class _Why(Input):
    reason: Reason = Field(min_length=1)


@page("/actions", "actions/list.html", section="Actions")
async def actions(visit: Visit) -> dict[str, Any]:
    return {"actions_done": await visit.run(latest_actions(visit.paging("actions", ROWS)))}


@router.api_route("/action", methods=["GET", "POST"])
async def console_action(request: Request) -> Response:
    """The query names the action and what it is done to. The body has the rest."""
    service: Service = request.app.state.service
    query = request.query_params
    try:
        if not (caller := await sessions.find(service, request.cookies.get(sessions.COOKIE))):
            return redirect(link("/sign-in", next=link("/action", **query)))
        if (action := ACTIONS.get(query.get("do", ""))) is None:
            raise NotFound("There is no such action.")
        if not caller.scope.includes(action.scope):
            raise Forbidden(f"A key with the scope `{caller.scope}` may not do this.")
        about = {name: checked_id(name, query.get(name, "")) for name in action.about}
        sent = await _signed_fields(request, action, about) if request.method == "POST" else {}
        async with request.app.state.console_turns:
            if "account" in about:  # no action opens one
                await service.ledger.get_account(about["account"])
            return await _step(request, caller, action, about, sent)
    except QuotaError as error:
        return render(request, "error.html", error.status, section="Actions", error=error)


async def _step(
    request: Request, caller: Caller, action: Action, about: dict[str, str], sent: dict[str, str]
) -> Response:
    service: Service = request.app.state.service
    policy, typed = await service.policy(), _typed(action, sent)
    form = Form(service, policy, typed | about, sent.get("once") or f"console-{secrets.token_hex(6)}")
    shown: dict[str, Any] = {
        "section": "Actions",
        "now": await service.now(),
        "zone": ZoneInfo(policy.timezone),
    }
    shown |= {"policy": policy, "action": action, "about": about, "values": typed, "viewer": caller}

    def ask(error: QuotaError | None = None) -> Response:
        signature, status = _signature(request, action, about), error.status if error else 200
        return render(request, "actions/form.html", status, **shown, signature=signature, error=error)

    if not sent or "change" in sent:
        return ask()
    acting_api_key.set(caller.id)
    try:
        validated(_Why, reason=typed.get("reason", ""))
        if missing := [each.label for each in action.fields if each.required and each.name not in typed]:
            raise InvalidRequest(f"{missing[0].lower()}: is needed")
        proposal = await action.propose(form)
        if "once" not in sent:
            figures = await doing.rehearse(form, proposal)
            signed = {**typed, "once": form.id}
            signed["signature"] = _signature(request, action, about | signed)
            return render(
                request, "actions/preview.html", **shown, proposal=proposal, figures=figures, signed=signed
            )
        await doing.carry_out(form, proposal, action=action.name, api_key=caller.id)
    except Unavailable as error:  # a new form would have a new id, and might do it a second time
        raise Unavailable(f"{error.detail} Reload this page to try again: it is never done twice.") from None
    except QuotaError as error:
        if not await service.database.run(action_done(form.id)):  # or else the first click is the cause
            return ask(error)
    back = action.page(about)
    return redirect(f"{back}{'&' if '?' in back else '?'}done={form.id}")


def _typed(action: Action, sent: Mapping[str, str]) -> dict[str, str]:
    """On one line each, as a browser sends them back unchanged."""
    names = [*(field.name for field in action.fields), "reason"]
    return {name: text for name in names if (text := " ".join(sent.get(name, "").splitlines()).strip())}


async def _signed_fields(request: Request, action: Action, about: dict[str, str]) -> dict[str, str]:
    refuse_other_sites(request)
    sent = dict(parse_qsl((await read_body(request)).decode(errors="replace"), keep_blank_values=True))
    covered = about | _typed(action, sent) | {"once": sent["once"]} if "once" in sent else about
    if not hmac.compare_digest(
        sent.get("signature", "").encode(), _signature(request, action, covered).encode()
    ):
        raise Forbidden("This form is not from this session, or was altered. Nothing was done: start again.")
    return sent


def _signature(request: Request, action: Action, fields: Mapping[str, str]) -> str:
    message = json.dumps([action.name, fields], sort_keys=True)
    return hmac.new(request.cookies[sessions.COOKIE].encode(), message.encode(), "sha256").hexdigest()
