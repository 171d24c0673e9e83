from contextlib import ExitStack

import pytest

from benchmarks.releases import previous_release
from quota_ledger import Ledger
from tests.release.upgrade.story import POLICY
from tests.support.gates import emptied
from tests.support.services import serving


class OldInstance:
    """Has the methods of `old_instance.Instance`."""

    def __init__(self, call):
        self._call = call

    def __getattr__(self, method):
        name = f"tests.release.upgrade.old_instance:instance.{method}"
        return lambda *arguments, **options: self._call(name, *arguments, **options)


@pytest.fixture(scope="session")
def previous():
    with previous_release() as release:
        yield release


@pytest.fixture(scope="session")
def old_interpreter(previous):
    with previous.interpreter() as call:
        yield call


@pytest.fixture
def old(old_interpreter, blank_url, redis_url):
    """The previous release's library, on a database that it has made."""
    instance = OldInstance(old_interpreter)
    instance.open(blank_url, emptied(redis_url))
    instance.migrate()
    instance.apply_policy(POLICY)
    yield instance
    instance.close()


@pytest.fixture
def start_old_service(old, previous, blank_url, redis_url):
    """Starts the previous release's `serve` on that database. Keywords are settings."""
    with ExitStack() as stack:

        def start(*arguments, **settings):
            stores = {"database_url": blank_url, "redis_url": redis_url, "timeout_seconds": 60}
            with pytest.MonkeyPatch.context() as patch:
                for name, value in previous.variables.items():
                    patch.setenv(name, value)
                return stack.enter_context(serving(*arguments, **stores, **settings))

        yield start


@pytest.fixture
def new(old, blank_url, redis_url):
    """This release's library on that database, which it has yet to migrate."""
    with Ledger(blank_url, redis_url=redis_url, timeout=60) as ledger:
        yield ledger
