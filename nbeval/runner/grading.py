"""Grading one output, and wording what goes wrong."""

import inspect
import traceback
from functools import lru_cache
from pathlib import Path

import orjson

from nbeval.calls import loop
from nbeval.calls.secrets import Secrets
from nbeval.checks.suite import Suite
from nbeval.records.grade import PASS, Grade
from nbeval.records.judged import total_spent
from nbeval.records.output import USAGE, Output, details_of, restored
from nbeval.records.values import storable, to_plain
from nbeval.store.journal import Entry

UNGRADED = "stopped before it was graded"
_MAX_MESSAGE = 4000


def grade(output: Output, suite: Suite, secrets: Secrets) -> list[Grade]:
    """Each check's grade, in the suite's order. A crash is that check's error and no other's."""
    grades = []
    for check, test in suite.tests:
        try:
            result = test(output)
            if type(result) is not Grade:
                result = check.grade(
                    loop.submit(result).result() if inspect.isawaitable(result) else result
                )
            elif check.negate:
                result = check.grade(result)
        except (Exception, SystemExit) as error:
            result = Grade("error", None, describe(error, secrets))
        if result is not PASS and result.reason:
            result = _without_secrets(result, secrets, check.spec is None)
        grades.append(result)
    return grades


@lru_cache(maxsize=256)  # Most failures repeat.
def _without_secrets(found: Grade, secrets: Secrets, is_users: bool) -> Grade:
    """A built-in check only quotes the output and the case, so it cannot add a key of its own."""
    hide = secrets.without_any if is_users else secrets.without_known
    reason = hide(storable(found.reason or ""))
    return found if reason == found.reason else Grade(found.status, found.score, reason)


def describe(error: BaseException, secrets: Secrets) -> str:
    """An exception's type and message, and the last line of the user's that it came through."""
    message = "".join(traceback.format_exception_only(error)).strip()[: 10 * _MAX_MESSAGE]
    message = secrets.without_any(message)[:_MAX_MESSAGE]
    frames = [
        (Path(frame.f_code.co_filename), frame.f_code.co_name, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("nbeval.")
        and "/lib/python" not in Path(frame.f_code.co_filename).as_posix().lower()
        and "-packages" not in frame.f_code.co_filename
    ]
    where = f" (in {frames[-1][1]}, line {frames[-1][2]})" if frames else ""
    return storable(message + where)


def to_entry(case_id: str, trial: int, output: Output, secrets: Secrets) -> Entry:
    text = secrets.without_known(storable(output))
    entry = {
        "case_id": case_id,
        "trial": trial,
        "output": text,
        "seconds": output.seconds,
        "truncated": False,
    }
    if len(held := vars(output)) == 1:  # Plain text, which has only its time.
        return entry
    entry |= {name: held[name] for name in USAGE if name in held}
    if output.metadata:  # Often a whole request, with its headers.
        output.metadata = secrets.cleaned(to_plain(output.metadata))
    details = details_of(output)
    return entry | {
        "truncated": output.truncated,
        "details": details and secrets.without_known(details),
    }


def stored_output(entry: Entry) -> Output:
    output = restored(entry["output"], entry["details"])
    vars(output).update((name, entry[name]) for name in USAGE)
    return output


def spent_by(entry: Entry, stored: Entry | None) -> dict[str, float]:
    """The calls and cost that a trial has just taken, beyond what was `stored` of it before."""
    now, before = (orjson.loads(own.get("judged") or "{}") for own in (entry, stored or {}))
    judges = {name: now[name] - before.get(name, 0) for name in ("calls", "cost") if name in now}
    was_called = stored is None and entry.get("pending") != "call"
    parts = [judges, {"calls": 1, "cost": entry.get("cost")} if was_called else {}]
    is_unpriced = any(own.get("calls") and own.get("cost") is None for own in parts)
    return total_spent(parts) | {"is_unpriced": is_unpriced}
