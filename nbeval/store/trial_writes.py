"""Writing trials and their grades."""

import numpy as np
import polars as pl

from nbeval.records.frames import stretches_of
from nbeval.records.grade import TRIAL_KEYS
from nbeval.records.run import EXTRA_TYPES, TRIAL_SCHEMA, RunRecord
from nbeval.store.cases import read_case_ids
from nbeval.store.database import Connection
from nbeval.store.rows import fetch, insert, lent

# With its grades, all that an analysis of scores knows of a trial.
OUTCOME = ("score", "error", "pending", "truncated")


def extra_types(trials: pl.DataFrame) -> dict[str, str]:
    """The columns of `trials` that are the user's own, with the name of each one's type."""
    names = {kind: name for name, kind in EXTRA_TYPES.items()}
    return {name: names[kind] for name, kind in trials.schema.items() if name not in TRIAL_SCHEMA}


def add_trials(
    connection: Connection,
    record: RunRecord,
    trials: pl.DataFrame,
    grades: pl.DataFrame,
    known: pl.Series,
) -> None:
    """`known` has the ids of the run's cases, in order."""
    if extras := [name for name in record.extras if name in trials.columns]:
        packed = pl.struct(trials[extras]).struct.json_encode()
        trials = trials.select(pl.all().exclude(extras), extras=packed)
    if record.can_be_tallied:
        trials = _with_outcomes(trials, grades)
    trials = pl.DataFrame([column for column in trials if column.count()])
    for table, rows in (("trials", trials), ("grades", grades)):
        if len(rows) and len(known):  # A judge's questions are listed nowhere.
            rows = rows.with_columns(case_position=_positions(rows["case_id"], known))
        insert(connection, table, rows, run_id=record.run_id)


def _positions(ids: pl.Series, known: pl.Series) -> pl.Series:
    firsts, lengths = stretches_of(ids)
    is_in_order = firsts.equals(known)
    found = np.arange(len(known)) if is_in_order else firsts.cast(pl.Enum(known)).to_physical()
    return pl.Series(np.asarray(found, np.int32).repeat(lengths))


def _with_outcomes(trials: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
    """A hash that changes with Polars' version only tallies fewer trials together."""
    graded = pl.struct("check", "status", "score").hash().bitwise_xor()
    found = grades.group_by(TRIAL_KEYS).agg(outcome=graded)
    joined = trials.join(found, TRIAL_KEYS, how="left", maintain_order="left")
    return joined.with_columns(outcome=pl.struct(*OUTCOME, "outcome").hash())


def merge_trials(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    """Add trials, replacing only pending ones. So a journal can safely be stored twice."""
    of_run, numbers = f"trials WHERE run_id = {record.run_id:d}", trials["trial"]
    query = f"SELECT case_id, trial, pending, extras FROM {of_run} AND trial BETWEEN ? AND ?"
    stored = fetch(connection, query, numbers.min(), numbers.max())
    stored = stored.join(trials, TRIAL_KEYS, how="semi")
    if not stored.is_empty():
        # A stored output stays, whatever comes later: it may only gain its grades.
        was, waiting = pl.col("was"), pl.col("pending")
        kept = trials.join(stored.select(*TRIAL_KEYS, was="pending"), TRIAL_KEYS).filter(
            was.is_null() | ((was == "grade") & waiting.eq_missing("call"))
        )
        trials, grades = (t.join(kept, TRIAL_KEYS, how="anti") for t in (trials, grades))
        trials = trials.join(stored.select(*TRIAL_KEYS, had="extras"), TRIAL_KEYS, how="left")
        either = pl.coalesce(pl.selectors.matches("^(extras|had)$"))
        trials = trials.with_columns(extras=either).drop("had")
        with lent(connection, "replaced", trials.select(TRIAL_KEYS)):
            connection.execute(
                f"DELETE FROM {of_run} AND pending IS NOT NULL "
                "AND (case_id, trial) IN (SELECT case_id, trial FROM replaced)"
            )
    add_trials(connection, record, trials, grades, read_case_ids(connection, record))


def replace_grades(
    connection: Connection, record: RunRecord, trials: pl.DataFrame, grades: pl.DataFrame
) -> None:
    """Put in what a person decided of some trials. Their outputs are not touched."""
    same = f"run_id = {record.run_id:d} AND old.case_id = new.case_id AND old.trial = new.trial"
    trials = _with_outcomes(trials.select(*TRIAL_KEYS, *OUTCOME), grades)
    for table, rows, names, more in (
        ("trials", trials, ("score", "error", "outcome"), ""),
        ("grades", grades, ("status", "score", "reason"), ' AND old."check" = new."check"'),
    ):
        changes = ", ".join(f"{name} = new.{name}" for name in names)
        with lent(connection, "new", rows):
            connection.execute(f"UPDATE {table} old SET {changes} FROM new WHERE {same}{more}")
