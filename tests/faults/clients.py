"""The clients: they do jobs over REST, retry as the docs say to, and write down every answer."""

import asyncio
import json
import time
from itertools import count
from random import Random

import aiohttp

from tests.faults.record import Call, Job, Limits

# A few accounts are busy at a time, and each is asked for more than it has before the next takes over.
BUSY_ACCOUNTS = 8
JOBS_PER_ACCOUNT = 300
MEMBERS = ("ana", "bo", "cy")
SHORT_HOLD_SECONDS = 1
GIVE_UP_SECONDS = 300

_COLLECTIONS = {"reserve": "reservations", "charge": "charges", "grant": "grants"}


def draw_limits(random):
    """Each brake falls on both sides of what the payers have, so that every limit gets to refuse."""
    return Limits(
        allowance=5000,
        overage=1500,
        cap=random.randint(6000, 9000),
        member_cap=random.randint(2200, 3200),
        concurrency=random.randint(8, 24),
    )


class Clients:
    def __init__(self, session, servers, record, seed):
        self._session, self._servers, self._record, self._seed = session, servers, record, seed
        self._numbers = count()
        self.stopping = False

    def busy_account(self, random):
        return _account(len(self._record.jobs), random)

    async def work(self):
        """One client. What a job tries follows from the seed and its number, whoever does it."""
        while not self.stopping:
            number = next(self._numbers)
            random = Random(f"{self._seed}/{number}")
            job = Job(_account(number, random), f"job-{number}", random.choice(MEMBERS))
            self._record.jobs.append(job)
            await self._do(job, random)
            job.ended_at = time.time()

    async def _do(self, job, random):
        async def call(op, amount=None, key=None, **body):
            job.calls.append(answer := await self._call(job, random, op, amount, key, body))
            return answer

        amount = random.randint(1, 100)
        op = random.choices(("reserve", "charge", "admit", "grant"), (70, 14, 15, 1))[0]
        ending = random.choices(("commit", "release", "commit late", "abandon"), (80, 16, 1, 3))[0]
        terms = {"hold_seconds": 60 if ending in ("commit", "release") else SHORT_HOLD_SECONDS}
        opening = await call(op, amount, **terms if op == "reserve" else {})

        if opening.code != "ok":
            # An attempt that had no answer may still land. A release shuts it out, or shows that it has.
            if opening.in_doubt and (await call("release")).code != "ok":
                await call("refund", key=f"{job.id}:undo")
        elif op != "reserve":
            return
        elif ending == "release":
            await call("release")
        elif ending == "abandon":
            if random.random() < 0.5:
                await call("extend", random.randint(0, amount), **terms)
        else:
            if ending == "commit late":
                await asyncio.sleep(SHORT_HOLD_SECONDS)
            commit = await call("commit", random.randint(0, amount * 3 // 2))
            charged = commit.amount - commit.uncovered
            while charged and random.random() < 0.25:
                refund = await call("refund", random.randint(1, charged), f"{job.id}:{len(job.calls)}")
                charged -= refund.amount

    async def _call(self, job, random, op, amount, key, body):
        request = _request(job, op, amount, key, body)
        if random.random() < 0.03:  # an impatient client, which asks both servers at once
            answers = await asyncio.gather(self._insist(request, 0), self._insist(request, 1))
        else:
            answers = [await self._insist(request, random.randrange(2))]
        self._record.calls += 1

        # Of two answers, one that no client should get outranks a success, and a success a refusal.
        status, answer, _ = max(answers, key=lambda each: (each[0] not in (409, 429), each[0]))
        in_doubt = any(in_doubt for _, _, in_doubt in answers)
        if status >= 300:
            return Call(op, amount, key, answer["code"], in_doubt)
        answer = answer.get("reservation", answer)
        return Call(op, amount, key, "ok", in_doubt, answer.get("uncovered", 0), answer["expires_at"])

    async def _insist(self, request, server):
        """Sends the same bytes to each server in turn, until the answer is not `unavailable`."""
        path, headers, body = request
        deadline = time.monotonic() + GIVE_UP_SECONDS
        attempt = 0
        while time.monotonic() < deadline:
            try:
                url = self._servers[(server + attempt) % 2].url_for_clients + path
                async with self._session.post(url, data=body, headers=headers) as response:
                    answer = json.loads(await response.read())
            except (aiohttp.ClientError, TimeoutError):
                self._record.attempts["no answer"] += 1
            else:
                self._record.attempts[answer.get("code", "ok")] += 1
                if response.status != 503:
                    self._record.landed_unseen += attempt > 0 and "Idempotent-Replayed" in response.headers
                    return response.status, answer, attempt > 0
            await asyncio.sleep(min(0.02 * attempt**2, 0.5))
            attempt += 1
        raise TimeoutError(f"{path} was not answered in {GIVE_UP_SECONDS} s")


def _account(job_number, random):
    return f"account-{job_number // JOBS_PER_ACCOUNT + random.randrange(BUSY_ACCOUNTS)}"


def _request(job, op, amount, key, body):
    if amount is not None:
        body["used" if op == "extend" else "amount"] = amount
    if op == "admit":
        path, key = "/v1/admit", job.id
        body.update(operation="lookup", ip="203.0.113.7", account=job.account, member=job.member)
    elif op in _COLLECTIONS:
        path, key = f"/v1/accounts/{job.account}/{_COLLECTIONS[op]}", job.id
        body.update(resource="tokens", **{} if op == "grant" else {"member": job.member})
    else:
        path = f"/v1/accounts/{job.account}/reservations/{job.id}/{op}"
    return path, {"Idempotency-Key": key} if key else None, json.dumps(body).encode()
