"""Recognising another tool's golden set, and giving its rows nbeval's field names."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbeval.formats.columns import INPUT_NAMES, plain_name
from nbeval.formats.json_text import json_in_cell
from nbeval.formats.sheet import Document, Sheet
from nbeval.formats.sources import Source, from_document, path_of, read_sheet
from nbeval.formats.tools import promptfoo_cases
from nbeval.records.errors import InputError
from nbeval.records.values import to_text

_DEEPEVAL_ONLY = {
    "actual_output",
    "retrieval_context",
    "expected_tools",
    "source_file",
    "expected_outcome",
}


def read_case_rows(source: Source, known: Collection[str], *, is_mapped: bool) -> Sheet:
    """Where the user has mapped the columns, they are taken as they are."""
    path = path_of(source)
    converted: list[Sheet] = []

    def convert(document: Document) -> Sheet | None:
        whole = None if document.is_list else document.values[0]
        if isinstance(whole, Mapping) and (sheet := _from_whole(whole, path)):
            converted.append(sheet)
        return next(iter(converted), None)

    sheet = read_sheet(source, known, convert)
    names = set(sheet.column_names())
    if converted or is_mapped:
        return sheet
    if promptfoo_cases.holds_tests(sheet, None if _has_input(names) else path):
        return promptfoo_cases.from_tests(sheet, path)
    if names & {"input", "scenario"} and "name" in names and names & _DEEPEVAL_ONLY:
        return _from_deepeval(sheet)
    return (
        _from_deepeval(sheet)
        if {"scenario", "turns"} <= names or "expected_tools" in names
        else sheet
    )


def _has_input(names: Collection[str]) -> bool:
    return not {"input", *map(plain_name, INPUT_NAMES)}.isdisjoint(map(plain_name, names))


def _from_whole(document: Mapping[str, Any], path: Path | None) -> Sheet | None:
    if promptfoo_cases.is_config(document):
        return promptfoo_cases.from_config(document, path)
    cases = document.get("cases")
    if not isinstance(cases, list) or not all(
        isinstance(c, Mapping) and "inputs" in c for c in cases
    ):
        return None
    holders = [
        holder["evaluators"]
        for holder in (document, *cases)
        if holder.get("evaluators") is not None
    ]
    if not all(isinstance(evaluators, list) for evaluators in holders):
        raise InputError(
            f"{path or 'The dataset'}: `evaluators` must be a list. Start each with '- '."
        )
    if not holders and not all("name" in case for case in cases):
        return None
    sheet = from_document(Document(list(cases), None, True), str(path or "The dataset"), ())
    if not any(holders):  # With no evaluator at all, the answers are all that there is to check.
        return replace(
            sheet,
            rows=[
                {"case_id" if k == "name" else k: v for k, v in row.items()} for row in sheet.rows
            ],
        )
    return replace(sheet, rows=[_from_pydantic_evals(row, document) for row in sheet.rows])


def _from_pydantic_evals(case: Mapping[str, Any], dataset: Mapping[str, Any]) -> dict[str, Any]:
    """There, `expected_output` is only checked if an evaluator says so."""
    row = dict(case)
    expected, evaluators = row.pop("expected_output", None), row.pop("evaluators", None) or []
    checks = [
        _evaluator(given, expected) for given in (*evaluators, *(dataset.get("evaluators") or []))
    ]
    own = {
        "case_id": row.pop("name", None),
        "input": row.pop("inputs"),
        "checks": list(filter(None, checks)),
    }
    return own | {"reference": None if expected == "" else expected} | row


def _evaluator(given: Any, expected: Any) -> dict[str, Any] | None:
    """An evaluator is a name, or a name with one value or with its arguments."""
    name, value = (
        next(iter(given.items())) if isinstance(given, dict) and given else (to_text(given), None)
    )
    arguments = value if isinstance(value, dict) else {"value": value, "seconds": value}
    label, wanted = {"name": arguments.get("evaluation_name") or name}, arguments.get("value")
    if name == "EqualsExpected":
        return (
            None
            if expected is None
            else {"type": "equals", "value": expected, "exact": True} | label
        )
    if name == "Equals":
        return {"type": "equals", "value": wanted, "exact": True} | label
    if name == "Contains" and isinstance(wanted, str):
        exact = arguments.get("case_sensitive", True)
        return {"type": "contains", "values": wanted, "exact": exact, "partial": True} | label
    if name == "MaxDuration" and isinstance(arguments.get("seconds"), int | float):
        return {"type": "max_seconds", "limit": arguments["seconds"]} | label
    return {"type": "unsupported", "name": name, "value": value}


def _from_deepeval(sheet: Sheet) -> Sheet:
    names = [row.get("name") for row in sheet.rows]
    names_are_ids = not {"id", "case_id"} & set(sheet.column_names()) and len(
        set(map(to_text, names))
    ) == len(names)
    return replace(sheet, rows=[_deepeval_row(dict(row), names_are_ids) for row in sheet.rows])


def _deepeval_row(row: dict[str, Any], names_are_ids: bool) -> dict[str, Any]:
    for key in ("turns", "expected_tools", "tools_called", "additional_metadata"):
        if isinstance(row.get(key), str):
            row[key] = json_in_cell(row[key])
    for key in ("context", "retrieval_context", "expected_tools"):
        if isinstance(row.get(key), str):
            row[key] = [part.strip() for part in row[key].split("|")]
    if names_are_ids:
        row["case_id"] = row.pop("name", None)
    if "scenario" in row and "input" not in row:
        row["input"] = {
            key: row.pop(key) for key in ("scenario", "user_description", "turns") if row.get(key)
        }
        row["reference"] = row.pop("expected_outcome", None)
    if isinstance(row.get("additional_metadata"), dict) and "metadata" not in row:
        row["metadata"] = row.pop("additional_metadata")
    if tools := row.pop("expected_tools", None):
        # By default DeepEval compares the tools' names, in any order.
        steps = [tool.get("name") if isinstance(tool, dict) else tool for tool in tools]
        row["expect.trajectory"] = {"steps": steps, "order": "any_order", "name": "expected_tools"}
    return row
