"""A table of labels, as people keep it, joined to the items."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nbeval.formats import columns as names
from nbeval.formats.files import stem_of
from nbeval.formats.ids import id_text
from nbeval.formats.labels import label_column
from nbeval.formats.numbers import refuse_first, to_numbers
from nbeval.formats.sheet import Sheet
from nbeval.formats.sources import Source, path_of, read_sheet
from nbeval.labels import vocabulary
from nbeval.labels.items import ITEM_COLUMNS, id_for, item_columns, items_in, items_of, read_items
from nbeval.records.errors import InputError, listed, require_name, suggest
from nbeval.records.frames import to_column
from nbeval.records.item import Item
from nbeval.records.labels import SIDES, Label, LabelKind
from nbeval.records.run import Run
from nbeval.records.values import digest, to_json, to_text
from nbeval.store.labels import LabelSet

LABEL_COLUMNS: names.Aliases = {
    "label": (
        *("bucket", "tier", "verdict", "human", "human_label", "grade", "score", "rating"),
        *("pass", "passed", "winner", "preferred", "preference", "choice"),
    ),
    "reason": ("why", "note", "notes", "comment", "rationale", "critique", "explanation"),
    "first": (
        "a",
        "left",
        "id_a",
        "a_id",
        "left_id",
        "first_id",
        "output_a",
        "response_a",
        "text_a",
    ),
    "second": (
        "b",
        "right",
        "id_b",
        "b_id",
        "right_id",
        "second_id",
        "output_b",
        "response_b",
        "text_b",
    ),
    "dimension": ("criterion",),
    "trial": (),
    **ITEM_COLUMNS,
}
_SIDE_WORDS = {
    "first": ("first", "a", "left", "1"),
    "second": ("second", "b", "right", "2"),
    "tie": ("tie", "draw", "equal", "same", "both", "neither"),
}


@dataclass(frozen=True)
class LoadedLabels:
    into: LabelSet
    labels: list[Label]
    blank: int  # Rows that have no label yet.


def read_labels(
    source: Source,
    items: Any,
    name: str | None,
    columns: Mapping[str, Any] | None,
    order: Sequence[str] | None,
) -> LoadedLabels:
    if not isinstance(columns, Mapping | None):
        raise InputError("columns= maps our names to yours, as in {'label': 'Verdict'}.")
    if name is not None:
        require_name(name, "posts")
    several = list(own) if isinstance(own := (columns or {}).get("label"), list | tuple) else []
    mapped = {ours: to for ours, to in (columns or {}).items() if not (several and ours == "label")}
    known = names.known_names(LABEL_COLUMNS, mapped) | {"post", "draft"}
    sheet = read_sheet(source, known | set(map(names.plain_name, several)))
    place, present = sheet.origin.label, sheet.column_names()
    if not sheet.rows:
        raise InputError(f"{place} has no rows. Give it one for each label.")
    for wanted in (mapped, *({"label": one} for one in several)):
        names.check_columns(wanted, LABEL_COLUMNS, present, place)
    found = item_columns(
        present, LABEL_COLUMNS, mapped | ({"label": None} if several else {}), place
    )
    if not several and "label" not in found:
        raise InputError(
            f"{place} has no column of labels among {listed(present, 8)}. Name it, as in "
            "columns={'label': 'Verdict'}, or give a list of columns, one for each dimension."
        )
    finder = _Finder(sheet, found, items)
    spelled = {names.plain_name(column): column for column in present}
    sources = {one: spelled[names.plain_name(one)] for one in several} or {"": found["label"]}
    cells = {d: to_column(c, [row.get(c) for row in sheet.rows]) for d, c in sources.items()}
    kind: LabelKind
    if finder.is_paired:
        kind, choices = "preference", tuple(SIDES)
        values = {d: _sides(own, sheet, found) for d, own in cells.items()}
    elif several or (order is None and vocabulary.are_scores(cells[""], sheet.origin)):
        kind, choices = "score", ()
        values = {
            d: to_numbers(vocabulary.without_scale(own), sheet.origin).cast(pl.String)
            for d, own in cells.items()
        }
    else:
        kind, choices, words = vocabulary.words_of(cells[""], order, sheet.origin)
        values = {"": words}
    labels = _joined(sheet, found, finder, values)
    if (path := path_of(source)) and name is None:
        name = stem_of(path)
    content = to_json([(label.key, label.value) for label in labels])
    into = LabelSet(name or f"labels-{digest(content)[:6]}", kind, choices)
    return LoadedLabels(into, labels, sum(column.null_count() for column in values.values()))


def _joined(
    sheet: Sheet, found: Mapping[str, str], finder: "_Finder", values: Mapping[str, pl.Series]
) -> list[Label]:
    labels: dict[tuple[str, ...], tuple[int, Label]] = {}
    for index, row in enumerate(sheet.rows):
        reason, own = (_text(row.get(found.get(ours, ""))) for ours in ("reason", "dimension"))
        for dimension, column in values.items():
            if (value := column[index]) is None:
                continue
            item, other = finder.items_at(index)
            label = Label(item, value, reason, other, dimension or own or "")
            key = item.id, other.id if other else "", label.dimension
            first, earlier = labels.setdefault(key, (index, label))
            if (earlier.value, earlier.key) != (value, label.key):
                raise InputError(
                    f"{sheet.origin.place(index)}: {item.id!r} is already labelled "
                    f"{earlier.value} on {sheet.origin.position(first)}. Keep one label for each "
                    "item, and one person's labels to a set."
                )
    if not labels:
        raise InputError(f"{sheet.origin.label} has no labels in it yet. Fill some in.")
    return [label for _, label in labels.values()]


class _Finder:
    """The item, or the two items, that each row is about."""

    def __init__(self, sheet: Sheet, found: Mapping[str, str], items: Any) -> None:
        self._sheet, self._found = sheet, found
        self.is_paired = "first" in found and "second" in found
        self._by_id: dict[str, list[Item]] | None = None
        if items is not None:
            self._by_id = defaultdict(list)
            for item in items_of(items) if isinstance(items, Run) else read_items(items):
                for name in {item.id, item.case_id or item.id}:
                    self._by_id[name].append(item)
        if (
            not self.is_paired
            and "id" not in found
            and (items is not None or "output" not in found)
        ):
            raise InputError(
                f"{sheet.origin.label} has no column that says which item a label is for. "
                "Name it, as in columns={'id': 'Post'}."
            )
        self._folded = {name.casefold(): name for name in self._by_id or ()}
        sides = [found[side] for side in ("first", "second") if self.is_paired]
        self._holds_texts = any(
            " " in (_text(row.get(c)) or "") for row in sheet.rows for c in sides
        )
        self._own: dict[int, Item] = {}
        if items is None and not self.is_paired:
            used = [i for i, row in enumerate(sheet.rows) if any(map(_text, row.values()))]
            filled = Sheet(sheet.origin.only(used), [sheet.rows[i] for i in used])
            self._own = dict(zip(used, items_in(filled, found), strict=True))

    def items_at(self, index: int) -> tuple[Item, Item | None]:
        if self.is_paired:
            return self._named(index, "first"), self._named(index, "second")
        return self._own[index] if self._by_id is None else self._named(index, "id"), None

    def _named(self, index: int, ours: str) -> Item:
        row, place = self._sheet.rows[index], self._sheet.origin.place(index)
        if _text(cell := row.get(self._found[ours])) is None:
            raise InputError(f"{place}: {self._found[ours]} is empty. Fill it in, or drop the row.")
        name = id_text(cell)
        if self._by_id is None:
            if not self._holds_texts:
                return Item(name)
            given = row.get(self._found.get("input", ""))
            return Item(id_for(to_text(cell), given), to_text(cell), given)
        if _text(trial := row.get(self._found.get("trial", ""))) is not None:
            name = f"{name}#{id_text(trial)}"
        bare = re.sub(r"(?i)\.(txt|md|markdown|png|jpe?g|gif|webp)$", "", name)
        spellings = (
            name,
            bare,
            self._folded.get(name.casefold()),
            self._folded.get(bare.casefold()),
        )
        matches = next((self._by_id[s] for s in spellings if s and s in self._by_id), None)
        if matches is None:
            raise InputError(f"{place}: there is no item {name!r}. {suggest(name, self._by_id)}")
        if len({item.content for item in matches}) > 1:
            raise InputError(
                f"{place}: case {name!r} has {len(matches)} trials, and their outputs differ. "
                "Add a `trial` column that says which one was labelled, counting from 0."
            )
        is_case = matches[0].case_id is not None and "#" not in name
        return replace(matches[0], id=matches[0].case_id or name) if is_case else matches[0]


def _sides(cells: pl.Series, sheet: Sheet, found: Mapping[str, str]) -> pl.Series:
    """Which of its two items each row prefers, named by its id, its side or its column."""
    words = {word: side for side, own in _SIDE_WORDS.items() for word in own}
    words |= {found[side].lower(): side for side in ("first", "second")}
    sides = []
    for said, row in zip(label_column(cells), sheet.rows, strict=True):
        ids = {id_text(row.get(found[side])).lower(): side for side in ("first", "second")}
        sides.append(said and ids.get(said, words.get(said, "?")))
    column = pl.Series(sides, dtype=pl.String)
    advice = "is neither of the row's two items. Write the better one's id, or a, b or tie"
    refuse_first(cells, column == "?", sheet.origin, advice)
    return column


def _text(cell: object) -> str | None:
    return None if cell is None else to_text(cell).strip() or None
