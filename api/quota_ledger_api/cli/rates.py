"""`rates`: a policy's rate table, from the published prices of models."""

import json
from decimal import Decimal
from importlib.util import find_spec
from typing import Annotated

import typer

from quota_ledger.errors import InvalidRequest
from quota_ledger.policy.fields import check_name
from quota_ledger.policy.rates import check_rate_name, inline_table, parse_price
from quota_ledger_api.cli.common import err, out

commands = typer.Typer()


@commands.command()
def rates(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="A model's name, or RATE=MODEL to name the rate yourself."),
    ],
    resource: Annotated[str, typer.Option(help="The resource that the rates are priced in.")],
    per_dollar: Annotated[str, typer.Option(metavar="N", help="How much of it one US dollar is.")],
    markup: Annotated[str, typer.Option(metavar="PERCENT", help="Added to every price.")] = "0",
    provider: Annotated[
        str | None, typer.Option(help="Whose prices, such as azure. By default, the model's maker's.")
    ] = None,
    variant: Annotated[
        str | None, typer.Option(help="Other prices than the standard ones, such as batch or priority.")
    ] = None,
) -> None:
    """Print a rate table for the policy, from the prices in the genai-prices package."""
    if find_spec("genai_prices") is None:
        raise InvalidRequest("This command needs the `prices` extra: pip install 'quota-ledger[prices]'")
    from quota_ledger_api.published_prices import SOURCE, published_rate

    try:
        check_name(resource)
    except ValueError as error:
        raise InvalidRequest(f"--resource: {error}") from None
    units, percent = _number("--per-dollar", per_dollar), _number("--markup", markup.removesuffix("%"))
    if not units:
        raise InvalidRequest("--per-dollar: must be more than 0")

    key = json.dumps(resource) if "." in resource else resource
    lines = [f"# From {SOURCE}, at {units:f} a dollar plus {percent:f}%.", f"[resources.{key}.rates]"]
    notes = []
    for name, model in _named(models, variant).items():
        rate, left_out = published_rate(model, units * (1 + percent / 100), provider, variant)
        table = inline_table(rate.model_dump(mode="json"))
        notes += (own_notes := [f"{name}: {note}" for note in left_out])
        lines += [*(f"# {note}" for note in own_notes), f'"{name}" = {table}']
    print("\n".join(lines))
    if not out.is_terminal:  # nobody may ever read the comments
        for note in notes:
            err.print(f"warning: {note}")


def _number(flag: str, text: str) -> Decimal:
    try:
        return parse_price(text.replace("_", ""))
    except ValueError:
        raise InvalidRequest(f"{flag}: must be a number, 0 or more, such as 1000 or 12.5") from None


def _named(arguments: list[str], variant: str | None) -> dict[str, str]:
    """Each rate's name, with the model that prices it."""
    models: dict[str, str] = {}
    for argument in arguments:
        name, _, model = argument.rpartition("=")
        name = name or (f"{model}:{variant}" if variant else model)
        try:
            check_rate_name(name)
        except ValueError as error:
            raise InvalidRequest(f"{name[:200]!r}: {error}; name it with RATE=MODEL") from None
        if models.setdefault(name, model) != model:
            raise InvalidRequest(f"{name}: names both {models[name]!r} and {model!r}")
    return models
