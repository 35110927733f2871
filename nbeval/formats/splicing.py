"""Adding rows and fields to a user's own file, leaving every other byte of it as it was."""

import csv
import io
import json
import re
from collections.abc import Collection, Mapping, Sequence
from textwrap import indent
from typing import Any, TypeAlias

from nbeval.formats import writing
from nbeval.formats.delimited import records_of
from nbeval.formats.grid import find_header

Fields: TypeAlias = Mapping[str, Any]
Splice: TypeAlias = tuple[int, int, str]  # From, to, and what goes there.

EDITABLE = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv")


def edited(
    text: str,
    ending: str,
    known: Collection[str],
    changes: Mapping[int, Fields],
    added: Sequence[Fields],
) -> str:
    """`text` with fields set in some rows, which count from 0, and with more rows at the end.

    Raises LookupError where it cannot find the rows. The caller must check the result.
    """
    if ending in (".csv", ".tsv"):
        splices = _in_table(text, known, changes, added)
    elif ending in (".jsonl", ".ndjson"):
        splices = _in_lines(text, changes, added)
    else:
        splices = _in_tree(text, changes, added, is_json=ending == ".json")
    line_end = "\r\n" if "\r\n" in text else "\n"
    pieces, done = [], 0
    for start, end, new in sorted(splices):
        pieces += [text[done:start], re.sub(r"\r?\n", line_end, new)]
        done = end
    return "".join([*pieces, text[done:]])


def _in_lines(text: str, changes: Mapping[int, Fields], added: Sequence[Fields]) -> list[Splice]:
    lines = list(re.finditer(r"\{[^\r\n]*\}", text))
    splices = [
        (start + lines[row].start(), end + lines[row].start(), new)
        for row, fields in changes.items()
        for start, end, new in _with_fields(_tree(lines[row][0], True), fields, lines[row][0])
    ]
    end = len(text.rstrip())
    return [*splices, (end, end, "".join(f"\n{_json(row)}" for row in added))]


def _in_tree(
    text: str, changes: Mapping[int, Fields], added: Sequence[Fields], *, is_json: bool
) -> list[Splice]:
    root = _tree(text, is_json)
    lists = (
        [root] if root.id == "sequence" else [own for _, own in root.value if own.id == "sequence"]
    )
    rows = max(lists, key=lambda own: len(own.value), default=None)
    if rows is None or any(row.id != "mapping" for row in rows.value):
        raise LookupError
    splices = [
        s for row, fields in changes.items() for s in _with_fields(rows.value[row], fields, text)
    ]
    last = rows.value[-1]
    if rows.flow_style:
        margin, is_long = " " * last.start_mark.column, last.start_mark.line < last.end_mark.line
        written = (
            json.dumps(row, ensure_ascii=False, indent=2 if is_long else None) for row in added
        )
        more = "".join(f",\n{indent(own, margin)}" for own in written)
        return [*splices, (last.end_mark.index, last.end_mark.index, more)]
    # After the last line of the last row, and so before any comment that closes the file.
    leaf = last
    while leaf.id != "scalar" and not leaf.flow_style:
        leaf = leaf.value[-1][1] if leaf.id == "mapping" else leaf.value[-1]
    end = _line_end(text, len(text[: leaf.end_mark.index].rstrip()))
    dash = text.rindex("-", 0, last.start_mark.index)
    margin = " " * (dash - text.rfind("\n", 0, dash) - 1)
    gap = "\n\n" if re.search(r"\n\s*\n\s*\Z", text[:dash]) else "\n"
    more = "".join(gap + indent(writing.as_yaml([row]), margin).removesuffix("\n") for row in added)
    return [*splices, (end, end, more + "\n" * bool(more and end == len(text)))]


def _with_fields(row: Any, fields: Fields, text: str) -> list[Splice]:
    present = {key.value: value for key, value in row.value}
    splices = [
        (present[name].start_mark.index, present[name].end_mark.index, _json(value))
        for name, value in fields.items()
        if name in present
    ]
    fresh = {name: value for name, value in fields.items() if name not in present}
    key, value = row.value[-1] if row.flow_style else row.value[0]
    margin = "\n" + " " * key.start_mark.column
    if row.flow_style:
        gap = margin if key.start_mark.line > row.start_mark.line else " "
        at = value.end_mark.index
        new = "".join(f",{gap}{_json(n)}: {_json(v)}" for n, v in fresh.items())
    elif value.start_mark.line == value.end_mark.line == key.start_mark.line:
        at = _line_end(text, value.end_mark.index)
        new = "".join(f"{margin}{n}: {_json(v)}" for n, v in fresh.items())
    else:
        at = key.start_mark.index
        new = "".join(f"{n}: {_json(v)}{margin}" for n, v in fresh.items())
    return [*splices, (at, at, new)]


def _in_table(
    text: str, known: Collection[str], changes: Mapping[int, Fields], added: Sequence[Fields]
) -> list[Splice]:
    separator, grid = records_of(text, "", known)
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text)), len(text)]
    top = find_header(grid, known)[0]
    rows = [top, *(i for i in range(top + 1, len(grid)) if "".join(grid[i][1]).strip())]
    updates = {rows[row + 1]: writing.as_cells(fields) for row, fields in changes.items()}
    more = [writing.as_cells(row) for row in added]
    header = [" ".join(name.split()) for name in grid[top][1]]
    names = header + list(
        dict.fromkeys(n for row in (*updates.values(), *more) for n in row if n not in header)
    )

    def line(cells: Sequence[str]) -> str:
        csv.writer(out := io.StringIO(), delimiter=separator).writerow(cells)
        return out.getvalue().removesuffix("\r\n")

    splices = []
    for index in rows:
        number, cells = grid[index]
        stop = starts[grid[index + 1][0] - 1] if index + 1 < len(grid) else len(text)
        start = starts[number - 1]
        end = start + len(text[start:stop].rstrip("\r\n"))
        padded, update = [*cells, *[""] * (len(names) - len(cells))], updates.get(index, {})
        new = [update.get(name, cell) for name, cell in zip(names, padded, strict=False)]
        new = [*cells, *names[len(header) :]] if index == top else new
        if new[: len(cells)] != list(cells[: len(new)]):
            splices.append((start, end, line(new)))
        elif len(new) > len(cells):
            splices.append((end, end, line(["-", *new[len(cells) :]])[1:]))
    last = "".join("\n" + line([row.get(name, "") for name in names]) for row in more)
    if splices and splices[-1][1] == end:
        return [*splices[:-1], (*splices[-1][:2], splices[-1][2] + last)]
    return [*splices, (end, end, last)]


def _tree(text: str, is_json: bool) -> Any:
    """Nodes that know where they stand in the text. JSON is YAML, but for its tabs."""
    import yaml

    try:
        return yaml.compose(text.replace("\t", " ") if is_json else text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise LookupError from error


def _line_end(text: str, start: int) -> int:
    found = re.compile(r"\r?\n").search(text, start)
    return found.start() if found else len(text)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
