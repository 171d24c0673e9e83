"""The ledger's part in a decision: the features of a plan, the debit, and a second look at a refusal."""

from functools import partial

from quota_ledger.client.postgres import AsyncPostgres
from quota_ledger.db.local import PerLoop
from quota_ledger.errors import QuotaError
from quota_ledger.gate import explain
from quota_ledger.gate.debits import Debits
from quota_ledger.gate.decision import Decision, Gauge, Shortfall
from quota_ledger.gate.identity import Identity
from quota_ledger.gate.orders import Order
from quota_ledger.gate.second_look import SecondLook
from quota_ledger.gate.tiers import Tiers
from quota_ledger.ledger import accounts
from quota_ledger.values import checked_id


class Budgets:
    def __init__(self, postgres: AsyncPostgres, tiers: Tiers) -> None:
        self._postgres, self._tiers = postgres, tiers
        self.debits = PerLoop(partial(Debits, postgres), Debits.finish)
        self._second_look = PerLoop(partial(SecondLook, postgres), SecondLook.close)

    async def features(self, account: str) -> list[str]:
        return await self._postgres.run(accounts.features(account))

    async def debit(self, decision: Decision, account: str, caller: Identity, order: Order) -> None:
        """Puts the reservation and the budget's figures in the decision, or raises the refusal."""
        debit = await self.debits.get().debit(account, order.request(caller), key=order.key, hold=order.holds)
        if debit.plan != decision.plan:
            await self._tiers.forget(account)
        decision.plan, decision._gauge = debit.plan, Gauge.of_debit(debit)
        if isinstance(debit.outcome, QuotaError):
            decision._shortfall = Shortfall.of(debit, decision._now)
            raise explain.with_the_rules_wait(debit.outcome, decision._verdicts)
        decision.reservation = debit.outcome

    async def reconsider(
        self, decision: Decision, account: str, caller: Identity, order: Order, refusal: QuotaError
    ) -> QuotaError | None:
        """What becomes of a refusal that came before the debit. None for a repeat whose debit was made."""
        look = self._second_look.get()
        if order.key is not None and await look.was_debited(account, checked_id("key", order.key)):
            return None
        if refusal.retry_after is None or (verdict := explain.blocking(decision._verdicts)) is None:
            return refusal
        debit = await look.shortfall(account, order.request(caller))
        if debit is None or not isinstance(debit.outcome, QuotaError):
            return refusal
        decision._shortfall = Shortfall.of(debit, decision._now)
        return explain.refusal_by_both(
            verdict, explain.with_the_rules_wait(debit.outcome, decision._verdicts)
        )

    async def close(self) -> None:
        await self.debits.close()
        await self._second_look.close()
