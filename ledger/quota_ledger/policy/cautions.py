"""What a valid policy may say, but probably does not mean."""

from quota_ledger.policy.model import Policy


def is_empty(policy: Policy) -> bool:
    """It counts and limits nothing, as when a file was not saved or a redirect failed."""
    return not (policy.resources or policy.plans or policy.operations or policy.rate_limits)


def cautions(policy: Policy) -> list[str]:
    """One line for each, starting with its place."""
    return [
        f"operations.{name}: a request that the app turns away is charged the hold of {operation.cost}; "
        'set free_statuses = ["3xx", "4xx"] here or under [gate], or [] if that is meant'
        for name, operation in policy.operations.items()
        if operation.hold and operation.free_statuses is None and policy.gate.free_statuses is None
    ]
