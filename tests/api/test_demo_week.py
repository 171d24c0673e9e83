import re
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.services import COMMAND, environment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_the_demo_serves_a_synthetic_week_and_leaves_nothing_behind(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("demo")
    # Settings of a real ledger, which the demo must not use: neither would work.
    variables = environment(database_url="not-a-url", events_url="not-a-url") | {"TMPDIR": str(scratch)}
    command = [*COMMAND, "demo", "--serve", "--port", "0"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[1] for line in demo.stdout if (found := re.search(r"at (\S+)/console", line)))
            key = demo.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60) as client:
                client.post("/console/sign-in", data={"key": key})
                overview = client.get("/console?range=7d").text
                usage = client.get("/v1/usage").json()
                accounts = client.get("/v1/accounts").json()["items"]
                team, pro = (
                    client.get(f"/console/account?id=demo-{id}-labs").text for id in ("alder", "elm")
                )
                health = client.get("/console/health").text
        finally:
            demo.terminate()

    assert "All of this traffic is synthetic" in overview
    assert len(set(re.findall(r"<title>(\w{3}) [^<]*\nfree: ", overview))) == 7
    assert {each["plan"] for each in usage["requests"]} == {"anonymous", "free", "pro", "team"}
    assert {"rate_limited", "banned"} <= {each["code"] for each in usage["refusals"]}
    assert {each["account"][:5] for each in accounts} == {"demo-"}
    sold = ("seat (5)", "By rate", "By team", "Own cap daily-by-team", "priority 10", "Items of watchlists")
    assert [each for each in sold if each not in team] == []
    assert "Bonus per day" in pro
    assert "clean" in health.partition("Accounts: 60.")[2]
    assert (demo.returncode, list(Path(scratch).iterdir())) == (0, [])
