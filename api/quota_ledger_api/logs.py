"""How the service and the commands log: one line for each event, as JSON or for a terminal."""

import json
import logging
import re
from asyncio import Task, current_task
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

current_request: ContextVar[tuple[str, Task[Any] | None]] = ContextVar("current_request")
"""Its id, and its task: shared work that a request happens to start must not log under that id."""

# Our API keys, Stripe's, webhook secrets, JWTs, bearer tokens, and the password in a URL.
_SECRETS = (
    r"ql_[0-9a-f]{8}_[0-9a-f]{48}",
    r"\b(?:[sr]k_(?:live|test)|whsec)_[\w+/=-]+",
    r"\beyJ[\w-]+\.[\w-]+\.[\w-]*",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    r"(?<=://)[^\s/@:]*:[^\s/@]+(?=@)",
)
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def printable(text: str) -> str:
    """With line breaks and control codes escaped, so that a terminal shows it as text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class Formatter(logging.Formatter):
    """Whatever is passed as `extra=` becomes fields."""

    def __init__(self, *, as_json: bool, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self._as_json = as_json
        as_used = filter(None, map(str.strip, secrets))  # one that was read from a file ends in a line break
        self._secrets = re.compile("|".join([*map(re.escape, as_used), *_SECRETS]))

    def format(self, record: logging.LogRecord) -> str:
        extra = {name: value for name, value in vars(record).items() if name not in _NOT_EXTRA}
        event = self._redacted(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": record.getMessage().strip(),
                **_request_field(),
                **extra,
                **({"exception": self.formatException(record.exc_info)} if record.exc_info else {}),
            }
        )
        if self._as_json:
            return json.dumps(event)
        message = printable(event["message"])
        request = f" [{event['request_id']}]" if "request_id" in event else ""
        return f"{record.levelname} {record.name}: {message}{request}\n{event.get('exception', '')}".rstrip()

    def _redacted(self, value: object) -> Any:
        match value:
            case None | int() | float():
                return value
            case dict():
                return {self._redacted(str(name)): self._redacted(each) for name, each in value.items()}
            case list() | tuple():
                return list(map(self._redacted, value))
            case _:
                return self._secrets.sub("[redacted]", str(value))


def _request_field() -> dict[str, str]:
    with suppress(LookupError, RuntimeError):  # outside a request; outside an event loop
        id, task = current_request.get()
        if task is current_task():
            return {"request_id": id}
    return {}


def configure_logging(
    level: int = logging.INFO, *, as_json: bool = False, secrets: Iterable[str] = ()
) -> None:
    """To standard error. `level` is ours; other libraries log only their warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json=as_json, secrets=secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("quota_ledger").setLevel(level)
