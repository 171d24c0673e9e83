"""Tells one story to the ledger and to the model, and stops where they differ.

Three accounts take part. `acme` is read after every event. `twin` gets the same calls and is not read until
the end, and nor is `zenith`, which gets calls of its own: so their calls find what time has left overdue.
"""

import asyncio
from collections import Counter
from datetime import UTC, timedelta
from functools import cache

from sqlalchemy.exc import DBAPIError

from quota_ledger import QuotaError, parse_policy
from tests.ledger.ledger import model
from tests.ledger.ledger.stories.script import SEED, START, Call, made_concrete
from tests.support.ledgers import empty

EVENT_FIELDS = {
    "balance.low": ("resource", "remaining", "low"),
    "budget.threshold": ("resource", "threshold", "used", "limit"),
    "reservation.expired": ("id", "reserved", "committed"),
}
parsed = cache(parse_policy)


class Difference(AssertionError):
    """The ledger disagrees with the model, with itself or with its audit."""


class Crash(AssertionError):
    """The ledger's SQL raised an error."""


def differences(wanted, found, path=""):
    """Of an object, only the attributes that `wanted` names are compared."""
    if type(wanted) is list and isinstance(found, list) and len(wanted) == len(found):
        for index, pair in enumerate(zip(wanted, found, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(wanted, dict) and isinstance(found, dict):
        for key in wanted | found:
            yield from differences(wanted.get(key), found.get(key), f"{path}[{key}]")
    elif isinstance(wanted, dict) and all(hasattr(found, name) for name in wanted) and found is not None:
        for name in wanted:
            yield from differences(wanted[name], getattr(found, name), f"{path}.{name}")
    elif wanted != found:
        yield f"{path}: wanted {wanted!r}, found {found!r}"


def expect(what, wanted, found):
    if isinstance(found, DBAPIError):
        raise Crash(f"{what}: {found.orig}")
    if lines := list(differences(wanted, found)):
        raise Difference("\n  ".join([what, *lines]))


def tallied(events):
    return Counter(" ".join(f"{name}={value}" for name, value in event.items()) for event in events)


class Telling:
    def __init__(self, genre, ledger, admin, clock, client=None):
        """The accounts' calls go through `client`, if there is one. Upkeep is always the ledger's."""
        self.genre, self.ledger, self.admin, self.clock = genre, ledger, admin, clock
        self.client = client or ledger
        self.accounts, self.debits = {}, {"acme": [], "zenith": []}
        self.transcript, self.calls, self.is_pruned = [], 0, False

    async def tell(self, story):
        empty(self.admin)
        self.clock.set(START)
        await self.put_in_force(self.genre.policies[0])
        for event in story:
            await getattr(self, event.kind)(*event.values)
            if event.kind != "sweep":
                await self.check_balances("acme", self.model_of("acme"))
        await self.check_the_end()

    def model_of(self, account):
        return self.accounts.get(account) or model.Account(self.policy, self.clock.now)

    def expected(self, call):
        state = self.model_of(call.account)
        try:
            answer = state.call(call.op, **call.arguments)
        except model.Refused as refusal:
            return refusal.answer
        if not call.op.startswith("delete_"):
            self.accounts[call.account] = state  # only what passes opens an account
        return answer

    async def actual(self, call):
        try:
            answer = await getattr(self.client, call.op)(call.account, **call.arguments)
        except (QuotaError, DBAPIError) as refusal:
            return refusal
        if call.op == "balance":
            answer.caps.sort(key=lambda cap: cap.id or "")  # the account's own come in no set order
        return answer

    async def compare(self, expectations):
        """The calls go at once, so that they share a batch."""
        answers = await asyncio.gather(*(self.actual(call) for call, _ in expectations))
        for (call, wanted), answer in zip(expectations, answers, strict=True):
            expect(str(call), wanted, answer)
        return answers

    async def send(self, *calls):
        expectations = []
        for planned in calls:
            known = list(self.model_of(planned.account).reservations)
            call = made_concrete(planned, self.clock.now, self.debits[planned.account], known)
            self.transcript.append(str(call))
            wanted = self.expected(call)
            names = ("acme", "twin") if call.account == "acme" else (call.account,)
            expectations += [(call._replace(account=name), wanted) for name in names]
        self.calls += len(expectations)
        await self.compare(expectations)

    async def wait(self, seconds):
        self.clock.advance(seconds=seconds)
        self.transcript.append(f"the clock moves to {self.clock.now}")
        for account in self.accounts.values():
            account.move_to(self.clock.now)

    async def wait_for_a_reset(self, seconds_after):
        resource, _ = self.genre.balances[0]
        allowance = self.model_of("acme").balance(resource)["allowance"]
        if allowance and allowance["resets_at"]:
            await self.wait(max((allowance["resets_at"] - self.clock.now).total_seconds() + seconds_after, 0))

    async def put_in_force(self, text):
        self.policy = model.read_policy(text)
        await self.ledger.apply_policy(parsed(text))
        for account in self.accounts.values():
            account.call("apply_policy", policy=self.policy)

    async def apply_policy(self, number):
        # At an instant of its own: under a still clock, a read could come before it and yet at the same time.
        await self.wait(0.5)
        self.transcript.append(f"policy {number} is applied")
        await self.put_in_force(self.genre.policies[number])
        await self.wait(0.5)

    async def sweep(self):
        self.transcript.append("sweep()")
        await self.ledger.sweep()

    async def prune(self):
        await self.check_statements()
        self.check_events()
        self.transcript.append("prune()")
        report = await self.ledger.prune()
        expect("accounts that pruning skipped", [], report.skipped)
        self.is_pruned = True
        for account in self.accounts.values():
            account.prune(report.before)
        await self.check_the_audit()

    async def check_balances(self, account, state):
        reads = [
            (Call(account, "balance", {"resource": resource, **labels}), state.balance(resource, **labels))
            for resource, labels in self.genre.balances
        ]
        *balances, _ = await self.compare([*reads, (Call(account, "features", {}), state.features())])
        return [balance.model_dump(exclude={"account"}) for balance in balances]

    async def check_statements(self):
        by = ["day", "member", "rate", *([] if self.is_pruned else self.policy.get("tags", []))]
        span = (START - timedelta(days=1), self.clock.now + timedelta(days=2))
        for name, account in self.everyone().items():
            lines = (await self.client.statement(name, *span, by=by, timezone="UTC")).lines
            found = {(x.resource, x.day, x.member, x.rate, *map(x.tags.get, by[3:])): x for x in lines}
            expect(f"the statement of {name}", account.statement(by), found)

    def check_events(self):
        for name, account in self.everyone().items():
            rows = self.admin.execute(
                "SELECT occurred_at, type, data FROM quota.outbox WHERE account = %s", [name]
            )
            found = [
                {"at": at.astimezone(UTC), "type": type, **{key: data[key] for key in EVENT_FIELDS[type]}}
                for at, type, data in rows
                if type in EVENT_FIELDS
            ]
            expect(f"the events of {name}", tallied(account.events), tallied(found))

    async def check_the_audit(self):
        report = await self.ledger.audit()
        expect("the audit", {"differences": [], "skipped": []}, report)

    def everyone(self):
        return self.accounts | ({"twin": self.accounts["acme"]} if "acme" in self.accounts else {})

    async def check_the_end(self):
        await self.check_the_audit()
        shown = {name: await self.check_balances(name, state) for name, state in self.everyone().items()}
        expect("the balances of the twin that was never read", shown.get("acme"), shown.get("twin"))
        await self.check_statements()
        self.check_events()
        await self.check_the_audit()


async def tell(teller, story):
    """Gives the number of calls that it made. A failure shows the story as far as it got."""
    try:
        await teller.tell(story)
    except Exception as failure:
        failure.add_note("\n  ".join([f"With MODEL_SEED={SEED}, after:", *teller.transcript]))
        raise
    return teller.calls
