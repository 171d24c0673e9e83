"""Finds the primary among the hosts that a URL lists."""

from collections.abc import Mapping
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import psycopg

HEAD_START_SECONDS = 0.25

Options = Mapping[str, Any]


class Hosts:
    """libpq would try them strictly in turn, and spend a call's whole time on one that never answers."""

    def __init__(self, options: Options) -> None:
        options = {"target_session_attrs": "read-write", **options}
        self.must_be_writable = options["target_session_attrs"] == "read-write"
        self._candidates = _one_per_host(options)

    @staticmethod
    def are_listed_in(options: Options) -> bool:
        wanted = options.get("target_session_attrs", "read-write")
        return "," in options.get("host", "") and wanted in ("read-write", "primary")

    def find_primary(self) -> Options:
        """The options that reach it. Each host has a head start on the next, the last primary first."""
        candidates = self._candidates
        untried, failures = list(candidates), list[str]()
        outcomes = SimpleQueue[Options | psycopg.Error]()
        while len(failures) < len(candidates):
            if untried:
                Thread(target=_try, args=(untried.pop(0), outcomes), daemon=True).start()
            try:
                outcome = outcomes.get(timeout=HEAD_START_SECONDS if untried else None)
            except Empty:
                continue
            if not isinstance(outcome, psycopg.Error):
                self._candidates = sorted(candidates, key=lambda each: each is not outcome)
                return outcome
            failures.append(str(outcome))
        raise psycopg.OperationalError("\n".join(failures))


def _one_per_host(options: Options) -> list[Options]:
    lists = {name: str(options[name]).split(",") for name in ("host", "hostaddr", "port") if name in options}
    return [
        {**options, **{name: values[index % len(values)] for name, values in lists.items()}}
        for index in range(len(lists["host"]))
    ]


def _try(options: Options, outcomes: SimpleQueue[Options | psycopg.Error]) -> None:
    try:
        psycopg.connect(**options).close()
    except psycopg.Error as error:
        outcomes.put(error)
    except Exception as error:  # such as a name that is no host name; the finder must hear of it
        outcomes.put(psycopg.OperationalError(str(error)))
    else:
        outcomes.put(options)
