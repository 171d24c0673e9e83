"""Ways to see what is stored of an account."""

import re
import subprocess

import redis

from quota_ledger_api.embedded import postgres_bin_dir
from tests.support.servers import throw_away_data_dir


def dump_of(database_url):
    with throw_away_data_dir() as folder:
        command = [postgres_bin_dir(folder) / "pg_dump", "--data-only", "--schema=quota", database_url]
        dump = subprocess.check_output(command, encoding="utf-8")
    # A webhook's body is dumped as hex.
    return re.sub(r"\\\\x([0-9a-f]+)", lambda bytea: repr(bytes.fromhex(bytea[1])), dump)


def tables_with(text, dump):
    tables = re.findall(r"^COPY quota\.(\w+) [^\n]*\n(.*?)^\\\.$", dump, re.DOTALL | re.MULTILINE)
    return {name for name, rows in tables if text in rows}


def names_in_redis(redis_url):
    """Its keys, and the bans that it lists."""
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        return {*client.scan_iter(), *client.zrange("ql:bans", 0, -1)}
