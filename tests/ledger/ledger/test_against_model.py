"""Random calls, plan changes and clock moves, with every answer compared to the model's.

MODEL_SEED chooses other stories, and MODEL_SIZE multiplies their number.
"""

from functools import partial

import pytest

from quota_ledger import AsyncLedger, AsyncRemoteLedger, RemoteLedger
from tests.ledger.ledger.stories.budgets import BUDGETS
from tests.ledger.ledger.stories.in_transactions import JoiningLedger, OneByOneTelling
from tests.ledger.ledger.stories.minting import MINTING, Watch
from tests.ledger.ledger.stories.price_lists import EVERYTHING, PRICED, SUBSCRIBED
from tests.ledger.ledger.stories.remotely import Awaited, RemoteTelling
from tests.ledger.ledger.stories.script import SEED, SIZE, stories
from tests.ledger.ledger.stories.telling import Telling, tell
from tests.support.services import ADMIN_KEY
from tests.support.threaded import serving_on_a_thread

pytestmark = pytest.mark.timeout(180 * max(SIZE, 1))


@pytest.fixture
def tell_stories(database_url, admin, clock):
    async def run(teller, genre, count):
        print(f"MODEL_SEED={SEED}")
        async with AsyncLedger(database_url, timeout=30) as ledger:
            calls = [
                await tell(teller(genre, ledger, admin, clock), story) for story in stories(genre, count)
            ]
        print(f"{genre.name}: {len(calls)} stories and {sum(calls)} calls passed")

    return run


@pytest.mark.parametrize("count", [1, pytest.param(6, marks=pytest.mark.slow)])
@pytest.mark.parametrize("genre", [BUDGETS, PRICED, SUBSCRIBED, EVERYTHING], ids=lambda genre: genre.name)
async def test_every_answer_matches_the_model(tell_stories, genre, count):
    await tell_stories(Telling, genre, count)


@pytest.mark.slow
@pytest.mark.parametrize("genre", [BUDGETS, EVERYTHING], ids=lambda genre: genre.name)
@pytest.mark.parametrize("kind", [AsyncRemoteLedger, RemoteLedger])
async def test_a_remote_ledgers_answers_match_the_model(tell_stories, database_url, kind, genre):
    with serving_on_a_thread(database_url) as url:
        remote = kind(url, api_key=ADMIN_KEY, timeout=90)
        client = Awaited(remote) if kind is RemoteLedger else remote
        try:
            await tell_stories(partial(RemoteTelling, client=client), genre, count=1)
        finally:
            await client.close()


@pytest.mark.slow
@pytest.mark.parametrize("genre", [BUDGETS, EVERYTHING], ids=lambda genre: genre.name)
async def test_calls_inside_a_transaction_match_the_model(tell_stories, database_url, genre):
    async with JoiningLedger(database_url, timeout=30) as client:
        await tell_stories(partial(OneByOneTelling, client=client), genre, count=1)


@pytest.mark.slow
async def test_many_stories_of_plain_budgets_match_the_model(tell_stories):
    await tell_stories(Telling, BUDGETS, count=50)


@pytest.mark.slow
async def test_no_story_mints_a_unit(tell_stories):
    await tell_stories(Watch, MINTING, count=2)
