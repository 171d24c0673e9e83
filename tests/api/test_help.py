"""The list of commands, which is shown without loading any of them."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from quota_ledger_api.cli.main import COMMANDS, app


@pytest.mark.slow
def test_help_lists_the_commands_without_importing_the_library():
    command = [sys.executable, "-X", "importtime", "-m", "quota_ledger_api", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"typer", "quota_ledger", "fastapi", "sqlalchemy", "pydantic"} == {"typer"}
    assert [name for name in COMMANDS if name not in result.stdout] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_has_its_own_help(name):
    result = CliRunner().invoke(app, [name, "--help"])

    assert result.exit_code == 0
    assert f"quota-ledger {name} [OPTIONS]" in result.output


def test_a_mistyped_command_gets_a_suggestion():
    result = CliRunner().invoke(app, ["balance"])

    assert (result.exit_code, "Did you mean 'balances'?" in result.output) == (2, True)
