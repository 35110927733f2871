"""One case and one trial as plain text and lists, ready to be put on a page."""

import json
import re
from collections.abc import Mapping
from typing import Any

from nbeval.formats.json_text import json_in_cell
from nbeval.records.errors import clip
from nbeval.records.messages import turns_in
from nbeval.records.output import Output, component_of, is_details, restored
from nbeval.records.values import to_json, to_text
from nbeval.views.browsable import View
from nbeval.views.units import duration, money

MAX_CHARACTERS = 100_000
_MAX_RESULT, _MAX_TURN = 400, 1000
_CODE = re.compile(
    r"^(```|(def|class|import|from|function|const|let|SELECT|#include)\b.*[:;({=]|\s+(return|if|for)\b)",
    re.MULTILINE,
)


def case_view(facts: Mapping[str, Any], key: str | None) -> View:
    given = facts.get("input")
    tags = [
        [name, clip(to_text(value), 300)]
        for name, value in facts.items()
        if name != "input" and value is not None
    ]
    wanted = json.loads(key or "{}")
    checks = [
        [spec.get("name", spec["type"]), _arguments(spec)] for spec in wanted.pop("checks", ())
    ]
    answers = [[name, _bounded(to_text(value))] for name, value in wanted.items()]
    return {
        "input": None if given in (None, "null") else _input(to_text(given)),
        "key": answers + checks,
        "tags": tags,
    }


def trial_view(trial: Mapping[str, Any], grades: list[View]) -> View:
    text, details = trial.get("output"), trial.get("details")
    output = restored(
        "" if text is None else to_text(text), details if is_details(details) else None
    )
    found = {
        "trial": trial.get("trial"),
        "output": None if text is None else _shown(output),
        "error": trial.get("error"),
        "usage": _usage(trial),
        "truncated": bool(trial.get("truncated")),
        "grades": [[g["check"], g["status"], g["score"], g["reason"]] for g in grades],
        "calls": [_call(call) for call in output.tool_calls],
        "turns": [[role, clip(text, _MAX_TURN)] for role, text in turns_in(output.messages)],
        "sources": [clip(to_text(source), 120) for source in output.sources or ()],
        "components": {name: _shown(component_of(output, name)) for name in output.components},
    }
    return {
        name: value for name, value in found.items() if value or (name == "trial" and value == 0)
    }


def _shown(output: Output) -> View:
    """JSON gets one value a line and sorted keys, so that only its structure can differ."""
    text = output.text or "\n".join(map(to_text, output.sources or ()))
    fenced = (
        re.fullmatch(r"\s*```(?:json)?\s*(.*?)\s*```\s*", text[:MAX_CHARACTERS], re.DOTALL)
        if "```" in text[:20]
        else None
    )
    data = json_in_cell(fenced[1] if fenced else text)
    if isinstance(data, dict | list):
        return {"kind": "json", "text": _bounded(_indented(data)), "raw": _bounded(text)}
    return {"kind": "code" if _CODE.search(text[:5000]) else "text", "text": _bounded(text)}


def _input(text: str) -> str:
    data = json_in_cell(text)
    if (
        isinstance(data, list)
        and data
        and all(isinstance(m, dict) and m.keys() >= {"role", "content"} for m in data)
    ):
        return _bounded("\n".join(f"{m['role']}: {to_text(m['content'])}" for m in data))
    if isinstance(data, dict) and data:
        return _bounded("\n".join(f"{name}: {to_text(value)}" for name, value in data.items()))
    return _bounded(text)


def _call(call: Mapping[str, Any]) -> View:
    arguments = (
        json.dumps(call["arguments"], ensure_ascii=False, sort_keys=True)
        if call["arguments"]
        else ""
    )
    shown = {
        "name": call["name"],
        "arguments": _bounded(arguments),
        "failed": bool(call.get("failed")),
    }
    return shown | (
        {"result": clip(to_text(call["result"]), _MAX_RESULT)} if "result" in call else {}
    )


def _arguments(spec: Mapping[str, Any]) -> str:
    given = {name: value for name, value in spec.items() if name not in ("type", "name")}
    only = (
        next(iter(given.values()))
        if len(given) == 1 and bool not in map(type, given.values())
        else None
    )
    return _bounded(
        to_text(only)
        if only is not None
        else ", ".join(f"{n}={to_json(v)}" for n, v in given.items())
    )


def _usage(trial: Mapping[str, Any]) -> str:
    known = {k: v for k, v in trial.items() if isinstance(v, int | float) and v == v}
    tokens = known.get("input_tokens", 0) + known.get("output_tokens", 0)
    used = [duration(known["seconds"])] if known.get("seconds", 0) >= 0.01 else []
    used += [f"{tokens:,.0f} tokens"] * bool(tokens)
    return " · ".join(used + ([money(known["cost"])] if known.get("cost") else []))


def _indented(data: object) -> str:
    return (
        json.dumps(data, ensure_ascii=False, indent=2, sort_keys=True)
        .encode(errors="backslashreplace")
        .decode()
    )


def _bounded(text: str) -> str:
    rest = len(text) - MAX_CHARACTERS
    return text if rest <= 0 else f"{text[:MAX_CHARACTERS]}\n[and {rest:,} more characters]"
