"""CSV and its relatives. Every cell stays text, so `0031` and `NA` are what they say."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from nbeval.formats.files import MAX_BYTES
from nbeval.formats.grid import Grid, find_header, grid_to_sheet
from nbeval.formats.sheet import Sheet
from nbeval.records.errors import InputError

_SEPARATORS = ",;\t|"


def read_delimited(text: str, label: str, known: Collection[str]) -> Sheet:
    return grid_to_sheet(records_of(text, label, known)[1], label, "line", known)


def records_of(text: str, label: str, known: Collection[str]) -> tuple[str, Grid]:
    """The separator, and each record with the number of its first line."""
    with _long_cells():
        top = text[:200_000]
        separator = max(_SEPARATORS, key=lambda candidate: _fit(top, candidate, known))
        try:
            grid = list(_rows(text, separator, label))
        except InputError:
            if separator != "\t":
                raise
            # Between tabs, a quote is usually just a quote.
            grid = [(n, line.split("\t")) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1)]
    return separator, grid


def _fit(text: str, separator: str, known: Collection[str]) -> tuple[int, int]:
    """How well a separator splits the header: first into names that we know, then at all."""
    grid: list[tuple[int, list[str]]] = []
    with suppress(InputError):
        grid.extend(islice(_rows(text, separator, ""), 40))
    if not grid:
        return 0, 0
    start, hits = find_header(grid, known)
    return hits, len(grid[start][1])


def _rows(text: str, separator: str, label: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    first_line = 1
    try:
        for cells in reader:
            yield first_line, cells
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{label}, line {first_line}: a double quote is not closed, or text follows the "
            'closing one. Quote the whole value, and write a quote inside it twice: "a ""b"" c".'
        ) from error


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module refuses cells past 128 KB, which a transcript soon is."""
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)
