"""What a subscription has been, and so what it gives: the newest word alone cannot say what was paid for.

Everything here is a pure function of the set of sightings, so the order of their arrival cannot matter.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple, Self

from quota_ledger.billing.facts import FirstPaymentBounced, InvoicePaid, Subscription
from quota_ledger.policy import Policy
from quota_ledger.values import Output, UtcTime

_KEPT_FOR = timedelta(days=100)  # longer than any biller's retries, and than an invoice's usual terms


class Sighting(Output):
    """A live subscription as it was at one of the biller's moments."""

    at: UtcTime
    past_due: bool
    plan: str | None
    addons: dict[str, int] | None
    period_start: UtcTime | None
    period_end: UtcTime | None
    anchor: UtcTime | None
    on_trial: bool
    collection_paused: bool
    invoice: str | None

    @classmethod
    def of(cls, subscription: Subscription, at: datetime) -> Self:
        shared = cls.model_fields.keys() - {"at", "past_due"}
        fields = {name: getattr(subscription, name) for name in shared}
        return cls(at=at, past_due=subscription.standing == "past_due", **fields)

    def has_the_terms_of(self, other: "Sighting") -> bool:
        same_addons = None in (self.addons, other.addons) or self.addons == other.addons
        return self.plan == other.plan and same_addons


class History(Output):
    sightings: tuple[Sighting, ...] = ()
    paid_at: UtcTime | None = None
    paid_invoice: str | None = None
    bounced_at: UtcTime | None = None

    def including(self, sightings: Iterable[Sighting]) -> Self:
        distinct = {each.model_dump_json(): each for each in (*self.sightings, *sightings)}
        ordered = sorted((distinct[text] for text in sorted(distinct)), key=lambda each: each.at)
        settled = [each.at for each in ordered if not (each.past_due or each.collection_paused)]
        # A yearly subscription may be heard of only once a year, so the last of the old ones stays.
        oldest = max((at for at in settled if at < settled[-1] - _KEPT_FOR), default=None)
        kept = tuple(each for each in ordered if oldest is None or each.at >= oldest)
        return self.model_copy(update={"sightings": kept})

    def noting(self, fact: InvoicePaid | FirstPaymentBounced) -> Self:
        if isinstance(fact, FirstPaymentBounced):
            return self.model_copy(update={"bounced_at": min(fact.as_of, self.bounced_at or fact.as_of)})
        if self.paid_at and (self.paid_at, self.paid_invoice or "") >= (fact.as_of, fact.invoice):
            return self
        return self.model_copy(update={"paid_at": fact.as_of, "paid_invoice": fact.invoice})

    @property
    def unpaid_bounce(self) -> datetime | None:
        """When the first payment bounced, unless one has been made since."""
        is_made_good = self.paid_at and self.bounced_at and self.paid_at >= self.bounced_at
        return None if is_made_good else self.bounced_at


class Term(NamedTuple):
    """A plan and add-ons, until a time or for as long as the biller says nothing more."""

    plan: str | None
    addons: dict[str, int]
    ends_at: datetime | None


class Entitlement(NamedTuple):
    terms: list[Term]
    """Their add-ons add up. The first lasts longest."""
    period: Sighting
    """Whose period and anchor stand. A change that was never paid for moves neither."""
    is_unpaid: bool


def entitlement(now: Sighting, cancel_at: datetime | None, history: History, policy: Policy) -> Entitlement:
    """What a live subscription gives. A paid period's end ends nothing: news of a renewal may be late."""
    sightings = _leading_up_to(now, history.sightings)
    ends = [cancel_at]
    if now.collection_paused and policy.billing.paused == "end":
        paused = _while_paused(sightings, history, policy)
        now, sightings = paused[-1], [*sightings[: -len(paused)], *paused]
        ends.append(paused[0].period_end)
    if bounced_at := history.unpaid_bounce:
        ends.append(bounced_at + policy.billing.past_due_grace)

    if now.past_due:
        terms, period = _while_past_due(sightings, history, policy)
    else:
        given = _no_dearer_than(_as_at(bounced_at, sightings), now, policy) if bounced_at else now
        terms, period = [Term(given.plan, given.addons or {}, None)], now
    bounded = [
        term._replace(ends_at=min(filter(None, (term.ends_at, *ends)), default=None)) for term in terms
    ]
    return Entitlement(bounded, period, is_unpaid=now.past_due or bounced_at is not None)


def unpaid_since(now: Sighting, history: History) -> datetime | None:
    """The biller's time on the earliest `past_due` event since the last payment."""
    unpaid = [each.at for each in _last_run(_leading_up_to(now, history.sightings), _is_past_due)]
    since_an_invoice_was_paid = [at for at in unpaid if history.paid_at and at > history.paid_at]
    return min(since_an_invoice_was_paid or unpaid, default=None)


def still_paid_for(history: History) -> list[Term]:
    """What is left once the biller has given up collecting: the rest of a period that was paid before."""
    if not (unpaid := [each for each in history.sightings if each.past_due]):
        return []
    if any(each.at > unpaid[-1].at for each in history.sightings):
        return []
    before, paid_until = _before_the_failure(_leading_up_to(unpaid[-1], history.sightings), history)
    return [Term(before.plan, before.addons or {}, paid_until)] if paid_until else []


def _while_paused(sightings: list[Sighting], history: History, policy: Policy) -> list[Sighting]:
    """The present pause. Nothing is collected in it, so no change buys dearer terms or a new period."""
    paused = _last_run(sightings, lambda each: each.collection_paused)
    earlier = sightings[: -len(paused)] or paused[:1]
    paid = _before_the_failure(earlier, history)[0] if earlier[-1].past_due else earlier[-1]
    began_in_a_paid_period = paid.period_end is not None and paused[0].at < paid.period_end
    calendar = paid if began_in_a_paid_period else paused[0]

    def as_paid_for(each: Sighting) -> Sighting:
        given = _no_dearer_than(paid, each, policy)
        period = each if each.anchor == calendar.anchor else calendar
        dates = period.model_dump(include={"anchor", "period_start", "period_end"})
        return each.model_copy(update={"plan": given.plan, "addons": given.addons, **dates})

    return [as_paid_for(each) for each in paused]


def _while_past_due(
    sightings: list[Sighting], history: History, policy: Policy
) -> tuple[list[Term], Sighting]:
    now = sightings[-1]
    grace_ends_at = (unpaid_since(now, history) or now.at) + policy.billing.past_due_grace
    before, paid_until = _before_the_failure(sightings, history)
    given = _no_dearer_than(before, now, policy)
    addons = given.addons or {}
    if paid_until is None:
        return [Term(given.plan, addons, grace_ends_at)], now
    more = {name: count - addons.get(name, 0) for name, count in (before.addons or {}).items()}
    return [
        Term(given.plan, addons, max(grace_ends_at, paid_until)),
        Term(before.plan, {name: count for name, count in more.items() if count > 0}, paid_until),
    ], before


def _before_the_failure(sightings: list[Sighting], history: History) -> tuple[Sighting, datetime | None]:
    """The terms that it had before it fell past due, and until when they were paid for, if they still are."""
    unpaid = _last_run(sightings, _is_past_due)
    failure = unpaid[0]

    def announced_the_failure(each: Sighting) -> bool:
        """Billers call a subscription active on its new terms, and only then try to collect."""
        was_paid = each.invoice is not None and each.invoice == history.paid_invoice
        return each.has_the_terms_of(failure) and each.period_start == failure.period_start and not was_paid

    in_good_standing = _last_run(sightings[: -len(unpaid)], lambda each: not each.past_due)
    announcements = _last_run(in_good_standing, announced_the_failure)
    earlier = in_good_standing[: len(in_good_standing) - len(announcements)]
    return (earlier[-1], _paid_until(earlier[-1], failure)) if earlier else (failure, None)


def _paid_until(before: Sighting, failure: Sighting) -> datetime | None:
    """The end of the period that was paid for, if what went unpaid was a change in the middle of it."""
    is_same_period = before.period_start == failure.period_start
    ends_at = before.period_end or (failure.period_end if is_same_period else None)
    is_its_own_invoice = before.invoice is not None and before.invoice == failure.invoice
    is_a_change = not (is_same_period and before.has_the_terms_of(failure))
    if before.on_trial or is_its_own_invoice or not (is_a_change and ends_at and failure.period_start):
        return None
    return ends_at if failure.period_start < ends_at else None


def _no_dearer_than(before: Sighting, now: Sighting, policy: Policy) -> Sighting:
    """The earlier terms, unless the customer has since asked for less."""
    if before.addons is None:
        before = before.model_copy(update={"addons": now.addons})
    has_no_more = all(
        count <= (before.addons or {}).get(name, 0) for name, count in (now.addons or {}).items()
    )
    return now if has_no_more and rank(now.plan, policy) <= rank(before.plan, policy) else before


def rank(plan: str | None, policy: Policy) -> int:
    return list(policy.plans).index(plan) if plan in policy.plans else -1


def _leading_up_to(now: Sighting, sightings: Sequence[Sighting]) -> list[Sighting]:
    """Oldest first. Within one of the biller's moments, what is most like the present came last."""

    def place(each: Sighting) -> tuple[object, ...]:
        return (
            each.at,
            each.past_due == now.past_due,
            each.collection_paused == now.collection_paused,
            each.has_the_terms_of(now),
        )

    return [*sorted(sightings, key=place), now]


def _as_at(moment: datetime, sightings: Sequence[Sighting]) -> Sighting:
    return next((each for each in reversed(sightings[:-1]) if each.at <= moment), sightings[0])


def _last_run(sightings: Sequence[Sighting], belongs: Callable[[Sighting], bool]) -> list[Sighting]:
    return list(takewhile(belongs, reversed(sightings)))[::-1]


def _is_past_due(sighting: Sighting) -> bool:
    return sighting.past_due
