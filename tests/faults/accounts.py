"""What happens to an account amid its traffic: a month ends, and its seats, plan and own cap change."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from random import Random

from tests.faults.policies import PAID_ALLOWANCES
from tests.faults.record import NEVER, Account, Applied, Webhook, seconds
from tests.faults.ways import Request
from tests.support.webhooks import NOON, from_standard, standard_event

# A few accounts are busy at a time, and each is asked for more than it has before the next takes over.
BUSY_ACCOUNTS = 8
JOBS_PER_ACCOUNT = 100
SHORTEST_LIFE_SECONDS, LONGEST_LIFE_SECONDS = 2, 15


class Accounts:
    """They take turns by their number, so that any four in a row have everything between them."""

    def __init__(self, ways, record, round, seed):
        self._ways, self._record, self._round, self._seed = ways, record, round, seed
        self._openings, self._opened_at, self._plans = {}, [], {}

    def number_for(self, job_number, random):
        newest = job_number // (JOBS_PER_ACCOUNT * self._round.scale) + random.randrange(BUSY_ACCOUNTS)
        # A few go back to an earlier account, whose window may have ended by now.
        return random.randint(0, newest) if random.random() < 0.03 / self._round.scale else newest

    def name(self, number):
        return f"account-{self._seed}-{number}"

    def is_remote(self, number):
        return number % 4 == 3

    async def look_after(self, number):
        """Call it before each job. It opens the account, and makes the changes that are due."""
        if number not in self._openings:
            self._openings[number] = asyncio.create_task(self._open(number))
        await self._openings[number]
        account = self._record.accounts[self.name(number)]
        account.jobs_begun += 1
        for change in self._plans[number].pop(account.jobs_begun, ()):
            await change(account)

    async def _open(self, number):
        """Its billing month is made to end while it is busy, so that the real clock crosses a boundary."""
        name, random = self.name(number), Random(f"{self._seed}/account/{number}")
        self._plans[number] = self._plan(number, random)
        self._opened_at.append(now := time.time())
        life = now - self._opened_at[-BUSY_ACCOUNTS - 1 :][0]  # as long as the last ones were busy
        lasts = random.uniform(0.1, 1) * min(max(life, SHORTEST_LIFE_SECONDS), LONGEST_LIFE_SECONDS)
        anchor = datetime.fromtimestamp(now + lasts, UTC).isoformat()
        opened, _ = await self._put(name, "", {"billing_anchor": anchor})
        is_in_time = seconds(opened["created_at"]) < seconds(anchor)
        self._record.accounts[name] = Account(name, seconds(anchor) if is_in_time else NEVER)

    def _plan(self, number, random):
        """The changes, by the job before which each is made."""
        scale, plan = self._round.scale, {}

        def before_a_job(latest, change, *arguments):
            plan.setdefault(random.randint(1, latest * scale), []).append(partial(change, *arguments))

        if number % 2:
            # Their order by the biller's time has nothing to do with the order in which they are sent.
            for rank, name in enumerate(random.sample(sorted(PAID_ALLOWANCES), len(PAID_ALLOWANCES))):
                seats = 0 if self._round.is_upgrade else random.randint(1, 3)
                before_a_job(80, self._send_webhook, rank, name, seats, random.choice(((0,), (1,), (0, 1))))
        elif not self._round.is_upgrade:
            before_a_job(60, self._set_seats, random.randint(1, 3))
        if not self._round.is_upgrade:
            before_a_job(120, self._set_cap, random.randint(600, 2000) * scale)
        return plan

    # Seats and the cap are each set once, so that a copy which arrives late changes nothing.

    async def _set_seats(self, seats, account):
        _, times = await self._put(account.name, "", {"addons": {"seat": seats}})
        account.seats = Applied(seats, *times)

    async def _set_cap(self, limit, account):
        if not account.pruned_before:  # or else it would start from less than was charged
            account.own_cap = Applied(limit, time.time(), NEVER)
            cap = {"resource": "tokens", "limit": limit, "per": "lifetime"}
            _, times = await self._put(account.name, "/caps/chosen", cap)
            account.own_cap = Applied(limit, *times)

    async def _send_webhook(self, rank, plan, seats, servers, account):
        addons = {"addons": {"seat": seats}} if seats else {}
        event = standard_event("plan.changed", NOON + rank, account=account.name, plan=plan, **addons)
        sent_at = time.time()
        sign = partial(from_standard, event)
        answers = await asyncio.gather(*(self._ways.webhook(sign, server) for server in servers))
        states = {answer.body.get("state") or answer.body["code"] for answer in answers}
        done_at = time.time() if "done" in states else NEVER
        account.webhooks.append(Webhook(event["id"], rank, plan, seats, states, sent_at, done_at))

    async def _put(self, name, path, body):
        sent_at = time.time()
        answer = await self._ways.request(Request("PUT", f"/v1/accounts/{name}{path}", body), len(name))
        assert answer.status < 300, answer
        return answer.body, (sent_at, time.time())
