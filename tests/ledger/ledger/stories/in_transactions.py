"""Tells a story with each call inside a transaction of the caller's own.

Citus then runs the engine on its coordinator, and sends each statement to the account's node by itself.
"""

from quota_ledger import AsyncLedger
from quota_ledger.client import internals
from quota_ledger.client.handlers import CALLS
from tests.ledger.ledger.stories.telling import Telling


class JoiningLedger(AsyncLedger):
    async def execute(self, command, *, connection=None):
        if command.command not in CALLS:
            return await super().execute(command)
        async with internals(self).database.transaction() as transaction:
            return await super().execute(command, connection=transaction)


class OneByOneTelling(Telling):
    """No batch keeps these calls in order."""

    async def compare(self, expectations):
        compare = super().compare
        return [answer for each in expectations for answer in await compare([each])]
