"""Tables in a Markdown file."""

import html
import re
from collections.abc import Collection, Iterator

from nbeval.formats.columns import plain_name
from nbeval.formats.grid import grid_to_sheet
from nbeval.formats.sheet import Sheet
from nbeval.records.errors import InputError

_RULE = re.compile(r"\s*\|?(\s*:?-+:?\s*\|)*\s*:?-+:?\s*\|?\s*")
_WRAPPED = re.compile(r"(\*\*|`)((?:(?!\1).)+)\1")


def read_markdown(text: str, label: str, known: Collection[str]) -> Sheet:
    """The tables whose header we know, as one. Sections of a set often repeat their header."""
    tables = list(_tables(text))
    if not tables:
        raise InputError(f"{label} has no table. Put a row such as |---|---| under the header row.")
    ours = [t for t in tables if any(plain_name(cell) in known for cell in t[0][1])] or tables[:1]
    first, *others = ours
    for table in others:
        if table[0][1] != first[0][1]:
            raise InputError(
                f"{label}, line {table[0][0]}: this table has other columns than the one on line "
                f"{first[0][0]}. Give them the same header, or keep one table to a file."
            )
    return grid_to_sheet([row for table in ours for row in table], label, "line", known)


def _tables(text: str) -> Iterator[list[tuple[int, list[str]]]]:
    uncommented = re.sub(r"(?ms)^ *<!--.*?-->", lambda found: "\n" * found[0].count("\n"), text)
    lines = re.split(r"\r\n?|\n", uncommented)
    rows: list[tuple[int, list[str]]] = []
    in_code = False
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        in_code ^= line.lstrip().startswith("```")
        if "|" not in line or in_code:
            continue
        if "|" in following and _RULE.fullmatch(following) and not _RULE.fullmatch(line):
            if rows:
                yield rows
            rows = [(number, _cells(line))]
        # After an empty line, a row that is drawn as one still belongs to the table above.
        elif (
            rows
            and not _RULE.fullmatch(line)
            and (number - rows[-1][0] <= 1 + (len(rows) == 1) or line.lstrip()[0] == "|")
        ):
            rows.append((number, _cells(line)))
    if rows:
        yield rows


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]
    bare = [wrapped[2] if (wrapped := _WRAPPED.fullmatch(cell)) else cell for cell in cells]
    plain = [re.sub(r"\\([_*#`])", r"\1", re.sub(r"<br ?/?>", "\n", cell)) for cell in bare]
    return [re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), cell) for cell in plain]
