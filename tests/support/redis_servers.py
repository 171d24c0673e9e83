"""Valkey and a Redis Cluster, as real programs on loopback."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress

import redis

from tests.support.servers import free_port, program, wait_until

SLOTS = 16384


@contextmanager
def redis_like(name, *options):
    """Yields the process and a client."""
    port = free_port()
    command = [program(name), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process,
        redis.Redis.from_url(f"redis://127.0.0.1:{port}") as client,
    ):

        def answers():
            with suppress(redis.ConnectionError):
                return client.ping()

        try:
            wait_until(answers)
            yield process, client
        finally:
            process.kill()


def port_of(client):
    return client.get_connection_kwargs()["port"]


@contextmanager
def redis_cluster(size=3):
    """Yields the URL, and each node's process and client."""
    with ExitStack() as stack:
        bus_ports = [str(free_port()) for _ in range(size)]
        nodes = [
            stack.enter_context(
                redis_like("redis-server", "--cluster-enabled", "yes", "--cluster-port", bus_port)
            )
            for bus_port in bus_ports
        ]
        clients = [client for _, client in nodes]
        for index, client in enumerate(clients):
            client.execute_command("CLUSTER SET-CONFIG-EPOCH", index + 1)
            client.execute_command(
                "CLUSTER ADDSLOTSRANGE", SLOTS * index // size, SLOTS * (index + 1) // size - 1
            )
        for client in clients[1:]:
            client.execute_command("CLUSTER MEET", "127.0.0.1", port_of(clients[0]), bus_ports[0])
        wait_until(
            lambda: all(each.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for each in clients)
        )
        yield f"redis+cluster://127.0.0.1:{port_of(clients[0])}", nodes
