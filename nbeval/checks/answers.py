"""The checks behind a case's `expected` and `fact`."""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from nbeval.checks.check import Check
from nbeval.checks.matching import Phrase, as_number, folded, numbers_in, same_json
from nbeval.records.errors import clip, listed
from nbeval.records.grade import PASS, Grade, fail
from nbeval.records.values import to_json, to_text


def expected_check(expected: Any) -> Check:
    """The output is this answer, or one of a list of them. A number is its last number."""
    if isinstance(expected, str):
        return Check("expected", _is_answer(expected), spec={})
    choices = [_is_answer(to_text(c)) for c in expected] if isinstance(expected, list) else []
    is_numeric = bool(choices) and all(as_number(to_text(c)) is not None for c in expected)

    def test(output: str) -> Grade:
        data = _parsed(output)
        # Of a list of numbers, "3, 2, 1" is not one.
        is_one_answer = not isinstance(data, list) and not (
            is_numeric and len(numbers_in(output)) > 1
        )
        if same_json(data, expected) or (
            is_one_answer and any(choice(output) for choice in choices)
        ):
            return PASS
        wanted = f"{'one of ' if choices else ''}{clip(to_json(expected))}"
        return fail(f"expected {wanted}, got {clip(output)!r}")

    return Check("expected", test, spec={})


def fact_check(fact: str | list[str]) -> Check:
    """The output holds this phrase, or each of a list of them."""
    phrases = [(text, Phrase(folded(text))) for text in ([fact] if isinstance(fact, str) else fact)]

    def test(output: str) -> Grade:
        text = folded(output)
        missing = [repr(wanted) for wanted, phrase in phrases if not phrase.is_in(text)]
        return fail(f"does not say {listed(missing)}") if missing else PASS

    return Check("fact", test, spec={})


def _is_answer(expected: str) -> Callable[[str], Grade]:
    def test(output: str) -> Grade:
        if output == expected:
            return PASS
        number, wanted = _read_answer(expected)
        if number is not None:
            return _is_number(output, number)
        got = _bare(output)
        if got == wanted or (
            expected[:1] in "[{" and same_json(_parsed(output), _parsed(expected))
        ):
            return PASS
        reason = f"expected {clip(expected)!r}, got {clip(output)!r}"
        if wanted and wanted in got and Phrase(wanted).is_in(got):
            reason += "; to accept an answer that says more, give it as `fact`"
        return fail(reason)

    return test


@lru_cache(maxsize=4096)
def _read_answer(expected: str) -> tuple[Decimal | None, str]:
    return as_number(expected), _bare(expected)


def _is_number(output: str, expected: Decimal) -> Grade:
    if not (numbers := numbers_in(output)):
        return fail(f"expected {expected}, got no number in {clip(output)!r}")
    return PASS if numbers[-1] == expected else fail(f"expected {expected}, got {numbers[-1]}")


def _bare(text: str) -> str:
    """An answer without the quotes, emphasis and full stop around it."""
    whole = folded(text)
    return whole.lstrip("\"'*` ").rstrip("\"'*`.! ") or whole


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
