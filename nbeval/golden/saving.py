"""Saving a golden set, so that loading the file gives the very same cases."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from nbeval.formats import columns as names
from nbeval.formats import writing
from nbeval.golden.keys import asks_for_checks, refuse_slips
from nbeval.golden.other_tools import langfuse_items, promptfoo_tests
from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError, listed, require_choice

_WRITERS: dict[str, Callable[[writing.Rows], str]] = {
    ".yaml": writing.as_yaml,
    ".yml": writing.as_yaml,
    ".jsonl": writing.as_json_lines,
    ".json": writing.as_json,
    ".csv": lambda rows: writing.as_csv([writing.as_cells(row) for row in rows]),
}
# A tag with one of these names would be read back as something else.
_TAKEN = names.CASE_NAMES | {"metadata", "source", "vars", "name", "turns", "expectedtools"}


def save_golden(
    golden: GoldenSet,
    path: Path,
    format: str | None,
    overwrite: bool,
    read: Callable[[Path], Sequence[Case]],
) -> None:
    require_choice("format", format, ("promptfoo", "langfuse", None))
    endings = [ending for ending in _WRITERS if format is None or ending != ".csv"]
    if (ending := path.suffix.lower()) not in endings:
        raise InputError(f"{path}: its ending does not say how to write it. Use {listed(endings)}.")
    export = {"promptfoo": promptfoo_tests, "langfuse": langfuse_items, None: rows_of}[format]
    text = _WRITERS[ending](export(golden))
    if (
        path.is_file()
        and path.stat().st_size
        and not overwrite
        and path.read_bytes() != text.encode()
    ):
        is_ours = False
        with suppress(InputError):
            is_ours = path.read_bytes() == _WRITERS[ending](rows_of(read(path))).encode()
        if not is_ours:
            raise InputError(
                f"{path} exists, and its comments or layout would be lost. "
                "Save under another name, or pass overwrite=True."
            )
    writing.write_whole(path, text)


def rows_of(cases: GoldenSet | Sequence[Case]) -> list[dict[str, Any]]:
    rows = []
    for case in cases:
        row = {"id": case.id, "input": case.input, **case.key}
        for name, value in sorted(case.tags.items()):
            if _can_stand_alone(name, isinstance(value, dict)):
                row[name] = value
        others = {
            n: v for n, v in case.tags.items() if not _can_stand_alone(n, isinstance(v, dict))
        }
        rows.append(row | ({"metadata": others} if others else {}))
    return rows


@lru_cache(maxsize=1024)
def _can_stand_alone(name: str, is_mapping: bool) -> bool:
    """Whether a tag can be a field beside the others, or must go under `metadata`."""
    plain = names.plain_name(name)
    if not re.fullmatch(r"[A-Za-z]\w*( \w+)*", name) or plain in _TAKEN or asks_for_checks(name):
        return False
    try:
        refuse_slips([name], [])
    except InputError:
        return False
    return not (plain == "tags" and is_mapping)
