"""Paths: those that the gate classifies, and those that name an account."""

import asyncio
import posixpath
import re
from urllib.parse import quote, unquote

from hypothesis import given
from hypothesis import strategies as st

from quota_ledger import InvalidRequest
from quota_ledger.gate.charging import Redirect
from quota_ledger.policy.routes import Router
from tests.fuzz import damaged, fuzzed
from tests.support.services import in_process

ROUTER = Router(
    {"search": ["/api/search"], "file": ["GET /api/files/*/raw"], "login": ["POST /auth/login"]},
    exempt=["/health", "/static/*", "/auth/*"],
)
PATHS = ["/api/search", "/api/files/a/raw", "/auth/login", "/static/../api/search", "/health", "/static/a"]
splinters = st.sampled_from(
    [*"/\\.;%?#:[]@ \t\n\0é", "..", "//", "/..", "/.", ";x", "%2F", "%2e", "%ff", "API", "static", "health"]
)
paths = st.sampled_from(PATHS).flatmap(lambda path: damaged(re.findall(r"\w+|.", path), splinters))

# What one server or another does to a path before it routes it.
HABITS = {
    "merges slashes": lambda path: re.sub("/+", "/", path),
    "takes a backslash for a slash": lambda path: path.replace("\\", "/"),
    "drops segment parameters": lambda path: re.sub(";[^/]*", "", path),
    "resolves dots": lambda path: "/" + posixpath.normpath(path).lstrip("/"),
    "ignores a final slash": lambda path: path.rstrip("/") or "/",
    "ignores case": str.lower,
}
HANDLERS = {"GET": "/api/search|/api/files/[^/]+/raw", "POST": "/api/search|/auth/login"}


@fuzzed(300)
@given(st.sampled_from(list(HANDLERS)), paths, st.sets(st.sampled_from(list(HABITS))))
def test_a_path_that_a_server_may_route_to_a_counted_handler_is_counted(method, path, habits):
    path = routed = f"/{path.removeprefix('/')}"
    for name, habit in HABITS.items():
        routed = habit(routed) if name in habits else routed

    try:
        match = ROUTER.match(method, path)
    except InvalidRequest:
        return
    assert match.operation or not re.fullmatch(HANDLERS[method], routed)


@fuzzed(200)
@given(paths, st.sampled_from(["", "http://api.test", "//api.test", "//elsewhere.test"]), paths)
def test_a_redirect_is_free_only_if_it_stays_on_its_host(path, origin, target):
    path = f"/{path.removeprefix('/')}"

    if Redirect("api.test", path, "", origin + target).only_changes_slashes:
        assert origin != "//elsewhere.test"


def test_a_path_reaches_the_account_that_it_names_or_is_refused(database_url):
    steps = damaged(["acme"], splinters.map(lambda text: quote(text, safe="%;:@").replace(".", "%2E")))

    @fuzzed(60)
    @given(steps)
    def put(step):
        answer = loop.run(api.put(f"/v1/accounts/{step}", json={}))
        assert answer.status_code < 500
        if answer.is_success:
            assert answer.json()["account"] == unquote(step, errors="strict")

    with asyncio.Runner() as loop:
        api = loop.run((service := in_process(database_url)).__aenter__())
        try:
            put()
        finally:
            loop.run(service.__aexit__(None, None, None))
