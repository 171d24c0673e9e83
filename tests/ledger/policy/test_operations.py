import pytest

from quota_ledger import PolicyError, parse_policy

RESOURCES = "[resources.tokens]\n[resources.requests]\n"


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ("also = { requests = 1 }", "operations.chat: `also` needs a `resource`"),
        ('rate = "large"', "operations.chat: `rate` needs a `resource`"),
        ('resource = "tokens"\nalso = { tokens = 1 }', "`also` cannot name the operation's own `resource`"),
        ('resource = "tokens"\nalso = { request = 1 }', "did you mean 'requests'"),
        ('resource = "tokens"\nalso = { requests = -1 }', "operations.chat.also.requests: "),
        ('free_statuses = ["4XX"]', "free_statuses[0]: must be a status from 200 to 599, or a class of them"),
        ("free_statuses = [404, 99]", "free_statuses[1]: must be a status"),
        ('free_statuses = "4xx"', "free_statuses: must be an array"),
        ('requires = ["sso"]', "requires: must be a string"),
    ],
)
def test_a_faulty_operation_is_refused_with_its_place(keys, fault):
    with pytest.raises(PolicyError) as refusal:
        parse_policy(f"{RESOURCES}[operations.chat]\n{keys}")

    assert fault in str(refusal.value)
