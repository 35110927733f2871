"""Bounds on length, time, tokens and cost."""

from collections.abc import Callable
from typing import Literal

from nbeval.checks.builtin import builtin, require_at_least
from nbeval.checks.check import Test
from nbeval.checks.matching import sentences_in
from nbeval.records.errors import InputError
from nbeval.records.grade import PASS, Grade, fail
from nbeval.records.output import Output

_COUNTERS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "words": lambda text: len(text.split()),
    "sentences": lambda text: len(sentences_in(text)),
    "lines": lambda text: len(text.splitlines()),
}


@builtin()
def length(
    *,
    min: int = 0,
    max: int | None = None,
    unit: Literal["characters", "words", "sentences", "lines"] = "characters",
) -> Test:
    """The output's length is within bounds, both of which are allowed.

    >>> length(max=2, unit="words")("One too many").reason
    '3 words, more than 2'
    """
    require_at_least(min, max=max)
    if min <= 0 and max is None:
        raise InputError("give it a `min` or a `max`.")
    measure = _COUNTERS[unit]

    def test(output: str) -> Grade:
        if (size := measure(output)) < min:
            return fail(f"{size:,} {unit}, fewer than {min:,}")
        return PASS if max is None or size <= max else fail(f"{size:,} {unit}, more than {max:,}")

    return test


@builtin()
def max_seconds(limit: float) -> Test:
    """The call took at most this long."""
    return _at_most(limit, "seconds")


@builtin()
def max_tokens(limit: int, *, of: Literal["output", "input", "total"] = "output") -> Test:
    """The call used at most this many tokens."""
    return _at_most(
        limit, *(f"{part}_tokens" for part in ("input", "output") if of in (part, "total"))
    )


@builtin()
def max_cost(limit: float) -> Test:
    """The call cost at most this much."""
    return _at_most(limit, "cost")


def _at_most(limit: float, *fields: str) -> Test:
    require_at_least(0, limit=limit)

    def test(output: Output) -> Grade:
        for name in fields:
            if getattr(output, name) is None:  # Unknown is not zero.
                return Grade("error", None, f"the output has no {name}; report it with nb.Output")
        used = sum(getattr(output, name) for name in fields)
        return (
            PASS if used <= limit else fail(f"{' and '.join(fields)} {used:g}, more than {limit:g}")
        )

    return test
