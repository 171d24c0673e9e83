"""The checks on what changes an account's history from outside its calls: webhooks, and pruning."""

from collections import Counter
from itertools import pairwise

from tests.faults.record import seconds

KEPT_BY_PRUNING = ("grant", "item")
SUMMED = ("from_allowance", "from_grants", "from_overage", "uncovered")


def applied_webhooks(account, books):
    """When each took effect, by the ledger's own word, oldest first. `check_webhooks` judges that word."""
    by_cause = {f"standard:plan.changed:{webhook.id}": webhook for webhook in account.webhooks}
    changes = (change for change in books.plan_changes if change["cause"] in by_cause)
    return sorted(
        ((seconds(each["at"]), by_cause[each["cause"]]) for each in changes), key=lambda each: each[0]
    )


def check_webhooks(account, books, events):
    """Each names another plan, so each leaves a change unless one with a later time came first."""
    applied = applied_webhooks(account, books)
    plans = sorted(change["plan"] for change in books.plan_changes)
    if plans != sorted(webhook.plan for at, webhook in applied if at >= webhook.sent_at):
        yield "wrong_plan", f"its plans were {plans}, which its webhooks do not explain"
    for (_, earlier), (_, later) in pairwise(applied):
        if later.rank <= earlier.rank:
            yield "wrong_plan", f"the webhook for {later.plan} undid the newer one for {earlier.plan}"
    for webhook in account.webhooks:
        if not webhook.states <= {"done", "waiting"}:
            yield "wrong_answer", f"the webhook for {webhook.plan} was answered {webhook.states}"
        elif not any(at <= webhook.done_at and other.rank >= webhook.rank for at, other in applied):
            yield "lost", f"the webhook for {webhook.plan} was acknowledged, and not applied"
    if applied and books.balance["plan"] != applied[-1][1].plan:
        yield "wrong_plan", f"it ends on {books.balance['plan']}, and not on {applied[-1][1].plan}"
    announced = sorted(event["data"]["plan"] for event in events if event["type"] == "plan.changed")
    if announced != plans:
        yield "wrong_event", f"plan.changed was sent for {announced}, and not for {plans}"


def unpruned(account, books):
    """The books with the entries that were copied before each pruning, in place of what it left."""
    later = [entry for entry in books.entries if seconds(entry["at"]) >= account.pruned_before]
    return books._replace(entries=account.archive + later)


def check_pruning(account, books):
    left = [entry for entry in books.entries if seconds(entry["at"]) < account.pruned_before]
    kept = [entry for entry in account.archive if entry["kind"] in KEPT_BY_PRUNING]
    if [entry for entry in left if entry["kind"] != "checkpoint"] != kept:
        yield "wrong_pruning", "what is left beside the checkpoints is not its grants and items"
    before, after = _sums(account.archive), _sums(left)
    for name in (name for name in before.keys() | after.keys() if before[name] != after[name]):
        yield "wrong_pruning", f"the sum {name} was {before[name]}, and is now {after[name]}"


def _sums(entries):
    sums = Counter()
    for entry in entries:
        figures = {name: entry[name] for name in SUMMED} | (entry.get("usage") or {})
        for name, figure in figures.items():
            sums[entry["resource"], entry["member"], entry.get("rate"), name] += figure
        for move in entry["moves"]:
            sums[move["counter"], "used"] += move["used"]
            sums[move["counter"], "held"] += move["held"]
    return sums
