import pytest

pytest_plugins = [
    "pytester",
    "tests.support.servers",
    "tests.support.ledgers",
    "tests.support.services",
    "tests.support.gates",
    "tests.support.stripe_stand_in",
    "tests.support.billing",
]


def pytest_itemcollected(item):
    if "own_postgres" in item.fixturenames:
        item.add_marker(pytest.mark.slow)
