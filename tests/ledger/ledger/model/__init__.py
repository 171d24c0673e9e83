"""The ledger's rules again, as plainly as possible, with nothing imported from the product.

Where the SQL does arithmetic on ranges, this moves one unit at a time. Where the SQL catches up with time
when an account is next called, this lives through every moment in order.
"""

from tests.ledger.ledger.model.account import Account
from tests.ledger.ledger.model.answers import Refused
from tests.ledger.ledger.model.terms import read_policy

__all__ = ["Account", "Refused", "read_policy"]
