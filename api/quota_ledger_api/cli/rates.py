"""`rates`: a policy's rate table, from the published prices of models."""

from importlib.util import find_spec
from typing import Annotated

import typer

from quota_ledger.errors import InvalidRequest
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
    from quota_ledger.policy.published import rate_table

    table = rate_table(
        models, resource=resource, per_dollar=per_dollar, markup=markup, provider=provider, variant=variant
    )
    print(table.toml)
    if not out.is_terminal:  # nobody may ever read the comments
        for note in table.notes:
            err.print(f"warning: {note}")
