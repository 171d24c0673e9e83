"""The actions. Each calls the command that its REST route or its command line does."""

import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from quota_ledger import Policy, commands
from quota_ledger.billing.lists import list_events
from quota_ledger.commands import BoundCommand, Command
from quota_ledger.errors import InvalidRequest, NotCommitted, NotFound, ReservationClosed
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger.values import validated
from quota_ledger_api.api_keys import Scope
from quota_ledger_api.console.actions.action import Action, Field, Form, Outcome, Proposal
from quota_ledger_api.console.wording import every, link, quantities, whom
from quota_ledger_api.reports.spans import midnight

ACTIONS: dict[str, Action] = {}

_Propose = Callable[[Form], Awaitable[Proposal]]
_WHOLE_NUMBER = re.compile(r"[0-9]{1,20}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,6}")


def _action(
    title: str, scope: str, about: tuple[str, ...], page: Callable[[Mapping[str, str]], str], *fields: Field
) -> Callable[[_Propose], _Propose]:
    def register(propose: _Propose) -> _Propose:
        name = propose.__name__.replace("_", "-")
        ACTIONS[name] = Action(name, title, Scope(scope), about, fields, page, propose)
        return propose

    return register


def _account_page(ids: Mapping[str, str]) -> str:
    return link("/account", id=ids["account"])


def _reservation_page(ids: Mapping[str, str]) -> str:
    return link("/reservation", account=ids["account"], id=ids["id"])


def _spendable(policy: Policy) -> list[str]:
    return [name for name, resource in policy.resources.items() if not resource.stock]


def _bound(form: Form, command: Command[Any, Any], **body: object) -> BoundCommand[Any]:
    ids = {name: form.values.get(name, "") for name in command.ids}
    return command.bind(validated(command.request, **body), key=form.id if command.keyed else None, **ids)


def _number(form: Form, name: str) -> int | None:
    """Takes 5000 and 5,000, but not 5.000, which some read as five."""
    if (typed := form.values.get(name)) is None:
        return None
    if not _WHOLE_NUMBER.fullmatch(typed):
        raise InvalidRequest(f"{name}: must be a whole number, such as 5000 or 5,000")
    return int(re.sub("[, ]", "", typed))


async def _end(form: Form) -> tuple[datetime | None, str]:
    """When the last day ends, in the policy's time zone, and that in words."""
    if "last_day" not in form.values:
        return None, "with no end"
    try:
        day = date.fromisoformat(form.values["last_day"])
        end = midnight(day + timedelta(days=1), ZoneInfo(form.policy.timezone))
    except (ValueError, OverflowError):
        raise InvalidRequest("last day: must be a date, such as 2026-11-30") from None
    if end <= await form.service.now():
        raise InvalidRequest("last day: is already over")
    return end, f"to the end of {day.day} {day:%b %Y}"


_ACCOUNT, _ITS_ID = ("account",), ("account", "id")
_RESOURCE = Field("resource", "Resource", choices=_spendable)
_LAST_DAY = Field("last_day", "Last day", "Leave it empty for no end.", required=False, kind="date")


@_action(
    "Grant credits",
    commands.GRANT.scope,
    _ACCOUNT,
    _account_page,
    _RESOURCE,
    Field("amount", "Amount", kind="number"),
    _LAST_DAY,
)
async def grant(form: Form) -> Proposal:
    resource, amount, (end, lasting) = form.values.get("resource"), _number(form, "amount"), await _end(form)
    work = _bound(
        form, commands.GRANT, resource=resource, amount=amount, expires_at=end, reason=form.values["reason"]
    )
    note = "They are spent after the allowance, and outlive a change of plan. Caps still apply."
    return Proposal(f"Grant {amount:,} {resource}, {lasting}", note, form.values["account"], work)


@_action("Revoke a grant", commands.REVOKE.scope, _ITS_ID, _account_page)
async def revoke(form: Form) -> Proposal:
    summary = f"Revoke what is unspent of the grant {form.values['id']}"
    return Proposal(summary, "This cannot be undone.", form.values["account"], _bound(form, commands.REVOKE))


@_action(
    "Refund",
    commands.REFUND.scope,
    _ITS_ID,
    _reservation_page,
    Field("amount", "Amount", "Leave it empty for all that is still charged.", required=False, kind="number"),
)
async def refund(form: Form) -> Proposal:
    found = await form.service.ledger.get_reservation(form.values["account"], form.values["id"])
    if found.state != "committed":
        raise NotCommitted(f"The reservation is {found.state}, so nothing is charged for it.")
    amount, charged = _number(form, "amount"), found.committed - found.uncovered - found.refunded
    if amount == 0 or not (charged or found.also):
        raise InvalidRequest("amount: must be at least 1" if charged else "Nothing is left to refund.")
    what = f"{amount:,} of the" if amount else "all of the"
    further = f", and its {quantities(found.also)}" if found.also and not amount else ""
    return Proposal(
        f"Refund {what} {charged:,} {found.resource} charged for {found.id}{further}",
        "The units go back to the period and the grants that paid, even if those have ended. No money moves.",
        found.account,
        _bound(form, commands.REFUND, amount=amount, reason=form.values["reason"]),
    )


@_action("Release", commands.RELEASE.scope, _ITS_ID, _reservation_page)
async def release(form: Form) -> Proposal:
    found = await form.service.ledger.get_reservation(form.values["account"], form.values["id"])
    if found.state != "held" or found.resource is None:
        raise ReservationClosed(f"The reservation is already {found.state}.")
    return Proposal(
        f"Release the {quantities({found.resource: found.reserved, **found.also})} held for {found.id}",
        "If its work is still running, it can no longer be charged.",
        found.account,
        _bound(form, commands.RELEASE),
    )


@_action(
    "Set a cap",
    commands.SET_CAP.scope,
    _ACCOUNT,
    _account_page,
    Field("id", "Name", "A cap that has this name is replaced."),
    _RESOURCE,
    Field("limit", "Limit", kind="number"),
    Field("per", "Per", "Such as day, month, billing_month or 5h."),
    Field("by", "Counted by", choices=lambda policy: ["account", *BUILT_IN_TAGS, *policy.tags]),
    Field("value", "Only for", "One member, rate or value of the tag. Empty is each.", required=False),
)
async def set_cap(form: Form) -> Proposal:
    words = {name: form.values[name] for name in ("resource", "per", "by", "value") if name in form.values}
    work = _bound(form, commands.SET_CAP, **words, limit=_number(form, "limit"))
    cap = work.request
    return Proposal(
        f"Set the cap {work.ids['id']} to {cap.limit:,} {cap.resource} {every(cap.per)} {whom(cap)}",
        "It takes the place of any cap of that name. The plan's caps still apply, so it cannot raise them.",
        form.values["account"],
        work,
    )


@_action("Remove a cap", commands.DELETE_CAP.scope, _ITS_ID, _account_page)
async def remove_cap(form: Form) -> Proposal:
    summary, note = f"Remove the cap {form.values['id']}", "The customer may have set it as a spending limit."
    return Proposal(summary, note, form.values["account"], _bound(form, commands.DELETE_CAP))


@_action(
    "Change the plan",
    commands.SET_ACCOUNT.scope,
    _ACCOUNT,
    _account_page,
    Field(
        "plan",
        "Plan",
        "None leaves a subscription's plan, or else the default one.",
        required=False,
        choices=lambda policy: policy.plans,
    ),
    _LAST_DAY,
)
async def change_plan(form: Form) -> Proposal:
    plan, (end, lasting) = form.values.get("plan"), await _end(form)
    if end and not plan:
        raise InvalidRequest("last day: needs a plan")
    return Proposal(
        f"Give the plan {plan}, {lasting}" if plan else "Take away the plan that was given directly",
        "Usage so far is kept. The biller is not told, and a subscription to a higher plan stays in force.",
        form.values["account"],
        _bound(form, commands.SET_ACCOUNT, plan=plan, plan_expires_at=end),
    )


@_action("Suspend", commands.SET_ACCOUNT.scope, _ACCOUNT, _account_page)
async def suspend(form: Form) -> Proposal:
    note = "Every new reserve and charge is refused. It can still settle what it holds."
    work = _bound(form, commands.SET_ACCOUNT, suspended=True)
    return Proposal("Suspend the account", note, form.values["account"], work)


@_action("Resume", commands.SET_ACCOUNT.scope, _ACCOUNT, _account_page)
async def resume(form: Form) -> Proposal:
    work = _bound(form, commands.SET_ACCOUNT, suspended=False)
    return Proposal("Resume the account", "Its next call can pass.", form.values["account"], work)


@_action("Lift a ban", Scope.SPEND, ("rule", "value"), lambda _: link("/refusals"))
async def lift_ban(form: Form) -> Proposal:
    name, value = form.values["rule"], form.values["value"]
    if (rule := form.policy.rate_limits.get(name)) is None:
        raise NotFound(f"The policy has no rate limit {name!r}.")
    return Proposal(
        f"Lift the ban on {value} under the rule {name}",
        "Its count under that rule starts afresh. More refusals can ban it again.",
        {"account": value, "member": value.partition("/")[0]}.get(rule.by),
        partial(form.service.gate.clear, name, value),
    )


@_action("Replay a webhook", Scope.SUPPORT, ("provider", "id"), lambda _: link("/health"))
async def replay_webhook(form: Form) -> Proposal:
    provider, id, inbox = form.values["provider"], form.values["id"], form.service.payments.inbox
    events = await form.service.database.run(list_events(only_open=False, provider=provider, id=id))
    if not events:
        raise NotFound(f"There is no event {id!r} from {provider}.")
    if provider not in inbox.providers:
        raise InvalidRequest(f"This instance has no QUOTA_LEDGER_{provider.upper()}_WEBHOOK_SECRET.")

    async def replay() -> Outcome:
        after = await inbox.replay(provider, id)
        words = {"done": "it is applied", "failed": "it failed again"}.get(after.state, "it is still waiting")
        return Outcome(words, after.account)

    (event,) = events
    return Proposal(
        f"Replay the {provider} event {id} ({event.type})",
        f"It is tried again now, and never applied twice. Its state is {event.state}. {event.reason or ''}",
        event.account,
        replay,
    )
