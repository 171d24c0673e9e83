"""Runs every example in the manual, a page at a time, on a fresh ledger with the starter policy.

console   `$ ` lines are run; the others must appear in the output, where … stands for anything
python    is run, after the page's earlier blocks, with DATABASE_URL and REDIS_URL set
toml      must be a valid policy
text, pyi are diagrams and signatures, not examples

A block with title="NAME" is written to that file instead. One that another test runs says which, in a
comment on the line before it, or on the page's first line for them all. `serve` runs for the pages that name
its address, and with the file in examples/ that a page gives to `serve --policy`.
"""

import os
import re
import runpy
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis

import quota_ledger
from quota_ledger import parse_policy
from quota_ledger.errors import BY_CODE
from quota_ledger_api.cli.serve import STARTER_POLICY
from quota_ledger_api.settings import Settings
from tests.support.services import ADMIN_KEY, environment, serving
from tests.support.webhooks import STANDARD_SECRET

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
ADDRESS = "http://127.0.0.1:8400"
BLOCK = re.compile(
    r"(?:<!-- tested by (?P<test>\S+) -->\n)?"
    r'^```(?P<language>\w*)(?: title="(?P<title>.+?)")?\n(?P<text>.*?)^```$',
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    return [block for block in BLOCK.finditer(page.read_text()) if block["language"] not in ("text", "pyi")]


def name_of(page):
    return str(page.relative_to(ROOT))


def runnable(page):
    if test := re.match(r"<!-- every example is tested by (\S+) -->", page.read_text()):
        assert (ROOT / test[1]).is_file()
        return []
    return [block for block in examples(page) if not block["test"]]


def first_policy(page):
    named = re.search(r"serve --policy (examples/quota\.toml)", page.read_text())
    return ROOT / named[1] if named else STARTER_POLICY


def needs_serve(page):
    return any(ADDRESS in block["text"] for block in runnable(page))


def as_case(page):
    starts_programs = needs_serve(page) or any(block["language"] == "console" for block in runnable(page))
    return pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] if starts_programs else [])


def run_console(text, address, shell_environment):
    for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *expected = step.replace(ADDRESS, address).splitlines()
        result = subprocess.run(command, shell=True, env=shell_environment, capture_output=True, text=True)
        output = " ".join((result.stdout + result.stderr).split())
        assert result.returncode == 0, (command, output)
        for line in expected:
            assert re.search(".*".join(map(re.escape, " ".join(line.split()).split("…"))), output), (
                line,
                output,
            )


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if runnable(page)])
def test_the_examples_work(page, ledger, database_url, redis_url, tmp_path, monkeypatch, request):
    if page.name == "backups.md":
        request.getfixturevalue("one_server")  # `backup` refuses a sharded ledger
    with redis.from_url(redis_url) as client:
        client.flushdb()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", database_url)
    monkeypatch.setenv("REDIS_URL", redis_url)
    monkeypatch.setenv("QUOTA_LEDGER_STANDARD_WEBHOOK_SECRET", STANDARD_SECRET)
    stores = {"database_url": database_url, "redis_url": redis_url}
    served = stores | {"standard_webhook_secret": STANDARD_SECRET}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    names = {"__name__": "example"}

    with ExitStack() as stack:
        ledger.apply_policy(first_policy(page))
        address = stack.enter_context(serving("--test-clock", **served)).url if needs_serve(page) else ADDRESS
        for block in runnable(page):
            if block["language"] == "toml":
                parse_policy(block["text"])
            if block["title"]:
                Path(block["title"]).parent.mkdir(exist_ok=True)
                Path(block["title"]).write_text(block["text"])
            elif block["language"] == "console":
                run_console(block["text"], address, environment(**stores) | {"PATH": path, "KEY": ADMIN_KEY})
            elif block["language"] == "python":
                exec(block["text"].replace(ADDRESS, address), names)
            else:
                assert block["language"] == "toml", f"nothing runs this block: {block['text']}"


def test_the_readme_shows_the_price_list_that_it_serves():
    shown, *_ = examples(ROOT / "README.md")

    assert shown["text"] == (ROOT / shown["title"]).read_text()


def test_the_readmes_python_needs_only_an_empty_database(blank_url, monkeypatch):
    example = next(block for block in examples(ROOT / "README.md") if block["language"] == "python")
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("DATABASE_URL", blank_url)
    names = {}

    exec(example["text"], names)

    assert names["hold"].reservation.state == "committed"


def test_the_python_reference_is_what_the_script_would_write():
    """After a change to a public signature or docstring, run scripts/generate_reference.py."""
    generated = runpy.run_path(ROOT / "scripts/generate_reference.py")["generated"]()

    assert generated == (ROOT / "docs/python-api.md").read_text()
    assert [name for name in quota_ledger.__all__ if f"`{name}`" not in generated] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_named_tests_exist(page):
    for block in examples(page):
        assert not block["test"] or (ROOT / block["test"]).is_file()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_readme_or_the_list_of_recipes_leads_to_every_page():
    lists = (ROOT / "README.md", ROOT / "docs/recipes/README.md")
    linked = {each.parent / path for each in lists for path in re.findall(r"\]\(([^)#]+)", each.read_text())}

    assert [name_of(page) for page in ROOT.glob("docs/**/*.md") if page not in linked] == []


def test_every_error_code_and_setting_is_documented():
    rest, operations = ((ROOT / "docs" / name).read_text() for name in ("rest.md", "operations.md"))

    assert [code for code in BY_CODE if f"`{code}`" not in rest] == []
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in operations] == []
