"""The table of commands, and the two ledgers whose methods are made from it."""

import ast
import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import quota_ledger
from quota_ledger import AsyncLedger, InvalidRequest, Ledger, QuotaError, commands
from quota_ledger.client import handlers
from quota_ledger.errors import BudgetExhausted

ROOT = Path(__file__).parents[3]
PUBLIC = [name for name in dir(Ledger) if not name.startswith("_")]
METHOD_OF = {
    "get_balance": "balance",
    "list_balances": "balances",
    "get_statement": "statement",
    "get_features": "features",
    "list_plans": "plans",
}


def arguments(client, name):
    _, *parameters = inspect.signature(getattr(client, name)).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


def test_both_clients_have_the_same_methods_and_arguments():
    assert [name for name in dir(AsyncLedger) if not name.startswith("_")] == PUBLIC
    for name in ["__init__", *PUBLIC]:
        assert arguments(AsyncLedger, name) == arguments(Ledger, name), name


def test_the_blocking_methods_are_what_the_script_would_write():
    generated = runpy.run_path(ROOT / "scripts/generate_blocking.py")["generated"]()

    assert len(generated) >= 4
    assert [path.name for path, text in generated.items() if path.read_text() != text] == []


@pytest.mark.parametrize("client", [Ledger, AsyncLedger])
def test_an_editor_finds_each_method_as_a_def_with_a_docstring(client):
    for name in PUBLIC:
        (method,) = ast.parse("if True:\n" + inspect.getsource(getattr(client, name))).body[0].body

        assert (method.name, bool(ast.get_docstring(method))) == (name, True)


def test_a_ledger_has_no_public_attribute_but_its_methods(ledger, async_ledger):
    assert [name for name in (*vars(ledger), *vars(async_ledger)) if not name.startswith("_")] == []


@pytest.mark.parametrize("command", commands.COMMANDS.values(), ids=commands.COMMANDS)
def test_each_command_has_one_handler_and_a_method_that_takes_all_of_its_fields(command):
    taken = {name.rstrip("s_") for name, _, _ in arguments(Ledger, METHOD_OF.get(command.name, command.name))}
    ignored = {"hold_seconds"} if command is commands.CHARGE else set()
    needed = {*command.ids, *command.request.model_fields, *(["key"] if command.keyed else [])} - ignored

    assert {name.rstrip("s_") for name in needed} <= taken
    assert (command in handlers.CALLS) != (command in handlers.REPORTS)
    assert ("connection" in taken) == (command in handlers.CALLS)


def test_a_command_is_a_value_that_either_ledger_executes(ledger):
    request = commands.CHARGE.request(resource="tokens", amount=30)
    charge = commands.CHARGE.bind(request, account="acme", key="job")

    assert [ledger.execute(charge).replayed, ledger.execute(charge).replayed] == [False, True]
    assert ledger.balance("acme", "tokens").available == 70


@pytest.mark.parametrize(
    ("command", "given", "cause"),
    [
        (commands.REFUND, {"account": "acme", "id": "job"}, "key: must be a string"),
        (commands.RELEASE, {"account": "acme", "id": "job", "key": "k"}, "key: release takes none"),
        (commands.RELEASE, {"account": "acme"}, "id: must be a string"),
        (commands.RELEASE, {"account": "a/b", "id": "job"}, "account: must be valid Unicode with no '/'"),
        (commands.GET_ACCOUNT, {"account": "acme", "id": "job"}, "id: get_account takes none"),
    ],
)
def test_binding_names_what_is_missing_or_too_much(command, given, cause):
    with pytest.raises(InvalidRequest, match=cause):
        command.bind(command.request(), **given)


def test_a_report_cannot_join_a_transaction(ledger, engine):
    everyone = commands.LIST_ACCOUNTS.bind(commands.LIST_ACCOUNTS.request())
    with engine.begin() as connection, pytest.raises(InvalidRequest, match="cannot join a transaction"):
        ledger.execute(everyone, connection=connection)


def test_an_error_comes_back_whole_from_its_problem_body():
    sent = BudgetExhausted("No room.", blocked_by="team_cap", retry_after=9, resource="tokens", cap="mine")

    received = QuotaError.from_problem(sent.problem())

    assert (type(received), vars(received)) == (BudgetExhausted, vars(sent))


def test_every_exported_name_is_found_and_no_other():
    assert [name for name in quota_ledger.__all__ if getattr(quota_ledger, name).__name__ != name] == []
    with pytest.raises(ImportError):
        from quota_ledger import Batcher  # noqa: F401


@pytest.mark.slow
def test_the_commands_and_their_methods_load_no_driver():
    program = """
import sys
from quota_ledger import Hold, Reservation, Statement, commands
from quota_ledger.client.asynchronous.methods import AsyncMethods
from quota_ledger.client.blocking.methods import Methods
print(sorted({"alembic", "psycopg", "redis", "sqlalchemy", "starlette"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
