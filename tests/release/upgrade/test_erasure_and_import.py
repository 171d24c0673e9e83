"""An instance of the previous release serves imported accounts, and cannot bring an erased one back."""

import pytest

from tests.support.erasure import dump_of, tables_with
from tests.support.services import run_command

pytestmark = pytest.mark.slow


def test_an_old_instance_serves_an_imported_account_until_it_is_erased(
    new, start_old_service, blank_url, tmp_path
):
    old_api = start_old_service().client
    new.migrate()
    (path := tmp_path / "accounts.csv").write_text("account,resource,used,credits\ngone,tokens,7,50\n")
    assert run_command("import", path, database_url=blank_url).returncode == 0

    def answers():
        charge = {"json": {"resource": "tokens", "amount": 1}, "headers": {"Idempotency-Key": "job"}}
        return [
            old_api.post("/v1/accounts/gone/charges", **charge),
            old_api.put("/v1/accounts/gone", json={}),
            old_api.get("/v1/accounts/gone/entries"),
            old_api.get("/v1/accounts/gone/balances/tokens"),
        ]

    served = answers()
    assert [answer.status_code for answer in served] == [201, 200, 200, 200]
    assert served[-1].json()["allowance"]["used"] == 8

    new.erase_account("gone")
    assert {answer.json()["code"] for answer in answers()} == {"unknown_account"}
    assert new.finish_erasures() == 1
    assert {answer.json()["code"] for answer in answers()} == {"unknown_account"}
    assert tables_with("gone", dump_of(blank_url)) == set()
