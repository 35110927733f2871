"""What was labelled, or is to be judged: from a run, a table, or folders of text and images."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from nbeval.formats import columns as names
from nbeval.formats.files import read_text
from nbeval.formats.ids import id_from_input, id_text
from nbeval.formats.json_text import json_in_cell
from nbeval.formats.sheet import Sheet
from nbeval.formats.sources import Source, read_sheet
from nbeval.records import images
from nbeval.records.case import Case
from nbeval.records.errors import InputError, listed
from nbeval.records.item import Item, item_for
from nbeval.records.messages import final_text, is_conversation, turns_in
from nbeval.records.output import restored, to_output
from nbeval.records.run import Run
from nbeval.records.values import digest, to_text

ITEM_COLUMNS: names.Aliases = {
    "id": ("case_id", *names.ID_NAMES, "item", "post_id", "draft_id", "slug"),
    "output": (
        "text",
        "response",
        "answer",
        "completion",
        "content",
        "body",
        "actual_output",
        "prediction",
        "generation",
    ),
    "input": names.INPUT_NAMES,
}
# Where no column is surely the id, one of these is; where one is, these may be the text.
_EITHER = ("post", "draft", "name", "title", "file")
_TEXT_ENDINGS = (".txt", ".md", ".markdown")
_FRONT_MATTER = re.compile(r"(?s)\A---\r?\n[\w-]+:.*?\n---(\r?\n|\Z)")
MAX_FILES = 20_000


def read_items(source: Source, columns: names.Columns | None = None) -> list[Item]:
    """Items from folders, a table, a file, a dict of texts by id, or a list of texts."""
    folders = source if isinstance(source, list | tuple) else [source]
    if folders and all(isinstance(f, str | os.PathLike) and os.path.isdir(f) for f in folders):  # noqa: PTH112
        return _in_folders([Path(folder) for folder in folders])
    if isinstance(source, list | tuple) and all(isinstance(text, str) for text in source):
        source = {id_from_input(text): text for text in source}
    if isinstance(source, Mapping) and all(isinstance(text, str) for text in source.values()):
        outputs = {id_text(name): to_output(text) for name, text in source.items()}
        return [Item(name, fields={"model": o.model}).answered(o) for name, o in outputs.items()]
    known = names.known_names(ITEM_COLUMNS, columns) | set(_EITHER)
    sheet = read_sheet(source, known)
    if not sheet.rows:
        return []
    sheet = replace(sheet, rows=[_from_transcript(row) for row in sheet.rows])
    found = item_columns(sheet.column_names(), ITEM_COLUMNS, columns, sheet.origin.label)
    items = items_in(sheet, found)
    if all(item.is_empty for item in items):
        raise InputError(f"{sheet.origin.label} has no column of text. Name one `output`.")
    first_seen: dict[str, int] = {}
    for index, item in enumerate(items):
        if (first := first_seen.setdefault(item.id, index)) != index and item != items[first]:
            raise InputError(
                f"{sheet.origin.place(index)}: id {item.id!r} is already used on "
                f"{sheet.origin.position(first)}. Give each item an id of its own."
            )
    return [items[index] for index in first_seen.values()]


def item_columns(
    present: Sequence[str], aliases: names.Aliases, columns: names.Columns | None, place: str
) -> dict[str, str]:
    given = {ours: theirs for ours, theirs in (columns or {}).items() if ours in aliases}
    found = names.match_columns(present, aliases, given, place)
    spare = [name for word in _EITHER for name in present if names.plain_name(name) == word]
    spare = [name for name in spare if name not in found.values()]
    if spare and "id" not in found and "id" not in given:
        found["id"] = spare.pop(0)
    texts = [name for name in spare if names.plain_name(name) in ("post", "draft")]
    if texts and "output" not in found and "output" not in given:
        found["output"] = texts[0]
    return found


def items_in(sheet: Sheet, found: Mapping[str, str]) -> list[Item]:
    """An item for each row. Image files are looked for beside the sheet's own file."""
    beside = Path(sheet.origin.label).parent
    items = []
    for index, row in enumerate(sheet.rows):
        own = {ours: row.get(theirs) for ours, theirs in found.items()}
        rest = {name: v for name, v in row.items() if name not in found.values() and v is not None}
        pictures = [rest.pop(name) for name in list(rest) if name.lower() in images.FIELDS]
        pictures = [p for some in pictures for p in (some if isinstance(some, list) else [some])]
        output = None if own.get("output") is None else to_text(own["output"])
        try:
            if own.get("id") is None and (output is None or "id" in found):
                raise InputError("it has no id. Fill it in, or say which column has them.")
            name = id_text(own["id"]) if "id" in found else id_for(output, own.get("input"))
            item = item_for(Case(name, own.get("input"), tags=rest))
            shown = images.to_images([_beside(beside, picture) for picture in pictures])
        except InputError as error:
            raise InputError(f"{sheet.origin.place(index)}: {error}") from None
        items.append(replace(item, output=output, images=shown, case_id=None))
    return items


def id_for(output: str | None, given: Any) -> str:
    """An id for an item that has none. Two inputs may well get the same output."""
    return id_from_input(output or "") + ("" if given is None else f"-{digest(to_text(given))[:4]}")


def items_of(run: Run, case_ids: Sequence[str] = ()) -> list[Item]:
    """A run's outputs, each with its case and what the code checks found. Ids are case#trial."""
    tables = run._source.of_cases(case_ids) if case_ids else run._source.whole()
    return items_from(run, tables.trials, tables.grades)


def items_from(run: Run, trials: pl.DataFrame, grades: pl.DataFrame) -> list[Item]:
    judged = {name for name in grades["check"].unique() if run._record.judge_of(name)}
    results = defaultdict(list)
    for case_id, trial, *result in grades.iter_rows():
        if result[0] not in judged:
            results[case_id, trial].append(result)
    answered = trials.filter(pl.col("output").is_not_null())
    wanted = set(answered["case_id"])
    cases = {case.id: item_for(case) for case in run._source.cases() if case.id in wanted}
    items = []
    for row in answered.iter_rows(named=True):
        case_id, trial = row["case_id"], row["trial"]
        tags = {name: row[name] for name in run._record.extras if row[name] is not None}
        case = cases.get(case_id) or item_for(Case(case_id, tags.pop("input", None), tags=tags))
        output = restored(row["output"], row["details"])
        item = case.answered(output, results[case_id, trial])
        author = output.model or run._record.params.get("model")
        made = {"id": f"{case_id}#{trial}", "run_id": run.id, "trial": trial}
        items.append(replace(item, fields={**item.fields, "model": author}, **made))
    return items


def _from_transcript(row: dict[str, Any]) -> dict[str, Any]:
    """The model's last turn is the output, and what came before it the input."""
    name = next(
        (own for own in row if own.lower() in ("messages", "conversation", "transcript")), ""
    )
    messages = json_in_cell(row[name]) if isinstance(row.get(name), str) else row.get(name)
    if "output" in row or not isinstance(messages, list) or not is_conversation(messages):
        return row
    asks = [
        i for i, own in enumerate(messages) if own.get("role", own.get("type")) in ("user", "human")
    ]
    before = messages[: asks[-1] + 1] if asks else []
    turns = turns_in(before)
    rest = {own: value for own, value in row.items() if own != name}
    return (
        {"input": turns[0][1] if len(turns) == 1 else before or None}
        | rest
        | {"output": final_text(messages)}
    )


def _beside(folder: Path, picture: Any) -> Any:
    is_file = isinstance(picture, str) and len(picture) < 250 and (folder / picture).is_file()
    return folder / picture if is_file else picture


def _in_folders(folders: Sequence[Path]) -> list[Item]:
    """Files that share a name are one item, and so is a folder that holds one text."""
    files: list[tuple[Path, Path]] = []
    for top in folders:
        for parent, inner, found in os.walk(top):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            own = [Path(parent, name) for name in sorted(found) if not name.startswith(".")]
            own = [f for f in own if f.stem.lower() != "readme" or f.parent != top]
            files += [(top, f) for f in own if f.suffix.lower() in _TEXT_ENDINGS + images.ENDINGS]
            if len(files) > MAX_FILES:
                raise InputError(f"{top} has over {MAX_FILES:,} files. Give a smaller folder.")
    if not files:
        endings = listed(_TEXT_ENDINGS + images.ENDINGS, 9)
        raise InputError(f"{listed(folders)} has no text or image file ({endings}).")
    by_stem, by_folder = defaultdict(list), defaultdict(list)
    for top, file in files:
        by_stem[id_text(file.stem)].append(file)
        if file.parent != top:
            by_folder[file.parent].append(file)
    # A name such as post.md, used in folder after folder, leaves the folders to name the items.
    is_by_folder = any(len(_texts(group)) > 1 for group in by_stem.values()) and all(
        len(_texts(group)) <= 1 for group in by_folder.values()
    )
    groups = dict(by_stem)
    if is_by_folder:
        groups = defaultdict(list)
        for file in (file for top, file in files if file.parent == top):
            groups[id_text(file.stem)].append(file)
        for folder, group in by_folder.items():
            groups[id_text(folder.name)] += group
    return [_from_files(name, group) for name, group in groups.items()]


def _texts(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in _TEXT_ENDINGS]


def _from_files(name: str, files: Sequence[Path]) -> Item:
    if len(texts := _texts(files)) > 1:
        raise InputError(f"{texts[0]} and {texts[1]} are both item {name!r}. Rename or remove one.")
    pictures = images.to_images([file for file in files if file not in texts])
    # Front matter is where a post's bucket or numbers are noted, which a judge must not see.
    text = _FRONT_MATTER.sub("", read_text(texts[0])).strip() if texts else None
    return Item(name, text, images=pictures)
