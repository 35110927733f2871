"""Prompt templates. They are filled in one pass, so that what is put in stays text."""

import re
from collections.abc import Mapping
from typing import Any

from nbeval.records.errors import InputError, suggest
from nbeval.records.values import to_text

_SLOT = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}|\{([^\W\d]\w*)\}")


def slots_in(template: str) -> set[str]:
    return {double or single for double, single in _SLOT.findall(template)}


def filled(template: str, values: Mapping[str, Any]) -> str:
    """`template` with each {name} or {{ name }} replaced. Other braces are left as they are.

    >>> filled('{a} and {{ b }}, as {"n": 1}', {"a": "{b}", "b": 2})
    '{b} and 2, as {"n": 1}'
    """

    def value(slot: re.Match[str]) -> str:
        if (name := slot[1] or slot[2]) not in values:
            hint = suggest(name, map(str, values))
            raise InputError(f"The prompt has {slot[0]}, but the input has no {name!r}. {hint}")
        return "" if values[name] is None else to_text(values[name])

    return _SLOT.sub(value, template)
