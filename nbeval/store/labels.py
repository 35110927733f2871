"""People's labels. A label is never overwritten: a correction is a further row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Literal, TypeAlias

import orjson
import polars as pl

from nbeval.records.errors import InputError
from nbeval.records.item import Item
from nbeval.records.labels import Label, LabelKind
from nbeval.records.values import to_json
from nbeval.store.database import Connection, Database
from nbeval.store.rows import Row, fetch, insert, lent, next_number, now, select

Key: TypeAlias = tuple[str, str, str]
Origin: TypeAlias = Literal["loaded", "review", "settled"]


@dataclass(frozen=True)
class LabelSet:
    name: str
    kind: LabelKind
    choices: tuple[str, ...]


class LabelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def is_same_file(self, other: "LabelStore") -> bool:
        path = self._database.path
        return other is self or (path is not None and path == other._database.path)

    def sets(self) -> dict[str, LabelSet]:
        query = "SELECT name, arg_max(kind, label_id), arg_max(choices, label_id) FROM labels"
        with self._database.reading() as connection:
            rows = connection.execute(f"{query} GROUP BY name ORDER BY max(label_id)").fetchall()
        return {name: LabelSet(name, kind, tuple(orjson.loads(own))) for name, kind, own in rows}

    def current(self, name: str, keys: Collection[Key] | None = None) -> list[Label]:
        """The labels that stand; with `keys`, the last that each of those was given."""
        used = (
            "SELECT item FROM labels WHERE name = $1 UNION SELECT other FROM labels WHERE name = $1"
        )
        with self._database.reading() as connection:
            rows = select(connection, "labels", "label_id", name=name)
            stored = connection.execute(f"FROM items WHERE item IN ({used})", [name]).fetchall()
        items = {key: Item(**orjson.loads(content)) for key, content in stored}
        latest = {
            _key(row): row for row in rows if keys is None or (_key(row) in keys and row["label"])
        }
        return [
            Label(items[item], row["label"], row["reason"], items.get(other), dimension)
            for (item, other, dimension), row in latest.items()
            if row["label"] is not None
        ]

    def history(self, name: str) -> pl.DataFrame:
        columns = (
            "item_id AS id, other_id, dimension, label, reason, origin, created_at, is_current"
        )
        query = f"SELECT {columns} FROM labels WHERE name = ? ORDER BY label_id"
        with self._database.reading() as connection:
            return fetch(connection, query, name)

    def reviewed(self, run_id: int) -> dict[str, str]:
        """The cases of a run that a person passed or failed in the widget. A fail stands."""
        query = (
            "SELECT case_id, min(label) FROM labels WHERE run_id = ? AND is_current "
            "AND origin = 'review' AND kind = 'pass/fail' GROUP BY case_id"
        )
        with self._database.reading() as connection:
            return dict(connection.execute(query, [run_id]).fetchall())

    def load(self, into: LabelSet, labels: Sequence[Label]) -> None:
        """Store what a source says that it did not say before. So a correction made here stays."""
        with self._database.writing() as connection:
            rows = select(connection, "labels", "label_id", name=into.name)
            _require_kind(into, rows)
            before = {_key(row): row for row in rows if row["origin"] == "loaded"}
            fresh = [
                _row(label)
                for label in labels
                if (old := before.pop(label.key, None)) is None
                or (old["label"], old["reason"]) != (label.value, label.reason)
            ]
            gone = [
                row | {"label": None, "reason": None} for row in before.values() if row["label"]
            ]
            query = "UPDATE labels SET choices = $1 WHERE name = $2 AND choices != $1"
            connection.execute(query, [to_json(into.choices), into.name])
            _save_items(connection, labels)
            _add(connection, into, [*gone, *fresh], "loaded")

    def add(self, into: LabelSet, label: Label, origin: Origin) -> None:
        """Store one label. While only its reason is being typed, it stays one row."""
        item, other, dimension = label.key
        same = {"name": into.name, "item": item, "other": other, "dimension": dimension}
        with self._database.writing() as connection:
            last = select(connection, "labels", "label_id", **same)[-1:]
            if last and (last[0]["label"], last[0]["origin"]) == (label.value, origin):
                query = "UPDATE labels SET reason = ? WHERE label_id = ?"
                connection.execute(query, [label.reason, last[0]["label_id"]])
            else:
                _save_items(connection, [label])
                _add(connection, into, [_row(label)], origin)


def _key(row: Row) -> Key:
    return row["item"], row["other"], row["dimension"]


def _row(label: Label) -> Row:
    item, (key, other, dimension) = label.item, label.key
    return {
        "item_id": item.id,
        "other_id": label.other and label.other.id,
        "dimension": dimension,
        "label": label.value,
        "reason": label.reason,
        "run_id": item.run_id,
        "case_id": item.case_id,
        "trial": item.trial,
        "item": key,
        "other": other,
    }


def _require_kind(into: LabelSet, rows: Sequence[Row]) -> None:
    if rows and rows[-1]["kind"] != into.kind:
        raise InputError(
            f"The labels {into.name!r} are of kind {rows[-1]['kind']}, and these are of kind "
            f"{into.kind}. Give these another name=."
        )


def _add(connection: Connection, into: LabelSet, rows: Sequence[Row], origin: Origin) -> None:
    if not rows:
        return
    first, stamp = next_number(connection, "labels", "label_id"), now()
    shared = {"name": into.name, "kind": into.kind, "choices": to_json(into.choices)}
    shared |= {"origin": origin}
    table = pl.DataFrame(
        [
            {**row, **shared, "created_at": stamp, "label_id": first + index}
            | {"is_current": row["label"] is not None}
            for index, row in enumerate(rows)
        ],
        infer_schema_length=None,
    )
    with lent(connection, "newer", table.select("item", "other", "dimension")):
        connection.execute(
            "UPDATE labels SET is_current = false WHERE name = ? AND is_current "
            "AND (item, other, dimension) IN (SELECT item, other, dimension FROM newer)",
            [into.name],
        )
    insert(connection, "labels", table)


def _fields(item: Item) -> Row:
    return {own.name: getattr(item, own.name) for own in fields(Item)}


def _save_items(connection: Connection, labels: Sequence[Label]) -> None:
    items = {item.key: item for label in labels for item in (label.item, label.other) if item}
    table = pl.DataFrame(
        {"item": list(items), "content": [to_json(_fields(item)) for item in items.values()]}
    )
    with lent(connection, "given", table):
        connection.execute(
            "MERGE INTO items USING given USING (item) WHEN NOT MATCHED THEN INSERT "
            "WHEN MATCHED AND items.content != given.content THEN UPDATE"
        )
