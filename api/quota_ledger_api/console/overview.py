"""The first page: how much traffic there is, what refuses it, and how the allowances fit."""

from typing import Any

from quota_ledger.policy import ANONYMOUS
from quota_ledger_api.console import charts
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranges import chosen_span
from quota_ledger_api.console.wording import cause_name
from quota_ledger_api.reports.usage import daily_rules, usage


@page("", "overview.html", section="Overview")
async def overview(visit: Visit) -> dict[str, Any]:
    span = chosen_span(visit)
    figures = await usage(visit.service.database, visit.policy, span, visit.now)

    # A plan keeps its colour from one range to the next.
    colours = {name: f"c{place % charts.COLOURS}" for place, name in enumerate(visit.policy.plans)}
    places = {name: place for place, name in enumerate([*colours, ANONYMOUS])}
    plans = [
        charts.Series(
            each.plan or "not identified",
            colours.get(each.plan, "rest") if each.plan else "unknown",
            each.series,
        )
        for each in sorted(figures.requests, key=lambda each: places.get(each.plan or "", len(places)))
    ]
    causes = [(cause_name(cause), cause.series) for cause in figures.refusals]
    return {
        "usage": figures,
        "span": span,
        "requests_chart": charts.over_time(plans, span, visit.zone),
        "refusals_chart": charts.over_time(charts.with_few_colours(causes, first_colour=3), span, visit.zone),
        "daily_rules": daily_rules(visit.policy),
    }
