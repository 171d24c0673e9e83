"""What an allowed request is charged, from its admission to its end. The same for every kind of server."""

from enum import Enum, auto
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

from quota_ledger.client.hold import Report
from quota_ledger.client.keep_alive import KeepAlive
from quota_ledger.gate.debits import Debits
from quota_ledger.gate.decision import Decision

_REDIRECTS_THAT_REPEAT = (301, 302, 307, 308)  # a 303 points at the result of work that was done


class RequestQuota(Report):
    """What a handler finds in `request.state.quota`. With `hold = true`, what it reports here is the cost."""

    def __init__(self, decision: Decision) -> None:
        super().__init__()
        self.decision = decision
        self._settled = False

    def _set(self, field: str, value: object, *, instead_of: str | None = None) -> None:
        if self._settled:
            raise RuntimeError("request.state.quota was changed after the response had ended")
        super()._set(field, value, instead_of=instead_of)


class Redirect(NamedTuple):
    """Where a request went, and the `Location` that it was answered with."""

    host: str
    path: str
    """Decoded."""
    query: str
    location: str

    @property
    def only_changes_slashes(self) -> bool:
        try:
            asked = urlsplit(f"http://{self.host or 'host'}{quote(self.path)}")
            target = urlsplit(urljoin(asked.geturl(), self.location))
        except ValueError:
            return False
        path = unquote(target.path)
        return (
            path != self.path
            and _steps(path) == _steps(self.path)
            and unquote(target.query) == unquote(self.query)
            and (target.hostname == asked.hostname or not self.host)
        )


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


def _headers_if_given_back(decision: Decision) -> dict[str, str]:
    if decision.reservation and decision._gauge:
        return decision._headers(decision._gauge.with_more(decision.reservation.reserved))
    return decision.headers


def terms_of(decision: Decision) -> dict[str, Any]:
    """What a middleware in another process needs of the policy, to end the visit there."""
    return {
        "free_statuses": sorted(decision._free_statuses),
        "slash_redirects": _REDIRECTS_THAT_REPEAT,
        "headers_if_given_back": _headers_if_given_back(decision),
    }


class _Ending(Enum):
    SERVED = auto()
    """Also when the client hung up, which does not make the work free."""
    FREE = auto()
    FAILED = auto()


class Visit:
    """An allowed request under way. Its server tells it how the response begins, and when it ends."""

    __slots__ = ("_debits", "_ending", "_has_answered", "_keep_alive", "quota")

    def __init__(self, decision: Decision, debits: Debits | None) -> None:
        self.quota = RequestQuota(decision)
        self._debits = debits
        self._ending, self._has_answered = _Ending.SERVED, False
        self._keep_alive: KeepAlive | None = None

    @property
    def has_to_settle(self) -> bool:
        """Whether `end` may have a call to make. The client should not hear the end before that."""
        reservation = self.quota.decision.reservation
        if reservation is None or self.quota._settled:
            return False
        return reservation.state == "held" or self._ending is not _Ending.SERVED

    @property
    def headers(self) -> dict[str, str]:
        """The limit headers, which do not count a debit that is about to be given back."""
        decision = self.quota.decision
        return _headers_if_given_back(decision) if self._is_given_back else decision.headers

    def keep_alive(self) -> None:
        """Until `end`, renew the hold with the usage so far, which is charged if this process dies."""
        quota, debits, reservation = self.quota, self._debits, self.quota.decision.reservation
        if debits and reservation and reservation.state == "held":
            self._keep_alive = KeepAlive(
                reservation, lambda seconds: debits.extend(reservation, seconds, quota)
            )

    def answer(self, status: int, redirect: Redirect | None = None) -> None:
        self._has_answered = True
        is_detour = redirect and status in _REDIRECTS_THAT_REPEAT and redirect.only_changes_slashes
        if status >= 500:
            self._ending = _Ending.FAILED
        elif is_detour or status in self.quota.decision._free_statuses:
            self._ending = _Ending.FREE

    def fail(self) -> None:
        """The handler raised. If its response had begun, that status stands."""
        if not self._has_answered:
            self.answer(500)

    async def end(self) -> None:
        """Settles the debit. Only the first call does anything."""
        if self._keep_alive:
            self._keep_alive.stop()
        quota, reservation = self.quota, self.quota.decision.reservation
        if quota._settled or not (reservation and self._debits):
            return
        quota._settled = True
        if self._is_given_back:
            if reservation.state == "held" and reservation.replayed:
                return  # the request that made the hold may still be at work
            reason = "The request failed." if self._ending is _Ending.FAILED else "The answer was free."
            await self._debits.give_back(reservation, reason)
        elif reservation.state == "held":
            await self._debits.commit(reservation, quota)

    @property
    def _is_given_back(self) -> bool:
        if self._ending is _Ending.SERVED:
            return False
        reservation = self.quota.decision.reservation
        is_held = reservation is not None and reservation.state == "held"
        # Reported usage is charged, unless there is only a fixed cost to charge for work that failed.
        return not self.quota._cost() or (self._ending is _Ending.FAILED and not is_held)
