"""The first page: what was charged, how the allowances fit, and what was refused."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from quota_ledger.policy import ANONYMOUS
from quota_ledger_api.console import charts
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranges import as_range, chosen_span
from quota_ledger_api.console.wording import cause_name
from quota_ledger_api.reports.charges import Charge
from quota_ledger_api.reports.spans import Span
from quota_ledger_api.reports.usage import daily_rules, usage


class _Budget(NamedTuple):
    resource: str
    lines: list[Charge]
    by_plan: charts.Chart
    by_rate: Counter[str | None]


@page("", "overview.html", section="Overview")
async def overview(visit: Visit) -> dict[str, Any]:
    span = chosen_span(visit)
    figures = await usage(visit.service.database, visit.policy, span, visit.now)
    charged = groupby(figures.charges, key=lambda line: line.resource)
    causes = [(cause_name(cause), cause.series) for cause in figures.refusals]
    requests = ((each.plan, each.series) for each in figures.requests)
    hours = span.whole_hours(visit.now)
    return {
        "usage": figures,
        "span": span,
        "range": as_range(span),
        "budgets": [_budget(visit, span, resource, list(lines)) for resource, lines in charged],
        "requests_chart": _by_plan(visit, span, requests, nameless="not identified"),
        "refusals_chart": charts.over_time(charts.with_few_colours(causes, first_colour=3), span, visit.zone),
        "hours": hours,
        "range_of_hours": as_range(hours),
        "daily_rules": daily_rules(visit.policy),
    }


def _budget(visit: Visit, span: Span, resource: str, lines: list[Charge]) -> _Budget:
    by_rate: Counter[str | None] = Counter()
    for line in lines:
        by_rate[line.rate] += line.net
    chart = _by_plan(visit, span, ((line.plan, line.series) for line in lines), nameless="no plan")
    return _Budget(resource, lines, chart, by_rate)


def _by_plan(
    visit: Visit, span: Span, counted: Iterable[tuple[str | None, Sequence[int]]], *, nameless: str
) -> charts.Chart:
    """A plan keeps its colour from one chart and one range to the next."""
    colours: dict[str | None, str] = {
        name: f"c{place % charts.COLOURS}" for place, name in enumerate(visit.policy.plans)
    }
    by_plan: dict[str | None, list[Sequence[int]]] = {plan: [] for plan in [*colours, ANONYMOUS]}
    for plan, counts in counted:
        by_plan.setdefault(plan, []).append(counts)
    series = [
        charts.Series(
            plan or nameless,
            colours.get(plan, "rest") if plan else "unknown",
            list(map(sum, zip(*counts, strict=True))),
        )
        for plan, counts in by_plan.items()
        if counts
    ]
    return charts.over_time(series, span, visit.zone)
