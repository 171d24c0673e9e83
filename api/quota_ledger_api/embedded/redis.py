from contextlib import suppress
from urllib.parse import quote

import redis

from quota_ledger_api.embedded import machine, programs
from quota_ledger_api.embedded.server import Server

MAJOR_VERSIONS = range(7, 100)


class RedisServer(Server):
    title = "Redis"
    folder_name = "redis"
    socket_name = "redis.sock"
    pid_file_name = "redis.pid"
    process_names = ("redis-server", "valkey-server")

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self.socket_path))}"

    def is_ready(self) -> bool:
        with suppress(redis.RedisError), self._client() as client:
            return bool(client.ping())
        return False

    def launch(self) -> None:
        program = programs.find_server(self.process_names, MAJOR_VERSIONS, "redis-server")
        self.data.mkdir(mode=0o700, exist_ok=True)
        machine.hand_over(self.data)
        settings = {
            "pidfile": self.pid_file_name,
            "proc-title-template": f"{{title}} {self.tag}",
            "loglevel": "warning",
            "port": "0",
            "unixsocket": self.socket_name,
            "save": "",
            "appendonly": "no",
            "maxmemory": "256mb",
            # A flood of new keys then pushes out the limits nearest their end, and not long bans.
            "maxmemory-policy": "volatile-ttl",
        }
        arguments = [word for name, value in settings.items() for word in (f"--{name}", value)]
        # Redis's own way into the background would throw its log away.
        self.run(["/bin/sh", "-c", '"$@" &', "sh", program, *arguments], self.data, lock=True)

    def shut_down(self) -> None:
        with suppress(redis.RedisError), self._client() as client:
            client.shutdown(nosave=True)

    def _client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, socket_timeout=2)
