"""Redis as it is really run: far away, behind TLS and a password, or up but unable to serve."""

import asyncio
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest
import redis

from quota_ledger import Gate, Identity, InvalidRequest, parse_policy
from quota_ledger.db.redis_clients import RedisUrl
from quota_ledger.gate.rate_limits.transports import Cluster, SingleServer
from tests.support.gates import IP, PLANS, outcomes, recovery, rule
from tests.support.redis_servers import SLOTS, port_of, redis_like
from tests.support.servers import free_port, wait_until

OK, LIMITED = "allowed", "rate_limited"
STRICT = PLANS + rule("r", 2, "1h", 'on_outage = "deny"')


@asynccontextmanager
async def far_away(port, round_trip_seconds):
    """Yields a port that leads to `port`, and from which every reply comes late."""
    writers = []

    async def copy(reader, writer, seconds):
        writers.append(writer)
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await asyncio.sleep(seconds)
                writer.write(data)
        writer.close()

    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            copy(from_client, to_server, 0), copy(from_server, to_client, round_trip_seconds)
        )

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]
        for writer in writers:
            writer.close()


def one_node_cluster(client):
    client.execute_command("CLUSTER ADDSLOTSRANGE", 0, SLOTS - 1)
    wait_until(lambda: client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")


def in_cluster_mode():
    return redis_like("redis-server", "--cluster-enabled", "yes", "--cluster-port", str(free_port()))


@pytest.fixture
def certificate(tmp_path):
    file = tmp_path / "redis.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", file, "-out", file], check=True, capture_output=True)
    return str(file)


@pytest.mark.slow
async def test_a_distant_redis_with_tls_and_a_password_is_used_from_the_first_call(make_gate, certificate):
    tls_port = free_port()
    tls = ["--tls-port", str(tls_port), "--tls-auth-clients", "no"]
    tls += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
    with redis_like("redis-server", *tls) as (_, client):
        client.config_set("requirepass", "secret")
        async with far_away(tls_port, 0.05) as port:
            url = f"rediss://:secret@127.0.0.1:{port}/2?ssl_ca_certs={certificate}"
            gate = await make_gate(STRICT, redis_url=url)

            assert await outcomes(gate, 3, identity=Identity("acme")) == [OK, OK, LIMITED]
            await gate.ledger.set_account("acme", plan="pro")
            assert (await gate.admit("ping", ip=IP, identity=Identity("acme"))).plan == "pro"
            assert gate.stats() == (0, False, 0)


@pytest.mark.slow
async def test_so_is_a_distant_cluster(make_gate):
    with in_cluster_mode() as (_, client):
        one_node_cluster(client)
        async with far_away(port_of(client), 0.05) as port:
            client.config_set("cluster-announce-port", port, "requirepass", "secret")
            gate = await make_gate(STRICT, redis_url=f"redis+cluster://:secret@127.0.0.1:{port}")

            assert (await outcomes(gate, 3), gate.stats()) == ([OK, OK, LIMITED], (0, False, 0))


@pytest.mark.slow
@pytest.mark.parametrize(("query", "outcome"), [("", "unavailable"), ("?socket_timeout=3", OK)])
async def test_the_deadline_is_set_in_the_url(make_gate, query, outcome):
    with redis_like("redis-server") as (_, client):
        async with far_away(port_of(client), 0.6) as port:
            gate = await make_gate(STRICT, redis_url=f"redis://127.0.0.1:{port}{query}")

            assert await outcomes(gate, 1) == [outcome]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://127.0.0.1?socket_timeout=200ms", "socket_timeout must be a number of seconds"),
        ("redis://127.0.0.1?socket_connect_timeout=0", "socket_connect_timeout must be a number of seconds"),
        ("redis://:pass/word@127.0.0.1", "percent-encode"),
    ],
)
def test_a_faulty_url_is_refused_at_once(url, cause):
    with pytest.raises(InvalidRequest, match=cause) as refusal:
        Gate(policy=parse_policy(STRICT), redis_url=url)

    assert "pass/" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "repair", "cause"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "maxmemory"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"),
        ("ACL SETUSER default -@scripting", "ACL SETUSER default +@all", "no permissions"),
    ],
)
async def test_a_redis_that_refuses_the_work_is_one_outage_until_it_is_mended(
    make_gate, caplog, fault, repair, cause
):
    with redis_like("redis-server") as (_, client):
        gate = await make_gate(PLANS + rule("r", 2), redis_url=f"redis://127.0.0.1:{port_of(client)}")
        client.execute_command(*fault.split())
        assert await outcomes(gate, 2) == [OK, OK]
        await asyncio.sleep(0.5)  # some probes

        assert (await outcomes(gate, 1), gate.stats()) == ([LIMITED], (1, True, 1))
        assert cause in caplog.text
        client.execute_command(*repair.split())
        await recovery(gate)
        assert await outcomes(gate, 3) == [OK, OK, LIMITED]


@pytest.mark.slow
async def test_so_is_one_that_refuses_scripts_across_slots_and_the_log_has_the_remedy(make_gate, caplog):
    with in_cluster_mode() as (_, client):
        one_node_cluster(client)
        gate = await make_gate(PLANS + rule("r", 5), redis_url=f"redis://127.0.0.1:{port_of(client)}")
        await outcomes(gate, 1, identity=Identity("acme"))
        await asyncio.sleep(0.5)

        assert gate.stats() == (1, True, 1)
        assert "redis+cluster://" in caplog.text


async def test_one_spoilt_key_is_counted_but_takes_redis_from_nobody_else(make_gate, redis_url):
    gate = await make_gate(STRICT)
    await outcomes(gate, 1)
    with redis.Redis.from_url(redis_url) as client:
        (key,) = client.keys("*")
        client.delete(key)
        client.lpush(key, "another program's")

    assert await outcomes(gate, 2) + await outcomes(gate, 1, ip="198.51.100.1") == ["unavailable"] * 2 + [OK]
    assert gate.stats() == (1, False, 0)


async def test_redis_py_still_has_what_a_single_servers_transport_leans_on(redis_url):
    transport = SingleServer(RedisUrl.parse(redis_url))

    for _ in range(2):
        text, refusal, last = await transport.round_trip("", [("ECHO", "é"), ("NO-SUCH",), ("ECHO", 7)])
        assert (text, type(refusal), last) == ("é".encode(), redis.ResponseError, b"7")
        await transport.start_afresh()
    await transport.close()


@pytest.mark.slow
async def test_and_what_a_clusters_leans_on():
    with in_cluster_mode() as (_, client):
        one_node_cluster(client)
        node = f"127.0.0.1:{port_of(client)}"
        transport = Cluster(RedisUrl.parse(f"redis+cluster://{node}"))
        assert transport.node_of("key") == ""

        count, refusal = await transport.round_trip("", [("INCRBY", "key", 2), ("LLEN", "key")])
        await transport.start_afresh()

        assert (count, type(refusal), transport.node_of("key")) == (2, redis.ResponseError, node)
        await transport.close()
