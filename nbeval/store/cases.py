"""Golden sets in the database. A stored set never changes: an edit makes another."""

import orjson
import polars as pl

from nbeval.records.case import Case
from nbeval.records.frames import rows_to_table, stretches_of
from nbeval.records.run import RunRecord
from nbeval.records.values import digest
from nbeval.store.database import Connection
from nbeval.store.rows import append, fetch, insert, next_number, now, select


def save_set(connection: Connection, name: str, version: str, cases: pl.DataFrame) -> int:
    """The id of the set with this name and content, stored now if it is new."""
    content = {"name": name, "listing": digest(cases.write_ndjson())}
    if known := select(connection, "golden_sets", "set_id", **content):
        return int(known[0]["set_id"])
    set_id = next_number(connection, "golden_sets", "set_id")
    row = {"set_id": set_id, "version": version, "created_at": now(), **content}
    append(connection, "golden_sets", row)
    insert(connection, "cases", cases.with_row_index("position"), set_id=set_id)
    return set_id


def read_set(connection: Connection, set_id: int) -> pl.DataFrame:
    columns = "case_id, input, input_json, key, tags"
    return _in_order(connection, f"{columns} FROM cases WHERE set_id = {set_id:d}")


def save_case_ids(connection: Connection, record: RunRecord, trials: pl.DataFrame) -> pl.Series:
    """List the cases of a run that has no golden set."""
    ids = stretches_of(trials["case_id"])[0].unique(maintain_order=True)
    rows = ids.to_frame().with_row_index("position")
    insert(connection, "loaded_cases", rows, run_id=record.run_id)
    return ids


def read_case_ids(connection: Connection, record: RunRecord) -> pl.Series:
    """A run's cases, as the `case_position` of its trials counts them."""
    rows = f"loaded_cases WHERE run_id = {record.run_id:d}"
    if record.set_id is not None:
        rows = f"cases WHERE set_id = {record.set_id:d}"
    return _in_order(connection, f"case_id FROM {rows}").to_series()


def _in_order(connection: Connection, query: str) -> pl.DataFrame:
    table = fetch(connection, f"SELECT position, {query}")
    # Far cheaper than ORDER BY, as they come in order.
    return (table if table["position"].is_sorted() else table.sort("position")).drop("position")


def to_cases(stored: pl.DataFrame) -> tuple[Case, ...]:
    return tuple(
        Case(id_, text if raw is None else orjson.loads(raw), orjson.loads(key), orjson.loads(tags))
        for id_, text, raw, key, tags in stored.iter_rows()
    )


def with_tag_columns(stored: pl.DataFrame) -> pl.DataFrame:
    """`case_id`, `input`, `key` and a column for each tag."""
    own = stored.select("case_id", "input", "key")
    distinct = stored["tags"].unique(maintain_order=True)  # Most cases share theirs with others.
    tags = rows_to_table(orjson.loads(f"[{','.join(distinct)}]"))
    rows = stored["tags"].cast(pl.Enum(distinct)).to_physical()
    return own.hstack([tag.gather(rows) for tag in tags if tag.name not in own.columns])
