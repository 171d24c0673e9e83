"""Tells a story through a remote ledger, whose calls are in order only within one batch."""

import asyncio
from functools import partial
from itertools import groupby

from quota_ledger.commands import IN_BATCHES
from tests.ledger.ledger.stories.telling import Telling

BATCHED = {command.name for command in IN_BATCHES}


class Awaited:
    """A blocking ledger's methods, each run on a thread."""

    def __init__(self, ledger):
        self._ledger = ledger

    def __getattr__(self, name):
        return partial(asyncio.to_thread, getattr(self._ledger, name))


class RemoteTelling(Telling):
    async def compare(self, expectations):
        joins, answers = not isinstance(self.client, Awaited), []
        for together, run in groupby(expectations, lambda each: joins and each[0].op in BATCHED):
            for group in [list(run)] if together else [[each] for each in run]:
                answers += await super().compare(group)
        return answers
