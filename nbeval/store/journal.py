"""The journal: each finished trial is appended to a file at once, and stored later in a batch.

A DuckDB insert for every trial would be slower than a fast task, and would lock out other kernels.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import polars as pl
from filelock import FileLock, Timeout

from nbeval.records.grade import GRADE_SCHEMA, scored
from nbeval.records.run import TRIAL_SCHEMA

_KEYS = ["case_id", "trial"]
_GRADE = pl.Struct({name: kind for name, kind in GRADE_SCHEMA.items() if name not in _KEYS})
_LINE = pl.Schema({**TRIAL_SCHEMA, "grades": pl.List(_GRADE)})


class Journal:
    """Takes lines from any thread. With no folder it lives in memory, like its workspace."""

    def __init__(self, folder: Path | None, token: str, store: Callable[[bytes], None]) -> None:
        self._folder, self._token, self._store = folder, token, store
        self._lock = threading.Lock()
        self._lines: list[bytes] = []
        self._file: int | None = None
        self._paths: list[Path] = []
        self.size = 0  # Bytes not yet stored.

    def write(self, entry: dict[str, object]) -> None:
        """Once this returns, the entry survives the death of the process."""
        line = orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
        with self._lock:
            self._lines.append(line)
            self.size += len(line)
            if self._folder:
                file = self._file or self._open(self._folder)
                while line:
                    line = line[os.write(file, line) :]

    def sync(self) -> None:
        """Make what was written survive the death of the machine too."""
        if self._file:
            os.fsync(self._file)

    def flush(self) -> None:
        """Move what was written into the database. If that fails, the files stay for recovery."""
        with self._lock:
            lines, paths, file = self._lines, self._paths, self._file
            self._lines, self._paths, self._file, self.size = [], [], None, 0
        if file:
            os.close(file)
        if lines:
            self._store(b"".join(lines))
        for path in paths:
            path.unlink(missing_ok=True)

    def _open(self, folder: Path) -> int:
        path = folder / f"{self._token}.{time.time_ns()}.jsonl"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file = os.open(path, flags, 0o666)
        self._paths.append(path)
        return self._file


@contextmanager
def claim(folder: Path | None, token: str, patience: float = 0) -> Iterator[bool]:
    """Hold a run's journal, unless a live process does. The lock dies with its holder."""
    if folder is None:
        yield True
        return
    lock = FileLock(folder / f"{token}.lock", timeout=patience)
    try:
        lock.acquire()
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def left_behind(folder: Path | None) -> set[str]:
    """The tokens of the runs that have journal files."""
    return {path.name.split(".")[0] for path in folder.glob("*.jsonl")} if folder else set()


def replay(folder: Path | None, token: str, store: Callable[[bytes], None]) -> None:
    """Store what a dead process left, without the line that it died in."""
    for path in sorted(folder.glob(f"{token}.*.jsonl")) if folder else ():
        if lines := [line for line in path.read_bytes().split(b"\n") if _is_whole(line)]:
            store(b"\n".join(lines))
        path.unlink()


def _is_whole(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return True


def to_tables(lines: bytes) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Scored trials and their grades. A trial's later line replaces its earlier one."""
    entries = pl.read_ndjson(lines, schema=_LINE)
    if entries["pending"].null_count() < entries.height:
        entries = entries.unique(_KEYS, keep="last", maintain_order=True)
    graded = entries.select(*_KEYS, "grades").filter(pl.col("grades").list.len() > 0)
    grades = graded.explode("grades").unnest("grades")
    return scored(entries.drop("grades"), grades), grades
