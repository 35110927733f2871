"""A grid of cells, as spreadsheets and people make them, to named rows."""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from nbeval.formats.columns import plain_name
from nbeval.formats.sheet import Origin, Sheet
from nbeval.records.errors import InputError, clip

# Each row's number in the user's editor, and its cells.
Grid: TypeAlias = Sequence[tuple[int, Sequence[str]]]

_MAX_TITLE_ROWS = 30
SUMMARY_WORDS = ("Total", "TOTAL", "Totals", "Grand Total", "Grand total", "Sum", "Average", "Mean")


def find_header(grid: Grid, known: Collection[str]) -> tuple[int, int]:
    """The index of the header row, past any title, and how many of its names we know."""
    top = [[cell for cell in cells if cell.strip()] for _, cells in grid[:_MAX_TITLE_ROWS]]
    hits = [sum(plain_name(cell) in known for cell in row if len(cell) < 80) for row in top]
    widest = max(map(len, top), default=0)
    for index, row in enumerate(top):
        # What stands above a header is narrower than it, or is set off by an empty row.
        is_title = all(len(above) < len(row) for above in top[:index]) or (
            not top[index - 1] and hits[index] >= min(len(row), 2) and not any(hits[:index])
        )
        better_below = any(
            h > hits[index] and len(r) > len(row) for h, r in zip(hits, top, strict=True)
        )
        if hits[index] and is_title and not better_below:
            return index, hits[index]
    return next((i for i, row in enumerate(top) if len(row) >= min(widest, 2)), 0), 0


def grid_to_sheet(grid: Grid, label: str, unit: str, known: Collection[str]) -> Sheet:
    if not any(cell.strip() for _, cells in grid for cell in cells):
        return Sheet(Origin(label), [])
    start, _ = find_header(grid, known)
    number, header = grid[start]
    names = [" ".join(cell.split()) for cell in header]
    for name in names:
        if name and names.count(name) > 1:
            raise InputError(
                f"{label}, {unit} {number}: two columns are named {name!r}. Rename one of them."
            )
    # An unnamed column on the left is a saved index; one further on may hold somebody's data.
    first_named = next(index for index, name in enumerate(names) if name)
    names = [name or f"column_{i + 1}" for i, name in enumerate(names)]
    rows: list[dict[str, Any]] = []
    numbers = []
    for number, cells in grid[start + 1 :]:
        if not "".join(cells[first_named:]).strip() or cells == header:
            continue
        if extra := "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{label}, {unit} {number}: {clip(extra, 40)!r} stands beyond the last "
                f"column, {names[-1]!r}. Put double quotes around a value that holds the "
                "separator, or give that column a name."
            )
        row = zip(names[first_named:], cells[first_named:], strict=False)
        rows.append({name: cell or None for name, cell in row})
        numbers.append(number)
    if (
        len(rows) > 1
        and (word := next(filter(None, rows[-1].values())).strip(": ")) in SUMMARY_WORDS
    ):
        raise InputError(
            f"{label}, {unit} {numbers[-1]}: the last row, {word!r}, seems to sum up the others. "
            "Delete it; if it is a row like any other, move it up."
        )
    blank = [name for name, cell in zip(names, header, strict=True) if not cell.strip()]
    padding = {name for name in blank if not any((row.get(name) or "").strip() for row in rows)}
    # Every row has every column, so that a short row has the same shape as the others.
    kept = [name for name in names[first_named:] if name not in padding]
    rows = [row if list(row) == kept else {name: row.get(name) for name in kept} for row in rows]
    return Sheet(Origin(label, unit, numbers, typed=False), rows)
