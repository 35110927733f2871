"""The row that every tool's result is turned into."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from nbeval.records.run import TRIAL_SCHEMA
from nbeval.records.values import to_json, to_text

Row: TypeAlias = dict[str, Any]

# Columns that carry what a table of trials has no place for, as JSON.
GRADES, PARAMS = "(grades)", "(params)"


def grade_row(name: str, result: Any, reason: str | None, score: float | None = None) -> Row:
    """A grade from a bool, a bare number, or None for a crash."""
    status: str | None
    if isinstance(result, bool):
        status, score = "pass" if result else "fail", float(result) if score is None else score
    else:
        status, score = "error" if result is None else None, result
    return {
        "check": name,
        "status": status,
        "score": score,
        "reason": None if status == "pass" else reason,
    }


def trial_row(
    case_id: Any, given: Any, output: Any, grades: list[Row], tags: Any, params: Any
) -> Row:
    """A trial that is scored by its grades, as one of ours would be."""
    seen: dict[str, int] = {}
    for grade in grades:
        seen[grade["check"]] = number = seen.get(grade["check"], 0) + 1
        grade["check"] += f"_{number}" * (number > 1)
    statuses = [grade["status"] for grade in grades]
    error = None
    if "error" in statuses and "fail" not in statuses:
        crash = grades[statuses.index("error")]
        error = f"check {crash['check']} crashed: {crash['reason']}"
    score = 0.0 if "fail" in statuses else 1.0 if "pass" in statuses else None
    own = {
        "case_id": case_id,
        "input": given,
        "output": None if output is None else to_text(output),
    }
    own |= {"score": score, "error": error, GRADES: to_json(grades), PARAMS: to_json(params or {})}
    kept = {
        f"{name}_tag" if name in (*TRIAL_SCHEMA, *own, "variant") else name: value
        for name, value in (tags.items() if isinstance(tags, Mapping) else ())
        if not name.startswith("_")
    }
    return own | kept
