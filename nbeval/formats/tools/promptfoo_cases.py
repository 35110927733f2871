"""promptfoo's tests, from a config, a list of tests, or a CSV file with `__expected`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from nbeval.formats.delimited import read_delimited
from nbeval.formats.files import format_of, read_text
from nbeval.formats.sheet import Origin, Sheet
from nbeval.formats.sources import read_document
from nbeval.formats.tools.promptfoo_assertions import from_cell, to_checks, without_raw
from nbeval.records.errors import InputError, clip, suggest
from nbeval.records.values import to_json, to_text

_TEST_KEYS = (
    "vars", "assert", "description", "metadata", "options", "threshold", "provider", "providers",
    "prompts", "providerOutput", "assertScoringFunction",
)  # fmt: skip
_CONFIG_KEYS = {"prompts", "providers", "targets", "defaultTest", "scenarios"}
_MAX_TESTS = 1_000_000


class _Test(NamedTuple):
    fields: Mapping[str, Any]
    place: str


def is_config(document: Mapping[str, Any]) -> bool:
    tests = document.get("tests")
    if isinstance(tests, str) or "scenarios" in document:
        return isinstance(tests, str) or not _CONFIG_KEYS.isdisjoint(
            document.keys() - {"scenarios"}
        )
    return isinstance(tests, list) and not _CONFIG_KEYS.isdisjoint(document)


def holds_tests(sheet: Sheet, path: Path | None) -> bool:
    """Whether rows are promptfoo's: by their fields, or since the config beside them says so."""
    names = sheet.column_names()
    if "vars" in names or any(_special(name).startswith("__expected") for name in names):
        return True
    configs = path.parent.glob("promptfooconfig.y*ml") if path and not sheet.origin.typed else ()
    return any(
        path and re.search(rf"[/\s'\"]{re.escape(path.name)}\b", read_text(c)) for c in configs
    )


def from_config(config: Mapping[str, Any], path: Path | None) -> Sheet:
    label, folder = str(path or "The config"), path.parent if path else Path()
    for key in config.keys() - _CONFIG_KEYS - {"tests"}:
        if close := get_close_matches(key, ["defaultTest", "scenarios", "tests"], cutoff=0.85):
            raise InputError(
                f"{label}: a promptfoo config has no key {key!r}. Did you mean {close[0]!r}?"
            )
    providers = config.get("providers") if isinstance(config.get("providers"), list) else []
    reshaping = [
        {"options": {"transform": True}}
        for p in providers or ()
        if isinstance(p, dict) and "transform" in p
    ]
    default = _merged(
        *reshaping, *(test.fields for test in _tests(config.get("defaultTest"), label, folder))
    )
    tests = [
        _Test(_merged(default, t.fields), t.place)
        for t in _tests(config.get("tests"), label, folder)
    ]
    for scenario in _tests(config.get("scenarios"), label, folder):
        settings = list(_tests(scenario.fields.get("config") or [{}], label, folder))
        own = list(_tests(scenario.fields.get("tests") or [{}], label, folder))
        _require_few(len(tests) + len(settings) * len(own), scenario.place)
        tests += [
            _Test(_merged(default, s.fields, t.fields), t.place) for s, t in product(settings, own)
        ]
    return _to_sheet(tests, label, folder, config.get("prompts"))


def from_tests(sheet: Sheet, path: Path | None) -> Sheet:
    return _to_sheet(list(_rows(sheet)), sheet.origin.label, path.parent if path else Path())


def identified(tests: Sequence[Mapping[str, Any]], prompts: Any = None) -> list[tuple[Any, Any]]:
    """Each test's id, if it has one, and its input: its variables, or the only one of them."""
    shown = _inputs({name for test in tests for name in test.get("vars") or {}} - {"id"}, prompts)
    variables = [
        {k: v for k, v in (test.get("vars") or {}).items() if k in shown} for test in tests
    ]
    only = {name for own in variables for name in own}
    inputs = [next(iter(own.values())) if len(only) == len(own) == 1 else own for own in variables]
    names = [(test.get("vars") or {}).get("id") or test.get("description") for test in tests]
    distinct = {
        (to_text(name), to_json(given, sort=True))
        for name, given in zip(names, inputs, strict=True)
    }
    uses = Counter(name for name, _ in distinct)
    return [
        (n if uses[to_text(n)] == 1 else None, given)
        for n, given in zip(names, inputs, strict=True)
    ]


def _inputs(variables: set[str], prompts: Any) -> set[str]:
    """The variables that a task may see: those in the prompts, or else not named like an answer."""
    written = to_json(prompts or "")
    words = set(re.findall(r"\w+", " ".join(re.findall(r"\{[{%].*?[}%]\}", written))))
    if "file://" not in written and variables & words:
        return variables & words
    answer = r"(?i)_*(expected|ideal|ground.?truth|(correct|gold|reference)?_?(answer)?$)"
    return {name for name in variables if not re.match(answer, name)} or variables


def _tests(given: Any, label: str, folder: Path, depth: int = 0) -> Iterator[_Test]:
    """Tests given in place, or in the files that are named in their place."""
    for item in given if isinstance(given, list) else [given] * (given is not None):
        if isinstance(item, Mapping):
            yield _Test(item, f"{label}, line {item.line}" if hasattr(item, "line") else label)
            continue
        name = to_text(item).removeprefix("file://")
        is_data = format_of(Path(name)) in (".csv", ".tsv", ".yaml", ".yml", ".json", ".jsonl")
        if not is_data or "://" in name or depth > 3:
            raise InputError(
                f"{label}: {clip(name)!r} is never run or fetched. Save its tests as CSV, YAML or "
                "JSON, and name that file."
            )
        pattern = "*" in name and not Path(name).is_absolute()
        for path in (sorted(folder.glob(name)) if pattern else []) or [folder / name]:
            if document := read_document(path):
                yield from _tests(document.values, str(path), path.parent, depth + 1)
            else:
                yield from _rows(
                    read_delimited(read_text(path), str(path), {"expected", "description"})
                )


def _special(column: str) -> str:
    name = column.strip()
    return name if name.lower().startswith("__metadata:") else name.lower()


def _rows(sheet: Sheet) -> Iterator[_Test]:
    for index, row in enumerate(sheet.rows):
        test = row if "vars" in row or "assert" in row else _from_columns(row)
        yield _Test(test, sheet.origin.place(index))


def _from_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    # `__expected2` comes after `__expected1`, wherever its column stands.
    for column, value in sorted(
        row.items(), key=lambda cell: _special(cell[0]) * cell[0].startswith("__")
    ):
        name, text = _special(column), "" if value is None else to_text(value)
        if not name.startswith("__"):
            test["vars"]["id" if name == "id" else column] = text
        elif not text.strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(from_cell(text.strip()))
        elif name.lower().startswith("__metadata:"):
            tag = name.partition(":")[2]
            test["metadata"][tag.removesuffix("[]")] = (
                [v.strip() for v in text.split(",")] if tag.endswith("[]") else text
            )
        elif name in ("__description", "__threshold"):
            test[name[2:]] = text.strip()
        elif name.startswith("__config"):
            test["assert"].append({"type": column, "value": text})
        elif name in ("__metric", "__prefix", "__suffix", "__provideroutput"):
            test["metadata"][name[2:]] = text
        else:
            test[column] = text  # Refused further on, with the other unknown keys.
    return test


def _merged(*tests: Mapping[str, Any]) -> dict[str, Any]:
    """Later tests over earlier ones, as a test lies over the default."""
    merged: dict[str, Any] = {}
    for test in tests:
        options = test.get("options")
        if isinstance(options, dict) and options.get("disableDefaultAsserts"):
            merged.pop("assert", None)
        for key, value in test.items():
            old = merged.get(key)
            if isinstance(old, dict) and isinstance(value, dict):
                value = old | value
            elif key == "assert" and old:
                value = [
                    *old,
                    *(value if isinstance(value, list) else [value] * (value is not None)),
                ]
            merged[key] = value
    return merged


def _to_sheet(tests: list[_Test], label: str, folder: Path, prompts: Any = None) -> Sheet:
    expanded = []
    for test in tests:
        try:
            expanded += [_Test(fields, test.place) for fields in _expanded(test.fields, folder)]
        except InputError as error:
            raise InputError(f"{test.place}: {error}") from None
        _require_few(len(expanded), test.place)
    rows = []
    for test, (case_id, given) in zip(
        expanded, identified([t.fields for t in expanded], prompts), strict=True
    ):
        tags = dict(test.fields.get("metadata") or {})
        variables = test.fields["vars"]
        shown = (
            given
            if isinstance(given, dict)
            else [k for k, v in variables.items() if v is given][:1]
        )
        tags |= {k: v for k, v in variables.items() if k != "id" and k not in shown}
        if (description := test.fields.get("description")) not in (None, case_id):
            tags["description"] = description
        rows.append(
            {"case_id": case_id, "input": given, "checks": to_checks(test.fields), "metadata": tags}
        )
    return Sheet(Origin(label, places=[test.place for test in expanded]), rows)


def _expanded(test: Mapping[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    """A variable that is a list of texts stands for a test with each."""
    for key in (key for key in test if key not in _TEST_KEYS):
        known = (
            ("__expected", "__description", "__metadata") if key.startswith("__") else _TEST_KEYS
        )
        raise InputError(f"a promptfoo test has no key {key!r}. {suggest(key, known)}")
    for key in ("vars", "metadata", "options"):
        if not isinstance(test.get(key) or {}, dict):
            raise InputError(f"`{key}` must be a mapping. Write it out in place.")
    expands = not (test.get("options") or {}).get("disableVarExpansion")
    choices = {
        name: value
        if expands and isinstance(value, list) and value and isinstance(value[0], str)
        else [value]
        for name, value in (test.get("vars") or {}).items()
    }
    _require_few(prod(map(len, choices.values())), "its lists")
    for values in product(*choices.values()):
        yield {
            **test,
            "vars": {name: _variable(v, folder) for name, v in zip(choices, values, strict=True)},
        }


def _variable(value: Any, folder: Path) -> Any:
    if not isinstance(value, str) or not value.startswith("file://"):
        return without_raw(value)
    path = (folder / value.removeprefix("file://")).resolve()
    # A config from elsewhere must not be able to send a private file to a model.
    if path.suffix not in (".txt", ".md", ".json", ".yaml", ".yml") or not path.is_relative_to(
        folder.resolve()
    ):
        raise InputError(
            f"{clip(value)} is not a text file in the config's folder. Put its text in place."
        )
    return read_text(path).strip()


def _require_few(tests: int, place: str) -> None:
    if tests > _MAX_TESTS:
        raise InputError(f"{place}: this expands to over {_MAX_TESTS:,} tests. Shorten the lists.")
