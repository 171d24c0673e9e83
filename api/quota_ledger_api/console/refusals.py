"""Who was refused, and why."""

from typing import Any

from quota_ledger.gate.records import refusals as queries
from quota_ledger.policy.tags import BUILT_IN_TAGS
from quota_ledger_api.console.pages import Visit, page
from quota_ledger_api.console.ranges import chosen_span
from quota_ledger_api.reports.noise import SAMPLE_ROWS, noisiest
from quota_ledger_api.reports.usage import by_cause

ROWS = 30
BANS = 50


@page("/refusals", "refusals.html", section="Refusals")
async def refusals(visit: Visit) -> dict[str, Any]:
    span = chosen_span(visit)
    fixed = {"from": span.start, "to": span.end, "limit": ROWS, "dry_run": visit.asked.get("dry_run", False)}
    wanted = visit.read(queries.RefusalFilter, **fixed)
    bans = await visit.service.gate.bans()
    if who := {wanted.address, wanted.account} - {None}:
        bans = [ban for ban in bans if ban.value in who or ban.value.partition("/")[0] in who]
    return {
        "span": span,
        "wanted": wanted,
        "page": await visit.run(queries.list_refusals(wanted)),
        "noise": await visit.run(noisiest(wanted.model_copy(update={"cursor": None}), top=5)),
        "cap_rules": [f"{tag}_cap" for tag in (*BUILT_IN_TAGS, *visit.policy.tags)],
        "sample_rows": SAMPLE_ROWS,
        "dry_runs": by_cause(await visit.run(queries.totals(*span, span.step)), span, dry_run=True),
        "bans": bans[:BANS],
        "ban_count": len(bans),
    }
