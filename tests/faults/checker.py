"""Judges a run from the clients' record and the books alone. It imports nothing from the product.

This file holds each job to its answers. `replay.py` holds each account to its limits, and `history.py`
looks at its webhooks and its pruning.
"""

from collections import Counter, defaultdict
from itertools import accumulate, groupby

from tests.faults.history import check_pruning, check_webhooks, unpruned
from tests.faults.prices import cost_of
from tests.faults.record import Violation, seconds
from tests.faults.replay import check_replay

DEBIT_REFUSALS = {"budget_exhausted", "concurrency_exceeded", "rate_limited"}
CUTS_OFF_POSTGRES = {"drop_database_replies", "crash_postgres", "crash_pgbouncer", "failover", "switchover"}
ENTRY_KIND = {"admit": "charge"}  # any other call's entry has the call's name


def check(record, books):
    """Every violation, given each account's `Books`."""
    events = defaultdict(list)
    for event in record.events.values():
        events[event["data"]["account"]].append(event)
    return [
        Violation(rule, name, detail)
        for name in sorted(books)
        for rule, detail in _check_account(record, record.accounts[name], books[name], events[name])
    ]


def _check_account(record, account, books, events):
    yield from check_webhooks(account, books, events)
    if account.pruned_before:
        yield from check_pruning(account, books)
        books = unpruned(account, books)
    jobs = account.jobs
    entries = defaultdict(list)
    for entry in books.entries:
        entries[entry["reservation"] or entry["key"]].append(entry)
    for id in entries.keys() - jobs.keys():
        if entries[id][0]["kind"] not in ("cap", "grant"):  # the replay knows which rollovers are due
            yield "unasked", f"{id} is in the journal, and no client sent it"
    items = {item["id"]: item["amount"] for item in books.items}
    for job in jobs.values():
        if _may_have_been_repeated_by_the_server(job, record.faults):
            job.calls[0] = job.calls[0]._replace(in_doubt=True)
        if job.calls[0].op == "item":
            found = _check_item(job, entries[job.id], items.get(job.id, 0))
        else:
            found = _check_job(record, account, job, entries[job.id])
        for rule, detail in found:
            yield rule, f"{job.id}: {detail}"
    yield from check_replay(record, account, books, events)
    yield from _check_expiry_events(books.entries, events)
    yield from _check_final_state(books)


def _check_job(record, account, job, entries):
    tokens, requests = ([e for e in entries if e["resource"] == name] for name in ("tokens", "requests"))
    yield from _check_answers(account, job)
    yield from _check_expiry(job, tokens)
    yield from _check_labels(job, entries)
    yield from _check_requests(job, tokens, requests)
    if _was_given_up(job):
        yield from _check_it_was_taken_back(job, tokens)
        return
    # One list of prices must explain all of the job, and it must be one that the reserve can have met.
    opened_at = max([job.calls[0].answered_at, *(seconds(entry["at"]) for entry in tokens[:1])])
    policies = record.policies_between(job.calls[0].sent_at, opened_at)
    yield from min((list(_check_bill(job, tokens, policy.prices)) for policy in policies), key=len)


def _may_have_been_repeated_by_the_server(job, faults):
    """It repeats a batch whose answer PostgreSQL lost. A reserve then meets the release that came with it."""
    first, last = job.calls[0], job.calls[-1]
    if (first.op, first.code, last.op) != ("reserve", "reservation_closed", "release"):
        return False
    return last.sent_at < first.answered_at and any(
        fault.kind in CUTS_OFF_POSTGRES
        and fault.dealt_at < first.answered_at
        and first.sent_at < fault.mended_at
        for fault in faults
    )


def _was_given_up(job):
    return job.way == "remote" and job.calls[0].code != "ok"


def _check_it_was_taken_back(job, entries):
    """The remote client undoes a debit that it says has failed, or logs that its caller has to."""
    kinds = [entry["kind"] for entry in entries if entry["kind"] == "release" or entry["amount"]]
    allowed = [[], ["reserve", "release"], ["charge", "refund"]]
    if job.calls[0].code == "reservation_closed":  # it expired before a retry could say that it was held
        allowed.append(["reserve"])
    if kinds not in allowed or sum(entry["net"] for entry in entries):
        yield "unasked", f"the remote client raised {job.calls[0].code}, and left {kinds} in the journal"


def _check_answers(account, job):
    first = job.calls[0]
    for call in job.calls:
        allowed = {"ok"}
        if call is first and call.op != "grant":
            allowed |= DEBIT_REFUSALS | ({"unavailable"} if job.way == "remote" else set())
        hold_may_have_expired = call.op == "extend" or (call.op == "reserve" and call.in_doubt)
        charge_may_have_landed = call.op == "release" and first.op != "reserve" and first.in_doubt
        if hold_may_have_expired or charge_may_have_landed:
            allowed.add("reservation_closed")
        if call.ask.operation == "export":  # a feature that comes with a seat
            if call.sent_at < account.first_seat.answered_at:
                allowed.add("not_in_plan")
            if call.answered_at < account.first_seat.sent_at:
                allowed.remove("ok")
        if call.code not in allowed:
            yield "wrong_answer", f"{call.ask.operation or call.op} was answered {call.code}"
        if call.about not in (None, job.id):
            yield "wrong_answer", f"its {call.op} got the answer that belongs to {call.about}"


def _check_bill(job, entries, prices):
    amounts = [cost_of(call.ask, job.calls[0].ask.rate, prices) for call in job.calls]
    for call, amount in zip(job.calls, amounts, strict=True):
        if call.cost not in (None, amount):
            yield "wrong_price", f"its {call.op} was priced at {call.cost}, and costs {amount}"
            return
    yield from _check_each_call_is_there_once(job, amounts, entries)
    # No answer says how much of an expiry had room. The replay judges that.
    billed = sum(entry["net"] + (entry["uncovered"] if entry["kind"] == "expire" else 0) for entry in entries)
    if billed not in (owed := _owed(job, amounts)):
        yield "wrong_figure", f"the journal bills {billed}, and the answers say {owed}"


def _check_each_call_is_there_once(job, amounts, entries):
    (first, opening_amount), *later = zip(job.calls, amounts, strict=True)
    found = Counter(
        (entry["kind"], entry["key"] if entry["kind"] == "refund" else None, entry["amount"])
        for entry in entries
        if entry["kind"] != "expire"
    )
    opening = (ENTRY_KIND.get(first.op, first.op), None, opening_amount)
    # Only here may the journal decide: an attempt had no answer, and the last one was refused.
    landed = first.code == "ok" or (first.in_doubt and opening in found)

    expected = {opening} if landed else set()
    for call, amount in later:
        if call.code == "ok" and call.op != "extend" and landed:
            whole = opening_amount if call.op == "refund" else 0
            expected.add((call.op, call.ask.key, whole if amount is None else amount))

    for effect in expected - found.keys():
        yield "lost", f"{effect} was acknowledged, and is not in the journal"
    for effect, count in found.items():
        if effect not in expected:
            yield "unasked", f"{effect} is in the journal, and was refused or never sent"
        elif count > 1:
            yield "twice", f"{effect} is in the journal {count} times"


def _owed(job, amounts):
    """What the job may be billed in the end: one figure, unless an extension's fate is unknown."""
    owed = {0}
    for call, amount in zip(job.calls, amounts, strict=True):
        if call.code != "ok":
            owed |= {amount} if call.op == "extend" and call.in_doubt else set()
        elif call.op in ("charge", "admit", "commit", "extend"):
            owed = {amount - call.uncovered}
        elif call.op == "refund" and amount is not None:
            owed = {figure - amount for figure in owed}
        elif call.op in ("refund", "release"):
            owed = {0}
    return owed


def _check_requests(job, tokens, requests):
    """The further resource comes with the main one or not at all, and is settled with it."""
    reserved = job.calls[0].ask.requests or 0
    openings = [entry["amount"] for entry in requests if entry["kind"] in ("reserve", "charge")]
    if openings != ([reserved] if tokens and reserved else []):
        yield "wrong_figure", f"it asked for {reserved} requests, and the journal took {openings}"
    owed = 0
    for entry in tokens:
        if entry["kind"] == "commit":
            told = next((call.ask.requests for call in job.calls if call.op == "commit"), None)
            owed = reserved if told is None else told
        elif entry["kind"] in ("charge", "expire", "release"):
            owed = reserved if entry["amount"] else 0
        elif entry["kind"] == "refund" and (entry["key"].endswith(":undo") or _was_given_up(job)):
            owed = 0
    if (billed := sum(entry["net"] + entry["uncovered"] for entry in requests)) != owed:
        yield "wrong_figure", f"the journal bills {billed} requests, and the answers say {owed}"


def _check_expiry(job, entries):
    expiries = [entry for entry in entries if entry["kind"] == "expire"]
    if len(expiries) > 1:
        yield "twice", "it expired more than once"
    promises = [call.expires_at for call in job.calls if call.op in ("reserve", "extend") and call.expires_at]
    if expiries and promises and seconds(expiries[0]["at"]) < seconds(promises[-1]):
        yield "lost", f"it expired at {expiries[0]['at']}, and was promised until {promises[-1]}"


def _check_labels(job, entries):
    """Statements are sums by these."""
    tags = {"team": job.team} if job.team else {}
    if any((e["member"], e.get("tags", {})) != (job.member, tags) for e in entries if e["kind"] != "grant"):
        yield "wrong_figure", f"an entry is not under the member {job.member} and the tags {tags}"
    for ask in (call.ask for call in job.calls if call.op in ("charge", "commit")):
        wanted = (ask.rate or job.calls[0].ask.rate, ask.usage)
        for entry in entries:
            if (entry["kind"], entry["resource"]) == (ask.op, "tokens") and (
                entry.get("rate"),
                entry.get("usage"),
            ) != wanted:
                yield "wrong_figure", f"its {ask.op} is not under the rate and usage {wanted}"


def _check_item(job, entries, listed):
    """An item has no key, so an attempt that had no answer may set its size again at any later time."""
    sizes = list(accumulate(entry["amount"] for entry in entries))
    told = [size for size, _ in groupby([0, *(call.ask.amount for call in job.calls if call.code == "ok")])][
        1:
    ]
    in_doubt = {call.ask.amount for call in job.calls if call.in_doubt}
    for call in job.calls:
        if call.code != "ok" and (call.code != "budget_exhausted" or call.ask.force or not call.ask.amount):
            yield "wrong_answer", f"setting its size to {call.ask.amount} was answered {call.code}"
    remaining = iter(sizes)
    if not all(size in remaining for size in told):
        yield "lost", f"its sizes {told} were acknowledged, and the journal has {sizes}"
    elif not in_doubt.union(told).issuperset(sizes) or (sizes != told and not in_doubt):
        yield "unasked", f"its sizes {told} were acknowledged, and the journal has {sizes}"
    if listed != sum(entry["amount"] for entry in entries):
        yield "wrong_figure", f"it is listed with the size {listed}, and the journal has {sizes}"


def _check_expiry_events(entries, events):
    expired = Counter(e["reservation"] for e in entries if (e["kind"], e["resource"]) == ("expire", "tokens"))
    announced = Counter(event["data"]["id"] for event in events if event["type"] == "reservation.expired")
    if expired != announced:
        yield (
            "wrong_event",
            f"expiries and their events differ in {list((expired - announced) + (announced - expired))}",
        )


def _check_final_state(books):
    balance = books.balance
    counters = [
        balance.get("bonus"),
        balance["allowance"],
        balance["overage"],
        *balance["grants"],
        *balance["caps"],
    ]
    if books.held or balance["held_reservations"] or any(counter and counter["held"] for counter in counters):
        yield "stuck", f"something is still held: {[reservation['id'] for reservation in books.held]}"
    billed = sum(entry["net"] for entry in books.entries if entry["resource"] == "tokens")
    (cap,) = (c for c in balance["caps"] if (c["by"], c["per"], c.get("id")) == ("account", "lifetime", None))
    if cap["used"] != billed:
        yield "wrong_figure", f"the balance has {cap['used']} used by its cap, and the journal bills {billed}"
