"""`api-keys create`, `list` and `revoke`."""

from typing import Annotated

import typer

from quota_ledger_api.api_keys import REVOKED_WITHIN_SECONDS, Scope, create_key, list_keys, revoke_key
from quota_ledger_api.cli.common import AsJson, DataDir, err, out, print_json, print_table, with_ledger
from quota_ledger_api.database import database_of

commands = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")


@commands.command()
def create(
    name: Annotated[str, typer.Option(help="Who or what will use it.")] = "unnamed",
    scope: Annotated[Scope, typer.Option(help="Each includes the ones before it.")] = Scope.SPEND,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    new = with_ledger(data_dir, lambda ledger: create_key(database_of(ledger), name, scope), create=True)
    if as_json:
        print_json(new)
    else:
        err.print(f"Key {new.id}, with the scope {new.scope}. Keep it now: only its hash is stored.")
        out.print(new.key)


@commands.command("list")
def list_(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    found = with_ledger(data_dir, lambda ledger: list_keys(database_of(ledger)))
    if as_json:
        print_json(found)
    else:
        print_table(["Id", "Name", "Scope", "Created", "Revoked"], (dict(key).values() for key in found))


@commands.command()
def revoke(
    id: Annotated[str, typer.Argument(help="From `api-keys list`.")], data_dir: DataDir = None
) -> None:
    """Stop a key from working."""
    key = with_ledger(data_dir, lambda ledger: revoke_key(database_of(ledger), id))
    out.print(
        f"Key {key.id} is revoked. Every instance refuses it within {REVOKED_WITHIN_SECONDS:g} seconds."
    )
