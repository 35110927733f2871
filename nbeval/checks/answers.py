"""Checks of the whole answer: this text, or this number."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from nbeval.checks.builtin import builtin, require_at_least
from nbeval.checks.check import Test
from nbeval.checks.matching import Phrase, folded, parsed_json, same_json
from nbeval.checks.numbers import as_number, numbers_in
from nbeval.records.errors import InputError, clip
from nbeval.records.grade import PASS, Grade, fail
from nbeval.records.values import to_json, to_text


@builtin()
def equals(value: Any, *, exact: bool = False) -> Test:
    """The output is this answer, or one of a list of them. A number is its last number.

    With `exact`, it is this very text or this very JSON.

    >>> bool(equals("Lima")("lima.")), bool(equals(8)("3 + 5 = 8.0")), bool(equals(8)("48"))
    (True, True, False)
    """
    if not exact:
        return answer_test(value)

    def test(output: str) -> Grade:
        if output == value if isinstance(value, str) else same_json(parsed_json(output), value):
            return PASS
        return fail(f"expected exactly {clip(to_text(value))!r}, got {clip(output)!r}")

    return test


@builtin()
def number(
    value: float | str, *, tolerance: float = 0, relative: float = 0, after: str | None = None
) -> Test:
    """The output's last number is `value`, within `tolerance` or a `relative` share of it.

    With `after`, the number must stand after that marker, on the last line that has it.

    >>> bool(number(1200, relative=0.01, after="Total:")("Total: $1,195.50\\nSee note 2."))
    True
    """
    require_at_least(0, tolerance=tolerance, relative=relative)
    if len(numbers := numbers_in(to_text(value))) != 1:
        raise InputError(f"{value!r} is not one number.")
    expected = numbers[0]
    allowed = max(Decimal(str(tolerance)), Decimal(str(relative)) * abs(expected))
    marker = re.compile(rf"(?<!\w){re.escape(after)}(.*)", re.IGNORECASE) if after else None

    def test(output: str) -> Grade:
        if marker is None:
            return _is_number(output, expected, allowed)
        if not (lines := marker.findall(output)):
            return fail(f"no line has {after!r}")
        if re.search(r"\d\s*[-+*^]\s*[A-Za-z(]", lines[-1]):
            return fail(f"expected {expected}, got the formula {clip(lines[-1])!r}")
        return _is_number(lines[-1], expected, allowed)

    return test


def answer_test(expected: Any) -> Test:
    if isinstance(expected, str | int | float):
        return _is_answer(to_text(expected))
    # A list of texts is a choice of answers. Any other list is the answer.
    is_choice = isinstance(expected, list) and all(isinstance(item, str) for item in expected)
    choices = [_is_answer(choice) for choice in expected] if is_choice else []
    is_numeric = bool(choices) and all(as_number(choice) is not None for choice in expected)

    def test(output: str) -> Grade:
        data = parsed_json(output)
        # Of a choice of numbers, "3, 2, 1" is not one.
        is_one = not isinstance(data, list) and not (is_numeric and len(numbers_in(output)) > 1)
        if same_json(data, expected) or (is_one and any(choice(output) for choice in choices)):
            return PASS
        wanted = f"{'one of ' if choices else ''}{clip(to_json(expected))}"
        return fail(f"expected {wanted}, got {clip(output)!r}")

    return test


def _is_answer(expected: str) -> Callable[[str], Grade]:
    def test(output: str) -> Grade:
        if output == expected:
            return PASS
        number, wanted = _read_answer(expected)
        if number is not None:
            return _is_number(output, number)
        got = _bare(output)
        if got == wanted or (
            expected[:1] in "[{" and same_json(parsed_json(output), parsed_json(expected))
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


def _is_number(output: str, expected: Decimal, allowed: Decimal = Decimal(0)) -> Grade:
    if not (numbers := numbers_in(output)):
        return fail(f"expected {expected}, got no number in {clip(output)!r}")
    if abs(numbers[-1] - expected) <= allowed:
        return PASS
    # A spreadsheet keeps 15% as 0.15.
    if 0 < expected < 1 and numbers[-1] == 100 * expected and re.search(r"\d ?%\D*$", output):
        return PASS
    return fail(
        f"expected {expected}{f' give or take {allowed}' if allowed else ''}, got {numbers[-1]}"
    )


def _bare(text: str) -> str:
    """An answer without the quotes, emphasis and full stop around it."""
    whole = folded(text)
    return whole.lstrip("\"'*` ").rstrip("\"'*`.! ") or whole
