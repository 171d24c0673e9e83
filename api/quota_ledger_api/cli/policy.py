"""`policy check`, `apply` and `show`."""

from pathlib import Path
from typing import Annotated

import typer

from quota_ledger import AsyncLedger, Policy, load_policy
from quota_ledger.errors import InvalidRequest
from quota_ledger.policy import PolicyError, cautions, is_empty, new_keys, policy_changes
from quota_ledger_api.cli.common import AsJson, DataDir, err, out, print_json, with_ledger

commands = typer.Typer(no_args_is_help=True, help="Check, apply and show the policy.")

MAX_PLACES_NAMED = 30

PolicyFile = Annotated[Path, typer.Argument(metavar="FILE", help="The policy, as TOML.")]


async def apply_with_diff(
    ledger: AsyncLedger, new: Policy, *, dry_run: bool = False, force: bool = False
) -> None:
    old = await ledger.get_policy()
    if old.version and old.source == new.source:
        out.print(f"No change: version {old.version} is in force.")
        return
    if not force:
        _refuse_if_empty(new)
    if old.version and not new_keys(old) and (places := new_keys(new)):
        _warn(
            "instances of 0.1 cannot read this policy, and will be refused once it is applied. "
            f"Upgrade them first, or leave out: {_first_few(places)}"
        )
    _warn(*cautions(new))
    for line in policy_changes(old if old.version else None, new) or ["Only comments or layout changed."]:
        out.print(line, style={"+": "green", "-": "red"}.get(line[0]))
    if dry_run:
        out.print("Not applied.")
    else:
        out.print(f"Version {await ledger.apply_policy(new, force=force)} is in force.")


def _refuse_if_empty(policy: Policy) -> None:
    if is_empty(policy):
        raise PolicyError(
            "the policy is empty: it has no resources, plans, operations or rate limits, so every debit "
            "would be refused. If that is meant, use `policy apply --force`."
        )


def _warn(*warnings: str) -> None:
    for warning in warnings:
        err.print(f"warning: {warning}", style="yellow")


def _first_few(places: list[str]) -> str:
    rest = len(places) - MAX_PLACES_NAMED
    return ", ".join(places[:MAX_PLACES_NAMED]) + (f" and {rest} more" if rest > 0 else "")


@commands.command()
def check(file: PolicyFile = Path("quota.toml"), data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Find every fault in a policy file. Needs no ledger."""
    checked = load_policy(file)
    _refuse_if_empty(checked)
    _warn(*cautions(checked))
    counts = {
        table: len(getattr(checked, table))
        for table in ("resources", "plans", "addons", "packs", "operations", "rate_limits")
    }
    if as_json:
        print_json({"ok": True, **counts})
    else:
        out.print(f"{file} is valid. " + ", ".join(f"{table}: {count}" for table, count in counts.items()))


@commands.command()
def apply(
    file: PolicyFile = Path("quota.toml"),
    data_dir: DataDir = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also if it is empty, or retires everything.")
    ] = False,
) -> None:
    """Show what changes, then put the policy in force on every instance, with no restart."""
    new = load_policy(file)
    with_ledger(
        data_dir,
        lambda ledger: apply_with_diff(ledger, new, dry_run=dry_run, force=force),
        create=not dry_run,
    )


@commands.command()
def show(
    data_dir: DataDir = None,
    version: Annotated[int | None, typer.Option(min=1, max=2**31, help="An earlier version.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the policy in force, as it was written."""
    stored = with_ledger(data_dir, lambda ledger: ledger.get_policy(version))
    if not stored.version:
        raise InvalidRequest("No policy has been applied.")
    if as_json:
        print_json({"version": stored.version, "source": stored.source})
    else:
        print(stored.source, end="")
