"""The TypeScript package, against the real service."""

import os
import re
import runpy
import shutil

import pytest

from quota_ledger.commands import COMMANDS
from tests.support.installs import install_the_npm_package
from tests.support.ledgers import differences
from tests.support.services import ADMIN_KEY, serving
from tests.typescript.package import PACKAGE, built, installed, run

ROOT = PACKAGE.parents[1]
POLICY = """
default_plan = "free"
[resources.tokens]
[plans.free]
budgets.tokens = { allowance = 10_000, per = "lifetime" }
[operations.answer]
routes = ["/answer"]
resource = "tokens"
cost = 4_000
hold = true
free_statuses = ["4xx"]
"""


@pytest.fixture
def environment(database_url, use_policy):
    use_policy(POLICY)
    with serving(database_url=database_url, timeout_seconds=30) as server:
        yield os.environ | {"QUOTA_LEDGER_URL": server.url, "QUOTA_LEDGER_API_KEY": ADMIN_KEY}
    assert differences(database_url) == []


def test_every_command_has_a_method():
    source = (PACKAGE / "src" / "ledger.ts").read_text()

    assert [name for name in COMMANDS if f'"{name}"' not in source] == []


@pytest.mark.slow
def test_all_but_the_express_middleware_compiles_with_only_the_webs_apis():
    installed()
    options = ("--noEmit", "--strict", "--module", "nodenext", "--lib", "es2023,dom,dom.iterable")

    run(PACKAGE / "node_modules/.bin/tsc", *options, "--typeRoots", "none", "src/index.ts")


@pytest.mark.slow
def test_the_generated_files_are_current():
    installed()
    files = runpy.run_path(str(ROOT / "scripts" / "generate_typescript.py"))["generated"]()

    stale = [file.name for file, text in files.items() if file.read_text(encoding="utf-8") != text]
    assert stale == [], "Run: .venv/bin/python scripts/generate_typescript.py"


@pytest.mark.slow
def test_its_own_tests_pass(environment):
    output = run("node", "--test-reporter=tap", "test/service.test.mjs", cwd=built(), env=environment)

    assert re.search(r"^# pass [1-9]", output, re.MULTILINE)


@pytest.mark.slow
def test_the_manual_s_examples_work_from_the_packed_package(environment, ledger, tmp_path):
    modules, app = PACKAGE / "node_modules", install_the_npm_package(tmp_path)
    for name in ("express", "hono", "@types"):
        (app / "node_modules" / name).symlink_to(modules / name)
    page = (ROOT / "docs" / "typescript.md").read_text()
    for name, text in re.findall(r'^```ts title="(.+?)"\n(.*?)^```$', page, re.MULTILINE | re.DOTALL):
        (app / name).write_text(text)
    shutil.copy(PACKAGE / "test" / "manual.mjs", app)

    options = ("--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node")
    run(modules / ".bin" / "tsc", *options, *app.glob("*.ts"), cwd=app)
    run("node", "manual.mjs", cwd=app, env=environment)

    assert [ledger.balance(name, "tokens").available for name in ("acme", "globex", "hooli")] == [8_800] * 3
