"""A golden set as other tools take it."""

from collections import Counter
from typing import Any

from nbeval.checks.check import Check
from nbeval.checks.numbers import as_number
from nbeval.checks.specs import UNSUPPORTED
from nbeval.checks.suite import case_checks
from nbeval.formats.tools.promptfoo_assertions import as_raw
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import count, listed
from nbeval.records.values import to_text

# Assertions that came from promptfoo, and that go back as they came.
_THEIRS = {"javascript", "python", "ruby", "webhook", "llm-rubric", "factuality", "g-eval"}


def langfuse_items(golden: GoldenSet) -> list[dict[str, Any]]:
    """Bodies for Langfuse's dataset-items endpoint. An id there is unique across all data sets."""
    items = []
    for case in golden:
        rest = dict(case.key)
        answer = next(
            (rest.pop(part) for part in ("expected", "reference", "fact") if part in rest), None
        )
        own = {"datasetName": golden.name, "id": f"{golden.name}:{case.id}", "input": case.input}
        items.append(
            own | {"expectedOutput": answer, "metadata": {**case.tags, **rest, "case_id": case.id}}
        )
    return items


def promptfoo_tests(golden: GoldenSet) -> list[dict[str, Any]]:
    tests, lacking = [], Counter[str]()
    for case in golden:
        assertions = [(check.name, _assertions(check, case)) for check in case_checks(case)]
        left = [name for name, found in assertions if found is None]
        lacking.update(left)
        variables = case.input if isinstance(case.input, dict) else {"input": case.input}
        test: dict[str, Any] = {
            "description": case.id,
            "vars": {name: as_raw(v) if isinstance(v, str) else v for name, v in variables.items()},
        }
        test["assert"] = [assertion for _, found in assertions for assertion in found or ()]
        test["metadata"] = {**case.tags, **({"not_exported": left} if left else {})}
        if any(isinstance(value, list) for value in variables.values()):
            test["options"] = {"disableVarExpansion": True}  # Or each item would become a test.
        tests.append({key: value for key, value in test.items() if value})
    if lacking:
        names = listed((f"{name} ({count(n, 'case')})" for name, n in lacking.items()), 20)
        print(
            f"{golden.name}: promptfoo has no assertion that means just the same as {names}; "
            "see metadata.not_exported."
        )
    return tests


def _assertions(check: Check, case: Case) -> list[dict[str, Any]] | None:
    """The nearest assertions, or None. Theirs also find a phrase inside a word."""
    spec = dict(check.spec or {})
    if check.name in ("expected", "fact") and len(spec) == 1:
        spec |= {"value": case.key[check.name], "values": case.key[check.name]}
    kind, negate = spec["type"], check.negate
    if kind == UNSUPPORTED:
        return (
            [{"type": spec["name"], "value": spec["value"]}]
            if spec["name"] in _THEIRS and "value" in spec
            else None
        )
    if kind in ("forbids", "does_not_refuse"):
        kind, negate = {"forbids": "contains_any", "does_not_refuse": "refuses"}[kind], not negate
    if check.component or (found := _assertion(kind, spec)) is None:
        return None
    found["type"] = f"not-{found['type']}" if negate else found["type"]
    found |= {"value": as_raw(found["value"])} if "value" in found else {}
    return [found | {"metric": check.name} | ({"weight": 0} if check.apart else {})]


def _assertion(kind: str, spec: dict[str, Any]) -> dict[str, Any] | None:
    exact, value = spec.get("exact"), spec.get("value")
    if kind in ("contains", "contains_any"):
        values = spec["values"] if isinstance(spec["values"], list) else [spec["values"]]
        return {
            "type": f"{'' if exact else 'i'}contains-{'all' if kind == 'contains' else 'any'}",
            "value": values,
        }
    if kind == "equals" and (exact or isinstance(value, dict)):
        return {"type": "equals", "value": value}
    if kind == "equals":
        return {
            "type": "regex",
            "value": "|".join(map(_answer_pattern, value if isinstance(value, list) else [value])),
        }
    if kind == "is_json":
        return {"type": "contains-json" if spec.get("embedded") else "is-json"} | (
            {"value": spec["schema"]} if "schema" in spec else {}
        )
    if kind == "matches" and exact:
        return {"type": "regex", "value": spec["pattern"]}
    if kind in ("max_seconds", "max_cost"):
        return (
            {"type": "cost", "threshold": spec["limit"]}
            if kind == "max_cost"
            else {"type": "latency", "threshold": spec["limit"] * 1000}
        )
    if kind == "length" and spec.get("unit") == "words":
        return {
            "type": "word-count",
            "value": {end: spec[end] for end in ("min", "max") if end in spec},
        }
    return {"type": "is-refusal"} if kind == "refuses" and "patterns" not in spec else None


def _answer_pattern(answer: Any) -> str:
    """An `expected` as a JavaScript pattern, since promptfoo's `equals` minds case and full stops.

    >>> print(_answer_pattern("No."))
    ^[\\s"'*`]*[nN][oO][\\s"'*`.!]*$
    """
    text = to_text(answer)
    if (number := as_number(text)) is not None:
        whole, _, fraction = f"{abs(number).normalize():,f}".partition(".")
        digits = whole.replace(",", ",?") + (rf"\.{fraction}0*" if fraction else r"(?:\.0+)?")
        return ("-" if number < 0 else r"(?<![\d.,-])") + rf"{digits}\D*$"
    signs = map(_sign_pattern, " ".join(text.split()).rstrip(".!") or text)
    return rf"""^[\s"'*`]*{"".join(signs)}[\s"'*`.!]*$"""


def _sign_pattern(sign: str) -> str:
    both = sign.lower() + sign.upper()
    if len(set(both)) == len(both) == 2:
        return f"[{both}]"
    if sign == " ":
        return r"\s+"
    return f"\\{sign}" if sign in "\\^$.|?*+()[]{}/#" else sign
