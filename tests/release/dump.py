"""Makes the dump that later releases must be able to take over: `python -m tests.release.dump`.

dumps/REVISION.sql is a populated ledger. dumps/REVISION.json has the calls that filled it, and what it
answered at the end. Once a revision is released, its pair is never made again.
"""

import asyncio
import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from standardwebhooks import Webhook

from quota_ledger.db.revision import REVISION
from quota_ledger_api.api_keys import Scope, create_key
from quota_ledger_api.embedded import postgres_bin_dir, private_postgres
from tests.support.ledgers import prepare
from tests.support.servers import throw_away_data_dir
from tests.support.services import in_process

DUMPS = Path(__file__).with_name("dumps")
WEBHOOK_SECRET = "whsec_dGhlLXNlY3JldC1vZi10aGUtZHVtcA=="
ACCOUNTS = ("acme", "auth0|42", "são-joão", "initech")

# psql's own commands, and a setting that PostgreSQL has only had since 17.
NOT_PORTABLE = re.compile(r"^(\\(un)?restrict |SET transaction_timeout).*\n", re.MULTILINE)

POLICY = """
timezone = "America/Sao_Paulo"
default_plan = "free"
tags = ["team"]

[resources.requests]
[resources.tokens]
alerts = [80]
low = 100
rates.large = { input = 0.3, output = 1.5 }
[resources.projects]
stock = true

[plans.free]
budgets.requests = { allowance = 2, per = "day" }
budgets.tokens = { allowance = 1000, per = "day" }

[plans.pro]
budgets.requests = { allowance = "unlimited", per = "day" }
[plans.pro.budgets.tokens]
allowance = 5000
per = "billing_month"
overage = 1000
concurrency = 5
caps = [{ limit = 9000, per = "week" }, { limit = 7000, per = "day", by = "member" }]

[plans.team]
features = ["sso"]
budgets.requests = { allowance = 100, per = "5h" }
budgets.projects = { allowance = 3 }
[plans.team.budgets.tokens]
allowance = 1000
per = "month"
bonus = { amount = 50, per = "day" }
rollover = { periods = 2, max = 5000 }
caps = [{ limit = 3000, per = "day", by = "team" }]

[addons.seat]
adds = { tokens = 500 }

[packs.tokens-2k]
resource = "tokens"
amount = 2000

[operations.lookup]
resource = "requests"
"""


def tokens(amount, **more):
    return {"resource": "tokens", "amount": amount, **more}


def priced(**more):
    usage = {"input": 1000, "output": 200}
    return {"resource": "tokens", "rate": "large", "usage": usage, "tags": {"team": "search"}, **more}


# What is set before the first call, by path.
SETTINGS = {
    "acme": {"plan": "pro"},
    "initech": {"plan": "team", "addons": {"seat": 2}},
    "initech/caps/monthly": {"resource": "tokens", "limit": 4000, "per": "month"},
    "initech/items/projects/website": {"metadata": {"name": "Website"}},
}
# Each day's calls, as (account, route, key, body).
HISTORY = {
    "2026-05-30T12:00:00Z": [
        ("acme", "charges", "last-month", tokens(4500, member="ana")),
        ("acme", "reservations", "expired", tokens(300)),
        ("acme", "reservations/expired/extend", None, {"hold_seconds": 60, "used": 120}),
        ("são-joão", "charges", "yesteryear", tokens(900, metadata={"modelo": "grande", "n": [1, 2.5]})),
        ("initech", "charges", "priced", priced(also={"requests": 1})),
        ("erased", "charges", "forgotten", tokens(10)),
    ],
    "2026-07-01T12:00:00Z": [
        ("acme", "grants", "welcome", tokens(500, expires_at="2026-12-31T00:00:00Z", reason="Welcome")),
        ("acme", "grants", "mistake", tokens(700)),
        ("acme", "grants/mistake/revoke", None, {}),
        ("acme", "reservations", "held", tokens(100, member="bo", hold_seconds=3600)),
        ("acme", "charges", "0b9f6c1e-52d7-4a38-9c41-7e3d2f8a6b05", tokens(0)),
        ("acme", "reservations", "released", tokens(50)),
        ("acme", "reservations/released/release", None, {}),
        ("acme", "reservations/never-arrived/release", None, {}),
        ("acme", "reservations", "three-payers", tokens(5000, member="ana")),
        ("acme", "reservations/three-payers/commit", None, {"amount": 5800}),
        ("acme", "reservations/three-payers/refund", "part", {"amount": 150, "reason": "Cut short"}),
        ("auth0|42", "adjustments", "import", {"resource": "tokens", "used": 400, "reason": "Imported"}),
        ("auth0|42", "reservations", "uncovered", tokens(500)),
        ("auth0|42", "reservations/uncovered/commit", None, {"amount": 900}),
        ("initech", "grants", "promotion", tokens(100, priority=10)),
        ("initech", "reservations", "from-rollover", priced(also={"requests": 1})),
        ("initech", "reservations/from-rollover/commit", None, {"usage": {"input": 1000, "output": 20}}),
        ("initech", "reservations", "held", priced(hold_seconds=3600)),
    ],
}


async def send(api, method, path, key=None, body=None):
    return await api.request(method, path, json=body, headers={"Idempotency-Key": key} if key else {})


async def buy_a_pack(api, now):
    data = {"account": "são-joão", "pack": "tokens-2k", "payment": "payment-1"}
    body = json.dumps({"type": "pack.purchased", "timestamp": now, "data": data})
    signed_at = datetime.now(UTC)
    headers = {
        "webhook-id": "message-1",
        "webhook-timestamp": str(int(signed_at.timestamp())),
        "webhook-signature": Webhook(WEBHOOK_SECRET).sign("message-1", signed_at, body),
    }
    (await api.post("/v1/webhooks/standard", content=body, headers=headers)).raise_for_status()


async def populate(url):
    async with in_process(url, standard_webhook_secret=WEBHOOK_SECRET) as api:
        key = (await create_key(api.service.database, "of the dump, and nothing else", Scope.ADMIN)).key
        api.headers["Authorization"] = f"Bearer {key}"
        keyed = []
        for now, calls in HISTORY.items():
            (await api.put("/v1/test-clock", json={"now": now})).raise_for_status()
            for path, body in SETTINGS.items():
                (await api.put(f"/v1/accounts/{path}", json=body)).raise_for_status()
            for account, route, *rest in calls:
                (
                    await send(api, *(call := ["POST", f"/v1/accounts/{account}/{route}", *rest]))
                ).raise_for_status()
                keyed += [call] if rest[0] and account in ACCOUNTS else []
        await buy_a_pack(api, now)
        (await api.delete("/v1/accounts/erased")).raise_for_status()
        await api.service.ledger.finish_erasures()
        changes = {"timezone": "Europe/Lisbon", "overrides": {"requests": {"allowance": 1}}}
        (await api.put("/v1/accounts/são-joão", json=changes)).raise_for_status()
        for status in (200, 429):
            admission = {"operation": "lookup", "ip": "203.0.113.7", "account": "são-joão"}
            assert (await api.post("/v1/admit", json=admission)).status_code == status

        paths = [
            f"/v1/accounts/{account}{route}"
            for account in ACCOUNTS
            for route in ("", "/balances", "/reservations", "/entries", "/grants", "/caps", "/features")
        ]
        paths += ["/v1/accounts/initech/items/projects", "/v1/accounts/erased"]
        answers = {path: (await api.get(path)).json() for path in paths}
        assert [path for path, answer in answers.items() if "code" in answer] == ["/v1/accounts/erased"]
    return {"api_key": key, "keyed_calls": keyed, "answers": answers}


def main():
    with throw_away_data_dir() as folder, private_postgres(folder) as url:
        story = asyncio.run(populate(prepare(url, POLICY)))
        options = ["--schema=quota", "--no-owner", "--no-privileges", "--rows-per-insert=100"]
        dump = subprocess.check_output(
            [postgres_bin_dir(folder) / "pg_dump", *options, url], encoding="utf-8"
        )
    DUMPS.mkdir(exist_ok=True)
    (DUMPS / f"{REVISION}.sql").write_text(NOT_PORTABLE.sub("", dump), encoding="utf-8")
    (DUMPS / f"{REVISION}.json").write_text(json.dumps(story, indent=1) + "\n")
    print(f"Wrote {REVISION}.sql and {REVISION}.json in {DUMPS}.")


if __name__ == "__main__":
    main()
