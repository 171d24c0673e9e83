"""Puts the commands together, and turns a refusal into a message and exit code 2.

A command's module is imported only when it runs, and the library with it, so that `--help` is quick.
"""

import logging
import signal
import sys
from importlib import import_module
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_group

from quota_ledger_api.logs import configure_logging


class Listed(NamedTuple):
    module: str
    """Its `commands` either holds the command, or is the group of that name."""
    summary: str


COMMANDS = {
    "serve": Listed("serve", "Run the service, by default on a private PostgreSQL and Redis."),
    "demo": Listed("demo", "Take a half-minute tour on a throw-away ledger."),
    "migrate": Listed("database", "Create or upgrade the schema."),
    "distribute": Listed("database", "Shard the ledger by account over a Citus cluster."),
    "url": Listed("backups", "Print the private PostgreSQL's URL."),
    "backup": Listed("backups", "Write the whole ledger to a file."),
    "restore": Listed("backups", "Bring a ledger back from a backup."),
    "policy": Listed("policy", "Check, apply and show the policy."),
    "rates": Listed("rates", "Print a rate table from models' published prices."),
    "api-keys": Listed("api_keys", "Create, list and revoke API keys."),
    "import": Listed("importing", "Bring in accounts, usage and credits from a CSV file."),
    "audit": Listed("audit", "Recompute every counter from the journal."),
    "balances": Listed("views", "Show an account's allowances, grants and caps."),
    "entries": Listed("views", "Show an account's latest journal entries."),
    "grant": Listed("credits", "Give an account credits."),
    "refund": Listed("credits", "Give back part or all of a charge."),
    "statement": Listed("statement", "Show what was charged and refunded."),
    "prune": Listed("prune", "Remove what is past the policy's retention."),
    "webhooks": Listed("webhooks", "See and retry billers' events, and those going out."),
    "reconcile": Listed("reconcile", "Compare the ledger with the biller's records."),
}


def load(name: str) -> Any:
    """The command itself, with its options."""
    group = get_group(import_module(f"{__package__}.{COMMANDS[name].module}").commands)
    return group.commands.get(name, group)


class _Commands(TyperGroup):
    """Lists stand-ins, and swaps in the real command for the one that is asked for."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, listed in COMMANDS.items():
            self.add_command(TyperCommand(name, help=listed.summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, stand_in, rest = super().resolve_command(ctx, args)
        return name, load(name) if name else stand_in, rest

    def invoke(self, ctx: Any) -> Any:
        from quota_ledger import QuotaError
        from quota_ledger_api.cli.common import BAD_INPUT, err
        from quota_ledger_api.embedded import EmbeddedError

        try:
            return super().invoke(ctx)
        except (QuotaError, EmbeddedError) as error:
            err.print(f"error: {error}")
            raise typer.Exit(BAD_INPUT) from None


app = typer.Typer(
    name="quota-ledger",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def quota_ledger() -> None:
    """Rate limits, and budgets that are never overspent, never charged twice and never stuck."""


def run() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # ids are any text, in any locale
    configure_logging(logging.WARNING)
    # Leave through the `with` blocks, which stop the private servers.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    app(prog_name="quota-ledger")
