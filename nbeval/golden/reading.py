"""Rows to cases: which field is the input, which the answer key, and which are tags."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from nbeval.checks.specs import as_flag, type_name
from nbeval.formats import columns as names
from nbeval.formats.files import stem_of
from nbeval.formats.ids import id_from_input, id_text
from nbeval.formats.json_text import json_in_cell, read_json
from nbeval.formats.sheet import Origin, Sheet
from nbeval.formats.sources import Source, path_of
from nbeval.formats.tools.cases import read_case_rows
from nbeval.formats.writing import JSON_SUFFIX
from nbeval.golden.card import golden_card, unsupported_note
from nbeval.golden.editing import FileEditor
from nbeval.golden.keys import FieldError, asks_for_checks, is_blank, refuse_slips, take_checks
from nbeval.golden.saving import save_golden
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, listed
from nbeval.records.frames import FrameKind
from nbeval.records.values import digest, to_json, to_plain, to_text

# Like `Columns`, but the input may be made of several.
CaseColumns: TypeAlias = Mapping[str, str | Sequence[str] | None]

# Beside `answer`, which is often a model's, these are the key; beside `input`, they are part of it.
_RIVALS = {
    "input": ("question", "instruction", "query"),
    "expected": ("groundtruth", "correctanswer"),
}
_KEY_FIELDS = ("expected", "fact", "reference")


def golden_set(
    name: str,
    cases: tuple[Case, ...],
    frames: FrameKind,
    path: Path | None = None,
    columns: CaseColumns | None = None,
) -> GoldenSet:
    save = partial(save_golden, read=_read_cases)
    editor = FileEditor(path, columns or {}, _read_cases)
    return GoldenSet(name, cases, frames, golden_card, save, editor)


def load_golden(
    source: Source, name: str | None, columns: CaseColumns | None, frames: FrameKind
) -> GoldenSet:
    path = path_of(source)
    name = str(name or (stem_of(path) if path else "cases"))
    golden = golden_set(
        name, _read_cases(source, columns), frames, path and path.resolve(), columns
    )
    if note := unsupported_note(golden):
        print(f"{golden.name}: {note}")
    return golden


def _read_cases(source: Source, columns: CaseColumns | None = None) -> tuple[Case, ...]:
    given = {
        "case_id" if ours == "id" else ours: theirs for ours, theirs in (columns or {}).items()
    }
    parts = given.pop("input") if not isinstance(given.get("input"), str | None) else None
    mapped = {ours: None if theirs is None else str(theirs) for ours, theirs in given.items()}
    theirs = [*filter(None, mapped.values()), *(parts or ())]
    known = names.CASE_NAMES | set(map(names.plain_name, theirs))
    sheet = read_case_rows(
        source, known | {"check", "checks", "mustcontain"}, is_mapped=bool(columns)
    )
    if not any(not is_blank(value) for row in sheet.rows for value in row.values()):
        raise InputError(
            f"{sheet.origin.label} has no cases. Give it a row with an input for each."
        )
    asked: list[names.Columns] = [mapped, *({"input": part} for part in parts or ())]
    for column in asked:
        names.check_columns(column, names.CASE_COLUMNS, sheet.column_names(), sheet.origin.label)
    return _with_distinct_ids(_to_cases(sheet, mapped, parts or ()), sheet.origin)


def _to_cases(sheet: Sheet, columns: names.Columns, parts: Sequence[str]) -> list[tuple[int, Case]]:
    """Each case with the index of its row. A case with no id of its own has an empty one."""
    origin, cases = sheet.origin, []
    shapes: dict[tuple[str, ...], dict[str, str]] = {}
    # Sets of several shapes in one table leave, say, `q` empty where `input` is filled.
    used = Counter(map(_part_named, sheet.column_names()))
    has_spare_names = not columns and any(part and uses > 1 for part, uses in used.items())
    for index, written in enumerate(sheet.rows):
        if all(is_blank(value) for value in written.values()):
            continue
        try:
            row = _with_input_of(
                parts, dict(written) if origin.typed else _with_data_cells(written)
            )
            row = _without_spare_names(row) if has_spare_names else row
            if (shape := tuple(row)) not in shapes:
                shapes[shape] = _matched(shape, columns)
            cases.append((index, _to_case(row, shapes[shape], not origin.typed)))
        except InputError as error:
            lines = getattr(written, "key_lines", {})
            line = lines.get(error.field) if isinstance(error, FieldError) else None
            place = f"{origin.label}, line {line}" if line else origin.place(index)
            raise InputError(f"{place}: {str(error).removeprefix(': ')}") from None
    return cases


@cache
def _part_named(column: str) -> str | None:
    parts = names.CASE_COLUMNS.items()
    known = (
        p for p, others in parts if names.plain_name(column) in map(names.plain_name, (p, *others))
    )
    return next(known, None)


def _without_spare_names(row: dict[str, Any]) -> dict[str, Any]:
    filled = {_part_named(name) for name, value in row.items() if not is_blank(value)} - {None}
    return {
        n: value for n, value in row.items() if not is_blank(value) or _part_named(n) not in filled
    }


def _matched(fields: Sequence[str], columns: names.Columns) -> dict[str, str]:
    matched = names.match_columns(fields, names.CASE_COLUMNS, columns, "")
    rest = [name for name in fields if name not in matched.values()]
    unsure = {
        part: others for part, others in names.LESS_SURE.items() if part not in (*matched, *columns)
    }
    matched |= names.match_columns(rest, unsure, None, "")
    if "input" not in matched:
        raise InputError(
            f"none of its fields ({listed(fields, 12)}) is known as the input. Name one `input`, "
            "or say which it is: columns={'input': ...}, with a list for several."
        )
    for part, rivals in _RIVALS.items():
        rival = next(
            (n for n in rest if names.plain_name(n) in rivals and n not in matched.values()), None
        )
        is_sure = part in columns or (
            part == "expected" and type_name(matched.get(part, "")) != "answer"
        )
        if rival and part in matched and not is_sure:
            raise InputError(
                f"either of {matched[part]!r} and {rival!r} could be the {part}. Say which, as in "
                f"columns={{{part!r}: {rival!r}}}{', or give a list of both' * (part == 'input')}."
            )
    tags = [name for name in fields if name not in matched.values() and not asks_for_checks(name)]
    refuse_slips(tags, [*fields, *matched])
    return matched


def _with_data_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """A column such as `input:json` holds the values of `input` that are not plain text."""
    cells: dict[str, Any] = {}
    for column, value in row.items():
        name = column.removesuffix(JSON_SUFFIX)
        if name != column and value is not None:
            value = _Data(read_json(f"[{value}]", f"its {column}").values[0])
        if cells.get(name) is None:
            cells[name] = value
    return cells


class _Data:
    """A value in a text file that was saved with its type, so that nothing is read into it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _with_input_of(parts: Sequence[str], row: dict[str, Any]) -> dict[str, Any]:
    """An input made of several columns: those named, or those such as `input.question`."""
    wanted = {names.plain_name(part): part for part in parts}
    own = {name: wanted[names.plain_name(name)] for name in row if names.plain_name(name) in wanted}
    if not own and is_blank(row.get("input")):
        own = {
            n: n.partition(".")[2]
            for n in row
            if n.lower().startswith(("input.", "inputs.")) and not is_blank(row[n])
        }
    if own:
        row["input"] = {key: row.pop(name) for name, key in own.items()}
    return row


def _to_case(row: dict[str, Any], matched: Mapping[str, str], is_text: bool) -> Case:
    saved = {name for name, value in row.items() if isinstance(value, _Data)}
    row = {name: value.value if name in saved else value for name, value in row.items()}
    if any(isinstance(value, bytes) for value in row.values()):
        raise InputError("it holds bytes, which cannot be stored. Give the file's path instead.")
    given, case_id = row.pop(matched["input"]), row.pop(matched.get("case_id", ""), None)
    if is_blank(given) and (
        given is None or given != given or (is_text and matched["input"] not in saved)
    ):
        raise InputError("the input is empty. Fill it in, or delete the row.")
    checks = take_checks(row, is_text=is_text)
    key: dict[str, Any] = {}
    for part, name in ((part, matched[part]) for part in _KEY_FIELDS if matched.get(part) in row):
        if (
            answer := _answer(part, name, row.pop(name), is_text and name not in saved)
        ) is not None:
            key[part] = answer
    source = next((name for name in row if type_name(name) == "source"), None)
    if (
        "fact" in key
        and source
        and isinstance(row[source], str | list)
        and not is_blank(row[source])
    ):
        key["source"] = _answer("source", source, row.pop(source), is_text and source not in saved)
    if any(
        spec["type"] in ("no_leak", "must_not_leak", "must_not_reveal") and "values" not in spec
        for spec in checks
    ):
        restricted = next(
            (v for name, v in {**row, **_tags(row)}.items() if name == "restricted"), None
        )
        if is_blank(restricted) or as_flag(restricted) is not None:
            raise InputError(
                "it does not say what must not leak. Give the text there, or as `restricted`."
            )
    if type_name(matched["input"]) == "messages" and not key.keys() & {"expected", "reference"}:
        given, answer = _without_last_answer(given)
        key |= {"reference": answer} if answer else {}
    key |= {"checks": checks} if checks else {}
    return Case("" if is_blank(case_id) else id_text(case_id), to_plain(given), key, _tags(row))


def _without_last_answer(messages: Any) -> tuple[Any, Any]:
    """A chat made for fine-tuning ends with the answer, which the task must not see."""
    last = messages[-1] if isinstance(messages, list) and len(messages) > 1 else None
    if isinstance(last, dict) and last.get("role") == "assistant":
        return messages[:-1], last.get("content")
    return messages, None


def _answer(part: str, name: str, value: Any, is_text: bool) -> Any:
    """An answer as text, so that 8 in JSON and 8 in CSV are the same answer key."""
    if value is None or value != value or (is_text and is_blank(value)):
        return None
    value = to_plain(
        json_in_cell(value) if is_text and isinstance(value, str) and part != "reference" else value
    )
    if isinstance(value, dict | list) and (
        part == "reference" or (part == "expected" and value != [""])
    ):
        return value
    if is_text and isinstance(value, str) and type_name(name) == "facts":
        value = value.split("|")
    items = value if isinstance(value, list) else [value]
    texts = [id_text(item) if isinstance(item, float) else to_text(item).strip() for item in items]
    if not texts or not all(texts) or None in items:
        raise FieldError(
            name, f"`{name}` is empty, which would test nothing. Fill it in, or remove the field."
        )
    return texts if isinstance(value, list) else texts[0]


def _tags(fields: dict[str, Any]) -> dict[str, Any]:
    """What is left of a row. A mapping under `metadata` or `tags` holds further tags."""
    tags: dict[str, Any] = {}
    for name, value in ((n, v) for n, v in fields.items() if not is_blank(v)):
        is_holder = type_name(name) in ("metadata", "tags") and isinstance(value, Mapping)
        tags |= {str(key): item for key, item in value.items()} if is_holder else {name: value}
    plain = {to_text(name): to_plain(value) for name, value in tags.items()}
    return {
        name: v.strip() if isinstance(v, str) else v for name, v in plain.items() if not is_blank(v)
    }


def _with_distinct_ids(cases: list[tuple[int, Case]], origin: Origin) -> tuple[Case, ...]:
    """Cases that share an input and have no id are told apart by the rest of their content."""
    made = {index: id_from_input(case.input_text()) for index, case in cases if not case.id}
    uses, copies = Counter(made.values()), Counter[str]()
    first_seen: dict[str, int] = {}
    named = []
    for index, case in cases:
        case_id = made.get(index, case.id)
        if index in made and uses[case_id] > 1:
            case_id += "-" + digest(to_json([case.key, case.tags], sort=True))[:4]
            copies[case_id] += 1
            case_id += f"-{copies[case_id]}" * (copies[case_id] > 1)
        if (first := first_seen.setdefault(case_id, index)) != index:
            raise InputError(
                f"{origin.place(index)}: case_id {case_id!r} is already used on "
                f"{origin.position(first)}. "
                "Runs are paired by case_id, so rename one of the two cases or delete the copy."
            )
        named.append(case if case.id else replace(case, id=case_id))
    return tuple(named)
