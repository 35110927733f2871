"""Which faults are worth another try, and how long to wait for it.

Only a call that never got an answer is repeated. Repeating a crash or a slow answer would
re-roll exactly the trials that went badly, and flatter the score.
"""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

# A server that asks for more than this is out of quota, not busy.
LONGEST_WAIT = 120.0
_FIRST_WAIT = 0.5
_OUTAGE_CASES = 3

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 529}
# By name, so that no provider's client has to be imported.
_TRANSIENT_CLASSES = {
    "ConnectionError",
    "APIConnectionError",
    "ClientConnectionError",
    "ConnectError",
    "ConnectTimeout",
    "NetworkError",
    "RemoteProtocolError",
    "RateLimitError",
    "OverloadedError",
    "ServiceUnavailableError",
    "ThrottlingException",
    "gaierror",
}


@dataclass(eq=False, slots=True)
class Service:
    """How calls are faring with the task's model, or with the judges'."""

    answers: int = 0
    unanswered: set[str] = field(default_factory=set)  # The cases out of retries since an answer.

    def answered(self) -> None:
        self.answers += 1
        self.unanswered.clear()

    def is_down(self, case_id: str) -> bool:
        """Note that a case is out of retries. A few, with no answer between them, are an outage."""
        self.unanswered.add(case_id)
        return len(self.unanswered) >= _OUTAGE_CASES


@dataclass(slots=True)
class Tries:
    """One call's attempts so far."""

    service: Service
    answers_seen: int
    attempt: int = 0


def is_transient(error: BaseException) -> bool:
    """Whether `error`, or what caused it, is a rate limit, an outage or a lost connection.

    >>> is_transient(ConnectionResetError()), is_transient(KeyError("answer"))
    (True, False)
    """
    for cause in _causes(error):
        if (status := _status(cause)) is not None:
            return status in _TRANSIENT_STATUSES
        names = {kind.__name__ for kind in type(cause).__mro__}
        if "ConnectTimeout" not in names and any("Timeout" in name for name in names):
            return False
        if names & _TRANSIENT_CLASSES:
            return True
    return False


def is_rate_limit(error: BaseException) -> bool:
    return any(_status(c) == 429 or "RateLimit" in type(c).__name__ for c in _causes(error))


def wait_before_retry(error: BaseException, attempt: int) -> float:
    """What the server asked for, or a doubling wait, jittered so that callers spread out."""
    for cause in _causes(error):
        headers = getattr(cause, "headers", None) or getattr(_response(cause), "headers", None)
        for name, value in headers.items() if headers and hasattr(headers, "items") else ():
            if str(name).lower() == "retry-after" and (asked := _seconds(str(value))) is not None:
                return asked
    return min(_FIRST_WAIT * 2.0**attempt, 30.0) * random.SystemRandom().uniform(0.6, 1.0)


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause: object = error
    for _ in range(10):
        if not isinstance(cause, BaseException):
            return
        yield cause
        cause = cause.__cause__ or getattr(cause, "reason", None)  # urllib keeps it as `reason`.


def _response(error: BaseException) -> Any:
    return getattr(error, "response", None)


def _status(error: BaseException) -> int | None:
    for holder in (error, _response(error)):
        for name in ("status_code", "status", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _seconds(retry_after: str) -> float | None:
    """Retry-After is a number of seconds or an HTTP date (RFC 9110, section 10.2.3)."""
    try:
        if retry_after.strip()[:1].isdigit():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    except ValueError:
        return None
