"""Checks of what a text holds: phrases and patterns."""

import unicodedata
from collections.abc import Callable

from nbeval.checks import patterns
from nbeval.checks.builtin import builtin, phrases_of
from nbeval.checks.check import Test
from nbeval.checks.matching import Phrase, folded
from nbeval.records.errors import InputError, clip, listed
from nbeval.records.grade import PASS, Grade, fail


@builtin()
def contains(values: str | list[str], *, exact: bool = False, partial: bool = False) -> Test:
    """The output holds every phrase, as whole words and numbers.

    `exact` makes case, spacing and Unicode form count; `partial` also looks inside words.

    >>> contains(["21 day", "deposit"])("Within 121 days.").reason
    "does not say '21 day', 'deposit'"
    """
    return contains_test(values, exact, partial)


def contains_test(values: str | list[str], exact: bool = False, partial: bool = False) -> Test:
    prepare, finders = _finders(values, exact, partial)
    failures = _Failures("does not say")

    def test(output: str) -> Grade:
        text = prepare(output)
        missing: tuple[str, ...] = ()
        for phrase, is_in in finders:
            if not is_in(text):
                missing += (phrase,)
        return failures[missing] if missing else PASS

    return test


@builtin()
def contains_any(values: str | list[str], *, exact: bool = False, partial: bool = False) -> Test:
    """The output holds at least one of the phrases. The options are those of `contains`."""
    prepare, finders = _finders(values, exact, partial)
    none = _Failures("says none of")[tuple(phrase for phrase, _ in finders)]

    def test(output: str) -> Grade:
        text = prepare(output)
        for _, is_in in finders:
            if is_in(text):
                return PASS
        return none

    return test


@builtin()
def forbids(values: str | list[str], *, exact: bool = False, partial: bool = False) -> Test:
    """The output holds none of the phrases. The options are those of `contains`."""
    prepare, finders = _finders(values, exact, partial)
    failures = _Failures("says")

    def test(output: str) -> Grade:
        text = prepare(output)
        found: tuple[str, ...] = ()
        for phrase, is_in in finders:
            if is_in(text):
                found += (phrase,)
        return failures[found] if found else PASS

    return test


@builtin()
def matches(pattern: str, *, exact: bool = False) -> Test:
    """A regular expression is found in the output. `exact` makes case and Unicode form count.

    >>> bool(matches(r"^ticket #\\d+$")("Ticket #42"))
    True
    """
    phrases_of(pattern)
    spelled = pattern if exact else unicodedata.normalize("NFC", pattern)
    compiled = patterns.compiled(spelled, ignore_case=not exact)
    none = fail(f"nothing matches {clip(pattern)}")

    def test(output: str) -> Grade:
        if patterns.search(compiled, output):
            return PASS
        if exact or (output.isascii() and "  " not in output and "\n" not in output):
            return none
        return PASS if patterns.search(compiled, folded(output)) else none

    return test


class _Failures(dict[tuple[str, ...], Grade]):
    """The failure for each set of phrases, worded once however many outputs earn it."""

    def __init__(self, opening: str) -> None:
        self._opening = opening

    def __missing__(self, phrases: tuple[str, ...]) -> Grade:
        self[phrases] = fail(f"{self._opening} {listed(repr(clip(p)) for p in phrases)}")
        return self[phrases]


def _finders(
    values: str | list[str], exact: bool, partial: bool
) -> tuple[Callable[[str], str], list[tuple[str, Callable[[str], bool]]]]:
    """How to prepare an output, and for each phrase a way to look for it there."""
    prepare: Callable[[str], str] = str.__str__ if exact else folded

    def finder(phrase: str) -> Callable[[str], bool]:
        if not (wanted := prepare(phrase)):
            raise InputError(f"{phrase!r} is invisible, so it would test nothing. Remove it.")
        return (lambda text: wanted in text) if partial else Phrase(wanted).is_in

    return prepare, [(phrase, finder(phrase)) for phrase in phrases_of(values)]
