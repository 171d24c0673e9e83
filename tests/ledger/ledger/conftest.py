import pytest

from tests.support.ledgers import differences

POLICY = """
default_plan = "free"
[resources.tokens]
[resources.exports]
max_amount = 10
hold_for = "1m"
on_expiry = "commit"
[plans.free]
budgets.tokens = { allowance = 100, per = "day" }
[plans.pro]
budgets.tokens = { allowance = 1000, per = "day" }
budgets.exports = { allowance = 30, per = "billing_month", concurrency = 2 }
"""


@pytest.fixture
def books(ledger, use_policy, clock, database_url):
    """A ledger with POLICY and a still clock. Whatever the test does, the audit must be clean after it."""
    use_policy(POLICY)
    yield ledger
    assert differences(database_url) == []


@pytest.fixture
def terms(books):
    """Overrides acme's budget for tokens."""
    return lambda **keys: books.set_account("acme", overrides={"tokens": keys})


@pytest.fixture
def available(books):
    return lambda member=None: books.balance("acme", "tokens", member=member).available


@pytest.fixture
def events(sql):
    """The data of the events of one type that have been queued, oldest first."""
    query = "SELECT data FROM quota.outbox WHERE type = %s ORDER BY occurred_at"
    return lambda type: [row["data"] for row in sql(query, type)]
