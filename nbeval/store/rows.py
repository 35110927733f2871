"""Small tables, read and written a few rows at a time."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeAlias

from nbeval.store.database import Connection

Row: TypeAlias = dict[str, Any]


def now() -> datetime:
    """In UTC, without its zone, as every time is stored."""
    return datetime.now(UTC).replace(tzinfo=None)


def select(connection: Connection, table: str, order: str, **equal: object) -> list[Row]:
    where = " AND ".join(["true", *(f"{name} = ?" for name in equal)])
    query = f"SELECT * FROM {table} WHERE {where} ORDER BY {order}"
    found = connection.execute(query, list(equal.values()))
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


def append(connection: Connection, table: str, row: Mapping[str, Any]) -> None:
    names, marks = ", ".join(row), ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(row.values()))


def next_number(connection: Connection, table: str, column: str) -> int:
    query = f"SELECT coalesce(max({column}), 0) + 1 FROM {table}"
    return int(connection.execute(query).fetchall()[0][0])
