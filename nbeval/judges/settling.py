"""Disagreements between a judge and the labels, and a person's ruling on each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, TypeAlias

import polars as pl

from nbeval.formats.columns import plain_name
from nbeval.judges.exam import MarkedExam
from nbeval.records.errors import InputError, listed, require_choice, suggest
from nbeval.records.labels import Label

Ruling: TypeAlias = Literal["rubric wrong", "label wrong"]

MAX_LISTED = 2000
_SIDE_NAMES = {"first": "A is better", "second": "B is better"}
_SCHEMA = {"row": pl.Int64} | dict.fromkeys(
    ("id", "label", "judge", "label_reason", "judge_reason", "output", "other_output"), pl.String
)


@dataclass(frozen=True)
class Settlement:
    ids: Sequence[str]
    ruling: Ruling
    reason: str | None
    corrected: Label | None
    upheld: Label | None = None  # To put back, if an earlier ruling had changed it.


def disagreements_of(marked: MarkedExam) -> pl.DataFrame:
    """Up to `MAX_LISTED` of them. In a pair, A is `output` and B is `other_output`."""
    exam, by_key = marked.exam, labels_by_key(marked)
    said = [name for name in ("judge", "swapped") if name in marked.rows.columns]
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col("human")) for name in said)
    rows = []
    for row in marked.rows.with_row_index().filter(differs).head(MAX_LISTED).to_dicts():
        items = [exam.items[row[side]] for side in ("first", "second") if row[side] is not None]
        labels = labels_in(marked, row["index"], by_key)
        name = " vs ".join(item.id for item in items)
        name += f" ({row['dimension']})" * bool(row["dimension"])
        verdicts = dict.fromkeys(
            _SIDE_NAMES.get(row[own], row[own] or "no verdict") for own in said
        )
        label, reason = _SIDE_NAMES.get(row["human"], labels[0].value), labels[0].reason
        if len(labels) == 2:
            label += f" ({labels[0].value} against {labels[1].value})"
            reasons = zip("AB", labels, strict=True)
            reason = "\n".join(f"{side}: {own.reason}" for side, own in reasons if own.reason)
        verdict, outputs = ", then on a swap ".join(verdicts), [i.output for i in items] + [None]
        because = marked.reason_for(row["index"])
        rows.append((row["index"], name, label, verdict, reason or None, because, *outputs[:2]))
    table = pl.DataFrame(rows, _SCHEMA, orient="row").sort("id")
    return table if exam.is_paired else table.drop("other_output")


def labels_by_key(marked: MarkedExam) -> dict[frozenset[str], list[Label]]:
    found: dict[frozenset[str], list[Label]] = {}
    for label in marked.exam.given:
        found.setdefault(frozenset(filter(None, label.key[:2])), []).append(label)
    return found


def labels_in(
    marked: MarkedExam, row: int, by_key: dict[frozenset[str], list[Label]]
) -> list[Label]:
    """The labels that one row rests on: a preference, one item's label, or two items'."""
    exam = marked.exam
    first, second, dimension, _ = exam.rows.row(row)
    keys = [exam.items[place].key for place in (first, second) if place is not None]
    if exam.labels.kind == "preference":
        return by_key[frozenset(keys)][:1]
    return [
        next(
            own
            for own in by_key[frozenset([key])]
            if plain_name(own.dimension) == plain_name(dimension)
        )
        for key in keys
    ]


def settlement_of(
    marked: MarkedExam,
    wrong: pl.DataFrame,
    name: str,
    ruling: Ruling,
    value: str | float | None,
    reason: str | None,
) -> Settlement:
    require_choice("ruling", ruling, ("rubric wrong", "label wrong"))
    by_key, name = labels_by_key(marked), str(name)
    resting = {own: labels_in(marked, row, by_key) for row, own in wrong["row", "id"].rows()}
    suspects = resting.get(name) or [
        label
        for labels in resting.values()
        for label in labels
        if label.other is None and name in (label.item.id, f"{label.item.id} ({label.dimension})")
    ]
    if not suspects:
        raise InputError(f"The judge has no disagreement on {name!r}. {suggest(name, resting)}")
    keys = {label.key for label in suspects}
    ids = [own for own, labels in resting.items() if any(label.key in keys for label in labels)]
    if ruling == "rubric wrong":
        if value is not None:
            raise InputError("label= goes with 'label wrong'. If the rubric is wrong, it stands.")
        upheld = suspects[0] if len(keys) == 1 else None
        return Settlement([name] if name in resting else ids, ruling, reason, None, upheld)
    if len(keys) > 1:
        names = (f"{own.item.id} ({own.dimension})".removesuffix(" ()") for own in suspects)
        raise InputError(
            f"Say whose label is wrong, in place of {name!r}: {listed(dict.fromkeys(names))}."
        )
    corrected = replace(suspects[0], value=_new_value(marked, suspects[0], value), reason=reason)
    return Settlement(ids, ruling, reason, corrected)


def other_values(marked: MarkedExam, label: Label) -> list[str]:
    return [choice for choice in marked.exam.labels.choices if choice != label.value]


def _new_value(marked: MarkedExam, label: Label, value: str | float | None) -> str:
    if marked.exam.labels.kind == "score":
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"Give the right score of {label.item.id!r}, as in label=4.")
        return str(float(value))
    others = other_values(marked, label)
    sides = [other for other in others if label.other is None or other != "tie"]
    if value is None and len(sides) == 1:
        return sides[0]
    if (word := str(value).strip().lower()) not in others:
        raise InputError(
            f"{label.item.id!r} is labelled {label.value}. Give its right label as label=: "
            f"{listed(others, 9)}."
        )
    return word
