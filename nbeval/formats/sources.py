"""Any source (a path, a frame or dicts) as rows, or as a table."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from nbeval.formats.columns import plain_name
from nbeval.formats.delimited import read_delimited
from nbeval.formats.files import format_of, read_text, require_file, too_deep
from nbeval.formats.frames import frame_kind, frame_rows, from_frame
from nbeval.formats.json_text import is_too_deep, read_json
from nbeval.formats.markdown import read_markdown
from nbeval.formats.sheet import Document, Origin, Sheet
from nbeval.formats.tools.inspect_logs import read_archive
from nbeval.formats.workbook import read_workbook
from nbeval.records.errors import InputError, clip
from nbeval.records.frames import rows_to_table

# A path, a pandas, Polars or Arrow table, a list of dicts or a dict of lists.
Source: TypeAlias = Any

_DELIMITED = (".csv", ".tsv", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_FOR_EVERY_CASE = {"default", "defaults", "checks", "assert", "assertions", "expect"}
_MARKDOWN = (".md", ".markdown")
_WORKBOOK = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")


# Given a JSON or YAML document, the rows of another tool's that it holds, if it holds any.
Convert: TypeAlias = Callable[[Document], Sheet | None]


def _as_it_is(document: Document) -> None:
    return None


def path_of(source: Source) -> Path | None:
    """The file that a source names. A workbook's sheet may follow it, as in book.xlsx#Cases."""
    if not isinstance(source, str | os.PathLike):
        return None
    return Path(re.sub(r"(?i)(\.xls[xm])#[^/]*$", r"\1", os.fspath(source))).expanduser()


def read_sheet(source: Source, known: Collection[str], convert: Convert = _as_it_is) -> Sheet:
    """Rows as Python values. `known` holds the plain names that a header is likely to have."""
    if bulk := _as_frame(source):
        return Sheet(bulk[1], frame_rows(bulk[0]))
    if (path := path_of(source)) is None:
        return _from_python(source, known, convert)
    label, ending = str(path), format_of(path)
    if ending in _DELIMITED:
        return read_delimited(read_text(path), label, known)
    if ending in _MARKDOWN:
        return read_markdown(read_text(path), label, known)
    if ending in _WORKBOOK:
        return read_workbook(path, Path(source).name[len(path.name) + 1 :] or None, known)
    if document := read_archive(path) if ending == ".eval" else read_document(path):
        return convert(document) or from_document(document, label, known)
    require_file(path)
    endings = ", ".join((*_DELIMITED, *_JSON, *_YAML, *_PARQUET, *_WORKBOOK, *_MARKDOWN))
    raise InputError(f"{path}: its ending does not say how to read it. Use one of {endings}.")


def read_document(path: Path) -> Document | None:
    """The values in a JSON or YAML file; None for any other kind."""
    if (ending := format_of(path)) in _JSON:
        document = read_json(read_text(path), str(path))
        return replace(document, is_list=document.is_list or ending != ".json")
    if ending not in _YAML:
        return None
    from nbeval.formats.yaml_text import read_yaml

    parts = read_yaml(read_text(path), str(path))
    values = [value for part in parts for value in (part if isinstance(part, list) else [part])]
    return Document(values, None, len(parts) != 1 or isinstance(parts[0], list))


def read_table(
    source: Source, known: Collection[str], convert: Convert = _as_it_is
) -> tuple[pl.DataFrame, Origin]:
    """Like `read_sheet`, but columns stay columns."""
    if bulk := _as_frame(source):
        return from_frame(bulk[0]), bulk[1]
    sheet = read_sheet(source, known, convert)
    return rows_to_table(sheet.rows), sheet.origin


def _as_frame(source: Source) -> tuple[Any, Origin] | None:
    if frame_kind(source):
        return source, Origin("The table")
    if (path := path_of(source)) is None or format_of(path) not in _PARQUET:
        return None
    require_file(path)
    try:
        return pl.read_parquet(path, glob=False), Origin(str(path))
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({clip(str(error))}). Export it again."
        ) from error


def _from_python(source: Source, known: Collection[str], convert: Convert) -> Sheet:
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"A {type(source).__name__} cannot be loaded. Give a path, "
            "a DataFrame or a list of dicts."
        )
    is_list = not isinstance(source, Mapping)
    document = Document(list(source) if is_list else [source], None, is_list)
    sheet = convert(document) or from_document(document, "The list", known)
    for index, row in enumerate(sheet.rows):
        if any(isinstance(value, dict | list) for value in row.values()) and is_too_deep(row):
            raise too_deep(sheet.origin.place(index))
    return sheet


def from_document(document: Document, label: str, known: Collection[str]) -> Sheet:
    values, lines = document.values, document.lines
    if not document.is_list and isinstance(values[0], Mapping):
        inner = _unwrapped(values[0], label, known)
        values, lines = (values, lines) if inner is None else (inner, None)
    if values and all(hasattr(value, "line") for value in values):
        lines = [value.line for value in values]
    origin = Origin(label, "item" if lines is None else "line", lines)
    for index, value in enumerate(values):
        if not isinstance(value, Mapping):
            raise InputError(
                f"{origin.place(index)}: found {clip(repr(value), 40)} where named fields belong. "
                'Write each row as a mapping, such as {"id": "a", "input": "..."}.'
            )
        if not isinstance(value, dict) or not all(type(key) is str for key in value):
            values[index] = {str(key): item for key, item in value.items()}
    return Sheet(origin, values)


def _unwrapped(document: Mapping[Any, Any], label: str, known: Collection[str]) -> list[Any] | None:
    """The rows inside a lone mapping: columns of values, one list of rows, or rows by id."""
    ours = [value for key, value in document.items() if plain_name(str(key)) in known]
    if ours and all(_is_column(value) for value in ours):
        return _from_columns(document, label)
    if ours and all(isinstance(v, Mapping) and all(str(k).isdigit() for k in v) for v in ours):
        return _from_columns({k: list(v.values()) for k, v in document.items()}, label)  # pandas'.
    lists = [
        v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], Mapping)
    ]
    wrappers = {"cases", "tests", "examples", "data", "rows", "items", "results", "trials"}
    named = [v for k, v in document.items() if plain_name(str(k)) in wrappers and v in lists]
    if len(named) == 1 or (len(lists) == 1 and not ours):
        for key in (k for k in document if plain_name(str(k)) in _FOR_EVERY_CASE):
            raise InputError(
                f"{label}: `{key}` beside the cases is not read. Put it in each case, "
                "or pass checks= to ws.run."
            )
        return list((named or lists)[0])
    if document and not ours and all(isinstance(value, Mapping) for value in document.values()):
        return [{"case_id": key, **row} for key, row in document.items()]
    return None


def _is_column(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def _from_columns(columns: Mapping[Any, Any], label: str) -> list[Any]:
    lists = {
        name: column.tolist() if hasattr(column, "tolist") else list(column)
        for name, column in columns.items()
        if _is_column(column)
    }
    if len(lengths := {len(column) for column in lists.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(column)}" for name, column in lists.items())
        raise InputError(f"{label}: its columns differ in length ({sizes}). Make them equal.")
    return [
        {name: lists[name][i] if name in lists else value for name, value in columns.items()}
        for i in range(lengths.pop())
    ]
