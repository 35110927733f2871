"""The checks that a row asks for, in any of the shapes that golden sets give them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from nbeval.checks.builtin import BUILT_IN, parameters_of
from nbeval.checks.specs import ALIASES, OPTIONS, Spec, as_flag, maker_of, to_spec, type_name
from nbeval.formats.json_text import json_in_cell
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.values import to_text

_LISTS = ("checks", "assertions", "assert", "asserts", "expect", "expectations")
# A slip in one of these would drop checks in silence.
_GUARDED = ("assertions", "checks", "expect", "expected", "expected_output", "reference", "assert")
_INNOCENT = {
    "expert",
    "asset",
    "checked",
    "checker",
    "chunks",
    "except",
    "references",
    "preference",
}
# Checks whose names no tag would have, unlike `length` or `number`.
_ALSO_FIELDS = {
    *(
        name
        for name in (*BUILT_IN, *ALIASES)
        if re.match("contains|not?_|is_|does_not|must_", name)
    ),
    *("equals", "forbids", "regex", "refuses", "json_schema", "file_exists", "tool_called"),
}
_TAKE_PHRASES = {
    "cites",
    "retrieved",
    "tool_called",
    "contains",
    "contains_any",
    "forbids",
    "no_leak",
}


class FieldError(InputError):
    """A fault in one field of a row, which a YAML file can place on its own line."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)


@lru_cache(maxsize=4096)
def asks_for_checks(name: str) -> bool:
    kind = type_name(name)
    return kind in (*_LISTS, "check", "expected_tool", *_ALSO_FIELDS) or kind.startswith(
        ("must_", "expect.")
    )


def take_checks(fields: dict[str, Any], *, is_text: bool) -> list[Spec]:
    """Remove from `fields` those that ask for checks, and give those checks."""
    written: list[tuple[str, Mapping[str, Any]]] = []
    given = {type_name(name) for name, value in fields.items() if not is_blank(value)}
    if "expected_tool" in given and "check" not in given:
        answer = {n: fields.pop(n) for n in list(fields) if type_name(n) == "expected"}
        written += [("expected_tool", check) for check in _flat("tool_called", fields, is_text)]
        fields |= answer
    for name in sorted(
        filter(asks_for_checks, fields), key=lambda n: type_name(n) == "expected_tool"
    ):
        if name not in fields:  # An argument of `check`.
            continue
        value, kind = fields.pop(name), type_name(name)
        if is_blank(value) and (value is None or is_text or not kind.startswith("must_")):
            continue
        try:
            found = (
                _flat(value, fields, is_text)
                if kind == "check" and _is_a_name(value)
                else _nested(kind, value, is_text)
            )
            written += [(name, check) for check in found]
        except InputError as error:
            raise FieldError(name, str(error)) from None
    specs = []
    for name, check in written:
        try:
            specs.append(to_spec(check))
        except InputError as error:
            raise FieldError(name, str(error)) from None
    return specs


def refuse_slips(names: Iterable[str], own: Iterable[str]) -> None:
    """Refuse a would-be tag that is a slip of the keys for a field which the row lacks."""
    from rapidfuzz.distance import OSA

    present = {type_name(name) for name in own}
    for name in names:
        kind = type_name(name)
        for meant in (*_GUARDED, *(alias for alias in ALIASES if alias.startswith("must_"))):
            is_near = (
                0
                < OSA.distance(re.sub(r"_(?=\d$)", "", kind), meant)
                <= (2 if len(meant) > 9 else 1)
            )
            if is_near and kind not in _INNOCENT and meant not in present:
                raise FieldError(
                    name,
                    f"{name!r} is not a known field. Did you mean {meant!r}? If it is a tag, "
                    "rename it or put it under `metadata`.",
                )


def _is_a_name(value: Any) -> bool:
    return isinstance(value, str) and json_in_cell(value) is value


def _flat(kind: str, fields: dict[str, Any], is_text: bool) -> list[dict[str, Any]]:
    """`check: tool_called`, with its arguments beside it as `expected_tool`, `expected_args`."""
    names = [name for name in fields if re.fullmatch(r"expected(_.+)?", type_name(name))]
    given = {type_name(name): value for name in names if not is_blank(value := fields.pop(name))}
    given = {
        "expected" if name in ("expected_output", "expected_answer") else name: value
        for name, value in given.items()
    }
    parsed = {
        name: _from_cell(type_name(kind), value) if is_text else _as_data(name, value)
        for name, value in given.items()
    }
    return [{"type": kind, **parsed}]


def _as_data(name: str, value: Any) -> Any:
    return json_in_cell(value) if isinstance(value, str) and name != "expected" else value


def _nested(kind: str, value: Any, is_text: bool) -> list[Mapping[str, Any]]:
    if kind not in (*_LISTS, "check"):
        own = kind.removeprefix("expect.")
        return _requirement(own, _from_cell(own, value) if is_text else value)
    value = json_in_cell(value) if isinstance(value, str) else value
    found: list[Mapping[str, Any]] = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            found.append({"type": item})
        elif not isinstance(item, Mapping):
            raise InputError(
                f"{clip(to_text(item), 40)} is not a check. Write {{type: contains, value: ...}}."
            )
        elif any(type_name(key) == "type" for key in item):
            found.append(item)
        else:
            options = {key: v for key, v in item.items() if type_name(key) in OPTIONS}
            asked = [(type_name(key), v) for key, v in item.items() if key not in options]
            found += [{**check, **options} for name, v in asked for check in _requirement(name, v)]
    return found


def _requirement(kind: str, value: Any) -> list[Mapping[str, Any]]:
    """`must_cite: true`, `contains: [a, b]` or `length: {max: 9}`. False asks for nothing."""
    if (found := maker_of(kind)) is None:
        return [{"type": kind, "value": value}]  # Refused, or kept as unsupported, by its type.
    parameters = parameters_of(found[0])
    needs_value = any(p.default is p.empty for p in parameters.values())
    flag = value if isinstance(value, bool) else None if needs_value else as_flag(value)
    if value is None:  # As in `- is_json:`.
        return [{"type": kind}]
    if found[0] is BUILT_IN["tool_called"] and isinstance(value, list):
        return [{"type": kind, "tool": tool} for tool in value]
    if (value == [] and kind != "trajectory") or (
        flag is False and found[0] is not BUILT_IN["equals"]
    ):
        return []
    if flag and not needs_value:
        return [{"type": kind}]
    if (
        isinstance(value, Mapping)
        and value
        and all(type_name(key) in (*parameters, *OPTIONS, "value") for key in value)
    ):
        return [{"type": kind, **value}]
    if isinstance(value, str) and "patterns" in parameters:  # Likelier a slip than a pattern.
        raise InputError(
            f"`{kind}` is {clip(value, 40)}, and should be true or false, or a list of patterns."
        )
    if (
        not parameters
        or next(iter(parameters.values())).kind is next(iter(parameters.values())).KEYWORD_ONLY
    ):
        advice = (
            f"true, or a mapping. {suggest('', parameters)}" if parameters else "true or false."
        )
        raise InputError(f"`{kind}` is {clip(to_text(value), 40)}, and should be {advice}")
    return [{"type": kind, "value": value}]


def _from_cell(kind: str, cell: Any) -> Any:
    """A cell of phrases holds one, a JSON list, or several split by | or line breaks."""
    if not isinstance(cell, str) or (value := json_in_cell(cell)) is not cell:
        return cell if not isinstance(cell, str) else value
    found = maker_of(kind)
    if found is None or found[0] not in [BUILT_IN[name] for name in _TAKE_PHRASES]:
        return cell.strip()
    if (
        as_flag(cell) is not None
        and found[0].__name__ in ("cites", "retrieved", "no_leak")
        and cell not in ("x", "y", "n")
    ):
        return as_flag(cell)
    phrases = [phrase.strip() for phrase in re.split(r"[|\n]", cell) if phrase.strip()]
    if len(phrases) == 1 and ";" in cell:
        raise InputError(
            f"{clip(cell, 40)!r} could be one phrase or several. Split several with |, "
            'or write one as ["a; b"].'
        )
    return phrases[0] if len(phrases) == 1 and found[0] is BUILT_IN["tool_called"] else phrases
