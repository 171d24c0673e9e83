"""Nothing that a release has made public is removed or changed."""

import ast
import re
from pathlib import Path
from typing import Literal

import pytest
from pydantic import create_model

from tests.release.surface import RELEASED, SNAPSHOT, broken, json_shape, public_names, signature, surface

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def now():
    return surface()


@pytest.mark.parametrize("release", sorted(RELEASED.iterdir()), ids=lambda file: file.stem)
def test_every_promise_of_a_release_is_kept(release, now):
    promised = set(release.read_text().splitlines())

    assert {line.split()[0].split(".")[0] for line in promised} >= {"rest", "python", "cli", "policy"}
    assert broken(promised, now) == []


def test_the_snapshot_has_all_that_is_public(now):
    """After a deliberate change, run `python -m tests.release.surface`."""
    assert sorted(now ^ set(SNAPSHOT.read_text().splitlines())) == []


def test_the_manual_and_the_examples_import_only_public_names():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")]
    text = "\n".join(file.read_text() for file in files)
    lines = re.findall(r"^from quota_ledger(?:\.\S+)? import (?:\([^)]*\)|.*)", text, re.MULTILINE)
    imported = {
        (each.module, alias.name) for each in ast.parse("\n".join(lines)).body for alias in each.names
    }

    assert ("quota_ledger", "Ledger") in imported
    # That module imports only beside LiteLLM, where tests/ledger/test_litellm.py uses it.
    assert imported - public_names() == {("quota_ledger.litellm", "QuotaCallback")}


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        pytest.param(lambda account, amount=1, note=None, *, key, member=None: 0, True, id="new options"),
        pytest.param(lambda account, *, key: 0, False, id="one removed"),
        pytest.param(lambda account, units=1, *, key: 0, False, id="one renamed"),
        pytest.param(lambda account, amount=2, *, key: 0, False, id="another default"),
        pytest.param(lambda account, note=None, amount=1, *, key: 0, False, id="one moved"),
        pytest.param(lambda account, amount=1, *, key, member: 0, False, id="one more required"),
    ],
)
def test_a_signature_may_only_gain_options(later, compatible):
    promised = set(signature("f", lambda account, amount=1, *, key: 0))

    assert (promised <= set(signature("f", later))) == compatible


@pytest.mark.parametrize(
    ("later", "compatible_if_sent", "compatible_if_read"),
    [
        pytest.param({"amount": int, "note": (str, "")}, True, True, id="a new optional field"),
        pytest.param({"amount": int, "note": str}, False, True, id="a new required field"),
        pytest.param({"amount": str}, False, False, id="another type"),
        pytest.param({"units": int}, False, False, id="renamed"),
    ],
)
def test_a_body_may_only_change_in_ways_that_its_users_cannot_notice(
    later, compatible_if_sent, compatible_if_read
):
    def lines(fields, sent):
        return set(json_shape("body", create_model("Body", **fields).model_json_schema(), {}, sent=sent))

    compatible = [lines({"amount": int}, sent) <= lines(later, sent) for sent in (True, False)]

    assert compatible == [compatible_if_sent, compatible_if_read]


@pytest.mark.parametrize(
    ("later", "compatible"),
    [(Literal["day", "week", "year"], True), (str, True), (Literal["day", "year"], False), (int, False)],
)
def test_a_choice_may_only_widen(later, compatible):
    def lines(kind):
        return set(json_shape("body", create_model("Body", per=kind).model_json_schema(), {}, sent=True))

    assert (broken(lines(Literal["day", "week"]), lines(later)) == []) == compatible
