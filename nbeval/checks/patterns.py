"""Users' regular expressions, which must not be able to stall a run."""

import math
import re
from functools import lru_cache
from typing import Any

from nbeval.records.errors import InputError, clip

SECONDS_A_MATCH = 0.25
_MAX_REPEATS = 100_000  # Counted repeats are written out in memory, nested ones multiplied.


@lru_cache(maxsize=1024)
def compiled(pattern: str, *, ignore_case: bool = False) -> Any:
    import regex

    nested = math.prod(max(int(n), 1) for n in re.findall(r"\)\{(\d{1,12})", pattern))
    single = max(map(int, re.findall(r"(?<![)\\])\{(\d{1,12})", pattern)), default=1)
    if nested * single > _MAX_REPEATS:
        raise InputError(
            f"{clip(pattern)!r} repeats more than {_MAX_REPEATS:,} times. Lower its counts."
        )
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise InputError(
            f"{clip(pattern)!r} is not a regular expression ({error}). "
            "Put a backslash before a sign that is meant as text."
        ) from None


def search(pattern: Any, text: str) -> Any:
    try:
        return pattern.search(text, timeout=SECONDS_A_MATCH, concurrent=False)
    except TimeoutError:
        raise InputError(
            f"the pattern {clip(pattern.pattern)!r} ran for over {SECONDS_A_MATCH} s on this "
            "output. Remove its nested repeats, such as (a+)+."
        ) from None
