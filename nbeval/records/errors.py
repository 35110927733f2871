"""The errors that nbeval raises, and helpers for wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input of any kind. The message names the place, the cause and the fix."""

    __module__ = "nbeval"


def suggest(name: str, known: Iterable[str]) -> str:
    """Name the likeliest spelling of `name`, or else the choices.

    >>> suggest("scroe", ["score", "seconds"])
    "Did you mean 'score'?"
    """
    choices = list(dict.fromkeys(known))
    if close := get_close_matches(name, choices, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {listed(choices, 12)}." if choices else "There are none yet."


def listed(names: Iterable[object], most: int = 5) -> str:
    """Join names, counting those past `most`.

    >>> listed("abcd", 2)
    'a, b and 2 more'
    """
    every = [str(name) for name in names]
    rest = len(every) - most
    return ", ".join(every[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def count(number: int, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "case"), count(1200, "case")
    ('1 case', '1,200 cases')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clip(text: str, most: int = 80) -> str:
    """One line of at most `most` characters."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[: most - 3] + "..."


def require_whole(name: str, value: object, least: int) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name}={value!r} must be a whole number, {least} or more.")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in choices:
        allowed = " or ".join(repr(choice) for choice in choices if choice is not None)
        raise InputError(f"{name}={value!r} is not known. Use {allowed}.")


def require_level(value: object, name: str = "level") -> None:
    """Refuse a confidence level or a power that is not a usable probability."""
    if not isinstance(value, float) or not 0.5 <= value < 1:
        raise InputError(f"{name}={value!r} must be at least 0.5 and below 1, such as 0.9.")


def require_name(name: object, example: str) -> None:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"name={name!r} must be text, such as {example!r}.")
