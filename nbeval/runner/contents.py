"""Hashes of files, folders, arrays and tables."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from nbeval.formats.frames import frame_kind, from_frame
from nbeval.records.values import digest

# Past these sizes (model weights, a home folder), size and date stand in for content.
_MAX_BYTES = 64 * 2**20
_MAX_FILES = 2000
_OWN_FILES = (".duckdb", ".wal", ".work", ".ipynb", "__pycache__")


def path_digest(path: Path) -> str | None:
    """A hash of a file's content, or of a folder's files; None if it cannot be read."""
    try:
        if path.is_dir():
            files = islice(_files_in(path), _MAX_FILES)
            return digest(str([(f.relative_to(path).as_posix(), path_digest(f)) for f in files]))
        if not path.is_file():
            return None
        if (status := path.stat()).st_size > _MAX_BYTES:
            return digest(f"{status.st_size} {status.st_mtime_ns}")
        return digest(path.read_bytes())
    except OSError:
        return None


def _files_in(folder: Path) -> Iterator[Path]:
    def counts(name: str) -> bool:  # The workspace and the notebook change with every run.
        return not name.startswith(".") and not name.endswith(_OWN_FILES)

    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(filter(counts, folders))
        yield from (Path(parent, name) for name in sorted(filter(counts, names)))


def data_digest(value: Any) -> str | None:
    """A hash of an array or table; None for anything else."""
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(type(value), "to_csv"):
        return digest(value.to_csv())
    if library == "polars" and type(value).__name__ == "Series":
        return digest(repr(value.to_list()))
    if frame_kind(value) and type(value).__name__ != "LazyFrame":
        return digest(repr(from_frame(value).to_dict(as_series=False)))
    if library == "numpy" and hasattr(value, "tobytes"):
        return digest(repr(value.tolist()) if value.dtype == object else value.tobytes())
    return None
