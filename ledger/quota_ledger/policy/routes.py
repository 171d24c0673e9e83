"""Which operation a request belongs to, however its path is spelled."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPMethod
from typing import NamedTuple, Self

from quota_ledger.errors import InvalidRequest
from quota_ledger.values import did_you_mean

_SLASHES = re.compile(r"//+")
_SEGMENT_PARAMETERS = re.compile(r";[^/]*")
_UNTIDY = re.compile(r"//|/\.|[;\\]|./\Z", re.DOTALL)
_NOT_IN_PATTERN = re.compile(r"[\s?#{}%;\\\x00-\x1f]|//|/\.\.?(/|$)")


@dataclass(frozen=True, slots=True)
class Pattern:
    """`/path` or `METHOD /path`, where `*` stands for any text, slashes included."""

    method: str | None
    pieces: tuple[str, ...]
    """The literal text around the stars."""

    @classmethod
    def parse(cls, route: str) -> Self:
        method, _, path = route.partition(" ") if route[:1] not in "/*" else ("", "", route)
        if not path.startswith(("/", "*")):
            raise ValueError(f'{route[:80]!r} must look like "/path/*" or "GET /path/*"')
        if method and method not in HTTPMethod.__members__:
            hint = did_you_mean(method.upper(), HTTPMethod.__members__)
            raise ValueError(f"{method[:80]!r} is not an HTTP method{hint}")
        if found := _NOT_IN_PATTERN.search(path):
            raise ValueError(
                f"{route[:80]!r} must not contain {found[0]!r}: write the plain path, with * where it varies"
            )
        return cls(method or None, tuple((path.rstrip("/") or "/").split("*")))

    def lower(self) -> Self:
        return type(self)(self.method, tuple(piece.lower() for piece in self.pieces))

    @property
    def specificity(self) -> tuple[bool, int, bool, bool]:
        return len(self.pieces) == 1, sum(map(len, self.pieces)), bool(self.method), self.method == "HEAD"

    def matches(self, method: str, path: str) -> bool:
        # Servers answer HEAD by running the GET handler.
        if self.method and self.method != method and (self.method, method) != ("GET", "HEAD"):
            return False
        pieces = self.pieces
        if len(pieces) == 1:
            return path == pieces[0]
        if not (path.startswith(pieces[0]) and path.endswith(pieces[-1])):
            return False
        # The leftmost place for each piece leaves the most room for the rest, so nothing is tried twice.
        start, end = len(pieces[0]), len(path) - len(pieces[-1])
        for piece in pieces[1:-1]:
            if (found := path.find(piece, start, end)) < 0:
                return False
            start = found + len(piece)
        return start <= end


class Match(NamedTuple):
    operation: str | None = None
    exempt: bool = False


class _Entry(NamedTuple):
    pattern: Pattern
    match: Match


_NO_MATCH = Match()


class Router:
    """Finds the most specific pattern: one without a star, then the most literal text, then a method."""

    def __init__(self, operations: Mapping[str, Iterable[str]], exempt: Iterable[str]) -> None:
        entries = [
            _Entry(Pattern.parse(route).lower(), Match(name))
            for name, routes in operations.items()
            for route in routes
        ]
        entries += [_Entry(Pattern.parse(route), Match(exempt=True)) for route in exempt]
        self._entries = sorted(entries, key=lambda entry: entry.pattern.specificity, reverse=True)

    def match(self, method: str, path: str) -> Match:
        """Classify a request by its upper-case method and its percent-decoded path.

        Servers disagree about doubled slashes, dot segments and the like, so a path is counted if any
        reading of it is, and exempt only if every reading is.

        Raises:
            InvalidRequest: two readings belong to unrelated operations.
        """
        if not _UNTIDY.search(path):
            entry = self._best(method, [path])
            return entry.match if entry else _NO_MATCH

        tidied = {text: [text, text.rstrip("/") or "/"] for text in _ways_to_tidy(path)}
        counted = [
            (entry, spellings)
            for spellings in ([path], *tidied.values())
            if (entry := self._best(method, spellings)) and entry.match.operation
        ]
        if not counted:
            # No pattern has a doubled slash, and one alone does not end an exemption.
            plain = (spellings for text, spellings in tidied.items() if "//" not in text)
            return Match(exempt=all(self._best(method, spellings) for spellings in plain))
        winner, spellings = max(counted, key=lambda pair: pair[0].pattern.specificity)
        for rival, _ in counted:
            if rival.match != winner.match and not _covers(rival, method, spellings):
                raise InvalidRequest("path: it can be read as two different routes; send it in normal form")
        return winner.match

    def _best(self, method: str, spellings: list[str]) -> _Entry | None:
        for entry in self._entries:
            if _covers(entry, method, spellings):
                return entry
        return None


def _ways_to_tidy(path: str) -> list[str]:
    """A server may take any of these steps without the others."""
    steps: list[Callable[[str], str]] = [
        lambda text: text.replace("\\", "/"),
        lambda text: _SEGMENT_PARAMETERS.sub("", text),
        lambda text: _SLASHES.sub("/", text),
        lambda text: _SLASHES.sub("/", posixpath.normpath(text) + ("/" if text.endswith("/") else "")),
    ]
    ways = [path]
    for step in steps:
        ways = list(dict.fromkeys([*ways, *map(step, ways)]))
    return ways


def _covers(entry: _Entry, method: str, spellings: list[str]) -> bool:
    for path in spellings:
        # Some routers ignore case, so operations do. An exemption is never widened.
        if entry.pattern.matches(method, path if entry.match.exempt else path.lower()):
            return True
    return False
