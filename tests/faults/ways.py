"""The ways in which a call reaches the ledger: its own route, a batch, or the remote client."""

import asyncio
import json
import logging
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

import aiohttp

from quota_ledger import AsyncRemoteLedger, QuotaError, Unavailable
from tests.support.services import ADMIN_KEY, AS_ADMIN

ATTEMPT_SECONDS = 10
GIVE_UP_SECONDS = 300
WAVES = 3  # that the clients between them fill
GATHERING_SECONDS_PER_CALL = 0.003
IMPATIENT_SECONDS = 2

_COLLECTIONS = {"reserve": "reservations", "charge": "charges", "grant": "grants"}


class Request(NamedTuple):
    method: str
    path: str
    body: dict | None
    key: str | None = None


class Reply(NamedTuple):
    """To one attempt."""

    status: int
    body: dict
    replayed: bool


class Answer(NamedTuple):
    """To a call, however many attempts it took."""

    status: int
    body: dict
    in_doubt: bool


class Waves:
    """Lets calls go together, when there are enough or they have waited long. Large batches cost least."""

    def __init__(self, size):
        self._size, self._waiting = size, []

    def next(self):
        loop = asyncio.get_running_loop()
        if not self._waiting:
            self._timer = loop.call_later(self._size * GATHERING_SECONDS_PER_CALL, self._let_go)
        self._waiting.append(turn := loop.create_future())
        if len(self._waiting) >= self._size:
            self._timer.cancel()
            self._timer = loop.call_soon(self._let_go)  # not at once, which could part two calls of one job
        return turn

    def _let_go(self):
        self._timer.cancel()
        waiting, self._waiting = self._waiting, []
        for turn in waiting:
            if not turn.done():
                turn.set_result(None)


class Ways:
    """Each takes the number of the server to try first."""

    def __init__(self, session, servers, remotes, record, clients):
        self._session, self._servers, self._remotes, self._record = session, servers, remotes, record
        self._waves = [Waves(clients // WAVES) for _ in servers]
        self._gathered = [[] for _ in servers]
        self._batches = set()
        self.not_taken_back = set()

    async def route(self, job, ask, server):
        return await self.request(_request(job, ask), server)

    async def request(self, request, server, *, counted=True):
        headers = {"Idempotency-Key": request.key} if request.key else None
        body = json.dumps(request.body) if request.body is not None else None
        attempt = partial(self._send, request.method, request.path, body, headers)
        return await self._insist(attempt, server, counted=counted)

    async def webhook(self, sign, server):
        """`sign` gives a delivery, which is signed anew for each attempt."""

        def attempt(server):
            delivery = sign()
            return self._send("POST", delivery["url"], delivery["content"], delivery["headers"], server)

        return await self._insist(attempt, server)

    async def batch(self, job, ask, server):
        return await self._insist(partial(self._join, {"op": ask.op, **_arguments(job, ask)}), server)

    async def remote(self, job, ask, server):
        """It retries by itself, and does not say whether it had to. A debit that it gives up stays so."""
        async with asyncio.timeout(GIVE_UP_SECONDS):
            while True:
                await self._waves[server % 2].next()
                # Impatient at other times, it would swamp a slow machine with its retries.
                is_impatient = self._servers[server % 2].proxy.drops_all_replies
                method = getattr(self._remotes[server % 2, is_impatient], ask.op)
                try:
                    return Answer(200, (await method(**_arguments(job, ask))).model_dump(mode="json"), True)
                except QuotaError as error:
                    if not isinstance(error, Unavailable) or ask.op in ("reserve", "charge"):
                        return Answer(error.status, {"code": error.code}, True)
                server += 1

    async def _insist(self, attempt, server, *, counted=True):
        """Sends the same call to each server in turn, until the answer is not `unavailable`."""
        deadline, attempts = time.monotonic() + GIVE_UP_SECONDS, 0
        while time.monotonic() < deadline:
            reply = await attempt((server + attempts) % 2)
            self._record.attempts[reply.body.get("code", "ok") if reply else "no answer"] += counted
            if reply and reply.status != 503:
                self._record.landed_unseen += attempts > 0 and reply.replayed
                return Answer(reply.status, reply.body, attempts > 0)
            await asyncio.sleep(min(0.05 * attempts**2, 0.7))
            attempts += 1
        raise TimeoutError(f"{attempt} was not answered in {GIVE_UP_SECONDS} s")

    async def _send(self, method, path, body, headers, server):
        url = self._servers[server].url_for_clients + path
        try:
            async with self._session.request(method, url, data=body, headers=headers) as response:
                answer = json.loads(await response.read() or "{}")
        except (aiohttp.ClientError, TimeoutError):
            return None
        return Reply(response.status, answer, "Idempotent-Replayed" in response.headers)

    async def _join(self, call, server):
        await self._waves[server].next()
        if not self._gathered[server]:
            self._batches.add(task := asyncio.create_task(self._send_batch(server)))
            task.add_done_callback(self._batches.discard)
        self._gathered[server].append((call, reply := asyncio.get_running_loop().create_future()))
        return await reply

    async def _send_batch(self, server):
        batch, self._gathered[server] = self._gathered[server], []
        body = json.dumps({"calls": [call for call, _ in batch]})
        whole = await self._send("POST", "/v1/batch", body, None, server)
        for index, (_, reply) in enumerate(batch):
            if not reply.done():
                reply.set_result(
                    Reply(**whole.body["results"][index]) if whole and whole.status == 200 else whole
                )


class _NotTakenBack(logging.Handler):
    """Keeps the keys of the debits that the remote client says it has left to its caller."""

    def __init__(self, keys):
        super().__init__()
        self._keys = keys

    def emit(self, record):
        if "not taken back" in record.msg:
            self._keys.add(record.args[1])


@asynccontextmanager
async def ways_to(servers, record, round):
    gives_up = "give_up" not in round.sabotage
    async with AsyncExitStack() as stack:
        session = aiohttp.ClientSession(
            headers={**AS_ADMIN, "Content-Type": "application/json"},
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=ATTEMPT_SECONDS),
        )
        session._retry_connection = False  # or it sends a PUT again by itself, and the record has no doubt
        remotes = {
            (number, is_impatient): await stack.enter_async_context(
                AsyncRemoteLedger(server.proxy.url, api_key=ADMIN_KEY, timeout=timeout, give_up=gives_up)
            )
            for number, server in enumerate(servers)
            for is_impatient, timeout in ((False, 3 * ATTEMPT_SECONDS), (True, IMPATIENT_SECONDS))
        }
        ways = Ways(await stack.enter_async_context(session), servers, remotes, record, round.clients)
        log, handler = logging.getLogger("quota_ledger.remote"), _NotTakenBack(ways.not_taken_back)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        yield ways


def _fields(job, ask):
    fields = {
        "used" if ask.op == "extend" else "amount": ask.amount,
        "rate": ask.rate,
        "usage": ask.usage,
        "hold_seconds": ask.hold_seconds,
        "priority": ask.priority,
        "also": None if ask.requests is None else {"requests": ask.requests},
    }
    if ask.op == "admit":
        fields.update(operation=ask.operation, ip="203.0.113.7", account=job.account, member=job.member)
    elif ask.op in _COLLECTIONS:
        fields.update(resource="tokens")
        if ask.op != "grant":
            fields.update(member=job.member, tags=job.team and {"team": job.team})
    return {name: value for name, value in fields.items() if value is not None}


def _arguments(job, ask):
    """As a batch and the Python methods both name them."""
    ids = {"key": job.id} if ask.op in _COLLECTIONS else {"id": job.id}
    return {"account": job.account, **ids, **({"key": ask.key} if ask.key else {}), **_fields(job, ask)}


def _request(job, ask):
    account = f"/v1/accounts/{job.account}"
    if ask.op == "item":
        body = {"amount": ask.amount, "force": ask.force} if ask.amount else None
        return Request("PUT" if body else "DELETE", f"{account}/items/projects/{job.id}", body)
    if ask.op == "admit":
        return Request("POST", "/v1/admit", _fields(job, ask), job.id)
    if ask.op in _COLLECTIONS:
        return Request("POST", f"{account}/{_COLLECTIONS[ask.op]}", _fields(job, ask), job.id)
    return Request("POST", f"{account}/reservations/{job.id}/{ask.op}", _fields(job, ask), ask.key)
