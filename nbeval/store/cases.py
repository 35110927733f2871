"""Golden sets in the database. A stored set never changes: an edit makes another."""

from datetime import UTC, datetime

import orjson
import polars as pl

from nbeval.records.case import Case
from nbeval.records.frames import rows_to_table
from nbeval.records.values import digest
from nbeval.store.database import Connection


def insert(connection: Connection, table: str, rows: pl.DataFrame, **constants: int) -> None:
    """Append `rows` to `table` by column name, each with the same `constants`."""
    if rows.is_empty():
        return
    columns = ["*", *(f"{value:d} AS {name}" for name, value in constants.items())]
    # In one piece: each chunk would end in a short row group, which closing the file rewrites.
    connection.register("batch", rows.rechunk())
    connection.execute(f"INSERT INTO {table} BY NAME SELECT {', '.join(columns)} FROM batch")
    connection.unregister("batch")


def save_set(connection: Connection, name: str, version: str, cases: pl.DataFrame) -> int:
    """The id of the set with this name and content, stored now if it is new."""
    listing = digest(cases.write_ndjson())
    query = "SELECT set_id FROM golden_sets WHERE name = ? AND listing = ?"
    if known := connection.execute(query, [name, listing]).fetchall():
        return int(known[0][0])
    query = "SELECT coalesce(max(set_id), 0) + 1 FROM golden_sets"
    set_id = int(connection.execute(query).fetchall()[0][0])
    row = [set_id, name, version, listing, datetime.now(UTC).replace(tzinfo=None)]
    connection.execute("INSERT INTO golden_sets VALUES (?, ?, ?, ?, ?)", row)
    insert(connection, "cases", cases.with_row_index("position"), set_id=set_id)
    return set_id


def read_set(connection: Connection, set_id: int) -> pl.DataFrame:
    columns = "position, case_id, input, input_json, key, tags"
    query = f"SELECT {columns} FROM cases WHERE set_id = {set_id:d}"
    table: pl.DataFrame = connection.sql(query).pl()
    return table.sort("position").drop("position")  # It is nearly free here, as they come in order.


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
