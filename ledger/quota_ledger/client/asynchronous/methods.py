"""All that a ledger can do without reaching its database itself."""

from quota_ledger.client.asynchronous.accounts import AsyncAccountMethods
from quota_ledger.client.asynchronous.budgets import AsyncBudgetMethods
from quota_ledger.client.asynchronous.holding import AsyncHoldMethods
from quota_ledger.client.asynchronous.limits import AsyncLimitMethods
from quota_ledger.client.base import TransactionT


class AsyncMethods(
    AsyncHoldMethods[TransactionT],
    AsyncBudgetMethods[TransactionT],
    AsyncLimitMethods[TransactionT],
    AsyncAccountMethods[TransactionT],
):
    """A subclass supplies `execute`, and so has a method for each command."""
