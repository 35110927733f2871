"""The user's pandas, Polars or Arrow table as a Polars one."""

from typing import Any

import polars as pl

from nbeval.records.errors import InputError
from nbeval.records.frames import FrameKind, to_column


def frame_kind(source: object) -> FrameKind | None:
    """Which library `source` is a table of, told without importing any."""
    for kind in type(source).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in ("pandas", "polars") and kind.__name__ in ("DataFrame", "LazyFrame"):
            return "pandas" if library == "pandas" else "polars"
        if library == "pyarrow" and kind.__name__ in ("Table", "RecordBatch"):
            return "arrow"
    return None


def from_frame(frame: Any) -> pl.DataFrame:
    kind = frame_kind(frame)
    if kind == "polars":
        table: pl.DataFrame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        return table
    if kind == "arrow":
        _require_distinct(frame.schema.names)
        return pl.DataFrame(frame)
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    _require_distinct([str(name) for name in frame.columns])
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """A table's rows, with nested values as the user gave them."""
    table = from_frame(frame)
    columns = {
        column.name: (column.fill_nan(None) if column.dtype.is_float() else column).to_list()
        for column in table
    }
    if frame_kind(frame) == "pandas":
        columns |= {str(n): _objects(column) for n, column in frame.items() if column.dtype == "O"}
    else:
        # A struct column has every row's keys, with nulls where a row had none.
        for name in (name for name, kind in table.schema.items() if kind.is_nested()):
            columns[name] = [_without_nulls(value) for value in columns[name]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_pandas(name: str, column: Any) -> pl.Series:
    import numpy as np
    import pyarrow as pa

    if column.dtype == "O":
        return to_column(name, _objects(column))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    try:
        return pl.Series(name, pa.array(column.array, from_pandas=True))
    except (pa.ArrowException, pl.exceptions.PolarsError):
        return to_column(name, _objects(column))


def _objects(column: Any) -> list[Any]:
    return [
        None if missing else value.tolist() if hasattr(value, "tolist") else value
        for value, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The table has two columns named {twice!r}. Rename or drop one of them.")
