"""The remote ledgers answer and refuse as the local ones do."""

import inspect
from datetime import timedelta

import pytest

from quota_ledger import (
    AccountErased,
    AsyncLedger,
    AsyncRemoteLedger,
    InvalidRequest,
    Ledger,
    QuotaError,
    RemoteLedger,
    Unauthorized,
)
from tests.support.services import ADMIN_KEY
from tests.test_docs import ROOT

pytestmark = pytest.mark.slow

READS_OF_AN_ACCOUNT = (
    *("get_account", "balances", "features"),
    *("list_entries", "list_reservations", "list_grants", "list_caps", "list_plan_changes"),
)


@pytest.mark.parametrize(("local", "remote"), [(Ledger, RemoteLedger), (AsyncLedger, AsyncRemoteLedger)])
def test_only_the_methods_that_the_manual_names_are_missing(local, remote):
    def methods(kind):
        return {
            name: list(inspect.signature(getattr(kind, name)).parameters)
            for name in dir(kind)
            if name[0] != "_"
        }

    missing = methods(local).keys() - methods(remote).keys()

    assert methods(remote).items() <= methods(local).items()
    assert [name for name in missing if f"`{name}`" not in (ROOT / "docs/remote.md").read_text()] == []


@pytest.mark.parametrize("name", ["acme", "..", ".", ' "é" %2F?#+\\ ', '""', "{id}", "k" * 255])
def test_results_are_the_local_ledgers(remote, ledger, clock, name):
    assert remote.set_account(name, overrides={"tokens": {"allowance": 50}}) == ledger.get_account(name)
    grants = [remote.grant(name, "tokens", 5, key=name) for _ in range(2)]
    assert [(grant.id, grant.replayed) for grant in grants] == [(name, False), (name, True)]
    labels = {"member": name, "rate": "a/b:c", "tags": {"team": name}}
    with remote.hold(name, "tokens", 40, key=name, keep_alive=True, metadata={"a": None}, **labels) as hold:
        hold.usage = {"input": 6}
    assert hold.reservation == remote.get_reservation(name, name) == ledger.get_reservation(name, name)
    assert remote.commit(name, name, usage={"input": 6}).replayed
    assert remote.refund(name, name, 2, key=name).refunded == 2
    assert remote.adjust(name, "tokens", 1, key=name, reason="Why") == ledger.balance(name, "tokens")
    assert [remote.set_cap(name, name, "tokens", 70, per="5h")] == ledger.list_caps(name).items
    assert [remote.set_item(name, "projects", name)] == ledger.list_items(name, "projects").items

    reads = [
        *(lambda it, method=method: getattr(it, method)(name) for method in READS_OF_AN_ACCOUNT),
        lambda it: it.balance(name, "tokens", **labels),
        lambda it: it.list_items(name, "projects"),
        lambda it: it.list_accounts(search=name, suspended=False),
        lambda it: it.list_entries(name, cursor=it.list_entries(name, limit=1).next_cursor, from_=clock.now),
        lambda it: it.statement(
            name, clock.now, clock.now + timedelta(days=1), by=["day", "team"]
        ).model_dump(),
        lambda it: it.plans(),
    ]
    assert [read(remote) for read in reads] == [read(ledger) for read in reads]

    assert remote.revoke(name, name) == ledger.list_grants(name).items[0]
    assert (remote.delete_cap(name, name), remote.delete_item(name, "projects", name)) == (None, None)
    assert ledger.list_caps(name).items == ledger.list_items(name, "projects").items == []


@pytest.mark.parametrize(
    "call",
    [
        lambda it: it.charge("acme", "tokens", 901, key="job"),
        lambda it: it.charge("acme", "tokens", 2, key="paid"),
        lambda it: it.charge("acme", "tokns", 1, key="job"),
        lambda it: it.charge("a/b", "tokens", 1, key="job"),
        lambda it: it.charge("acme", "tokens", -1, key="job"),
        lambda it: it.release("acme", "paid"),
        lambda it: it.commit("acme", "none"),
        lambda it: it.get_reservation("acme", "a/commit"),
        lambda it: it.get_account("nobody"),
        lambda it: it.set_account("acme", plan="gold"),
        lambda it: it.set_item("acme", "projects", "site", 2),
        lambda it: it.list_entries("acme", cursor="junk"),
    ],
)
def test_refusals_are_the_local_ledgers(remote, ledger, call):
    def refusal(client):
        with pytest.raises(QuotaError) as raised:
            call(client)
        return type(raised.value), raised.value.problem()

    ledger.charge("acme", "tokens", 1, key="paid")

    assert refusal(remote) == refusal(ledger)


@pytest.mark.parametrize(
    "given",
    [
        {"url": "127.0.0.1:8400"},
        {"url": "http://user:secret@127.0.0.1"},
        {"url": "http://127.0.0.1:secret"},
        {"url": "http://127.0.0.1:84000"},
        {"api_key": None},
        {"api_key": "secret\nkey"},
        {"timeout": 0},
        {"timeout": "5"},
    ],
)
def test_a_bad_argument_is_named_and_not_quoted(url, given):
    with pytest.raises(InvalidRequest, match=f"^{next(iter(given))}: (?!.*secret)"):
        RemoteLedger(**{"url": url, "api_key": ADMIN_KEY} | given)


def test_an_account_is_erased(remote):
    remote.charge("acme", "tokens", 1, key="job")

    remote.erase_account("acme")

    with pytest.raises(AccountErased):
        remote.charge("acme", "tokens", 1, key="another")


def test_a_wrong_api_key_and_a_transaction_are_refused(url, remote, admin):
    with RemoteLedger(url, api_key="wrong") as stranger, pytest.raises(Unauthorized):
        stranger.charge("acme", "tokens", 1, key="job")
    with pytest.raises(InvalidRequest, match="connection"):
        remote.charge("acme", "tokens", 1, key="job", connection=admin)
