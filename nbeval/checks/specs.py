"""Checks as golden-set files write them: a mapping with a `type`, its arguments and options."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import orjson

from nbeval.checks.builtin import BUILT_IN, parameters_of
from nbeval.checks.check import Check, check
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.grade import Grade
from nbeval.records.values import to_json, to_text

Spec: TypeAlias = dict[str, Any]

UNSUPPORTED = "unsupported"
OPTIONS = ("name", "negate", "component", "pass_at", "apart")
# The other names that golden sets give the built-in checks.
ALIASES = {
    "must_contain": "contains",
    "must_contain_all": "contains",
    "must_include": "contains",
    "contains_all": "contains",
    "must_contain_any": "contains_any",
    "must_not_contain": "forbids",
    "must_not_include": "forbids",
    "not_contains": "forbids",
    "must_match": "matches",
    "regex": "matches",
    "must_equal": "equals",
    "exact_match": "equals",
    "numeric": "number",
    "json_schema": "is_json",
    "must_be_json": "is_json",
    "must_refuse": "refuses",
    "must_not_refuse": "does_not_refuse",
    "must_cite": "cites",
    "must_retrieve": "retrieved",
    "must_not_leak": "no_leak",
    "must_not_reveal": "no_leak",
    "must_call": "tool_called",
}
# Code that would have to be run, or a model that would have to be asked.
_NEVER_RUN = {
    "javascript",
    "python",
    "ruby",
    "llm_rubric",
    "llm_judge",
    "similar",
    "factuality",
    "webhook",
}
_FIRST_ARGUMENT = ("value", "values", "expected")


@lru_cache(maxsize=4096)
def type_name(text: str) -> str:
    """A check's type in one spelling.

    >>> type_name("Must Not-Contain"), type_name("mustCite")
    ('must_not_contain', 'must_cite')
    """
    name = re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text.strip())).lower()
    must = name.replace("should_", "must_", 1)
    return must if must in ALIASES else name


def maker_of(kind: str) -> tuple[Any, bool] | None:
    """The built-in behind a type, and whether the type reverses it."""
    for name, reverses in (
        (kind, False),
        (kind.removeprefix("not_"), True),
        (kind.replace("must_not_", "must_"), True),
    ):
        if (maker := BUILT_IN.get(ALIASES.get(name, name))) is not None:
            return maker, reverses
    return None


def unsupported(name: str, value: Any = None) -> Spec:
    """An assertion that is kept and named, but that nbeval cannot make."""
    return {"type": UNSUPPORTED, "name": name} | ({} if value is None else {"value": value})


def to_spec(written: Mapping[str, Any]) -> Spec:
    """A written check in its one stored spelling. It is built here, so that faults show on load."""
    fields = {type_name(key): value for key, value in written.items() if value is not None}
    original = to_text(fields.pop("type", ""))
    kind = type_name(original)
    if kind == UNSUPPORTED:
        return unsupported(to_text(fields.get("name", kind)), fields.get("value"))
    if kind in _NEVER_RUN:
        return unsupported(original, fields.get("value", fields or None))
    if (found := maker_of(kind)) is None:
        advice = suggest(kind, [*BUILT_IN, *ALIASES])
        raise InputError(f"there is no check {clip(original, 40)!r}. {advice}")
    options = {name: _option(name, fields.pop(name)) for name in OPTIONS if name in fields}
    parameters = parameters_of(found[0])
    arguments = {_parameter(name, parameters): value for name, value in fields.items()}
    if len(arguments) < len(fields):
        raise InputError(f"{kind} is given its value twice. Keep one of {', '.join(fields)}.")
    return {**found[0](**arguments).spec, "type": kind, **options}


def from_spec(spec: Spec) -> Check:
    return _built(to_json(spec))


@lru_cache(maxsize=4096)
def _built(text: str) -> Check:
    spec = orjson.loads(text)
    if spec["type"] == UNSUPPORTED:
        skipped = Grade(
            "skipped", None, "nbeval cannot make this check; pass your own by this name"
        )
        return Check(spec["name"], lambda output: skipped, spec=spec)
    kind = spec.pop("type")
    maker, reverses = maker_of(kind) or (None, False)
    if maker is None:
        raise InputError(f"This version of nbeval has no check {kind!r}. Upgrade nbeval.")
    options = {name: spec.pop(name) for name in OPTIONS if name in spec}
    made = maker(**spec)
    is_apart = made.apart and not kind.startswith("must_")  # What a case must do, counts.
    return check(replace(made, name=kind, negate=reverses, apart=is_apart), **options)


def _parameter(name: str, parameters: Mapping[str, Any]) -> str:
    if name in parameters:
        return name
    if name in _FIRST_ARGUMENT and parameters:
        return next(iter(parameters))
    name = name.removeprefix("expected_")
    return "args" if name == "arguments" else name


def as_flag(value: Any) -> bool | None:
    """True or false as people write them; None for anything else."""
    words = {"true": True, "yes": True, "y": True, "x": True, "1": True, "1.0": True}
    words |= {"false": False, "no": False, "n": False, "0": False, "0.0": False}
    return words.get(to_text(value).strip().lower())


def _option(name: str, value: Any) -> Any:
    if name in ("name", "component"):
        return to_text(value)
    if name == "pass_at":
        try:
            return float(value)
        except (TypeError, ValueError):
            raise InputError(f"pass_at: {clip(to_text(value), 40)} must be a number.") from None
    if (flag := as_flag(value)) is None:
        raise InputError(f"{name}: {clip(to_text(value), 40)} must be true or false.")
    return flag
