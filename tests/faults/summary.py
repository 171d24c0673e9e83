"""What rounds add up to, and what is kept of one that went wrong."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field

EXAMPLES_PER_RULE = 5
ACCOUNTS_KEPT = 20


@dataclass
class Summary:
    counts: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    problems: list[str] = field(default_factory=list)

    def add(self, other):
        for title, counts in other.counts.items():
            self.counts[title].update(counts)
        self.problems += other.problems

    def total(self, title):
        return self.counts[title].total()

    def lines(self):
        for title, counts in self.counts.items():
            parts = ", ".join(f"{name} {count:,}" for name, count in counts.most_common() if name and count)
            yield f"{title}: {counts.total():,}" + (f" ({parts})" if parts else "")
        yield from self.problems


def summarise(outcome):
    record, accounts = outcome.record, outcome.record.accounts.values()
    calls = [(job, call) for job in record.jobs for call in job.calls]
    entries = [entry for books in outcome.books.values() for entry in books.entries]
    counts = {
        "Faults": Counter(fault.kind for fault in record.faults),
        "Calls": Counter(call.op for _, call in calls),
        "Calls by way": Counter(job.way for job, _ in calls),
        "Calls by answer": Counter(call.code for _, call in calls),
        "Attempts on routes and in batches": record.attempts,
        "Calls retried there": sum(call.in_doubt for job, call in calls if job.way != "remote"),
        "Retries that found the work done": record.landed_unseen,
        "Debits that the remote client took back": _taken_back(outcome),
        "Accounts": len(accounts),
        "Webhooks": sum(len(account.webhooks) for account in accounts),
        "Events received": Counter(event["type"] for event in record.events.values()),
        "Entries at the end": Counter(entry["kind"] for entry in entries),
        "Entries checked from before a pruning": sum(len(account.archive) for account in accounts),
        "Tracebacks in the servers' log": outcome.servers_log.count("Traceback"),
        "Differences in the ledger's own audit": len(outcome.audit_differences),
        "Violations": Counter(violation.rule for violation in outcome.violations),
    }
    summary = Summary()
    for title, count in counts.items():
        summary.counts[title].update(count if isinstance(count, Counter) else {"": count})
    for rule in counts["Violations"]:
        examples = [each for each in outcome.violations if each.rule == rule][:EXAMPLES_PER_RULE]
        summary.problems += [f"{rule}: {each.account}: {each.detail}" for each in examples]
    summary.problems += [f"audit: {each}" for each in outcome.audit_differences[:EXAMPLES_PER_RULE]]
    if counts["Tracebacks in the servers' log"]:
        summary.problems.append("A server logged a traceback.")
    return summary


def _taken_back(outcome):
    failed = {job.id for job in outcome.record.jobs if job.way == "remote" and job.calls[0].code != "ok"}
    return len(failed & {entry["reservation"] for books in outcome.books.values() for entry in books.entries})


def keep_evidence(outcome, folder):
    """All that the checker saw of each account that failed, with the faults' times and the servers' log."""
    record = outcome.record
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "servers.log").write_text(outcome.servers_log)
    _write(
        folder / "round.json",
        violations=outcome.violations,
        audit=outcome.audit_differences,
        faults=record.faults,
        policies=record.policies,
    )
    failed = dict.fromkeys(each.account for each in (*outcome.violations, *outcome.audit_differences))
    for name in [name for name in failed if name in outcome.books][:ACCOUNTS_KEPT]:
        events = [event for event in record.events.values() if event["data"]["account"] == name]
        _write(
            folder / f"{name}.json", **asdict(record.accounts[name]), books=outcome.books[name], events=events
        )


def _write(path, **parts):
    path.write_text(json.dumps(_with_names(parts), indent=1, default=str))


def _with_names(value):
    """JSON would write a named tuple as a bare list."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _with_names(each) for name, each in value.items()}
    return [_with_names(each) for each in value] if isinstance(value, list) else value
