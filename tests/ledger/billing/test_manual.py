import ast
import re
from pathlib import Path

from tests.support.webhooks import STANDARD_SECRET

PAGE = Path(__file__).parents[3] / "docs" / "billing.md"


async def test_the_manuals_signed_event_changes_the_plan(shop, ledger):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    code = compile(example, PAGE, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    await eval(code, {"secret": STANDARD_SECRET, "client": shop})

    assert ledger.get_account("acme").plan == "pro"
