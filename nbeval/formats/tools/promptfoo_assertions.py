"""promptfoo's assertions as nbeval's checks, and back. What cannot be honoured is kept by name."""

import re
from collections.abc import Mapping
from typing import Any

from nbeval.formats.json_text import json_in_cell
from nbeval.records.values import to_text

_PHRASES = {"contains": "contains", "contains-all": "contains", "contains-any": "contains_any"}
_CELL = re.compile(r"((?:not-)?[a-z][a-z-]*)(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
# In a cell, any other word before a colon is part of an expected answer.
_CELL_TYPES = re.compile(
    r"(not-)?(i?contains(-[a-z]+)?|is-[a-z-]+|equals|starts-with|regex|cost|latency|word-count|javascript|fn|eval"
    r"|python|ruby|webhook|grade|llm-rubric|g-eval|similar|levenshtein|rouge-n|bleu|gleu|meteor|factuality|classifier"
    r"|moderation|guardrails|perplexity(-score)?|select-best|max-score|finish-reason|answer-relevance|search-rubric"
    r"|(context|conversation|model-graded|trace|tool-call)-[a-z0-9-]+)"
)
_CELL_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_RAW = re.compile(r"\{% raw %\}(.*?)\{% endraw %\}", re.DOTALL)


def from_cell(cell: str) -> dict[str, Any]:
    """An `__expected` cell as an assertion.

    >>> from_cell("contains: 2,500 kg"), from_cell("Note: none")
    ({'type': 'contains', 'value': '2,500 kg'}, {'type': 'equals', 'value': 'Note: none'})
    """
    if script := re.match(r"file://.*\.(py|[cm]?js|ts)\b", cell):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    if not (match := _CELL.fullmatch(cell)) or not _CELL_TYPES.fullmatch(match[1]):
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": _CELL_NAMES.get(match[1], match[1])}
    assertion |= {"value": match[3].strip()} if match[3] else {}
    return assertion | ({"threshold": float(match[2])} if match[2] else {})


def to_checks(test: Mapping[str, Any]) -> list[dict[str, Any]]:
    is_transformed = bool((test.get("options") or {}).keys() & {"transform", "postprocess"})
    checks = _checks(test.get("assert"), test.get("vars") or {}, is_transformed)
    # These let a test pass though an assertion fails, where nbeval asks that all pass.
    return checks + [
        _unsupported(key, test[key])
        for key in ("threshold", "assertScoringFunction")
        if key in test
    ]


def _checks(
    assertions: Any, variables: Mapping[str, Any], is_transformed: bool
) -> list[dict[str, Any]]:
    checks = []
    for assertion in (
        assertions if isinstance(assertions, list) else [assertions] * bool(assertions)
    ):
        if not isinstance(assertion, dict) or "type" not in assertion:
            checks.append(_unsupported("assert", assertion))
            continue
        kind = to_text(assertion["type"])
        if kind == "assert-set" and "threshold" not in assertion:
            checks += _checks(assertion.get("assert"), variables, is_transformed)
            continue
        value, is_plain = _filled(assertion.get("value"), variables)
        can_run = is_plain and not is_transformed and "transform" not in assertion
        if not can_run or (check := _check(kind.removeprefix("not-"), value, assertion)) is None:
            checks.append(
                _unsupported(kind, value if "value" in assertion else assertion.get("assert"))
            )
            continue
        check |= {"name": to_text(assertion.get("metric") or kind)}
        check |= {"negate": True} if kind.startswith("not-") else {}
        checks.append(
            check
            | (
                {"apart": True, "name": f"{check['name']} (weight 0)"}
                if assertion.get("weight") == 0
                else {}
            )
        )
    return checks


def _check(kind: str, value: Any, assertion: Mapping[str, Any]) -> dict[str, Any] | None:
    limit = assertion.get("threshold")
    if (name := _PHRASES.get(kind) or _PHRASES.get(kind.removeprefix("i"))) is not None:
        if isinstance(value, str) and "-" in kind:
            value = [phrase.strip() for phrase in value.split(",")]
        return {"type": name, "values": value, "exact": kind in _PHRASES, "partial": True}
    if kind in ("is-json", "contains-json"):
        schema = json_in_cell(value) if isinstance(value, str) else value
        check = {"type": "is_json", "schema": schema or None, "embedded": kind != "is-json"}
        return None if isinstance(check["schema"], str) else check
    if kind in ("cost", "latency") and isinstance(limit, int | float):
        return (
            {"type": "max_cost", "limit": limit}
            if kind == "cost"
            else {"type": "max_seconds", "limit": limit / 1000}
        )
    if kind == "word-count":
        bounds = value if isinstance(value, dict) else {"min": value, "max": value}
        return {"type": "length", "unit": "words", **bounds}
    simple: dict[str, dict[str, Any]] = {
        "equals": {
            "type": "equals",
            "value": value if isinstance(value, dict | list) else to_text(value),
            "exact": True,
        },
        "regex": {"type": "matches", "pattern": value, "exact": True},
        "starts-with": {
            "type": "matches",
            "pattern": rf"\A{re.escape(to_text(value))}",
            "exact": True,
        },
        "is-refusal": {"type": "refuses"},
    }
    return simple.get(kind)


def _filled(value: Any, variables: Mapping[str, Any]) -> tuple[Any, bool]:
    """A value with its `{{ name }}` filled in, and whether no file or other template is left."""
    if isinstance(value, list):
        filled = [_filled(item, variables) for item in value]
        return [item for item, _ in filled], all(is_plain for _, is_plain in filled)
    if not isinstance(value, str):
        return value, True
    if _RAW.match(value):
        return without_raw(value), True

    def fill(match: re.Match[str]) -> str:
        return to_text(variables[match[1]]) if match[1] in variables else match[0]

    name = r"\{\{\s*(\w+)\s*\}\}"
    rest = re.sub(name, lambda match: "" if match[1] in variables else match[0], value)
    return re.sub(name, fill, value), not re.search(r"\{[{%]|^(file://|package:)", rest)


def _unsupported(name: str, value: Any) -> dict[str, Any]:
    return {"type": "unsupported", "name": name, "value": value}


def as_raw(value: Any) -> Any:
    """Text that promptfoo will take for neither a template nor a file."""
    if isinstance(value, list):
        return [as_raw(item) for item in value]
    if not isinstance(value, str) or not re.search(r"\{[{%#]|#\}|^(file://|package:)", value):
        return value
    # A tag that the text itself holds is cut in two, so that it cannot end the block.
    return "".join(
        f"{{% raw %}}{piece}{{% endraw %}}" for piece in re.split(r"(?<=\{)(?=%)", value)
    )


def without_raw(value: Any) -> Any:
    if isinstance(value, str) and _RAW.match(value) and not _RAW.sub("", value):
        return _RAW.sub(r"\1", value)
    return value
