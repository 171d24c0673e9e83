"""What is particular to the FastAPI dependency."""

from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from quota_ledger import Identity
from quota_ledger.middleware import RequestQuota, RouteLimit
from tests.support.gates import PLANS, client_of, spent, start

POLICY = PLANS + '[operations.answer]\nresource = "requests"\ncost = 2\nhold = true\nfree_statuses = [422]\n'


def log_in(request: Request):
    request.state.user = "acme"


def limited(gate, **options):
    app = FastAPI(dependencies=[Depends(log_in)])
    limit = RouteLimit(gate, identify=lambda request: Identity(request.state.user), **options)

    @app.get("/anywhere")
    def answer(quota: Annotated[RequestQuota, Depends(limit("answer"))], used: int):
        quota.used = used

    @app.get("/lookup/1")
    def unlimited():
        pass

    return app, limit


async def test_only_the_route_that_depends_on_it_is_limited(make_gate):
    app, limit = limited(gate := await make_gate(POLICY))
    limit.install(app)
    urls = ["/anywhere?used=many", "/anywhere?used=1", "/anywhere?used=1", "/anywhere?used=1", "/lookup/1"]

    answers = [await client_of(app).get(url) for url in urls]

    assert [each.status_code for each in answers] == [422, 200, 200, 429, 200]
    assert ("X-RateLimit-Plan" in answers[-1].headers, await spent(gate)) == (False, 2)


@pytest.mark.parametrize(("is_mounted", "key"), [(False, "error"), (True, "detail")])
async def test_a_refusal_is_reshaped_unless_a_mounted_application_answers_it(make_gate, is_mounted, key):
    def reshape(request, error):
        return JSONResponse({"error": error.code}, error.status)

    app, limit = limited(await make_gate(POLICY.replace("cost = 2", "cost = 3")), on_refusal=reshape)
    if is_mounted:
        inner, app = app, FastAPI()
        app.mount("/", inner)
    limit.install(app)

    _, refused = [await client_of(app).get("/anywhere?used=3") for _ in range(2)]

    assert (refused.status_code, list(refused.json())) == (429, [key])
    assert refused.headers["X-RateLimit-Blocked-By"] == "allowance"


async def test_it_says_so_if_it_was_not_installed(make_gate):
    app, _ = limited(await make_gate(POLICY))

    with pytest.raises(RuntimeError, match=r"install\(app\)"):
        await start(app, "/anywhere")[0]
