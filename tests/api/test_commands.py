"""`serve`, `policy`, `api-keys` and `demo`, as processes."""

import json
import re
import socket
import subprocess

import httpx
import psutil
import pytest

from tests.support.servers import wait_until
from tests.support.services import ADMIN_KEY, run_command, serving

POLICY = """default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
"""


def charge(server, key, **headers):
    headers = {"Idempotency-Key": key, **headers}
    return server.client.post(
        "/v1/accounts/acme/charges", json={"resource": "requests", "amount": 1}, headers=headers
    )


@pytest.mark.slow
def test_serve_needs_no_configuration_survives_kill_9_and_stops_cleanly(data_dir):
    with serving("--data-dir", data_dir, "--workers", 2, admin_key="") as first:
        (curl,) = re.findall(r"^  (curl .*)$", first.output, re.MULTILINE)
        assert json.loads(subprocess.run(curl, shell=True, capture_output=True).stdout)["available"] == 199
        key = re.search(r"once: (\S+)", first.output)[1]
        assert run_command("audit", "--data-dir", data_dir).returncode == 0
        workers = psutil.Process(first.process.pid).children()

        first.process.kill()

        wait_until(lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in workers))

    with serving("--data-dir", data_dir, admin_key="") as second:
        assert key not in second.output
        assert charge(second, "first", Authorization=f"Bearer {key}").headers["Idempotent-Replayed"] == "true"

    assert second.process.returncode == 0
    assert not list(data_dir.rglob("*.pid"))


@pytest.mark.slow
def test_two_instances_share_a_budget_follow_a_new_policy_and_sweep(database_url, cli, sql, clock, tmp_path):
    (policy := tmp_path / "quota.toml").write_text(POLICY.replace("tokens", "requests"))
    with (
        serving("--policy", policy, database_url=database_url) as one,
        serving(database_url=database_url) as other,
    ):
        assert "rate limits are kept in process" in one.output
        assert ADMIN_KEY not in one.output
        assert sql("SELECT frozen_at FROM quota.settings") == [{"frozen_at": None}]
        assert [charge(one, "a").json()["available"], charge(other, "b").json()["available"]] == [99, 98]

        policy.write_text(policy.read_text().replace("100", "500"))
        applied = cli("policy", "apply", policy)
        assert re.search(r"allowance.*100.*500.*\nVersion 2 is in force", applied.stdout)
        assert charge(other, "c").json()["available"] == 497

        body = {"resource": "requests", "amount": 1, "hold_seconds": 1}
        one.client.post("/v1/accounts/acme/reservations", json=body, headers={"Idempotency-Key": "left"})
        wait_until(lambda: len(sql("SELECT FROM quota.entries WHERE kind = 'expire'")) == 1)
        assert httpx.get(f"{one.url}/docs").status_code == 200


def test_a_policy_with_a_typo_is_named_and_changes_nothing(cli, use_policy, tmp_path):
    use_policy(POLICY)
    (typo := tmp_path / "typo.toml").write_text(POLICY.replace("allowance", "alowance"))
    (larger := tmp_path / "larger.toml").write_text(POLICY.replace("100", "500"))

    for command in (["policy", "check"], ["policy", "apply"], ["serve", "--policy"]):
        refused = cli(*command, typo)
        assert refused.returncode == 2
        assert "plans.free.budgets.tokens.alowance: unknown key; did you mean 'allowance'?" in refused.stderr
    assert cli("policy", "apply", larger, "--dry-run").stdout.endswith("Not applied.\n")
    assert cli("policy", "show").stdout == POLICY


def test_keys_are_shown_once_stored_hashed_and_revoked(cli, sql):
    key = cli("api-keys", "create", "--name", "[red]worker", "--scope", "read").stdout.strip()
    (stored,) = sql("SELECT * FROM quota.api_keys")

    assert cli("api-keys", "revoke", stored["id"]).returncode == 0

    listed = cli("api-keys", "list").stdout
    assert re.search(rf"{stored['id']} +\[red\]worker +read +\S+ \S+Z +\S+ \S+Z", listed)
    assert key.rpartition("_")[2] not in listed + str(stored)
    by_mistake = cli("api-keys", "revoke", key)
    assert (by_mistake.returncode, key in by_mistake.stderr) == (2, False)


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["audit"], {}, "There is no ledger in"),
        (["serve"], {"admin_key": "hunter2"}, "QUOTA_LEDGER_ADMIN_KEY: Value should have at least 32"),
        (
            ["migrate"],
            {"database_url": "postgresql://user:hunter2@/db?host=/nowhere"},
            "PostgreSQL is unavailable",
        ),
    ],
)
def test_a_command_that_cannot_run_says_why_without_secrets(tmp_path, arguments, settings, cause):
    result = run_command(*arguments, "--data-dir", tmp_path, **settings)

    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.stderr
    assert "hunter2" not in result.stderr


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_command("serve", "--port", taken.getsockname()[1], "--data-dir", tmp_path)

    assert (result.returncode, "Address already in use" in result.stderr) == (2, True)


def test_distribute_needs_citus(blank_url):
    assert run_command("migrate", database_url=blank_url).returncode == 0

    result = run_command("distribute", database_url=blank_url)

    assert (result.returncode, "does not have Citus" in result.stderr) == (2, True)


@pytest.mark.slow
def test_the_demo_tells_its_story():
    result = run_command("demo")

    assert result.returncode == 0, result.stderr
    assert "3 got a hold, and 47 were refused" in result.stdout
    assert re.findall(r"Available: (\d+)", result.stdout) == ["700", "700", "880", "930", "930", "430", "930"]
    assert "The audit is clean" in result.stdout
