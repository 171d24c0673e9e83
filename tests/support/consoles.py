"""A morning of known traffic, and a signed-in view of the console."""

import html
import re
from datetime import timedelta

from tests.support.services import ADMIN_KEY

POLICY = """
timezone = "America/Sao_Paulo"
default_plan = "free"
[resources.requests]
[resources.tokens]
[plans.free]
budgets.requests = { allowance = 10, per = "day" }
[plans.pro]
budgets.requests = { allowance = 100, per = "day" }
[plans.pro.budgets.tokens]
allowance = 1000
per = "month"
overage = 500
concurrency = 4
caps = [{ limit = 900, per = "day" }, { limit = 600, per = "day", by = "member" }]
[operations.lookup]
routes = ["/api/*"]
resource = "requests"
[operations.login]
routes = ["/login"]
[rate_limits.daily]
operations = ["lookup"]
plans = ["anonymous"]
limit = 3
window = "day"
[rate_limits.login]
operations = ["login"]
limit = 1
window = "60s"
ban = { after = 2, within = "10m", lasts = "1h" }
[rate_limits.trial]
plans = ["pro"]
by = "account"
limit = 4
window = "1h"
dry_run = true
"""
MARKUP = "<img src=x onerror=alert(1)>"

TRAFFIC = [
    # hours ago, times, path, address, account
    (10, 4, "/api/search", "198.51.100.9", None),  # 23:00 yesterday in São Paulo; 1 refused
    (2, 8, "/api/search", "198.51.100.1", None),  # 5 refused
    (2, 2, "/api/search", "198.51.100.2", None),
    (1, 12, f"/api/{MARKUP}", "192.0.2.1", MARKUP),  # 2 refused
    (1, 5, "/api/companies/1", "192.0.2.2", "half"),
    (1, 7, "/api/companies/1", "192.0.2.3", "acme"),  # 3 would have been
    (0, 3, "/login", "203.0.113.7", None),  # 2 refused, and then banned
]


def known_traffic(clock):
    """Bodies for `/v1/admit`, with the clock moved for each. Needs `acme` on the plan `pro`."""
    end = clock.now
    for hours_ago, times, path, ip, account in TRAFFIC:
        clock.set(end - timedelta(hours=hours_ago))
        body = {"method": "GET", "path": path, "ip": ip, "account": account, "metadata": {"visitor": MARKUP}}
        yield from [body] * times


async def send_known_traffic(api, clock):
    await api.put("/v1/accounts/acme", json={"plan": "pro"})
    for body in known_traffic(clock):
        await api.post("/v1/admit", json=body)
    await api.service.gate.flush()


async def sign_in(client, key=ADMIN_KEY, **options):
    return await client.post("/console/sign-in", data={"key": key}, **options)


async def read_page(client, page, section=None, /, **query):
    """The words on a page, or in its card with the id `section`."""
    return _words(await _markup(client, f"/console{page}", section, query))


async def follow(client, page, section, words, to="", /, **query):
    """Follows the card's first link that starts with these words, and reads the same card, or card `to`."""
    card = await _markup(client, f"/console{page}", section, query)
    address = html.unescape(re.search(rf'href="([^"]*)">{words}', card)[1])
    return _words(await _markup(client, address, to or section, None))


def missing(page, *phrases):
    return [phrase for phrase in phrases if phrase not in page]


async def _markup(client, address, section, query):
    response = await client.get(address, params=query)
    assert response.status_code == 200, response.text
    return re.search(rf'id="{section}">(.*?)</section>', response.text, re.S)[1] if section else response.text


def _words(markup):
    markup = re.sub(r"</(a|b|bdi)>", "", markup)
    return " ".join(html.unescape(re.sub(r"<svg.*?</svg>|<[^>]*>", " ", markup, flags=re.S)).split())
