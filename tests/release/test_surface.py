"""Nothing that a release has made public is removed or changed."""

import pytest
from pydantic import create_model

from tests.release.surface import SNAPSHOT, json_shape, signature, surface


def test_every_promise_in_the_snapshot_is_kept():
    promised = set(SNAPSHOT.read_text().splitlines())

    assert {line.split()[0].split(".")[0] for line in promised} >= {"rest", "python", "cli", "policy"}
    assert sorted(promised - surface()) == []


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
