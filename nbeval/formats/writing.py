"""Rows to files that read back the same, and that a spreadsheet will not take for formulas."""

import csv
import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from nbeval.formats.grid import SUMMARY_WORDS
from nbeval.records.errors import InputError
from nbeval.records.values import to_json

JSON_SUFFIX = ":json"
Rows = Sequence[Mapping[str, Any]]


def is_plain_cell(value: object) -> bool:
    """Whether a value can stand in a CSV cell as it is, to be read back as that text."""
    return (
        isinstance(value, str)
        and value == value.strip()
        and value.strip(": ") not in SUMMARY_WORDS
        and bool(re.fullmatch(r"[^=+\-@\[{＝＋－＠\0\r][^\0\r]*", value))
    )


def as_cells(row: Mapping[str, Any]) -> dict[str, str]:
    """Whatever cannot stand in a cell as it is goes, as JSON, in a column such as `input:json`."""
    return dict(
        (name, value) if is_plain_cell(value) else (name + JSON_SUFFIX, to_json(value))
        for name, value in row.items()
    )


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), quoting=csv.QUOTE_ALL
    )
    writer.writeheader()
    writer.writerows(rows)
    return "\ufeff" + text.getvalue()  # Without the mark, Excel does not read it as UTF-8.


def as_json_lines(rows: Rows) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_json(rows: Rows) -> str:
    return json.dumps(rows, ensure_ascii=False, indent=2) + "\n"


def as_yaml(rows: Rows) -> str:
    import yaml

    text: str = yaml.dump(rows, Dumper=_dumper(), sort_keys=False, allow_unicode=True, width=2**20)
    return text


@cache
def _dumper() -> Any:
    import yaml

    from nbeval.formats.yaml_text import plain_scalar

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Any, value: str) -> Any:
        # YAML has line breaks of its own, which only an escape keeps.
        style = '"' if re.search("[\x85\u2028\u2029]", value) else "|" if "\n" in value else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    def number(dumper: Any, value: float) -> Any:
        written = repr(value)  # Quoting makes it carry its tag, where we would not read it as one.
        style = None if plain_scalar(written) == value else "'"
        return dumper.represent_scalar(f"tag:yaml.org,2002:{type(value).__name__}", written, style)

    Dumper.add_representer(str, text)
    Dumper.add_representer(int, number)
    Dumper.add_representer(float, number)
    return Dumper


def write_whole(path: Path, content: str | bytes, *, replace: bool = True) -> None:
    """Write beside the file and move it in, so that a failure leaves the old one as it was."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if not replace:
            path.hardlink_to(draft)  # Unlike a move, this fails if another writer came first.
        else:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Choose another path."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()
