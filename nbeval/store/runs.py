"""Runs, trials and grades in the database."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from datetime import UTC
from typing import Any

import orjson
import polars as pl

from nbeval.records.fingerprint import Fingerprint
from nbeval.records.grade import GRADE_SCHEMA
from nbeval.records.run import SIDE_KINDS, TRIAL_SCHEMA, RunRecord
from nbeval.records.values import to_json
from nbeval.store.cases import insert
from nbeval.store.database import Connection

_FIELDS = [field.name for field in fields(RunRecord)]
_JSON_FIELDS = (
    "params",
    "task",
    "checks",
    "apart",
    "components",
    "tags_read",
    "judges",
    "race",
    "extras",
)
_KEYS = ["case_id", "trial"]
_EXTRA_TYPES = {
    "bool": pl.Boolean(),
    "int": pl.Int64(),
    "float": pl.Float64(),
    "text": pl.String(),
    "texts": pl.List(pl.String),
}


def add_run(connection: Connection, record: RunRecord) -> RunRecord:
    run_id = connection.execute("SELECT coalesce(max(run_id), 0) + 1 FROM runs").fetchall()[0][0]
    record = replace(record, run_id=run_id)
    row = asdict(record) | {"created_at": record.created_at.replace(tzinfo=None)}
    values = [to_json(row[name]) if name in _JSON_FIELDS else row[name] for name in _FIELDS]
    marks = ", ".join("?" * len(_FIELDS))
    connection.execute(f"INSERT INTO runs ({', '.join(_FIELDS)}) VALUES ({marks})", values)
    return record


def update_fingerprints(connection: Connection, record: RunRecord) -> None:
    values = [to_json(record.task), to_json(record.checks), record.run_id]
    connection.execute("UPDATE runs SET task = ?, checks = ? WHERE run_id = ?", values)


def find_runs(connection: Connection, column: str, value: object) -> list[RunRecord]:
    """The runs with `value` in `column`, oldest first."""
    query = f"SELECT {', '.join(_FIELDS)} FROM runs WHERE {column} = ? ORDER BY run_id"
    rows = connection.execute(query, [value]).fetchall()
    return [_to_record(dict(zip(_FIELDS, row, strict=True))) for row in rows]


def run_names(connection: Connection) -> list[str]:
    query = f"SELECT name FROM runs WHERE kind NOT IN {SIDE_KINDS} GROUP BY 1 ORDER BY -max(run_id)"
    return [name for (name,) in connection.execute(query).fetchall()]


def _to_record(row: dict[str, Any]) -> RunRecord:
    row |= {name: orjson.loads(row[name]) for name in _JSON_FIELDS}
    row["task"] = row["task"] and Fingerprint(**row["task"])
    row["checks"] = {name: found and Fingerprint(**found) for name, found in row["checks"].items()}
    return RunRecord(**row | {"created_at": row["created_at"].replace(tzinfo=UTC)})


def extra_types(trials: pl.DataFrame) -> dict[str, str]:
    """The columns of `trials` that are the user's own, with the name of each one's type."""
    names = {kind: name for name, kind in _EXTRA_TYPES.items()}
    return {name: names[kind] for name, kind in trials.schema.items() if name not in TRIAL_SCHEMA}


def add_trials(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    if extras := [name for name in record.extras if name in trials.columns]:
        trials = trials.select(
            pl.all().exclude(extras), extras=pl.struct(trials[extras]).struct.json_encode()
        )
    filled = [column for column in trials if column.null_count() < trials.height]
    insert(connection, "trials", pl.DataFrame(filled), run_id=record.run_id)
    insert(connection, "grades", grades, run_id=record.run_id)


def merge_trials(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    """Add trials, replacing only pending ones. So a journal can safely be stored twice."""
    where = f"run_id = {record.run_id:d} AND trial BETWEEN ? AND ?"
    stored = connection.sql(
        f"SELECT case_id, trial, pending, extras FROM trials WHERE {where}",
        params=[trials["trial"].min(), trials["trial"].max()],
    ).pl()
    if not stored.is_empty():
        # A stored output stays, whatever comes later: it may only gain its grades.
        waiting = pl.col("pending")
        kept = trials.join(stored.select(*_KEYS, was="pending"), on=_KEYS).filter(
            pl.col("was").is_null() | ((pl.col("was") == "grade") & waiting.eq_missing("call"))
        )
        trials, grades = (t.join(kept, on=_KEYS, how="anti") for t in (trials, grades))
        trials = trials.join(stored.select(*_KEYS, had="extras"), on=_KEYS, how="left")
        trials = trials.with_columns(
            extras=pl.coalesce(pl.selectors.matches("^(extras|had)$"))
        ).drop("had")
        connection.register("replaced", trials.select(_KEYS))
        connection.execute(
            f"DELETE FROM trials WHERE run_id = {record.run_id:d} AND pending IS NOT NULL "
            "AND (case_id, trial) IN (SELECT case_id, trial FROM replaced)"
        )
        connection.unregister("replaced")
    add_trials(connection, record, trials, grades)


def read_trials(
    connection: Connection, record: RunRecord, *, outputs: bool, case_ids: Sequence[str] = ()
) -> pl.DataFrame:
    bulky = ("output", "details") if record.judges else ("output", "details", "judged")
    names = [name for name in TRIAL_SCHEMA if outputs or name not in bulky]
    names += ["extras"] * bool(record.extras)
    trials = _select(connection, ", ".join(names), "trials", record, case_ids)
    if not record.extras:
        return trials
    kind = pl.Struct({name: _EXTRA_TYPES[kind] for name, kind in record.extras.items()})
    extras = trials["extras"].str.json_decode(kind).struct.unnest()
    return trials.drop("extras").hstack(extras)


def read_grades(
    connection: Connection, record: RunRecord, *, reasons: bool, case_ids: Sequence[str] = ()
) -> pl.DataFrame:
    names = ", ".join(f'"{name}"' for name in GRADE_SCHEMA if reasons or name != "reason")
    return _select(connection, names, "grades", record, case_ids)


def _select(
    connection: Connection, columns: str, table: str, record: RunRecord, case_ids: Sequence[str]
) -> pl.DataFrame:
    """A run's rows; with `case_ids`, only those cases'."""
    only = f" AND case_id IN ({', '.join('?' * len(case_ids))})" if case_ids else ""
    query = f"SELECT {columns} FROM {table} WHERE run_id = {record.run_id:d}{only}"
    rows: pl.DataFrame = connection.sql(query, params=list(case_ids)).pl()
    return rows


def replace_grades(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    """Put in what a person decided of some trials. Their outputs are not touched."""
    same = f"run_id = {record.run_id:d} AND old.case_id = new.case_id AND old.trial = new.trial"
    for table, rows, names, more in (
        ("trials", trials, ("score", "error"), ""),
        ("grades", grades, ("status", "score", "reason"), ' AND old."check" = new."check"'),
    ):
        changes = ", ".join(f"{name} = new.{name}" for name in names)
        connection.register("new", rows)
        connection.execute(f"UPDATE {table} old SET {changes} FROM new WHERE {same}{more}")
        connection.unregister("new")


def search(connection: Connection, record: RunRecord, text: str) -> pl.Series:
    holds = "contains(lower(output), $1) OR contains(lower(error), $1)"
    query = f"SELECT DISTINCT case_id FROM trials WHERE run_id = {record.run_id:d} AND ({holds})"
    found: pl.Series = connection.sql(query, params=[text]).pl().to_series()
    return found
