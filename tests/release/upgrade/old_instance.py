"""A long-lived program on the previous release. It runs in that release's interpreter, on its internals.

Its connections stay open throughout, with whatever statements and plans they have prepared.
"""

import asyncio
import threading
from datetime import UTC, datetime
from itertools import count

from quota_ledger.budgets.audit import audit
from quota_ledger.budgets.recovery import sweep
from quota_ledger.reconciliation.retention import prune
from sqlalchemy import create_engine, make_url

from quota_ledger import AsyncLedger, Gate, Identity, Ledger, QuotaError, parse_policy
from tests.release.upgrade import story

TIMEOUT_SECONDS = 60


class Instance:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def open(self, url, redis_url):
        self._ledger = Ledger(url, redis_url=redis_url, timeout=TIMEOUT_SECONDS)
        self._async_ledger = AsyncLedger(url, redis_url=redis_url, timeout=TIMEOUT_SECONDS)
        self._gate = Gate(self._async_ledger)
        self._engine = create_engine(make_url(url).set(drivername="postgresql+psycopg"))
        self._load = None

    def close(self):
        if self._load:
            self._load.stop()
        self._run(self._gate.close())
        self._run(self._async_ledger.close())
        self._ledger.close()
        self._engine.dispose()

    def migrate(self):
        self._ledger.migrate()

    def apply_policy(self, text):
        try:
            return self._ledger.apply_policy(parse_policy(text))
        except QuotaError as refusal:
            return story.plain(refusal)

    def take(self, account, steps):
        return story.take(self._ledger, account, steps)

    def take_in_transactions(self, account, steps):
        answers = []
        for step in steps:
            with self._engine.begin() as connection:
                answers += story.take(self._ledger, account, [step], connection=connection)
        return answers

    def take_in_batches(self, accounts, steps):
        async def together():
            return await asyncio.gather(
                *(story.take_async(self._async_ledger, account, steps) for account in accounts)
            )

        return self._run(together())

    def admit(self, account, operation, key=None, **ending):
        identity = Identity(account=account)
        decision = self._run(self._gate.admit(operation, ip="203.0.113.7", identity=identity, key=key))
        if ending:
            self._run(self._gate.settle(decision, **ending))
        return decision.outcome, decision.plan, decision.reservation and story.plain(decision.reservation)

    def differences(self):
        return [str(each) for each in self._run(audit(self._async_ledger.database)).differences]

    def prune(self):
        return self._run(prune(self._async_ledger.database)).entries

    def sweep(self):
        return self._run(sweep(self._async_ledger.database))

    def start_load(self):
        versions = count()

        def through_the_gate(account):
            endings = [{"used": 50}, {"used": 10}, {"failed": True}, {}]
            outcomes = [self.admit(account, "stream", **ending)[:2] for ending in endings]
            self._run(self._gate.flush())
            return [*outcomes, self._ledger.balance(account, "tokens").available]

        def upkeep(_):
            self.sweep()
            self._ledger.apply_policy(parse_policy(f"{story.POLICY}\n# {next(versions)} {datetime.now(UTC)}"))
            return [self.prune(), self.differences()]

        self._load = story.Load(
            library=lambda account: self.take(account, story.STORY),
            transactions=lambda account: self.take_in_transactions(account, story.STORY),
            batches=lambda name: self.take_in_batches([f"{name}-{n}" for n in range(3)], story.STORY),
            gate=through_the_gate,
            upkeep=upkeep,
        )

    def rounds(self):
        return dict(self._load.rounds)

    def stop_load(self):
        return self._load.stop()


instance = Instance()
