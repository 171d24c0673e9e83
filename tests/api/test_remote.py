"""The manual's page on the remote ledgers. Their own tests are in `remote/`."""

import os
import subprocess
import sys

import pytest

from tests.support.services import ADMIN_KEY
from tests.support.threaded import serving_on_a_thread
from tests.test_docs import ROOT, examples

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 900, per = "lifetime" }
"""


@pytest.mark.slow
def test_the_manuals_examples_work_and_load_no_driver(postgres_url, use_policy, ledger):
    use_policy(POLICY)
    code = "".join(block["text"] for block in examples(ROOT / "docs/remote.md"))
    code += "import sys; assert not {'alembic', 'psycopg', 'redis', 'sqlalchemy'} & sys.modules.keys()"

    with serving_on_a_thread(postgres_url) as url:
        command = [sys.executable, "-c", code.replace("http://127.0.0.1:8400", url)]
        subprocess.run(command, env=os.environ | {"KEY": ADMIN_KEY}, check=True)

    assert ledger.balance("acme", "tokens").allowance.used == 112
