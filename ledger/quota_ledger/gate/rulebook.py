"""One version of the policy, arranged so that a request finds its rules with one look-up."""

from dataclasses import replace
from functools import lru_cache

from quota_ledger.gate.rate_limits import Rule, RuleSet
from quota_ledger.policy import Operation, Policy
from quota_ledger.policy.addresses import ClientAddresses
from quota_ledger.policy.routes import Router


def _free_statuses(policy: Policy, operation: Operation) -> frozenset[int]:
    listed = policy.gate.free_statuses if operation.free_statuses is None else operation.free_statuses
    return frozenset(
        status
        for status in range(200, 600)
        if listed and (status in listed or f"{status // 100}xx" in listed)
    )


class Rulebook:
    def __init__(self, policy: Policy, instances: int) -> None:
        self.policy = policy
        self.router = Router(
            {name: each.routes for name, each in policy.operations.items()}, policy.gate.exempt
        )
        self.addresses = ClientAddresses(policy.gate.trusted_proxies)
        self.rules = {
            name: Rule.of(name, terms, policy.timezone) for name, terms in policy.rate_limits.items()
        }
        self.free_statuses: dict[str | None, frozenset[int]] = {
            name: _free_statuses(policy, operation) for name, operation in policy.operations.items()
        }
        self._instances = instances
        self.barrier = lru_cache(maxsize=1024)(self._barrier)
        self.after_identity = lru_cache(maxsize=4096)(self._after_identity)

    def _barrier(self, operation: str | None, skip: bool | frozenset[str]) -> RuleSet:
        return self._select(
            [rule for rule in self.rules.values() if rule.terms.before_identity], operation, None, skip
        )

    def _after_identity(
        self, operation: str | None, known: tuple[str, ...], skip: bool | frozenset[str], plan: str | None
    ) -> RuleSet:
        """`known` lists what the caller can be counted by."""
        rules = [rule for rule in self.rules.values() if rule.by in known and not rule.terms.before_identity]
        return self._select(rules, operation, plan, skip)

    def _select(
        self, rules: list[Rule], operation: str | None, plan: str | None, skip: bool | frozenset[str]
    ) -> RuleSet:
        selected = []
        for rule in rules:
            if skip is True or rule.name in (skip or ()):
                continue
            operations, plans = rule.terms.operations, rule.terms.plans
            if (not operations or operation in operations) and (not plans or plan in plans):
                selected.append(rule)
            elif rule.ban_after:
                selected.append(replace(rule, ban_only=True))
        return RuleSet(selected, self._instances)
