"""What a metric's name says of its numbers."""

import re

_RATES = re.compile(r"\b(rate|avg|average|mean|median|per|percent|percentage|pct|ratio|ctr)\b")
_AMOUNTS = re.compile(
    r"\b(score|time|duration|position|seconds|secs|minutes|mins|hours|days"
    r"|dollars|euros|earnings|revenue|cost)\b"
)
_COUNTS = re.compile(r"[a-z]{3}s\b|\b(reach|count|exposure|delivered|sent|opened|clicked|total)\b")


def is_average(name: str) -> bool:
    """Whether it is a rate, a time or an amount, and so no count.

    >>> is_average("Read time (mins)"), is_count("Views (total)"), is_count("avg_views")
    (True, True, False)
    """
    return is_rate(name) or bool(_AMOUNTS.search(_words(name)))


def is_rate(name: str) -> bool:
    return bool(_RATES.search(_words(name)))


def is_count(name: str) -> bool:
    return bool(_COUNTS.search(_words(name))) and not is_average(name)


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold().replace("%", " percent"))
