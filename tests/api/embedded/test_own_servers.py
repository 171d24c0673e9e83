"""The fault tests elsewhere prove nothing unless these fixtures really break their servers."""

import psycopg
import pytest
import redis

pytestmark = pytest.mark.slow


def test_own_postgres_fails_on_demand_and_comes_back_at_the_same_url(own_postgres):
    with psycopg.connect(own_postgres.url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7")

    for fault, repair in [("stop", "start"), ("crash", "start"), ("pause", "resume")]:
        getattr(own_postgres, fault)()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(own_postgres.url, connect_timeout=2)
        getattr(own_postgres, repair)()
        with psycopg.connect(own_postgres.url) as connection:
            assert connection.execute("TABLE kept").fetchall() == [(7,)]


@pytest.mark.parametrize(
    ("fault", "error", "repair"),
    [
        ("stop", redis.ConnectionError, "start"),
        ("crash", redis.ConnectionError, "start"),
        ("pause", redis.TimeoutError, "resume"),
    ],
)
def test_own_redis_fails_on_demand_and_comes_back_at_the_same_url(own_redis, fault, error, repair):
    getattr(own_redis, fault)()
    with redis.from_url(own_redis.url, socket_timeout=0.2) as client, pytest.raises(error):
        client.ping()

    getattr(own_redis, repair)()

    with redis.from_url(own_redis.url) as client:
        assert client.ping()
