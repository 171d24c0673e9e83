"""The clients: they do jobs, retry as the docs say to, and write down every answer."""

import asyncio
import time
from functools import partial
from itertools import count
from random import Random

from tests.faults.accounts import Accounts
from tests.faults.record import NEVER, Ask, Call, Job

MEMBERS = ("ana", "bo", "cy")
TEAMS = ("red", "blue", None)
SHORT_HOLD_SECONDS, LONG_HOLD_SECONDS = 1, 60

# How often each job and each way to end a hold comes. A job that a larger scale adds is a cheap one.
JOBS = {"reserve": 64, "charge": 14, "admit": 12, "grant": 3, "item": 7}
ENDINGS = {"commit": 78, "release": 12, "change of mind": 4, "commit late": 2, "abandon": 4}
CHEAP_JOBS = {name: JOBS[name] for name in ("reserve", "charge")}
CHEAP_ENDINGS = {name: ENDINGS[name] for name in ("commit", "release", "change of mind")}

_COSTS = {"reserve": "reserved", "charge": "committed", "commit": "committed", "extend": "used_so_far"}


class Clients:
    def __init__(self, ways, record, round, seed):
        self._ways, self._record, self._round, self._seed = ways, record, round, seed
        self._accounts = Accounts(ways, record, round, seed)
        self._numbers = count()
        self.has_batches = not round.is_upgrade
        self.stopping = False

    def busy_account(self, random):
        return self._accounts.name(self._accounts.number_for(len(self._record.jobs), random))

    async def work(self):
        """One client. What a job tries follows from the seed and its number, whoever does it."""
        while not self.stopping:
            number = next(self._numbers)
            random = Random(f"{self._seed}/{number}")
            account = self._accounts.number_for(number, random)
            await self._accounts.look_after(account)

            is_cheap = random.random() >= 1 / self._round.scale
            kind = _draw(random, CHEAP_JOBS if is_cheap else JOBS)
            if kind == "item" and self._round.is_upgrade:
                kind = "charge"
            team = None if kind == "admit" or self._round.is_upgrade else random.choice(TEAMS)
            way = self._way(kind, account, is_cheap, random)
            job = Job(self._accounts.name(account), f"job-{number}", random.choice(MEMBERS), team, way)
            self._record.add(job)
            # Two servers that serve one account wait for each other, which makes its calls dear.
            server = account // 2 % 2 if is_cheap else None
            await getattr(Doing(self._ways, self._record, self._round, job, random, server), kind)()
            job.ended_at = time.time()
            if not any(call.in_doubt for call in job.calls):
                job.needed_from = NEVER

    def _way(self, kind, account, is_cheap, random):
        if kind in ("admit", "item") or not self.has_batches or (not is_cheap and random.random() < 0.5):
            return "route"
        if self._accounts.is_remote(account):
            return "remote"
        return "route" if kind == "grant" else "batch"


class Doing:
    """One job, with a method for each kind. A cheap one keeps to one `server`, until that fails."""

    def __init__(self, ways, record, round, job, random, server):
        self._ways, self._record, self._job, self._random, self._server = ways, record, job, random, server
        self._is_plain = round.is_upgrade  # it asks only what the previous release knows
        self._scale = round.scale

    async def grant(self):
        priority = None if self._is_plain else self._random.choice((None, 10, 40, 90))
        await self._call("grant", amount=self._random.randint(1, 100) * self._scale, priority=priority)

    async def item(self):
        random = self._random
        for size in random.sample(range(1, 5), random.randint(1, 2)):
            await self._call("item", amount=size, force=random.random() < 0.05)
        if random.random() < 0.5:
            await self._call("item", amount=0)

    async def admit(self):
        operation = "lookup" if self._is_plain else self._random.choice(("lookup", "export"))
        await self._undo_if_in_doubt(await self._call("admit", amount=self._amount(), operation=operation))

    async def charge(self):
        await self._undo_if_in_doubt(await self._call("charge", **self._debit()))

    async def reserve(self):
        ending = _draw(self._random, ENDINGS if self._server is None else CHEAP_ENDINGS)
        if ending == "change of mind" and self._job.way == "batch":
            await self._reserve_and_release_in_one_batch()
            return
        hold_seconds = SHORT_HOLD_SECONDS if ending in ("commit late", "abandon") else LONG_HOLD_SECONDS
        opening = await self._call("reserve", **self._debit(), hold_seconds=hold_seconds)
        if opening.code != "ok":
            await self._undo_if_in_doubt(opening)
        elif ending in ("release", "change of mind"):
            await self._call("release")
        elif ending == "abandon":
            if self._random.random() < 0.5:
                await self._call("extend", **self._cost(opening, at_most=1), hold_seconds=hold_seconds)
        else:
            if ending == "commit late":
                await asyncio.sleep(SHORT_HOLD_SECONDS)
            await self._commit(opening)

    async def _reserve_and_release_in_one_batch(self):
        """If the release overtook it, the reserve would find its key closed."""
        server = self._first_server()
        asks = (Ask("reserve", **self._debit(), hold_seconds=LONG_HOLD_SECONDS), Ask("release"))
        self._job.calls += await asyncio.gather(*(self._send(ask, [server]) for ask in asks))

    async def _commit(self, opening):
        random, job = self._random, self._job
        rate = random.choice((None, None, None, "small")) if opening.ask.usage else None
        requests = random.choice((None, 0, 4)) if opening.ask.requests else None
        commit = await self._call("commit", **self._cost(opening, at_most=1.5), rate=rate, requests=requests)
        charged = commit.cost - commit.uncovered if commit.code == "ok" else 0
        while charged > 0 and random.random() < 0.25:
            amount = random.randint(1, charged)
            await self._call("refund", amount=amount, key=f"{job.id}:{len(job.calls)}")
            charged -= amount

    async def _undo_if_in_doubt(self, opening):
        """An attempt that had no answer may still land. A release shuts it out, or shows that it has."""
        job = self._job
        if opening.code == "ok" or not opening.in_doubt:
            return
        if job.way == "remote" and job.id not in self._ways.not_taken_back:
            return
        if (await self._call("release")).code != "ok":
            await self._call("refund", key=f"{job.id}:undo")

    async def _call(self, op, **terms):
        # Now and then an impatient client asks both servers at once.
        asks_both = self._job.way != "remote" and self._server is None and self._random.random() < 0.05
        call = await self._send(Ask(op, **terms), [0, 1] if asks_both else [self._first_server()])
        self._job.calls.append(call)
        return call

    async def _send(self, ask, servers):
        job, sent_at = self._job, time.time()
        job.needed_from = min(job.needed_from, sent_at + (ask.hold_seconds or 0))
        send = partial(getattr(self._ways, job.way), job, ask)
        answers = await asyncio.gather(*map(send, servers)) if servers[1:] else [await send(servers[0])]
        self._record.calls += 1

        # Of two answers, one that no client should get outranks a success, and a success a refusal.
        status, body, _ = max(answers, key=lambda each: (each.status not in (403, 409, 429), each.status))
        in_doubt = any(answer.in_doubt for answer in answers)
        if status >= 300:
            return Call(ask, body["code"], in_doubt, sent_at, time.time())
        body = body.get("reservation", body)
        return Call(
            *(ask, "ok", in_doubt, sent_at, time.time()),
            about=body.get("id"),
            cost=body.get(_COSTS.get(ask.op)),
            uncovered=body.get("uncovered", 0),
            expires_at=body.get("expires_at"),
        )

    def _first_server(self):
        return self._random.randrange(2) if self._server is None else self._server

    def _amount(self):
        return self._random.randint(1, 100)

    def _usage(self):
        draw = self._random.randint
        return {"input": draw(1, 2400), "cached_input": draw(0, 500), "output": draw(0, 600)}

    def _debit(self):
        random = self._random
        if self._is_plain:
            return {"amount": self._amount()}
        requests = random.choice((None, None, 1, 3))
        if random.random() < 0.5:
            return {"amount": self._amount(), "requests": requests}
        return {"rate": random.choice(("large", "small")), "usage": self._usage(), "requests": requests}

    def _cost(self, opening, *, at_most):
        """`at_most` is in times what was reserved."""
        if opening.ask.usage:
            return {"usage": self._usage()}
        return {"amount": self._random.randint(0, int(opening.cost * at_most))}


def _draw(random, weights):
    return random.choices(list(weights), weights.values())[0]
