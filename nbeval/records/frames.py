"""The one place where an inner table becomes the user's kind of frame."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import polars as pl

from nbeval.records.values import to_text

FrameKind: TypeAlias = Literal["pandas", "polars", "arrow"]
# A pandas, Polars or Arrow table, whichever the user works in.
Frame: TypeAlias = Any


def to_frame(table: pl.DataFrame, kind: FrameKind) -> Frame:
    """A copy of `table` that the user is free to change."""
    if kind == "polars":
        return table.clone()
    return table.to_arrow() if kind == "arrow" else table.to_pandas()


def to_column(name: str, values: Sequence[object]) -> pl.Series:
    """Python values as a column. Mixed or nested values become text, so that none is lost."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(name, values, dtype=pl.Boolean)
    if kinds == {int} and all(abs(v) < 2**63 for v in values if isinstance(v, int)):
        return pl.Series(name, values, dtype=pl.Int64)
    if kinds in ({float}, {int, float}):
        return pl.Series(name, values, dtype=pl.Float64, strict=False).fill_nan(None)
    lists = [value for value in values if isinstance(value, list)]
    if kinds == {list} and all(isinstance(item, str) for items in lists for item in items):
        return pl.Series(name, values, dtype=pl.List(pl.String))
    return pl.Series(name, [None if v is None else to_text(v) for v in values], dtype=pl.String)


def rows_to_table(rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    """Mappings as a table with a column for every key that any of them has."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([to_column(name, [row.get(name) for row in rows]) for name in names])


def stretches_of(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The value and length of each stretch of equal rows. A case's rows tend to stand together."""
    found = column.rle().struct.unnest()
    return found["value"].alias(column.name), found["len"]
