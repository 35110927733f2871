"""The journal: each finished trial is appended to a file at once, and stored later in a batch.

A DuckDB insert for every trial would be slower than a fast task, and would lock out other kernels.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import orjson
import polars as pl
from filelock import FileLock, Timeout

from nbeval.records.grade import grades_table, scored
from nbeval.records.run import TRIAL_SCHEMA

# A trial: the columns of `TRIAL_SCHEMA` that it has, with its `checks` and their `grades`.
Entry: TypeAlias = dict[str, Any]


class Journal:
    """Takes entries from any thread. With no folder it lives in memory, like its workspace."""

    def __init__(
        self, folder: Path | None, token: str, store: Callable[[list[Entry]], None]
    ) -> None:
        self._folder, self._token, self._store = folder, token, store
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._file: int | None = None
        self._paths: list[Path] = []
        self.size = 0  # Bytes not yet stored.

    def write(self, entry: Entry) -> None:
        """Once this returns, the entry survives the death of the process."""
        self._append([entry], orjson.dumps(entry, default=tuple, option=orjson.OPT_APPEND_NEWLINE))

    def write_all(self, entries: Sequence[Entry]) -> None:
        self._append(entries, b"".join(orjson.dumps(own) + b"\n" for own in entries))

    def _append(self, entries: Sequence[Entry], line: bytes) -> None:
        with self._lock:
            self._entries += entries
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
            entries, paths, file = self._entries, self._paths, self._file
            self._entries, self._paths, self._file, self.size = [], [], None, 0
        if file:
            os.close(file)
        if entries:
            self._store(entries)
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


def replay(folder: Path | None, token: str, store: Callable[[list[Entry]], None]) -> None:
    """Store what a dead process left, without the line that it died in."""
    for path in sorted(folder.glob(f"{token}.*.jsonl")) if folder else ():
        entries = []
        for line in path.read_bytes().split(b"\n"):
            with suppress(orjson.JSONDecodeError):
                entries.append(orjson.loads(line))
        if entries:
            store(entries)
        path.unlink()


def to_tables(entries: list[Entry], apart: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Scored trials and their grades. A trial's later entry replaces its earlier one."""
    given = set().union(*entries)
    if "pending" in given:
        entries = list({(entry["case_id"], entry["trial"]): entry for entry in entries}.values())
    trials = pl.DataFrame(
        [
            pl.Series(name, [entry.get(name) for entry in entries], kind)
            if name in given
            else pl.repeat(None, len(entries), dtype=kind, eager=True).alias(name)
            for name, kind in TRIAL_SCHEMA.items()
        ]
    )
    if "extras" in given:
        trials = trials.with_columns(
            extras=pl.Series([e.get("extras") for e in entries], dtype=pl.String)
        )
    checks = [entry.get("checks", ()) for entry in entries]
    grades = grades_table(trials, checks, [g for entry in entries for g in entry.get("grades", ())])
    return scored(trials, grades, apart), grades
