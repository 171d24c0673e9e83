"""How much of a payment has gone back to the payer."""

from collections.abc import Iterable
from fractions import Fraction

from quota_ledger.billing.facts import PaymentReversed


def merged(reversals: Iterable[PaymentReversed]) -> list[PaymentReversed]:
    """One word on each: the latest, or for a failed refund the first, which says when it failed."""
    kept: dict[tuple[str, str, str], PaymentReversed] = {}
    for each in sorted(reversals, key=lambda each: (each.as_of, each.amount)):
        key = each.payment, each.kind, each.id
        if each.kind != "failed_refund" or key not in kept:
            kept[key] = each
    return list(kept.values())


def share_returned(reversals: Iterable[PaymentReversed], price: int | None) -> Fraction:
    """From 0 to 1."""
    current = merged(reversals)

    def share(some: Iterable[PaymentReversed], whole: int | None = price) -> Fraction:
        return sum(
            (Fraction(each.amount, each.out_of or whole or each.amount or 1) for each in some), Fraction()
        )

    def of_kind(kind: str) -> list[PaymentReversed]:
        return [each for each in current if each.kind == kind]

    came_back = max(share(of_kind("annulled")), share(of_kind("recovered")))
    returned = share(of_kind("dispute")) + max(share(of_kind("adjustment")) - came_back, Fraction())
    for total in of_kind("refunds"):
        failed = (
            each
            for each in of_kind("failed_refund")
            if each.payment == total.payment and each.as_of >= total.as_of
        )
        returned += max(share([total]) - share(failed, total.out_of or price), Fraction())
    return min(returned, Fraction(1))
