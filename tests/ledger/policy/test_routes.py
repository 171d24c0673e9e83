import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quota_ledger.errors import InvalidRequest
from quota_ledger.policy.routes import Match, Pattern, Router

ROUTER = Router(
    {
        "lookup": ["GET /api/cnpj/*", "/api/search"],
        "login": ["POST /api/auth/login"],
        "export": ["/api/cnpj/*/export.csv"],
        "other": ["/api/*"],
    },
    exempt=["/api/health", "/api/auth/*", "/static/*"],
)
EXEMPT = "exempt"


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/api/cnpj/1/partners", "lookup"),
        ("HEAD", "/api/cnpj/1", "lookup"),
        ("POST", "/api/cnpj/1", "other"),
        ("GET", "/api/cnpj/1/export.csv", "export"),
        ("POST", "/api/auth/login", "login"),
        ("POST", "/api/auth/logout", EXEMPT),
        ("GET", "/api/health", EXEMPT),
        ("GET", "/static//app.js", EXEMPT),
        ("GET", "/elsewhere", None),
        ("GET", "/api/cnpj/", "lookup"),
        ("GET", "/api/search/", "lookup"),
        ("GET", "//api///search", "lookup"),
        ("GET", "/API/Search", "lookup"),
        ("GET", "/api/search;v=1", "lookup"),
        ("GET", "/api\\search", "lookup"),
        ("GET", "/api/./x/../search", "lookup"),
        ("GET", "/../api/search", "lookup"),
        ("POST", "/api/auth/login/", "login"),
        ("POST", "/api/auth/x/../login", "login"),
        pytest.param("GET", "/api/cnpj/./export.csv;v=1", "export", id="parameters dropped, dots kept"),
        pytest.param("GET", "/api\\cnpj/../export.csv", "export", id="a backslash read, dots kept"),
        pytest.param("GET", "/static/../api/search", "lookup", id="out of an exempt folder"),
        pytest.param("GET", "/api/cnpj/../health", "lookup", id="into an exempt route"),
        pytest.param("GET", "/api/cnpj/../x", "lookup", id="into a wider operation"),
        pytest.param("GET", "/static/../elsewhere", None, id="exempt only as it is spelled"),
        pytest.param("GET", "/elsewhere/../static/x", None, id="exempt only once resolved"),
        pytest.param("GET", "/api/HEALTH", "other", id="exempt only in another case"),
    ],
)
def test_whatever_may_reach_a_counted_handler_is_counted(method, path, expected):
    assert ROUTER.match(method, path) == (Match(exempt=True) if expected == EXEMPT else Match(expected))


def test_a_path_that_reads_as_two_operations_is_refused():
    router = Router({"cheap": ["/a/long/prefix/*"], "dear": ["/b/*"]}, exempt=[])

    with pytest.raises(InvalidRequest, match="two different routes"):
        router.match("GET", "/a/long/prefix/../../../b/1")


def test_many_stars_do_not_backtrack():
    # A regular expression would run into the suite's timeout here.
    assert not Pattern.parse("/" + "*a" * 50 + "*b*c").matches("GET", "/" + "a" * 100_000 + "c")


@settings(derandomize=True, database=None, max_examples=500)
@given(pattern=st.text("ab*", max_size=6), path=st.text("ab/\n", max_size=8))
def test_a_star_matches_what_a_regular_expression_would(pattern, path):
    expected = re.fullmatch(pattern.replace("*", ".*"), path, re.DOTALL) is not None

    assert Pattern.parse("/" + pattern).matches("GET", "/" + path) == expected


@settings(derandomize=True, database=None, max_examples=300)
@given(st.text() | st.text("GET /*.{}?", max_size=12))
def test_any_text_is_a_pattern_that_matches_itself_or_an_error(route):
    try:
        pattern = Pattern.parse(route)
    except ValueError:
        return
    assert pattern.matches(pattern.method or "GET", route.split(" ")[-1].rstrip("/") or "/")


@settings(derandomize=True, database=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(["/", "//", "..", ".", "api", "health", "static", ";", "\\"]) | st.text(max_size=2)
    )
)
def test_nothing_after_a_counted_prefix_makes_it_free(pieces):
    try:
        match = ROUTER.match("GET", "/api/cnpj/" + "".join(pieces))
    except InvalidRequest:
        return
    assert match.operation
