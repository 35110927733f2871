"""What the rest of nbeval asks of the database, each as one short operation."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from nbeval.records.case import Case, GoldenSet
from nbeval.records.errors import InputError
from nbeval.records.run import SIDE_KINDS, RunKind, RunRecord, RunTables
from nbeval.store import cases, history, journal, runs, trial_writes
from nbeval.store.database import Database
from nbeval.store.engagement import EngagementStore
from nbeval.store.journal import Entry, Journal
from nbeval.store.judges import JudgeStore
from nbeval.store.labels import LabelStore
from nbeval.store.trial_reads import RunReader


class Store:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path)
        self.labels, self.judges = LabelStore(self._database), JudgeStore(self._database)
        self.engagement = EngagementStore(self._database)
        # A stored set never changes, so it need only be read once.
        self.cases_of = lru_cache(maxsize=2)(self._read_cases)
        self.case_columns = lru_cache(maxsize=8)(self._read_case_columns)

    def save_golden(self, golden: GoldenSet) -> int:
        name, version, table = golden.name, golden.version, golden._table
        with self._database.writing() as connection:
            return cases.save_set(connection, name, version, table)

    def _read_cases(self, set_id: int) -> tuple[Case, ...]:
        with self._database.reading() as connection:
            stored = cases.read_set(connection, set_id)
        return cases.to_cases(stored)

    def add_run(
        self,
        record: RunRecord,
        golden: GoldenSet | None,
        tables: tuple[pl.DataFrame, pl.DataFrame] | None = None,
    ) -> RunRecord:
        """Store a new run with its cases, and the trials and grades that it starts with."""
        if golden is not None:
            record = replace(
                record,
                golden=golden.name,
                golden_file=self.file_of(golden) or record.golden_file,
                golden_version=golden.version,
                graded_version=golden._graded_version,
            )
        record = replace(
            record, extras=trial_writes.extra_types(tables[0]) if tables else record.extras
        )
        with self._database.writing() as connection:
            if golden is not None:
                set_id = cases.save_set(connection, golden.name, golden.version, golden._table)
                record = replace(record, set_id=set_id)
            record = runs.add_run(connection, record)
            if tables:
                if golden is None:
                    ids = cases.save_case_ids(connection, record, tables[0])
                else:
                    ids = golden._table["case_id"]
                trial_writes.add_trials(connection, record, *tables, ids)
        return record

    def update_fingerprints(self, record: RunRecord) -> None:
        with self._database.writing() as connection:
            runs.update_fingerprints(connection, record)

    def runs_named(self, name: str) -> list[RunRecord]:
        """Oldest first. A retest is no run of its own, so it is never among them."""
        return [r for r in self._runs(name=name) if r.kind not in SIDE_KINDS]

    def every_run(self) -> list[RunRecord]:
        return [r for r in self._runs() if r.kind not in SIDE_KINDS]

    def children_of(self, run_id: int, kind: RunKind) -> list[RunRecord]:
        return self._runs(parent=run_id, kind=kind)

    def judgings_named(self, name: str) -> list[RunRecord]:
        return self._runs(name=name, kind="judging")

    def run_with_id(self, run_id: int) -> RunRecord:
        return self._runs(run_id=run_id)[0]

    def _runs(self, **equal: object) -> list[RunRecord]:
        with self._database.reading() as connection:
            return runs.find_runs(connection, **equal)

    def replace_grades(self, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame) -> None:
        with self._database.writing() as connection:
            trial_writes.replace_grades(connection, record, trials, grades)

    def holds(self, record: RunRecord) -> bool:
        return bool(self._runs(token=record.token))

    def run_names(self) -> list[str]:
        with self._database.reading() as connection:
            return runs.run_names(connection)

    def source_of(self, record: RunRecord) -> "StoredRun":
        return StoredRun(self, record)

    @contextmanager
    def reader(self, record: RunRecord) -> Iterator[RunReader]:
        self._recover()
        with self._database.reading() as connection:
            if not runs.find_runs(connection, token=record.token):
                raise InputError(f"Run {record.name!r} is no longer in {self._database.path}.")
            yield RunReader(connection, record)

    def history(self) -> pl.DataFrame:
        self._recover()
        with self._database.reading() as connection:
            return history.history(connection)

    def spend(self) -> pl.DataFrame:
        self._recover()
        with self._database.reading() as connection:
            return history.spend(connection)

    def case_history(self, golden: GoldenSet, *, recent: bool = False) -> pl.DataFrame:
        with self._database.reading() as connection:
            return history.case_history(connection, golden.name, self.file_of(golden), recent)

    def file_of(self, golden: GoldenSet) -> str | None:
        """Its path from the workspace's folder, which holds when a project is moved."""
        if golden.path is None or self._database.path is None:
            return None if golden.path is None else str(golden.path)
        return os.path.relpath(golden.path, self._database.path.parent)

    def path_of(self, record: RunRecord) -> Path | None:
        folder = self._database.path.parent if self._database.path else Path()
        return (folder / record.golden_file).resolve() if record.golden_file else None

    def query(self, sql: str) -> pl.DataFrame:
        self._recover()
        try:
            with self._database.reading() as connection:
                statements = connection.extract_statements(sql)
                # One statement only: a second could end the read-only transaction.
                may_pivot = sql.lstrip().lower().startswith(("pivot", "select", "from", "with"))
                kinds = ("SELECT", "MULTI") if may_pivot else ("SELECT",)
                if len(statements) != 1 or statements[0].type.name not in kinds:
                    raise InputError("ws.sql takes one read-only query, such as a SELECT.")
                return _fetched(connection.sql(sql))
        except duckdb.Error as error:
            raise InputError(
                "ws.sql could not run the query. It only reads, from tables such as cases, "
                f"runs, trials, grades, labels and engagement. DuckDB said: {error}"
            ) from None

    @contextmanager
    def journal(self, record: RunRecord) -> Iterator[Journal]:
        """The run's journal, for this process alone. Whatever it takes is stored by the end."""
        folder, merge = self._database.folder, partial(self._merge, record)
        # A little patience, since another kernel may be just storing what a crash left.
        with journal.claim(folder, record.token, patience=3) as claimed:
            if not claimed:
                raise InputError(
                    f"Run {record.name!r} is still running in another process. "
                    "Wait for it, stop it there, or use another name."
                )
            journal.replay(folder, record.token, merge)
            opened = Journal(folder, record.token, merge)
            try:
                yield opened
            finally:
                opened.flush()

    def _merge(self, record: RunRecord, entries: list[Entry]) -> None:
        tables = journal.to_tables(entries, record.apart)
        with self._database.writing() as connection:
            trial_writes.merge_trials(connection, record, *tables)

    def _recover(self) -> None:
        """Store the trials that a killed process had journalled."""
        folder = self._database.folder
        for token in journal.left_behind(folder):
            with self._database.reading() as connection:
                owners = runs.find_runs(connection, token=token)
            with journal.claim(folder, token) as claimed:
                if claimed and owners:
                    journal.replay(folder, token, partial(self._merge, owners[0]))

    def _read_case_columns(self, set_id: int) -> pl.DataFrame:
        with self._database.reading() as connection:
            stored = cases.read_set(connection, set_id)
        return cases.with_tag_columns(stored)


class StoredRun:
    """One run's view of the store."""

    def __init__(self, store: Store, record: RunRecord) -> None:
        self._store, self._record = store, record

    def whole(self) -> RunTables:
        return self._read(lambda reader, _: reader.whole())

    def lean(self) -> RunTables:
        return self._read(RunReader.lean)

    def tallies(self) -> RunTables:
        if not self._record.can_be_tallied:
            return self.lean()
        return self._read(lambda reader, ids: reader.tallied(ids) or reader.lean(ids))

    def of_cases(self, case_ids: Sequence[str]) -> RunTables:
        with self._store.reader(self._record) as reader:
            return reader.whole(case_ids)

    def waiting(self) -> pl.DataFrame:
        with self._store.reader(self._record) as reader:
            return reader.waiting()

    def cases(self) -> Sequence[Case]:
        return () if self._record.set_id is None else self._store.cases_of(self._record.set_id)

    def search(self, text: str) -> pl.Series:
        with self._store.reader(self._record) as reader:
            return reader.search(text)

    def _read(self, read: Callable[[RunReader, pl.Series], RunTables]) -> RunTables:
        store, record = self._store, self._record
        known = None if record.set_id is None else store.case_columns(record.set_id)
        with store.reader(record) as reader:
            tables = read(reader, reader.case_ids() if known is None else known["case_id"])
        standings = {
            check: store.judges.trust(judge["judge"], judge["version"])
            for check, judge in record.judges.items()
        }
        return replace(tables, cases=known, standings=standings)


def _fetched(result: Any) -> pl.DataFrame:
    """Polars has no type for DuckDB's intervals, so they come across as durations."""
    spans = [n for n, kind in zip(result.columns, result.types, strict=True) if kind == "INTERVAL"]
    quoted = ['"' + name.replace('"', '""') + '"' for name in spans]
    if spans:
        changes = ", ".join(f"(epoch({name}) * 1e6)::BIGINT AS {name}" for name in quoted)
        result = result.project(f"* REPLACE ({changes})")
    table: pl.DataFrame = result.pl()
    return table.with_columns(table[name].cast(pl.Duration("us")) for name in spans)
