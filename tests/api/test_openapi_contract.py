"""Schemathesis, seeded, over every operation in the OpenAPI document of a real server."""

import os
import subprocess
import sys

import pytest

from tests.support.ledgers import differences
from tests.support.services import ADMIN_KEY, serving

pytestmark = pytest.mark.slow

SEED = os.environ.get("SCHEMATHESIS_SEED", "1")
EXAMPLES_PER_OPERATION = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
SECRET = "whsec_dGhlLXNlY3JldA=="

POLICY = """
default_plan = "free"
tags = ["team"]
resources.projects.stock = true
addons.seat.adds = { tokens = 10 }
[resources.tokens.rates]
large = { input = 0.003, output = 0.015 }
[plans.free]
budgets.tokens = { allowance = 100_000, per = "day", overage = 10, caps = [{ limit = 90_000, per = "hour" }] }
budgets.projects = { allowance = 3 }
[plans.pro]
budgets.tokens = { allowance = "unlimited" }
[operations.lookup]
routes = ["/*"]
resource = "tokens"
[rate_limits.burst]
limit = 20
window = "1h"
"""

# Random names are nearly always unknown, and would leave all that lies behind a 404 untried.
CONFIGURATION = f"""
[dictionaries]
keys.values = {[f"key-{number}" for number in range(500)]}
accounts.values = ["acme"]
resources.values = ["tokens", "projects"]
rates.values = ["large"]
ids.values = ["held", "charged", "granted"]
rules.values = ["burst"]
operations.values = ["lookup"]
addresses.values = ["203.0.113.7", "2001:db8::1"]
methods.values = ["GET"]
paths.values = ["/search"]

[parameters]
"path.account" = {{ dictionary = "accounts", probability = 0.8 }}
"path.resource" = {{ dictionary = "resources", probability = 0.8 }}
"path.id" = {{ dictionary = "ids", probability = 0.8 }}
"path.rule" = {{ dictionary = "rules", probability = 0.8 }}
"path.value" = {{ dictionary = "addresses", probability = 0.5 }}
"body.resource" = {{ dictionary = "resources", probability = 0.8 }}
"body.rate" = {{ dictionary = "rates", probability = 0.8 }}
"body.operation" = {{ dictionary = "operations", probability = 0.8 }}
"body.ip" = {{ dictionary = "addresses", probability = 0.8 }}
"header.X-Forwarded-Method" = {{ dictionary = "methods", probability = 0.8 }}
"header.X-Forwarded-Uri" = {{ dictionary = "paths", probability = 0.8 }}
"header.Idempotency-Key" = {{ dictionary = "keys", probability = 0.8 }}

# Erasing acme would hide as much behind a 410.
[[operations]]
include-name = "DELETE /v1/accounts/{{account}}"
parameters = {{ "path.account" = "leaver" }}
"""


@pytest.mark.timeout(1800)
def test_no_request_gets_a_5xx_or_an_answer_outside_the_schema(database_url, ledger, use_policy, tmp_path):
    use_policy(POLICY)
    ledger.reserve("acme", "tokens", 100, key="held")
    ledger.charge("acme", "tokens", 100, key="charged")
    ledger.grant("acme", "tokens", 100, key="granted")
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    settings = {"stripe_webhook_secret": SECRET, "standard_webhook_secret": SECRET, "timeout_seconds": 60}

    with serving("--test-clock", database_url=database_url, **settings) as server:
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
                *("--seed", SEED, "--max-examples", EXAMPLES_PER_OPERATION, "--checks", ",".join(CHECKS)),
                *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"),
                *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--header", f"X-Quota-Key: {ADMIN_KEY}"),
                *("--generation-database", "none", "--request-timeout", "60", "--no-color"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        print(result.stdout, result.stderr, server.output)
        operations = sum(map(len, server.client.get("/openapi.json").json()["paths"].values()))

        assert result.returncode == 0
        assert f"Tested: {operations}\n" in result.stdout
        assert "Traceback" not in server.output
    assert differences(database_url) == []
