"""Fills a ledger with a made-up week, through the REST API and on the test clock.

The addresses are from the ranges that are set aside for documentation, and the accounts begin with `demo-`.
"""

import asyncio
import base64
import json
import math
import random
import secrets
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, product
from pathlib import Path
from typing import Any

import httpx
from pydantic import SecretStr
from standardwebhooks import Webhook

from quota_ledger import parse_policy
from quota_ledger_api.app import create_app
from quota_ledger_api.last_runs import record_run
from quota_ledger_api.service import Service
from quota_ledger_api.settings import Settings, revealed

HOURS = 7 * 24

_POLICY = Path(__file__).with_name("quota.toml")
_TRIAL_RULE = """
[rate_limits.burst-paid]
plans = ["pro", "team"]
by = "account"
limit = 5
window = "60s"
dry_run = true
"""
_SYNTHETIC = {"synthetic": True}
_NAMES = product(
    ["labs", "data", "studio", "works", "cloud", "legal"],
    ["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine"],
)
_ACCOUNTS = [f"demo-{tree}-{trade}" for trade, tree in _NAMES]
_TEAM, _PRO, _FREE = _ACCOUNTS[:3], _ACCOUNTS[3:13], _ACCOUNTS[13:]
_TEAM_OF = {
    "analyst-1": "research",
    "analyst-2": "research",
    "crm-sync": "sales",
    "support-bot": "support",
    "intranet": "it",
}
_MEMBERS = list(_TEAM_OF)
_VISITORS = [f"198.51.100.{number}" for number in range(10, 90)]


async def fill(settings: Settings, on_progress: Callable[[int, int], None]) -> int:
    """Returns how many requests it sent."""
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
    changes = {"test_clock": True, "standard_webhook_secret": SecretStr(secret), "timeout_seconds": 60}
    app = create_app(settings.model_copy(update=changes), jobs=False)
    headers = {"Authorization": f"Bearer {revealed(settings.admin_key)}"}
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://demo", headers=headers
        ) as client,
    ):
        week = _Week(app.state.service, client, Webhook(secret))
        await week.run(on_progress)
        return week.requests


class _Week:
    def __init__(self, service: Service, client: httpx.AsyncClient, biller: Webhook) -> None:
        self._service, self._client, self._biller = service, client, biller
        self._random = random.Random(7)
        self._numbers = count(1)
        self._end = self._now = datetime.now(UTC)
        self.requests = 0

    async def run(self, on_progress: Callable[[int, int], None]) -> None:
        ledger = self._service.ledger
        await ledger.migrate()
        await self._go_to(HOURS)
        await ledger.apply_policy(_POLICY)
        await self._open_accounts()

        for half_hours_ago in reversed(range(2 * HOURS)):
            hours_ago = half_hours_ago / 2
            await self._go_to(hours_ago)
            await self._happenings(hours_ago)
            await asyncio.gather(*self._traffic(is_last=not hours_ago))
            on_progress(HOURS - int(hours_ago), HOURS)

        await self._send("PUT", "/v1/test-clock", {"now": None})
        report = await ledger.audit()
        await record_run(
            self._service.database, "audit", len(report.differences), f"Accounts: {report.accounts:,}."
        )

    async def _open_accounts(self) -> None:
        for plan, accounts, most_lists in (("team", _TEAM, 6), ("pro", _PRO, 4), ("free", _FREE, 0)):
            for account in accounts:
                addons = {"seat": len(_MEMBERS)} if plan == "team" else {}
                await self._send("PUT", f"/v1/accounts/{account}", {"plan": plan, "addons": addons})
                for number in range(self._random.randint(most_lists // 2, most_lists)):
                    await self._send("PUT", f"/v1/accounts/{account}/items/watchlists/list-{number + 1}", {})

    async def _happenings(self, hours_ago: float) -> None:
        match hours_ago:
            case 150:
                cap = {"resource": "credits", "limit": 500, "per": "day", "by": "team"}
                await self._send("PUT", f"/v1/accounts/{_TEAM[0]}/caps/daily-by-team", cap)
            case 130:
                promotion = {"resource": "credits", "amount": 1_000, "priority": 10, "reason": "launch offer"}
                await self._send("POST", f"/v1/accounts/{_TEAM[0]}/grants", promotion, "launch")
            case 120:
                await self._webhook("plan.changed", account=_FREE[0], plan="pro")
            case 96:
                await self._service.ledger.apply_policy(parse_policy(_POLICY.read_text() + _TRIAL_RULE))
            case 50:
                await self._webhook("pack.purchased", account=_TEAM[0], pack="credits-5k", payment="demo-1")
            case 5:
                await self._webhook("plan.changed", account=_FREE[3], plan="enterprise")
            case 100 | 99.5 | 99 | 9 | 8.5 | 8:
                await self._visit("203.0.113.66", 20)  # a scraper
            case 61 | 2:
                for _ in range(24):
                    await self._admit("POST", "/api/login", "203.0.113.200")

    def _traffic(self, *, is_last: bool) -> Iterator[Awaitable[None]]:
        hour = self._now.hour + self._now.minute / 60
        daylight = (1 - math.cos((hour - 2) / 24 * math.tau)) / 2
        busy = (0.2 + daylight) * (0.7 if self._now.weekday() >= 5 else 1)

        def some(population: list[str], usually: float) -> list[str]:
            weights = [1 / rank for rank in range(1, len(population) + 1)]
            return self._random.choices(population, weights, k=int(usually * busy + self._random.random()))

        for address in some(_VISITORS, 2.5):
            yield self._visit(address, self._random.choice([1, 1, 1, 2, 2, 3, 7]))
        for account in some(_FREE, 4) + some(_PRO, 3) + some(_TEAM, 2):
            address = f"192.0.2.{_ACCOUNTS.index(account) + 10}"
            yield self._visit(address, self._random.choice([1, 1, 2, 2, 2, 3, 3, 7]), account)
        for account in some(_PRO, 0.5) + some(_TEAM, 1) + _TEAM[:1] * 2 * is_last:
            yield self._ask_the_assistant(account, finishes=not is_last and self._random.random() > 0.02)

    async def _visit(self, address: str, requests: int, account: str | None = None) -> None:
        member = self._random.choice(_MEMBERS) if account in _TEAM else None
        for _ in range(requests):
            path = self._random.choice(
                ["/api/search", f"/api/companies/{self._random.randrange(1000, 1040)}"]
            )
            await self._admit("GET", path, address, account=account, member=member)

    async def _ask_the_assistant(self, account: str, *, finishes: bool) -> None:
        number = next(self._numbers)
        path, key = f"/v1/accounts/{account}/reservations", f"chat-{number}"
        rate, estimate, usage = self._piece_of_work()
        body = {"resource": "credits", "rate": rate, "usage": estimate, "metadata": _SYNTHETIC}
        if account in _TEAM:
            member = self._random.choice(_MEMBERS)
            body |= {"member": member, "tags": {"team": _TEAM_OF[member]}}
        if await self._send("POST", path, body, key) and finishes:
            await self._send("POST", f"{path}/{key}/commit", {"usage": usage})
            if number % 40 == 0:
                await self._send(
                    "POST", f"{path}/{key}/refund", {"reason": "poor answer"}, f"ticket-{number}"
                )

    def _piece_of_work(self) -> tuple[str, dict[str, int], dict[str, int]]:
        """A rate, the most that the work could use, and what it does use."""
        rate = self._random.choice(["large", "large", "large", "small", "small", "image"])
        if rate == "image":
            return rate, {"images": 2}, {"images": self._random.randint(1, 2)}
        prompt, answer = self._random.randrange(2_000, 20_000), self._random.randrange(200, 4_000)
        return rate, {"input": prompt, "output": 4_000}, {"input": prompt, "output": answer}

    async def _admit(self, method: str, path: str, address: str, **caller: str | None) -> None:
        body = {"method": method, "path": path, "ip": address, "metadata": _SYNTHETIC, **caller}
        await self._send("POST", "/v1/admit", body)

    async def _webhook(self, type: str, **data: str) -> None:
        id, signed_at = f"msg_demo_{next(self._numbers)}", datetime.now(UTC)
        body = json.dumps({"type": type, "timestamp": self._now.isoformat(), "data": data})
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(signed_at.timestamp())),
            "webhook-signature": self._biller.sign(id, signed_at, body),
        }
        self.requests += 1
        (await self._client.post("/v1/webhooks/standard", content=body, headers=headers)).raise_for_status()

    async def _go_to(self, hours_ago: float) -> None:
        self._now = self._end - timedelta(hours=hours_ago)
        await self._send("PUT", "/v1/test-clock", {"now": self._now.isoformat()})

    async def _send(self, method: str, path: str, body: dict[str, Any], key: str | None = None) -> bool:
        """Whether it was allowed. A refusal is part of the story, and any other failure is raised."""
        self.requests += 1
        headers = {"Idempotency-Key": key} if key else {}
        response = await self._client.request(method, path, json=body, headers=headers)
        return response.status_code != 429 and response.raise_for_status().is_success
