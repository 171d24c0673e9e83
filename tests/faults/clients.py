"""The clients: they do jobs over REST, retry as the docs say to, and write down every answer."""

import asyncio
import json
import time
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from random import Random
from typing import NamedTuple

import aiohttp

from tests.faults.record import NEVER, Account, Applied, Ask, Call, Job, seconds

# A few accounts are busy at a time, and each is asked for more than it has before the next takes over.
BUSY_ACCOUNTS = 8
JOBS_PER_ACCOUNT = 100
MEMBERS = ("ana", "bo", "cy")
TEAMS = ("red", "blue", None)
LONGEST_MONTH_SECONDS = 3
SHORT_HOLD_SECONDS = 1
GIVE_UP_SECONDS = 300

_COLLECTIONS = {"reserve": "reservations", "charge": "charges", "grant": "grants"}
_COSTS = {"reserve": "reserved", "charge": "committed", "commit": "committed", "extend": "used_so_far"}


class Request(NamedTuple):
    method: str
    path: str
    body: dict | None
    key: str | None = None


class Clients:
    def __init__(self, session, servers, record, seed):
        self._session, self._servers, self._record, self._seed = session, servers, record, seed
        self._numbers = count()
        self._openings = {}
        self._jobs_so_far = Counter()
        self.stopping = False

    def busy_account(self, random):
        return _account(len(self._record.jobs), random)

    async def work(self):
        """One client. What a job tries follows from the seed and its number, whoever does it."""
        while not self.stopping:
            number = next(self._numbers)
            random = Random(f"{self._seed}/{number}")
            job = Job(_account(number, random), f"job-{number}", random.choice(MEMBERS), random.choice(TEAMS))
            await self._look_after(job.account)
            self._record.jobs.append(job)
            await self._do(job, random)
            job.ended_at = time.time()

    async def _look_after(self, name):
        """Opens the account before its first job. It may gain seats, and a cap, amid its traffic."""
        if name not in self._openings:
            self._openings[name] = asyncio.create_task(self._open(name))
        await self._openings[name]
        self._jobs_so_far[name] += 1
        account, random = self._record.accounts[name], Random(f"{self._seed}/{name}/terms")
        seats, seats_at = random.randint(1, 3), random.randint(1, 60)
        limit, limit_at = random.randint(600, 2000), random.randint(1, 120)
        # Each is set once, so that a copy which arrives late changes nothing.
        if self._jobs_so_far[name] == seats_at:
            account.seats = Applied(seats, *await self._put(name, "", {"addons": {"seat": seats}}))
        if self._jobs_so_far[name] == limit_at:
            cap = {"resource": "tokens", "limit": limit, "per": "lifetime"}
            account.own_cap = Applied(limit, *await self._put(name, "/caps/chosen", cap))

    async def _open(self, name):
        """Its billing month is made to end in a moment, so that a boundary is crossed by the real clock."""
        lasts = Random(f"{self._seed}/{name}").uniform(0.1, LONGEST_MONTH_SECONDS)
        anchor = datetime.fromtimestamp(time.time() + lasts, UTC).isoformat()
        request = Request("PUT", f"/v1/accounts/{name}", {"billing_anchor": anchor})
        _, account, _ = await self._insist(request, 0)
        is_in_time = seconds(account["created_at"]) < seconds(anchor)
        self._record.accounts[name] = Account(seconds(anchor) if is_in_time else NEVER)

    async def _put(self, name, path, body):
        sent_at = time.time()
        status, answer, _ = await self._insist(Request("PUT", f"/v1/accounts/{name}{path}", body), 1)
        assert status < 300, answer
        return sent_at, time.time()

    async def _do(self, job, random):
        async def call(op, **terms):
            job.calls.append(answer := await self._call(job, random, Ask(op, **terms)))
            return answer

        match random.choices(("reserve", "charge", "admit", "grant", "item"), (64, 14, 12, 3, 7))[0]:
            case "grant":
                await call("grant", amount=random.randint(1, 100), priority=random.choice((None, 10, 40, 90)))
            case "item":
                for size in random.sample(range(1, 5), random.randint(1, 2)):
                    await call("item", amount=size, force=random.random() < 0.05)
                if random.random() < 0.5:
                    await call("item", amount=0)
            case "admit":
                job.team = None
                operation = random.choice(("lookup", "export"))
                await _undo_if_in_doubt(job, call, await call("admit", **_plain(random), operation=operation))
            case "charge":
                await _undo_if_in_doubt(job, call, await call("charge", **_debit(random)))
            case "reserve":
                await _hold(job, call, random)

    async def _call(self, job, random, ask):
        request, sent_at = _request(job, ask), time.time()
        if random.random() < 0.03:  # an impatient client, which asks both servers at once
            answers = await asyncio.gather(self._insist(request, 0), self._insist(request, 1))
        else:
            answers = [await self._insist(request, random.randrange(2))]
        self._record.calls += 1

        # Of two answers, one that no client should get outranks a success, and a success a refusal.
        status, answer, _ = max(answers, key=lambda each: (each[0] not in (403, 409, 429), each[0]))
        in_doubt = any(in_doubt for _, _, in_doubt in answers)
        call = Call(ask, answer["code"] if status >= 300 else "ok", in_doubt, sent_at, time.time())
        if status >= 300:
            return call
        answer = answer.get("reservation", answer)
        cost = answer[_COSTS[ask.op]] if ask.op in _COSTS else None
        return call._replace(
            cost=cost, uncovered=answer.get("uncovered", 0), expires_at=answer.get("expires_at")
        )

    async def _insist(self, request, server):
        """Sends the same bytes to each server in turn, until the answer is not `unavailable`."""
        body = json.dumps(request.body).encode() if request.body is not None else None
        headers = {"Idempotency-Key": request.key} if request.key else None
        deadline = time.monotonic() + GIVE_UP_SECONDS
        attempt = 0
        while time.monotonic() < deadline:
            try:
                url = self._servers[(server + attempt) % 2].url_for_clients + request.path
                async with self._session.request(request.method, url, data=body, headers=headers) as response:
                    answer = json.loads(await response.read() or "{}")
            except (aiohttp.ClientError, TimeoutError):
                self._record.attempts["no answer"] += 1
            else:
                self._record.attempts[answer.get("code", "ok")] += 1
                if response.status != 503:
                    self._record.landed_unseen += attempt > 0 and "Idempotent-Replayed" in response.headers
                    return response.status, answer, attempt > 0
            await asyncio.sleep(min(0.02 * attempt**2, 0.5))
            attempt += 1
        raise TimeoutError(f"{request.path} was not answered in {GIVE_UP_SECONDS} s")


async def _hold(job, call, random):
    ending = random.choices(("commit", "release", "commit late", "abandon"), (78, 16, 2, 4))[0]
    hold_seconds = 60 if ending in ("commit", "release") else SHORT_HOLD_SECONDS
    opening = await call("reserve", **_debit(random), hold_seconds=hold_seconds)
    is_priced = opening.ask.usage is not None
    if opening.code != "ok":
        await _undo_if_in_doubt(job, call, opening)
    elif ending == "release":
        await call("release")
    elif ending == "abandon":
        if random.random() < 0.5:
            so_far = {"usage": _usage(random)} if is_priced else {"amount": random.randint(0, opening.cost)}
            await call("extend", **so_far, hold_seconds=hold_seconds)
    else:
        if ending == "commit late":
            await asyncio.sleep(SHORT_HOLD_SECONDS)
        if is_priced:
            cost = {"usage": _usage(random), "rate": random.choice((None, None, None, "small"))}
        else:
            cost = {"amount": random.randint(0, opening.cost * 3 // 2)}
        requests = random.choice((None, 0, 4)) if opening.ask.requests else None
        commit = await call("commit", **cost, requests=requests)
        charged = commit.cost - commit.uncovered if commit.code == "ok" else 0
        while charged and random.random() < 0.25:
            refund = await call("refund", amount=random.randint(1, charged), key=f"{job.id}:{len(job.calls)}")
            charged -= refund.ask.amount


async def _undo_if_in_doubt(job, call, opening):
    """An attempt that had no answer may still land. A release shuts it out, or shows that it has."""
    if opening.code != "ok" and opening.in_doubt and (await call("release")).code != "ok":
        await call("refund", key=f"{job.id}:undo")


def _plain(random):
    return {"amount": random.randint(1, 100)}


def _usage(random):
    return {
        "input": random.randint(1, 2400),
        "cached_input": random.randint(0, 500),
        "output": random.randint(0, 600),
    }


def _debit(random):
    priced = {"rate": random.choice(("large", "small")), "usage": _usage(random)}
    return {**random.choice((_plain(random), priced)), "requests": random.choice((None, None, 1, 3))}


def _account(job_number, random):
    newest = job_number // JOBS_PER_ACCOUNT + random.randrange(BUSY_ACCOUNTS)
    # A few go back to an earlier account, whose window may have ended by now.
    return f"account-{random.randint(0, newest) if random.random() < 0.03 else newest}"


def _request(job, ask):
    account = f"/v1/accounts/{job.account}"
    if ask.op == "item":
        body = {"amount": ask.amount, "force": ask.force} if ask.amount else None
        return Request("PUT" if body else "DELETE", f"{account}/items/projects/{job.id}", body)

    fields = {
        "used" if ask.op == "extend" else "amount": ask.amount,
        **{name: getattr(ask, name) for name in ("rate", "usage", "hold_seconds", "priority", "operation")},
        "also": None if ask.requests is None else {"requests": ask.requests},
    }
    path, key = f"{account}/reservations/{job.id}/{ask.op}", ask.key
    if ask.op == "admit":
        path, key = "/v1/admit", job.id
        fields.update(ip="203.0.113.7", account=job.account, member=job.member)
    elif ask.op in _COLLECTIONS:
        path, key = f"{account}/{_COLLECTIONS[ask.op]}", job.id
        fields.update(resource="tokens")
        if ask.op != "grant":
            fields.update(member=job.member, tags=job.team and {"team": job.team})
    return Request("POST", path, {name: value for name, value in fields.items() if value is not None}, key)
