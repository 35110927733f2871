"""Results of promptfoo, pydantic-evals and DeepEval, as rows of trials with their grades."""

import re
from collections.abc import Mapping
from typing import Any

from nbeval.formats.ids import id_from_input
from nbeval.formats.sheet import Document, Origin, Sheet
from nbeval.formats.tools import inspect_logs
from nbeval.formats.tools.promptfoo_cases import identified
from nbeval.formats.tools.rows import Row, grade_row, trial_row
from nbeval.records.case import Case
from nbeval.records.errors import InputError
from nbeval.records.values import digest, to_json, to_text


def convert_results(document: Document, label: str) -> Sheet | None:
    """None if the document is no tool's that we know."""
    first = document.values[0] if document.values else None
    if not isinstance(first, Mapping):
        return None
    first = first.get("testRunData", first)
    try:
        if "testCase" in first and "promptIdx" in first:
            rows = _promptfoo(document.values, [])
        elif isinstance(first.get("results"), Mapping) and "results" in first["results"]:
            rows = _promptfoo(first["results"]["results"], first["results"].get("prompts") or [])
        elif isinstance(first.get("eval"), Mapping) and "status" in first:
            rows = inspect_logs.to_rows(first, first.get("samples") or [])
        elif isinstance(first.get("cases"), list) and "failures" in first:
            rows = _pydantic_evals(first)
        elif "testCases" in first:
            rows = _deepeval(first)
        else:
            return None
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"{label} looks like another tool's results, but not as nbeval knows them ({error!r}). "
            "Export them again, or load a table with a case_id and a score."
        ) from error
    return Sheet(Origin(label, "result"), rows)


def _promptfoo(results: list[Any], prompts: list[Any]) -> list[Row]:
    """A variant is a prompt with a provider. `error` is also set where an assertion fails."""
    results = sorted(results, key=lambda result: result.get("testIdx", 0))
    tests = [
        {**(r.get("testCase") or {}), "vars": (r.get("testCase") or {}).get("vars", r.get("vars"))}
        for r in results
    ]
    variants, named = _variant_names(results), identified(tests, [p.get("raw") for p in prompts])
    rows = []
    for result, test, case_id, (_, given) in zip(
        results, tests, _case_ids(tests, named), named, strict=True
    ):
        response, grading = result.get("response") or {}, result.get("gradingResult") or {}
        usage, index = response.get("tokenUsage") or {}, result["promptIdx"]
        crashed = result.get("failureReason", 2 if result.get("error") and not grading else 0) == 2
        parts = [part for part in grading.get("componentResults") or [] if part.get("assertion")]
        grades = [
            grade_row(
                p["assertion"].get("metric") or p["assertion"]["type"],
                p["pass"],
                p.get("reason"),
                p.get("score"),
            )
            for p in parts
        ]
        params = {"model": result["provider"].get("id")} | (
            {"prompt": prompts[index].get("raw")} if index < len(prompts) else {}
        )
        rows.append(
            trial_row(case_id, given, response.get("output"), grades, test.get("metadata"), params)
            | {
                "score": None if crashed else float(result["success"]),
                "error": result.get("error") if crashed else None,
            }
            | {
                "variant": variants[index],
                "cost": result.get("cost"),
                "finish_reason": response.get("finishReason"),
            }
            | {"seconds": None if result.get("latencyMs") is None else result["latencyMs"] / 1000}
            | {"input_tokens": usage.get("prompt"), "output_tokens": usage.get("completion")}
        )
    return rows


def _case_ids(tests: list[dict[str, Any]], named: list[tuple[Any, Any]]) -> list[str]:
    """Two tests that share their variables are still two cases, told apart by their assertions."""
    ids = [to_text(name or id_from_input(Case("", given).input_text())) for name, given in named]
    assertions = [digest(to_json(test.get("assert"), sort=True))[:4] for test in tests]
    kinds: dict[str, set[str]] = {}
    for case_id, kind in zip(ids, assertions, strict=True):
        kinds.setdefault(case_id, set()).add(kind)
    return [
        i if len(kinds[i]) == 1 else f"{i}-{kind}" for i, kind in zip(ids, assertions, strict=True)
    ]


def _variant_names(results: list[Any]) -> dict[int, str]:
    labels = {
        r["promptIdx"]: (
            r["prompt"].get("label") or "",
            r["provider"].get("label") or r["provider"]["id"],
        )
        for r in results
    }
    # An unlabelled prompt has its whole text for a label.
    texts = list(dict.fromkeys(prompt for _, (prompt, _) in sorted(labels.items())))
    short = {
        text: text if 0 < len(text) <= 40 and "{{" not in text else f"prompt {i}"
        for i, text in enumerate(texts, 1)
    }
    one_provider = len({provider for _, provider in labels.values()}) == 1

    def name_of(prompt: str, provider: str) -> str:
        if one_provider:
            return str(short[prompt])
        return provider if len(texts) == 1 else f"{short[prompt]}, {provider}"

    names = {index: name_of(*both) for index, both in labels.items()}
    if len(set(names.values())) == len(names):
        return names
    return {index: f"{name} ({index + 1})" for index, name in names.items()}


def _pydantic_evals(report: Mapping[str, Any]) -> list[Row]:
    """Crashed trials are listed apart, and a repeat's number is only in its name."""
    rows = []
    for case in (*report["cases"], *report["failures"]):
        results = {**(case.get("assertions") or {}), **(case.get("scores") or {})}
        grades = [
            grade_row(name, found["value"], found.get("reason")) for name, found in results.items()
        ]
        grades += [
            grade_row(f["name"], None, f.get("error_message"))
            for f in case.get("evaluator_failures") or []
        ]
        repeat = (
            re.search(r" \[(\d+)/\d+\]$", case["name"]) if case.get("source_case_name") else None
        )
        metrics, params = case.get("metrics") or {}, report.get("experiment_metadata")
        name = case.get("source_case_name") or case["name"]
        labels = {label: found["value"] for label, found in (case.get("labels") or {}).items()}
        rows.append(
            labels
            | trial_row(
                name, case["inputs"], case.get("output"), grades, case.get("metadata"), params
            )
            | {"trial": int(repeat[1]) - 1 if repeat else 0, "seconds": case.get("task_duration")}
            | {key: metrics.get(key) for key in ("input_tokens", "output_tokens", "cost")}
            | ({"error": case["error_message"]} if "error_message" in case else {})
        )
    return rows


def _deepeval(run: Mapping[str, Any]) -> list[Row]:
    """Repeats are rows that share a name. A metric that crashed has an error and no score."""
    cases = [*run["testCases"], *(run.get("conversationalTestCases") or [])]
    rows = []
    for case in sorted(cases, key=lambda case: case.get("order") or 0):
        grades = [
            grade_row(m["name"], None, m["error"])
            if m.get("error")
            else grade_row(m["name"], m["success"], m.get("reason"), m.get("score"))
            for m in case.get("metricsData") or []
        ]
        given = case.get("input", case.get("scenario"))
        # An unnamed case is named after its place in the list, which does not last.
        is_unnamed = given is not None and re.fullmatch(
            r"(conversational_)?test_case_\d+", case.get("name") or "test_case_0"
        )
        name = id_from_input(to_text(given)) if is_unnamed else case["name"]
        tags = case.get("metadata") or case.get("additionalMetadata")
        rows.append(
            trial_row(
                name, given, case.get("actualOutput"), grades, tags, run.get("hyperparameters")
            )
            | {
                "seconds": case.get("completionTime"),
                "cost": case.get("tokenCost"),
                "tool_calls": case.get("toolsCalled"),
            }
        )
    return rows
