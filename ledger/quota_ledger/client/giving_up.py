"""Takes back a debit that got no answer, and so may have landed or be about to."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

from quota_ledger import commands
from quota_ledger.commands import BoundCommand
from quota_ledger.errors import IdempotencyConflict, ReservationClosed
from quota_ledger.ledger.requests import RefundRequest
from quota_ledger.values import EMPTY

KEY_IS_TAKEN = (IdempotencyConflict, ReservationClosed)  # so no attempt of ours can land


async def take_back(
    debit: BoundCommand[Any],
    execute: Callable[[BoundCommand[Any]], Awaitable[Any]],
    reason: str | None = None,
) -> None:
    """A release ends a hold, or shuts out a debit that has yet to land. Only a charge refuses it."""
    account, key = debit.ids["account"], debit.key or ""
    with suppress(ReservationClosed):
        await execute(commands.RELEASE.bind(EMPTY, account=account, id=key))
        return
    if debit.command is commands.CHARGE:
        refund_key = f"give-up:{sha256(key.encode()).hexdigest()}"
        with suppress(*KEY_IS_TAKEN):
            await execute(debit)  # refused if the key is other work's
            await execute(
                commands.REFUND.bind(RefundRequest(reason=reason), key=refund_key, account=account, id=key)
            )
