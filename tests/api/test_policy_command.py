"""What `policy check` and `policy apply` refuse, and what they warn of."""

import pytest

from quota_ledger import Policy, PolicyError

POLICY = """default_plan = "free"
resources.tokens = {}
plans.free.budgets.tokens = { allowance = 100, per = "day" }
"""
UNRELATED = POLICY.replace("free", "basic").replace("tokens", "credits")
HELD = POLICY + 'operations.chat = { resource = "tokens", cost = 4000, hold = true }\n'


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "quota.toml").write_text(text)
        return path

    return save


@pytest.mark.parametrize("text", ["", "# default_plan = 'free'\n", 'timezone = "UTC"\n[resources]\n'])
def test_an_empty_file_is_refused_and_changes_nothing(text, cli, use_policy, saved, ledger):
    use_policy(POLICY)

    for command in (["policy", "check"], ["policy", "apply"], ["policy", "apply", "--dry-run"]):
        refused = cli(*command, saved(text))
        assert refused.returncode == 2
        assert "the policy is empty" in refused.stderr
    assert ledger.charge("acme", "tokens", 1, key="k").available == 99


@pytest.mark.parametrize("text", ["", UNRELATED], ids=["empty", "unrelated"])
def test_retiring_everything_needs_force(text, cli, use_policy, saved, ledger):
    use_policy(POLICY)
    ledger.set_account("acme")

    with pytest.raises(PolicyError, match="would retire every resource and plan"):
        ledger.apply_policy(saved(text))
    assert cli("policy", "apply", saved(text)).returncode == 2
    assert ledger.get_policy().version == 1

    assert cli("policy", "apply", saved(text), "--force").stdout.endswith("Version 2 is in force.\n")


def test_a_ledger_with_no_accounts_takes_any_policy_but_an_empty_one(use_policy):
    use_policy(POLICY)

    with pytest.raises(PolicyError, match="would retire every resource and plan"):
        use_policy("")
    assert use_policy(UNRELATED) == 2


def test_a_policy_that_was_not_read_from_text_is_refused(ledger):
    with pytest.raises(PolicyError, match="has no text to store"):
        ledger.apply_policy(Policy(resources={"tokens": {}}))


def test_one_price_of_two_thousand_rates_changes_in_one_line(cli, use_policy, saved, ledger):
    rates = "".join(f"resources.tokens.rates.m{n} = {{ input = 0.5, output = {n} }}\n" for n in range(2_000))
    use_policy(text := POLICY.replace("resources.tokens = {}\n", rates))

    applied = cli("policy", "apply", saved(text.replace("output = 1999", "output = 7.25")))

    assert applied.stdout.splitlines() == [
        "~ resources.tokens.rates.m1999: { input = 0.5, output = 1999 } -> { input = 0.5, output = 7.25 }",
        "Version 2 is in force.",
    ]
    assert ledger.charge("acme", "tokens", rate="m1999", usage={"output": 2}, key="k").committed == 15


def test_the_first_policy_with_new_keys_warns_of_older_instances(cli, use_policy, saved):
    use_policy(POLICY)
    new = 'tags = ["team"]\n' + POLICY.replace('"day"', '"5h"')

    assert cli("policy", "apply", saved(POLICY.replace("100", "200"))).stderr == ""
    warned = cli("policy", "apply", saved(new), "--dry-run").stderr
    assert "instances of 0.1 cannot read this policy" in warned
    assert warned.endswith("tags, plans.free.budgets.tokens.per\n")

    use_policy('tags = ["key"]\n' + POLICY)
    assert cli("policy", "apply", saved(new), "--dry-run").stderr == ""


def test_a_new_ledger_has_no_older_instances_to_warn_of(cli, saved):
    applied = cli("policy", "apply", saved('tags = ["team"]\n' + POLICY))

    assert (applied.returncode, applied.stderr) == (0, "")


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        (HELD, True),
        (HELD + 'gate.free_statuses = ["4xx"]', False),
        (HELD.replace("hold =", "free_statuses = [], hold ="), False),
        (HELD.replace("true", "false"), False),
    ],
)
def test_a_held_operation_without_free_statuses_is_warned_of(text, warns, cli, saved):
    checked = cli("policy", "check", saved(text))

    assert checked.returncode == 0
    assert ("warning: operations.chat: a request that the app turns away" in checked.stderr) == warns
