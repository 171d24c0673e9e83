import pytest
from sqlalchemy import create_engine

from quota_ledger.db.urls import sqlalchemy_url

POLICY = """
default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "lifetime" }
"""


@pytest.fixture(autouse=True)
def _policy(use_policy):
    use_policy(POLICY)


@pytest.fixture
def engine(database_url):
    """An application's own."""
    engine = create_engine(sqlalchemy_url(database_url), pool_size=50)
    yield engine
    engine.dispose()
