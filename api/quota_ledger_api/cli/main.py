"""Puts the commands together, and turns a refusal into a message and exit code 2."""

import logging
import signal
import sys

import typer

from quota_ledger.errors import QuotaError
from quota_ledger_api.cli import (
    api_keys,
    audit,
    database,
    demo,
    policy,
    prune,
    reconcile,
    serve,
    statement,
    views,
    webhooks,
)
from quota_ledger_api.cli.common import BAD_INPUT, err
from quota_ledger_api.embedded import EmbeddedError
from quota_ledger_api.logs import configure_logging

app = typer.Typer(
    name="quota-ledger",
    help="Rate limits, and budgets that are never overspent, never charged twice and never stuck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (serve, demo, database, policy, api_keys, audit, views, statement, prune, webhooks):
    app.add_typer(module.commands)
app.add_typer(reconcile.commands, name="reconcile")


def run() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # ids are any text, in any locale
    configure_logging(logging.WARNING)
    # Leave through the `with` blocks, which stop the private servers.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app(prog_name="quota-ledger")
    except (QuotaError, EmbeddedError) as error:
        err.print(f"error: {error}")
        sys.exit(BAD_INPUT)
