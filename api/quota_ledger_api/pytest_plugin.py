"""The fixtures `quota` and `quota_url`. pytest loads this in every run, so imports wait for a fixture."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from quota_ledger_api.testing import Sandbox


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("quota_policy", "the policy of the `quota` fixture, from the rootdir", default="quota.toml")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "quota_policy(policy): a path or a Policy for the `quota` fixture")


@pytest.fixture(scope="session")
def quota_url() -> Iterator[str]:
    """The URL of a private, migrated PostgreSQL. Each xdist worker has its own."""
    try:
        from quota_ledger_api.testing import throw_away_database
    except ModuleNotFoundError as error:
        pytest.fail(f"{error}. This fixture needs: pip install 'quota-ledger[service]'", pytrace=False)

    with throw_away_database() as url:
        yield url


@pytest.fixture
def quota(request: pytest.FixtureRequest, quota_url: str) -> Iterator[Sandbox]:
    """An empty ledger with your policy: `quota.ledger`, `quota.clock` and `quota.url`."""
    from quota_ledger import Policy, PolicyError, load_policy
    from quota_ledger_api.testing import sandbox

    marker = request.node.get_closest_marker("quota_policy")
    policy = marker.args[0] if marker else request.config.getini("quota_policy")
    try:
        policy = policy if isinstance(policy, Policy) else load_policy(request.config.rootpath / policy)
    except PolicyError as error:
        message = f"{error}\nThe `quota` fixture reads the file named by the setting or marker quota_policy."
        raise pytest.fail.Exception(message, pytrace=False) from None
    with sandbox(quota_url, policy) as made:
        yield made
