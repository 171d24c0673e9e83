"""What each rule lets through, in Redis and in process alike."""

import asyncio
import threading
from datetime import datetime
from uuid import uuid4

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as st

from quota_ledger.gate.rate_limits import NEVER, Limiter, LocalLimiter, Outcome, Rule, RuleSet
from quota_ledger.gate.rate_limits.rules import Calendar
from quota_ledger.policy import RateLimit

START = 1_800_000_000_000  # on a whole hour
ALGORITHMS = ["fixed_window", "sliding_log", "sliding_counter", "token_bucket"]
BAN = {"after": 2, "within": "10s", "lasts": "100s"}


def rule(name="r", timezone="UTC", **terms):
    return Rule.of(name, RateLimit(**{"limit": 3, "window": "10s", **terms}), timezone)


def milliseconds(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.fixture(params=["redis", "in process"])
async def hit(request, redis_url):
    limiter, values = Limiter(redis_url if request.param == "redis" else None), {"ip": uuid4().hex}

    async def hit(*rules, at=0, cost=1):
        verdicts, _ = await limiter.check(RuleSet(rules), values, cost, START + round(at * 1000))
        return verdicts

    yield hit
    assert not limiter.shared or limiter.local.keys == 0, "the answers came from the fallback"
    await limiter.close()


@pytest.mark.parametrize(
    ("terms", "seconds", "answers"),
    [
        # y passes, n is refused, B is banned
        pytest.param({}, [5, 6, 7, 8, 14.999, 15], "yyynny", id="a fixed window opens at the first hit"),
        pytest.param({}, [0, 9.9, 9.9, 10, 10, 10, 10], "yyyyyyn", id="a fixed window doubles at its edge"),
        pytest.param(
            {"window": "minute"}, [58, 58, 58, 59.999, 60], "yyyny", id="a minute follows the clock"
        ),
        pytest.param({"algorithm": "sliding_log"}, [0, 9, 9, 9.999, 10, 10, 19], "yyynyny", id="sliding log"),
        pytest.param(
            {"algorithm": "sliding_counter"},
            [0, 0, 0, 10, 13.333, 13.334, 14],
            "yyynnyn",
            id="sliding counter",
        ),
        pytest.param(
            {"algorithm": "token_bucket", "limit": 1, "burst": 2},
            [0, 0, 9.999, 10, 10],
            "yynyn",
            id="token bucket",
        ),
        pytest.param(
            {"algorithm": "token_bucket"},
            [0, 999, 999, 999, 999],
            "yyyyn",
            id="a bucket holds only its capacity",
        ),
        pytest.param(
            {"cooldown": "2s"},
            [0, 0, 0, 1, 2, 2.999, 3, 3, 3, 3],
            "yyynnnyyyn",
            id="a cooldown clears and locks",
        ),
        pytest.param(
            {"algorithm": "sliding_log", "counts": "attempts", "limit": 1},
            [0, 9, 18, 28],
            "ynny",
            id="attempts count refusals",
        ),
        pytest.param(
            {"limit": 1, "ban": BAN},
            [0, 1, 2, 3, 50, 101.999, 102],
            "ynnBBBy",
            id="hits do not move a ban's end",
        ),
        pytest.param(
            {"limit": 1, "window": "60s", "ban": BAN},
            [0, 1, 11, 21, 60],
            "ynnny",
            id="slow refusals bring no ban",
        ),
        pytest.param(
            {"limit": 1, "cooldown": "5s", "ban": BAN},
            [0, 1, 2, 9],
            "ynnB",
            id="a cooldown escalates to a ban",
        ),
        pytest.param({"limit": 1}, [500, 500, 0, 0], "ynyn", id="a clock set back starts afresh"),
    ],
)
async def test_a_rule_lets_through_what_it_says(hit, terms, seconds, answers):
    found = [(await hit(rule(**terms), at=at))[0].outcome for at in seconds]

    assert "".join("ynnB"[outcome] for outcome in found) == answers


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("extra", [{}, {"counts": "attempts"}, {"cooldown": "4s"}, {"counts": "cost"}])
@pytest.mark.parametrize(("early", "passes"), [(0, True), (0.001, False)])
async def test_the_wait_is_the_shortest_that_is_enough(hit, algorithm, extra, early, passes):
    limit = rule(algorithm=algorithm, **extra)
    for step in range(20):
        (verdict,) = await hit(limit, at=step * 0.7, cost=2)
        if verdict.outcome:
            break

    (again,) = await hit(limit, at=step * 0.7 + verdict.wait / 1000 - early, cost=2)

    assert (verdict.outcome, again.outcome == Outcome.PASSED) == (Outcome.LIMITED, passes)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
async def test_cost_is_weighed_where_the_rule_says_so(hit, algorithm):
    rules = rule("units", algorithm=algorithm, limit=100, counts="cost"), rule("calls", limit=10)

    answers = [await hit(*rules, cost=cost) for cost in (60, 41, 40, 0, 101)]

    assert [(bool(units.outcome), units.remaining, calls.remaining) for units, calls in answers] == [
        (False, 40, 9),
        (True, 40, 9),
        (False, 0, 8),
        (False, 0, 7),
        (True, 0, 7),
    ]
    assert answers[-1][0].wait == NEVER


async def test_a_sliding_counter_waits_for_the_last_window_to_fade(hit):
    limit = rule(algorithm="sliding_counter")
    for at in (0, 0, 0, 10):
        (verdict,) = await hit(limit, at=at)

    assert verdict.wait == 3334  # a third of the window, rounded up


async def test_a_refusal_spends_only_the_rules_that_count_attempts(hit):
    rules = rule("tight", limit=1), rule("wide", limit=9), rule("tries", limit=9, counts="attempts")
    for _ in range(4):
        verdicts = await hit(*rules)

    assert [verdict.remaining for verdict in verdicts] == [0, 8, 5]


async def test_a_dry_run_stops_no_other_rule_from_counting(hit):
    rules = rule("dry", limit=1, dry_run=True), rule("real", limit=9)
    for _ in range(3):
        dry, real = await hit(*rules)

    assert (dry.outcome, real.remaining) == (Outcome.LIMITED, 6)


async def test_a_new_limit_keeps_the_count(hit):
    await hit(rule(limit=3))

    assert (await hit(rule(limit=10)))[0].remaining == 8


@pytest.mark.parametrize(
    ("unit", "zone", "now", "start", "end"),
    [
        ("day", "America/Sao_Paulo", "2027-01-15T02:59Z", "2027-01-14T03:00Z", "2027-01-15T03:00Z"),
        ("day", "America/New_York", "2027-11-07T04:30Z", "2027-11-07T04:00Z", "2027-11-08T05:00Z"),
        ("day", "America/Santiago", "2026-09-06T12:00Z", "2026-09-06T04:00Z", "2026-09-07T03:00Z"),
        ("hour", "Asia/Kolkata", "2027-01-15T10:10Z", "2027-01-15T09:30Z", "2027-01-15T10:30Z"),
        ("hour", "America/New_York", "2027-11-07T06:30Z", "2027-11-07T06:00Z", "2027-11-07T07:00Z"),
    ],
)
async def test_clock_windows_follow_the_time_zone(hit, unit, zone, now, start, end):
    (verdict,) = await hit(rule(window=unit, timezone=zone), at=(milliseconds(now) - START) / 1000)

    assert Calendar(unit, zone).around(milliseconds(now)) == (milliseconds(start), milliseconds(end))
    assert verdict.resets_at == milliseconds(end)


@pytest.mark.parametrize("skew_seconds", [-200, 200])
async def test_an_app_servers_wrong_clock_does_not_move_a_window(redis_url, monkeypatch, skew_seconds):
    around = Calendar.around
    monkeypatch.setattr(Calendar, "around", lambda self, now: around(self, now + skew_seconds * 1000))
    limiter = Limiter(redis_url)

    (verdict,), now = await limiter.check(RuleSet([rule(window="minute")]), {"ip": uuid4().hex}, 1, None)
    await limiter.close()

    assert verdict.resets_at == (now // 60_000 + 1) * 60_000


@st.composite
def rules(draw, name):
    algorithm = draw(st.sampled_from(ALGORITHMS))
    return rule(
        name,
        algorithm=algorithm,
        limit=draw(st.integers(1, 7)),
        burst=draw(st.integers(1, 9)) if algorithm == "token_bucket" else None,
        window=draw(st.sampled_from(["1s", "7s", "minute"])),
        counts=draw(st.sampled_from(["requests", "cost", "attempts"])),
        cooldown=draw(st.sampled_from([None, None, "2s"])),
        ban=draw(st.sampled_from([None, None, {"after": 3, "within": "4s", "lasts": "9s"}])),
        dry_run=draw(st.sampled_from([False, False, True])),
    )


@pytest.mark.slow
def test_redis_and_in_process_answers_are_equal(redis_url):
    shared = Limiter(redis_url)
    pauses = st.sampled_from([0, 0, 1, 333, 999, 1000, 7000, 60_000]) | st.integers(0, 3000)

    @settings(derandomize=True, database=None, deadline=None, max_examples=200)
    @given(
        st.tuples(rules("a"), rules("b"), rules("c")),
        st.lists(st.tuples(pauses, st.integers(0, 5), st.integers(1, 3)), min_size=25, max_size=60),
    )
    def compare(all_rules, calls):
        async def run():
            local, values, now = Limiter(None), {"ip": uuid4().hex}, START
            for pause, cost, count in calls:
                now += pause
                call = RuleSet(all_rules[:count]), values, cost, now
                answers = [(await limiter.check(*call))[0] for limiter in (shared, local)]
                in_redis, in_process = (
                    [(v.outcome, v.remaining, v.resets_at, v.wait) for v in a] for a in answers
                )
                assert in_redis == in_process

        runner.run(run())

    with asyncio.Runner() as runner:
        compare()
        runner.run(shared.close())
    assert shared.local.keys == 0, "the answers came from the fallback"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_fifty_threads_get_exactly_the_limit(algorithm):
    limiter, limit, passed = LocalLimiter(), [rule(algorithm=algorithm, limit=5000)], []

    def hammer():
        passed.extend(1 for _ in range(200) if not limiter.check(limit, {"ip": "a"}, 1, START)[0].outcome)

    threads = [threading.Thread(target=hammer) for _ in range(50)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert len(passed) == 5000


def test_a_flood_of_keys_stays_bounded_and_lifts_no_ban():
    limiter, limit = LocalLimiter(max_keys_per_rule=100), [rule(limit=1, ban=BAN)]
    for value in ["bad"] * 3 + [str(number) for number in range(1000)]:
        limiter.check(limit, {"ip": value}, 1, START)

    assert limiter.keys <= 100
    assert limiter.check(limit, {"ip": "bad"}, 1, START)[0].outcome == Outcome.BANNED


def test_idle_keys_are_dropped():
    limiter = LocalLimiter()
    for number in range(100):
        limiter.check([rule()], {"ip": str(number)}, 1, START)

    limiter.check([rule()], {"ip": "later"}, 1, START + 20_000)

    assert limiter.keys == 1


async def test_refused_attempts_do_not_grow_a_sliding_log(redis_url):
    limiter, value = Limiter(redis_url), uuid4().hex
    rules = RuleSet([rule(algorithm="sliding_log", counts="attempts")])
    for step in range(50):
        await limiter.check(rules, {"ip": value}, 1, START + step)
    await limiter.close()

    with redis.Redis.from_url(redis_url) as client:
        assert [client.llen(key) for key in client.keys(f"*{value}*:log")] == [3]
