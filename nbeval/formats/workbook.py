"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Collection
from datetime import datetime, time
from pathlib import Path
from typing import Any

from nbeval.formats.files import MAX_BYTES, read_bytes, too_large
from nbeval.formats.grid import Grid, find_header, grid_to_sheet
from nbeval.formats.sheet import Sheet
from nbeval.records.errors import InputError, clip, listed, suggest

_MAX_CELLS = 20_000_000  # Empty ones count, since the reader lays out the whole rectangle.


def read_workbook(path: Path, wanted: str | None, known: Collection[str]) -> Sheet:
    """The sheet named `wanted`, or else the one whose header we know."""
    grids = _grids(path)
    if wanted is not None and wanted not in grids:
        raise InputError(f"{path} has no sheet {wanted!r}. {suggest(wanted, grids)}")
    hits = {name: find_header(grid, known)[1] for name, grid in grids.items() if grid}
    # One known word may be chance, as in a sheet of notes; two make a header.
    likely = [name for name in hits if hits[name] >= max(min(max(hits.values()), 2), 1)]
    if wanted is None and len(likely) > 1:
        raise InputError(
            f"{path} has several sheets that could be meant: {listed(likely)}. "
            f"Name one after the path, as in '{path.name}#{likely[0]}'."
        )
    name = wanted or next(iter([*likely, *hits, ""]))
    return grid_to_sheet(grids.get(name, []), f"{path}, sheet {name}", "row", known)


def _grids(path: Path) -> dict[str, Grid]:
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(read_bytes(path))
    try:
        _check_cells(zipfile.ZipFile(data), path)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        sheets = {
            name: _cells(book.get_sheet_by_name(name, load_merged_cells=True))
            for name in book.sheet_names
        }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({clip(str(error))}). "
            "Save it again as .xlsx, with no password."
        ) from error
    return {
        name: [(number, [_text(cell) for cell in row]) for number, row in enumerate(rows, 1)]
        for name, rows in sheets.items()
    }


def _cells(sheet: Any) -> list[list[object]]:
    """A cell that is merged down several rows, as a category often is, belongs to each."""
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows


def _check_cells(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse what the reader would choke on, or would pass off as an empty cell."""
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise too_large(str(path))
    for name in (n for n in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", n)):
        xml = archive.read(name).decode(errors="replace")
        unknown = r'<c r="(\w+)"(?:[^>]* t="e"|[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>(?<!"str"))'
        for cell in re.finditer(unknown, xml):
            if 't="str"' not in cell[0]:
                raise InputError(
                    f"{path}, cell {cell[1]}: its formula has an error or no saved result. Mend it "
                    "and save the file in a spreadsheet; to keep it as text, start it with '."
                )
        filled = re.findall(r'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', xml)
        letters = max((column for column, _ in filled), key=lambda c: (len(c), c), default="A")
        width = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters)))
        if width * int(filled[-1][1] if filled else 0) > _MAX_CELLS:
            raise InputError(
                f"{path}: a sheet reaches column {letters} and row {filled[-1][1]}, more than "
                f"{_MAX_CELLS:,} cells. Delete the stray cells."
            )


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # A spreadsheet keeps 15 digits, and shows 8.0 as 8.
    if isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    if isinstance(cell, time) and not cell.second:
        return f"{cell.hour}:{cell.minute:02}"
    return str(cell).replace("\r\n", "\n")
