# Written by scripts/generate_blocking.py: edit ../asynchronous/methods.py instead.
"""All that a ledger can do without reaching its database itself."""

from quota_ledger.client.base import TransactionT
from quota_ledger.client.blocking.accounts import AccountMethods
from quota_ledger.client.blocking.budgets import BudgetMethods
from quota_ledger.client.blocking.holding import HoldMethods
from quota_ledger.client.blocking.limits import LimitMethods


class Methods(
    HoldMethods[TransactionT],
    BudgetMethods[TransactionT],
    LimitMethods[TransactionT],
    AccountMethods[TransactionT],
):
    """A subclass supplies `execute`, and so has a method for each command."""
