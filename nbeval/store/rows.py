"""What every table is read and written with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeAlias

import polars as pl

from nbeval.store.database import Connection

Row: TypeAlias = dict[str, Any]


def now() -> datetime:
    """In UTC, without its zone, as every time is stored."""
    return datetime.now(UTC).replace(tzinfo=None)


def fetch(connection: Connection, query: str, *params: object) -> pl.DataFrame:
    table: pl.DataFrame = connection.sql(query, params=list(params)).pl()
    return table


def select(connection: Connection, table: str, order: str, **equal: object) -> list[Row]:
    where = " AND ".join(["true", *(f"{name} = ?" for name in equal)])
    query = f"SELECT * FROM {table} WHERE {where} ORDER BY {order}"
    found = connection.execute(query, list(equal.values()))
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


@contextmanager
def lent(connection: Connection, name: str, rows: pl.DataFrame) -> Iterator[None]:
    """Let queries read `rows` under `name`."""
    connection.register(name, rows)
    yield
    connection.unregister(name)  # After a failure, the rollback does this.


def append(connection: Connection, table: str, row: Mapping[str, Any]) -> None:
    names, marks = ", ".join(row), ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(row.values()))


def insert(connection: Connection, table: str, rows: pl.DataFrame, **constants: int) -> None:
    """Append `rows` to `table` by column name, each with the same `constants`."""
    if rows.is_empty():
        return
    columns = ["*", *(f"{value:d} AS {name}" for name, value in constants.items())]
    # In one piece: each chunk would end in a short row group, which closing the file rewrites.
    with lent(connection, "batch", rows.rechunk()):
        connection.execute(f"INSERT INTO {table} BY NAME SELECT {', '.join(columns)} FROM batch")


def next_number(connection: Connection, table: str, column: str) -> int:
    query = f"SELECT coalesce(max({column}), 0) + 1 FROM {table}"
    return int(connection.execute(query).fetchall()[0][0])
