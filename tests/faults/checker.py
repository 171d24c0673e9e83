"""Judges a run from the clients' record and the books alone. It imports nothing from the product."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from tests.faults.record import Limits

DEBIT_REFUSALS = {"budget_exhausted", "concurrency_exceeded", "rate_limited"}
ENTRY_KIND = {"admit": "charge"}  # any other call's entry has the call's name


class Violation(NamedTuple):
    rule: str  # lost, twice, unasked, overspent, stuck, wrong_figure or wrong_answer
    account: str
    detail: str


def check(record, books):
    """Every violation, given each account's `Books`."""
    jobs = defaultdict(dict)
    for job in record.jobs:
        jobs[job.account][job.id] = job
    return [
        Violation(rule, account, detail)
        for account in sorted(jobs.keys() | books.keys())
        for rule, detail in _check_account(jobs[account], books[account], record.policies)
    ]


def _check_account(jobs, books, policies):
    entries = defaultdict(list)
    for entry in books.entries:
        entries[entry["reservation"] or entry["key"]].append(entry)
    for id in entries.keys() - jobs.keys():
        yield "unasked", f"{id} is in the journal, and no client sent it"
    for job in jobs.values():
        for rule, detail in _check_job(job, entries[job.id]):
            yield rule, f"{job.id}: {detail}"
    yield from _check_limits(jobs, books.entries, policies)
    yield from _check_final_state(books)


def _check_job(job, entries):
    yield from _check_answers(job)
    yield from _check_each_call_is_there_once(job, entries)
    yield from _check_expiry(job, entries)
    if (billed := sum(entry["net"] for entry in entries)) not in (owed := _owed(job)):
        yield "wrong_figure", f"the journal bills {billed}, and the answers say {owed}"
    if any(entry["member"] != job.member for entry in entries if entry["kind"] != "grant"):
        yield "wrong_figure", f"an entry is not under the member {job.member}"


def _check_answers(job):
    first = job.calls[0]
    for call in job.calls:
        allowed = {"ok"}
        if call is first and call.op != "grant":
            allowed |= DEBIT_REFUSALS
        hold_may_have_expired = call.op == "extend" or (call.op == "reserve" and call.in_doubt)
        charge_may_have_landed = call.op == "release" and first.op != "reserve" and first.in_doubt
        if hold_may_have_expired or charge_may_have_landed:
            allowed.add("reservation_closed")
        if call.code not in allowed:
            yield "wrong_answer", f"{call.op} was answered {call.code}"


def _check_each_call_is_there_once(job, entries):
    first = job.calls[0]
    found = Counter(
        (entry["kind"], entry["key"] if entry["kind"] == "refund" else None, entry["amount"])
        for entry in entries
        if entry["kind"] != "expire"
    )
    opening = (ENTRY_KIND.get(first.op, first.op), None, first.amount)
    # Only here may the journal decide: an attempt had no answer, and the last one was refused.
    landed = first.code == "ok" or (first.in_doubt and opening in found)

    expected = {opening} if landed else set()
    for call in job.calls[1:]:
        if call.code == "ok" and call.op != "extend" and landed:
            whole = first.amount if call.op == "refund" else 0
            expected.add((call.op, call.key, whole if call.amount is None else call.amount))

    for effect in expected - found.keys():
        yield "lost", f"{effect} was acknowledged, and is not in the journal"
    for effect, count in found.items():
        if effect not in expected:
            yield "unasked", f"{effect} is in the journal, and was refused or never sent"
        elif count > 1:
            yield "twice", f"{effect} is in the journal {count} times"


def _check_expiry(job, entries):
    expiries = [entry for entry in entries if entry["kind"] == "expire"]
    if len(expiries) > 1:
        yield "twice", "it expired more than once"
    promises = [call.expires_at for call in job.calls if call.op in ("reserve", "extend") and call.expires_at]
    if expiries and promises and _seconds(expiries[0]["at"]) < _seconds(promises[-1]):
        yield "lost", f"it expired at {expiries[0]['at']}, and was promised until {promises[-1]}"


def _owed(job):
    """What the job may be billed in the end: one figure, unless an extension's fate is unknown."""
    owed = {0}
    for call in job.calls:
        if call.code != "ok":
            owed |= {call.amount} if call.op == "extend" and call.in_doubt else set()
        elif call.op in ("charge", "admit", "commit", "extend"):
            owed = {call.amount - call.uncovered}
        elif call.op == "refund" and call.amount is not None:
            owed = {figure - call.amount for figure in owed}
        elif call.op in ("refund", "release"):
            owed = {0}
    return owed


def _check_limits(jobs, entries, policies):
    """Replays the journal, and holds each debit to the limits of its moment, not only the totals."""
    holds = {}
    taken_by = Counter()
    taken = granted = 0
    for entry in entries:
        id, member = entry["reservation"], entry["member"]
        if entry["kind"] == "grant":
            granted += entry["amount"]
            continue
        change = entry["net"] - holds.pop(id, 0)
        if entry["kind"] == "reserve":
            holds[id] = entry["amount"]
            change += entry["amount"]
        taken += change
        taken_by[member] += change
        if change <= 0 or id not in jobs:
            continue

        limits = _loosest(policies, _seconds(entry["at"]), jobs[id].ended_at)
        for name, figure, limit in (
            ("allowance, grants and overage", taken, limits.allowance + granted + limits.overage),
            ("cap", taken, limits.cap),
            ("member cap", taken_by[member], limits.member_cap),
            ("concurrency", len(holds) if entry["kind"] == "reserve" else 0, limits.concurrency),
        ):
            if figure > limit:
                yield "overspent", f"entry {entry['id']} took the {name} to {figure}, past {limit}"
    for id in holds:
        yield "stuck", f"{id} never ends in the journal"


def _loosest(policies, start, end):
    """The highest limits among the policies that can have been in force between two times."""
    candidates = []
    for policy in reversed(policies):
        if policy.sent_at <= max(start, end):  # a broken ledger can debit after the job has ended
            candidates.append(policy.limits)
        if policy.answered_at <= start:
            break
    return Limits(*map(max, zip(*candidates, strict=True)))


def _check_final_state(books):
    balance = books.balance
    payers = [balance["allowance"], balance["overage"], *balance["grants"]]
    (cap,) = (cap for cap in balance["caps"] if cap["by"] == "account")
    if books.held or balance["held_reservations"] or any(counter["held"] for counter in (*payers, cap)):
        yield "stuck", f"something is still held: {[reservation['id'] for reservation in books.held]}"
    billed = sum(entry["net"] for entry in books.entries)
    for name, used in (("payers", sum(payer["used"] for payer in payers)), ("cap", cap["used"])):
        if used != billed:
            yield "wrong_figure", f"the balance has {used} used by its {name}, and the journal bills {billed}"


def _seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
