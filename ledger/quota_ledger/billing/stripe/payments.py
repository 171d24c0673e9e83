"""Compares Stripe's checkouts, payments, refunds and disputes with those that the ledger has heard of."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

import stripe
from pydantic import ValidationError

from quota_ledger.billing import facts
from quota_ledger.billing.applying import mend
from quota_ledger.billing.erased import is_erased_payment
from quota_ledger.billing.packs import reversals_of
from quota_ledger.billing.reversals import share_returned
from quota_ledger.billing.stripe import objects
from quota_ledger.billing.stripe.api import Json, everything, failure, is_out_of_reach, pages, patiently
from quota_ledger.billing.stripe.customers import CUSTOMERS
from quota_ledger.billing.stripe.provider import invoice_behind
from quota_ledger.client import AsyncLedger, internals
from quota_ledger.db.calls import Row
from quota_ledger.db.retries import GiveUp, RetryLater
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger.ranges import Range
from quota_ledger.policy import Policy
from quota_ledger.values import Output, invalid_request

DISPUTES_LAST = timedelta(days=120)  # Stripe lists them by when they opened

_BOUGHT = "SELECT account FROM quota.payments WHERE provider = :provider AND id = :id AND account IS NOT NULL"
_PURCHASES_PAID_BY = """
SELECT * FROM quota.payments
 WHERE provider = :provider AND account IS NOT NULL AND id = ANY (CAST(:payment AS text) || ARRAY(
       SELECT unnest(purchases) FROM quota.invoices
        WHERE provider = :provider AND id IN (
              SELECT invoice FROM quota.invoice_payments WHERE provider = :provider AND payment = :payment
              UNION SELECT CAST(:invoice AS text))))
"""
_ACCOUNT_OF = "SELECT account FROM quota.subscriptions WHERE provider = :provider AND id = :id"
_DISPUTE = "SELECT lost, account FROM quota.disputes WHERE provider = :provider AND id = :id"
_LOST_ON_SUBSCRIPTIONS = """
SELECT * FROM quota.disputes
 WHERE provider = :provider AND lost AND subscription IS NOT NULL AND closed_at >= :from_ AND closed_at < :to
 ORDER BY closed_at, id
"""

Kind = Literal["pack not given", "refund differs", "dispute differs", "dispute lost", "not compared"]


class PaymentDifference(Output):
    kind: Kind
    payment: str
    account: str | None = None
    fixed: bool = False
    note: str


@dataclass
class PaymentComparison:
    ledger: AsyncLedger
    api: stripe.StripeClient
    policy: Policy
    period: Range
    now: datetime
    fix: bool
    differences: list[PaymentDifference] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """The lists that the API key may not read."""
    _compared: set[tuple[Kind, str]] = field(default_factory=set)

    async def compare_purchases(self) -> None:
        """Before the plans, since a checkout may be all that names a subscription's account."""
        await self._each("checkouts", self.api.v1.checkout.sessions, self._checkout, status="complete")
        await self._each("payment intents", self.api.v1.payment_intents, self._payment)

    async def compare_reversals(self) -> None:
        """After the plans, since a dispute's account may be its subscription's."""
        await self._each("refunds", self.api.v1.refunds, self._refund)
        await self._each("disputes", self.api.v1.disputes, self._dispute, earlier=DISPUTES_LAST)
        for row in await self._rows(_LOST_ON_SUBSCRIPTIONS, **self.period.parameters()):
            self._lost(row["id"], row["payment"], row["account"], row["subscription"])

    async def _each(
        self,
        name: str,
        service: Any,
        compare: Callable[[Json], Awaitable[None]],
        earlier: timedelta = timedelta(),
        **filters: object,
    ) -> None:
        created = {
            "gte": int((self.period.from_ - earlier).timestamp()),
            "lt": int(self.period.to.timestamp()),
        }
        try:
            async for page in pages(service.list_async, created=created, **filters):
                for each in page:
                    await self._by_itself(each, compare)
        except stripe.StripeError as error:
            if not is_out_of_reach(error):
                raise
            self.unreadable.append(name)

    async def _by_itself(self, listed: Json, compare: Callable[[Json], Awaitable[None]]) -> None:
        try:
            await compare(listed)
        except stripe.StripeError as error:
            note = failure(error)
        except ValidationError as error:
            note = f"Malformed: {invalid_request(error.errors())}"
        else:
            return
        self.differences.append(PaymentDifference(kind="not compared", payment=listed["id"], note=note))

    async def _checkout(self, listed: Json) -> None:
        if not (listed.get("subscription") or _names_a_pack(listed)):
            return
        checkout = objects.Checkout.model_validate(listed)
        if await self._purchase(news := checkout.as_facts()) or not (self.fix and checkout.subscription):
            return
        rows = await self._rows(_ACCOUNT_OF, id=checkout.subscription)
        if not (rows and rows[0]["account"]):  # the subscription is the finding, and this lets it be mended
            await self._mend(news)

    async def _payment(self, listed: Json) -> None:
        if listed.get("status") == "succeeded" and _names_a_pack(listed):
            await self._purchase(objects.PaymentIntent.model_validate(listed).as_facts())

    async def _purchase(self, news: list[facts.Fact]) -> bool:
        """Whether it is a finding."""
        for bought in (fact for fact in news if isinstance(fact, facts.PackBought)):
            if self._is_new("pack not given", bought.payment) and not await self._was_given(bought.payment):
                note = f"It paid for the pack {bought.pack!r}."
                await self._found("pack not given", bought.payment, bought.payer.account, note, news)
                return True
        return False

    async def _was_given(self, payment: str) -> bool:
        erased = is_erased_payment(CUSTOMERS.provider, payment)
        return bool(await self._rows(_BOUGHT, id=payment)) or await internals(self.ledger).run(erased)

    async def _refund(self, listed: Json) -> None:
        payment = objects.Movement.model_validate(listed).payment_intent
        if payment is None or not self._is_new("refund differs", payment):
            return
        links, purchases = await self._paid_for(payment)
        if purchases:
            every = await everything(self.api.v1.refunds.list_async, payment_intent=payment)
            refunds = map(objects.Movement.model_validate, every)
            total = sum(refund.amount for refund in refunds if not refund.is_a_failed_refund)
            # Later than any failure that it already allows for.
            as_of = self.now + timedelta(microseconds=1)
            reversal = facts.PaymentReversed(payment=payment, amount=total, out_of=None, as_of=as_of)
            await self._reversal("refund differs", payment, purchases, [*links, reversal])

    async def _dispute(self, listed: Json) -> None:
        dispute = objects.Movement.model_validate(listed)
        is_lost, payment = dispute.status == "lost", dispute.payment_intent
        known = await self._rows(_DISPUTE, id=dispute.id)
        is_as_known = known and known[0]["lost"] == is_lost and (known[0]["account"] or not is_lost)
        if payment is None or is_as_known or dispute.status not in ("lost", "won"):
            return
        links, purchases = await self._paid_for(payment)
        news = [*links, *dispute.as_closed_dispute(payment, self.now)]
        if await self._reversal("dispute differs", payment, purchases, news):
            return
        for subscription in filter(None, (link.subscription for link in links)):
            for row in await self._rows(_ACCOUNT_OF, id=subscription):
                if row["account"] and self.fix:
                    await self._mend(news)
                if row["account"] and is_lost:
                    self._lost(dispute.id, payment, row["account"], subscription)

    async def _paid_for(self, payment: str) -> tuple[list[facts.Invoiced], Sequence[Row]]:
        """A payment's invoice, unless it is itself a purchase, and the packs that it bought."""
        is_a_purchase = await self._rows(_BOUGHT, id=payment)
        links = [] if is_a_purchase else await patiently(partial(invoice_behind, self.api, payment))
        invoice = links[0].invoice if links else None
        return links, await self._rows(_PURCHASES_PAID_BY, payment=payment, invoice=invoice)

    async def _reversal(
        self, kind: Kind, payment: str, purchases: Sequence[Row], news: Sequence[facts.Fact]
    ) -> bool:
        """Whether it is a finding."""
        reversals = [fact for fact in news if isinstance(fact, facts.PaymentReversed)]
        for purchase in purchases:
            known = await internals(self.ledger).run(reversals_of(CUSTOMERS.provider, purchase["id"]))
            ours, theirs = (share_returned(each, purchase["price"]) for each in (known, known + reversals))
            if ours != theirs:
                note = f"{float(theirs):.0%} of it has gone back, and the ledger has {float(ours):.0%}."
                await self._found(kind, payment, purchase["account"], note, news)
                return True
        return False

    def _lost(self, dispute: str, payment: str, account: str, subscription: str) -> None:
        if self._is_new("dispute lost", dispute):
            note = f"It paid for the subscription {subscription!r}, which the dispute does not end."
            self.differences.append(
                PaymentDifference(kind="dispute lost", payment=payment, account=account, note=note)
            )

    async def _found(
        self, kind: Kind, payment: str, account: str | None, note: str, news: Sequence[facts.Fact]
    ) -> None:
        obstacle = await self._mend(news) if self.fix else None
        self.differences.append(
            PaymentDifference(
                kind=kind,
                payment=payment,
                account=account,
                fixed=self.fix and not obstacle,
                note=obstacle or note,
            )
        )

    async def _mend(self, news: Sequence[facts.Fact]) -> str | None:
        """Gives the reason if it cannot."""
        try:
            await mend(self.ledger, self.policy, CUSTOMERS, news, cause="reconcile stripe")
        except (RetryLater, GiveUp, InvalidRequest) as error:
            return str(error)
        return None

    def _is_new(self, kind: Kind, id: str) -> bool:
        is_new = (kind, id) not in self._compared
        self._compared.add((kind, id))
        return is_new

    async def _rows(self, sql: str, **parameters: object) -> Sequence[Row]:
        return await internals(self.ledger).database.rows(sql, provider=CUSTOMERS.provider, **parameters)


def _names_a_pack(listed: Json) -> bool:
    return bool((listed.get("metadata") or {}).get("quota_pack"))
