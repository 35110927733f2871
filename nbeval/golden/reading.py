"""Rows to cases: which field is the input, which the answer key, and which are tags."""

from collections.abc import Mapping
from typing import Any

import orjson

from nbeval.formats import columns as names
from nbeval.formats.files import stem_of
from nbeval.formats.ids import id_from_input, id_text
from nbeval.formats.sheet import Origin
from nbeval.formats.sources import Source, path_of, read_sheet
from nbeval.golden.card import golden_card
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, listed
from nbeval.records.frames import FrameKind
from nbeval.records.values import storable, to_json, to_text

CASE_COLUMNS: names.Aliases = {
    "case_id": names.ID_NAMES,
    "input": names.INPUT_NAMES,
    "expected": ("answer", "ideal", "expected_output", "expected_answer", "target", "gold"),
    "fact": ("facts",),
    "reference": ("reference_answer",),
}
_KEY_FIELDS = ("expected", "fact", "reference")


def load_golden(
    source: Source, name: str | None, columns: names.Columns | None, frames: FrameKind
) -> GoldenSet:
    path = path_of(source)
    name = name or (stem_of(path) if path else "cases")
    return GoldenSet(str(name), _read_cases(source, columns), frames, golden_card)


def _read_cases(source: Source, columns: names.Columns | None) -> tuple[Case, ...]:
    columns = columns and {"case_id" if ours == "id" else ours: c for ours, c in columns.items()}
    sheet = read_sheet(source, names.known_names(CASE_COLUMNS, columns))
    origin = sheet.origin
    if not sheet.rows:
        raise InputError(f"{origin.label} has no cases. Give it a row with an input for each.")
    names.check_columns(columns, CASE_COLUMNS, sheet.column_names(), origin.label)
    matches: dict[tuple[str, ...], dict[str, str]] = {}
    cases = []
    for index, row in enumerate(sheet.rows):
        if all(_is_blank(value) for value in row.values()):
            continue
        if (shape := tuple(row)) not in matches:
            matches[shape] = names.match_columns(shape, CASE_COLUMNS, columns, origin.place(index))
        try:
            cases.append((index, _to_case(row, matches[shape], origin.typed)))
        except InputError as error:
            raise InputError(f"{origin.place(index)}: {error}") from None
    if not cases:
        raise InputError(f"{origin.label} has only empty rows. Give each case an input.")
    _refuse_repeated_ids(cases, origin)
    return tuple(case for _, case in cases)


def _to_case(row: Mapping[str, Any], matched: Mapping[str, str], typed: bool) -> Case:
    ours = {part: row[name] for part, name in matched.items()}
    if "input" not in ours:
        raise InputError(
            f"none of its fields ({listed(row, 12)}) is known as the input. "
            "Name one `input`, or say which it is: columns={'input': ...}."
        )
    if _is_blank(ours["input"]) and (ours["input"] != "" or not typed):
        raise InputError("the input is empty. Fill it in, or delete the row.")
    key = {part: _answer(part, ours[part], typed) for part in _KEY_FIELDS if part in ours}
    used = set(matched.values())
    tags = {name: _tag(v) for name, v in row.items() if name not in used and not _is_blank(v)}
    case = Case("", _plain(ours["input"]), {k: v for k, v in key.items() if v is not None}, tags)
    given = ours.get("case_id")
    case_id = id_from_input(case.input_text()) if _is_blank(given) else id_text(given)
    return Case(case_id, case.input, case.key, case.tags)


def _answer(part: str, value: Any, typed: bool) -> Any:
    """An answer as text, so that 8 in JSON and 8 in CSV are the same answer key."""
    if value is None or value != value or (not typed and _is_blank(value)):
        return None
    value = _plain(value)
    if isinstance(value, dict) and part != "fact":
        return value
    texts = [id_text(v) if isinstance(v, float) else to_text(v).strip() for v in _listed(value)]
    if not texts or not all(texts) or None in _listed(value):
        raise InputError(
            f"`{part}` is empty, which would test nothing. Fill it in, or remove the field."
        )
    if isinstance(value, list):
        return value if part == "expected" else texts
    return texts[0]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tag(value: Any) -> Any:
    return storable(value.strip()) if isinstance(value, str) else _plain(value)


def _plain(value: Any) -> Any:
    """A value as it will come back from the workspace, so that a task sees no difference."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, bytes):
        raise InputError("it holds bytes, which cannot be stored. Give the file's path instead.")
    return orjson.loads(to_json(value))


def _is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)


def _refuse_repeated_ids(cases: list[tuple[int, Case]], origin: Origin) -> None:
    first_seen: dict[str, int] = {}
    for index, case in cases:
        if (first := first_seen.setdefault(case.id, index)) == index:
            continue
        is_made = case.id == id_from_input(case.input_text())
        what = "this input, from which its id is made," if is_made else f"case_id {case.id!r}"
        raise InputError(
            f"{origin.place(index)}: {what} is already used on {origin.position(first)}. "
            "Runs are paired by case_id, so give the two cases different ids or delete the copy."
        )
