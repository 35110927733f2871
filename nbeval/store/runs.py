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
_OUTCOME = ("score", "error", "pending", "truncated")
_MAX_OUTCOMES = 300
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
    trials = _with_outcomes(trials, grades)
    filled = [column for column in trials if column.null_count() < trials.height]
    insert(connection, "trials", pl.DataFrame(filled), run_id=record.run_id)
    insert(connection, "grades", grades, run_id=record.run_id)


def _with_outcomes(trials: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
    """A hash that changes with Polars' version only tallies fewer trials together."""
    parts = [pl.col(name) for name in _OUTCOME if trials[name].count()] or [pl.col("score")]
    outcome = pl.struct(parts).hash()
    if grades.is_empty():
        return trials.with_columns(outcome=outcome)
    found = grades.group_by(_KEYS).agg(
        outcome=pl.struct("check", "status", "score").hash().bitwise_xor()
    )
    joined = trials.join(found, _KEYS, how="left", maintain_order="left")
    return joined.with_columns(outcome=outcome ^ pl.col("outcome").fill_null(0))


def read_tallies(
    connection: Connection, record: RunRecord
) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """As `RunSource.tallies` gives them, or None if hardly any two trials are alike."""
    tallies = connection.sql(
        "SELECT case_id, outcome, min(trial) AS trial, count(*) AS repeats, "
        "bit_or(CASE WHEN trial BETWEEN 0 AND 61 THEN 1::BIGINT << trial ELSE 0 END) AS early "
        f"FROM trials WHERE run_id = {record.run_id:d} GROUP BY case_id, outcome"
    ).pl()
    # Early trials are stored together, so DuckDB can skip the rest to fetch one of each kind.
    earliest = pl.col("case_id").get(pl.col("trial").arg_min()), pl.col("trial").min()
    examples = tallies.group_by("outcome").agg(earliest)
    if not 0 < examples.height <= _MAX_OUTCOMES:
        return None
    ids, last = examples["case_id"].unique().to_list(), max(examples["trial"])
    graded = [name for name in GRADE_SCHEMA if name != "reason"]
    trials = _select(connection, (*_KEYS, *_OUTCOME), "trials", record, ids, last)
    grades = _select(connection, graded, "grades", record, ids, last)
    trials, grades = (examples.join(own, _KEYS).drop(_KEYS) for own in (trials, grades))
    return tallies.join(trials, "outcome"), grades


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
    trials = _select(connection, names, "trials", record, case_ids)
    if not record.extras:
        return trials
    kind = pl.Struct({name: _EXTRA_TYPES[kind] for name, kind in record.extras.items()})
    extras = trials["extras"].str.json_decode(kind).struct.unnest()
    return trials.drop("extras").hstack(extras)


def read_grades(
    connection: Connection, record: RunRecord, *, reasons: bool, case_ids: Sequence[str] = ()
) -> pl.DataFrame:
    names = [name for name in GRADE_SCHEMA if reasons or name != "reason"]
    return _select(connection, names, "grades", record, case_ids)


def _select(
    connection: Connection,
    names: Sequence[str],
    table: str,
    record: RunRecord,
    case_ids: Sequence[str],
    last_trial: int | None = None,
) -> pl.DataFrame:
    """A run's rows; with `case_ids`, only those cases'."""
    only = f" AND case_id IN ({', '.join('?' * len(case_ids))})" if case_ids else ""
    only += "" if last_trial is None else f" AND trial <= {last_trial:d}"
    columns = ", ".join(f'"{name}"' for name in names)
    query = f"SELECT {columns} FROM {table} WHERE run_id = {record.run_id:d}{only}"
    rows: pl.DataFrame = connection.sql(query, params=list(case_ids)).pl()
    return rows


def replace_grades(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    """Put in what a person decided of some trials. Their outputs are not touched."""
    same = f"run_id = {record.run_id:d} AND old.case_id = new.case_id AND old.trial = new.trial"
    for table, rows, names, more in (
        ("trials", _with_outcomes(trials, grades), ("score", "error", "outcome"), ""),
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
