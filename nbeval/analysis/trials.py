"""A run or a table, as the one shape that every analysis reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from nbeval.formats.frames import frame_kind, from_frame
from nbeval.formats.numbers import refuse_first
from nbeval.formats.sheet import Origin
from nbeval.formats.trials import error_text
from nbeval.records.errors import InputError, suggest
from nbeval.records.frames import FrameKind
from nbeval.records.grade import GRADE_SCHEMA, TRIAL_KEYS
from nbeval.records.run import TRIAL_SCHEMA, Run, RunRecord, Trust
from nbeval.stats.scores import Ints, Mask

# A `Run`, or a pandas, Polars or Arrow table with a row for each trial.
RunOrTable: TypeAlias = Any

UNFINISHED = "unfinished"
_NOT_TAGS = {*TRIAL_SCHEMA, "input", "key", "finish_reason", "loaded_score"}


@dataclass(frozen=True)
class Trials:
    name: str
    frames: FrameKind
    # A row for each trial, and for each that is still to be made, with UNFINISHED as its `error`.
    table: pl.DataFrame
    given_grades: pl.DataFrame | None = None  # By `grade_keys`.
    golden: pl.DataFrame | None = None
    run: Run | None = field(default=None, repr=False)
    standings: Mapping[str, Trust] = field(default_factory=dict)
    positions: tuple[pl.Series, pl.Series] | None = None  # As `RunTables` has them.

    @property
    def record(self) -> RunRecord | None:
        return None if self.run is None else self.run._record

    @property
    def origin(self) -> Origin:
        return Origin(f"Run {self.name!r}" if self.run else f"Table {self.name!r}")

    @cached_property
    def repeats(self) -> Ints | None:
        """How many trials each row stands for, where a stored run came tallied."""
        return self.table["repeats"].to_numpy() if self.grade_keys == ["outcome"] else None

    @property
    def grade_keys(self) -> list[str]:
        is_tallied = self.given_grades is not None and "outcome" in self.given_grades.columns
        return ["outcome"] if is_tallied else TRIAL_KEYS

    @cached_property
    def grades(self) -> pl.DataFrame | None:
        """A row for each check of each row of the table."""
        return None if self.given_grades is None else self.grades_where(pl.lit(True))

    def grades_where(self, wanted: pl.Expr) -> pl.DataFrame:
        """The same for some of them, with how many `repeats` each stands for."""
        grades = (
            pl.DataFrame(schema=GRADE_SCHEMA) if self.given_grades is None else self.given_grades
        )
        if self.repeats is None:
            return grades.filter(wanted).with_columns(repeats=1)
        return self.table.select("case_id", "trial", "outcome", "repeats").join(
            grades.filter(wanted), "outcome"
        )

    @cached_property
    def errors(self) -> pl.Series:
        """The error of each row that has one."""
        if "error" not in self.table.columns:
            return pl.Series("error", dtype=pl.String)
        return self.table["error"].drop_nulls()

    @cached_property
    def has_error(self) -> Mask:
        if not len(self.errors):
            return np.zeros(len(self.table), bool)
        return self.table["error"].is_not_null().to_numpy()

    def column(self, name: str) -> pl.Series | None:
        """One that says something of each trial, and so can serve as its score."""
        is_bookkeeping = name in TRIAL_KEYS or (
            self.repeats is not None and name not in TRIAL_SCHEMA
        )
        return None if is_bookkeeping else self.table.get_column(name, default=None)

    @cached_property
    def own_columns(self) -> list[str]:
        """The columns that the user added: tags, or further scores."""
        return [
            name for name in self.table.columns if name not in _NOT_TAGS and self.repeats is None
        ]

    @cached_property
    def cases(self) -> pl.DataFrame | None:
        """A row for each case with what is known of it: its input, answer key and tags."""
        return case_columns(self.table) if self.golden is None else self.golden

    @cached_property
    def check_names(self) -> list[str]:
        return (
            []
            if self.given_grades is None
            else self.given_grades["check"].unique().sort().to_list()
        )

    def judge_of(self, check: str) -> Mapping[str, Any] | None:
        return self.record.judge_of(check) if self.record else None

    def total(self, column: str) -> float | None:
        """The sum of a column of numbers, or None if it is absent or empty."""
        values = self.table.get_column(column, default=None)
        if values is None or not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
            return None
        values = values.cast(pl.Float64).fill_nan(None)
        values = values if self.repeats is None else values * pl.Series(self.repeats)
        return float(values.sum()) if values.count() else None


def trials_of(
    source: RunOrTable, name: str = "run", case: str = "case_id", *, tally: bool = False
) -> Trials:
    """`name` and `case` are for a table. A run has its own name, and is grouped once paired.

    With `tally`, a run may leave out its times and costs, and count like trials in one row.
    """
    if isinstance(source, Run):
        return _from_run(source, tally)
    if (kind := frame_kind(source)) is None:
        advice = "Get a run by name with ws[name], or load a file with ws.load_run."
        raise InputError(
            f"The {name} is a {type(source).__name__}, not a run or a table of trials. {advice}"
        )
    return _from_table(from_frame(source), name, kind, case)


def case_columns(trials: pl.DataFrame) -> pl.DataFrame | None:
    """A row for each case, with the user's columns that are the same in all of its trials."""
    own = [column for column in trials if column.name == "input" or column.name not in _NOT_TAGS]
    if not own:
        return None
    # By position, since Polars would read a name such as ^a$ as a pattern.
    numbered = pl.DataFrame([trials["case_id"], *(c.alias(str(i)) for i, c in enumerate(own))])
    values = pl.exclude("case_id").drop_nulls()
    found = numbered.group_by("case_id").agg(
        values.first(), (values.n_unique() <= 1).name.suffix(" ok")
    )
    steady = [found[str(i)].alias(c.name) for i, c in enumerate(own) if found[f"{i} ok"].all()]
    return pl.DataFrame([found["case_id"], *steady])


def _from_run(run: Run, tally: bool) -> Trials:
    tables = run._source.tallies() if tally else run._source.lean()
    table, planned = tables.trials, run._record.trials_per_case
    is_tallied, positions = "outcome" in tables.grades.columns, tables.positions
    if table["pending"].count():
        error = pl.when(pl.col("pending").is_null()).then("error")
        table = table.with_columns(error=error.otherwise(pl.format(f"{UNFINISHED}: {{}}", "error")))
    made = table["repeats"].sum() if is_tallied else table.height
    # A loaded run may have more trials of one case, and none of another.
    if (
        planned
        and tables.cases is not None
        and not (run._record.task and made == planned * len(tables.cases))
    ):
        counts = table.group_by("case_id").agg(count=pl.sum("repeats") if is_tallied else pl.len())
        if len(unmade := _unmade(counts, tables.cases, planned)):
            unmade = unmade.with_columns(repeats=pl.lit(1, pl.Int64)) if is_tallied else unmade
            table, positions = pl.concat([table, unmade], how="diagonal"), None
    return Trials(
        run.name, run._frames, table, tables.grades, tables.cases, run, tables.standings, positions
    )


def _unmade(counts: pl.DataFrame, cases: pl.DataFrame, planned: int) -> pl.DataFrame:
    made = cases.select("case_id").join(counts, on="case_id", how="left")
    lacking = made.with_columns(n=planned - pl.col("count").fill_null(0).cast(pl.Int64))
    ids = lacking.filter(pl.col("n") > 0).select(pl.col("case_id").repeat_by("n"))
    return ids.explode("case_id").drop_nulls().with_columns(error=pl.lit(UNFINISHED))


def _from_table(table: pl.DataFrame, name: str, kind: FrameKind, case: str) -> Trials:
    origin, columns = Origin(f"Table {name!r}"), table.columns
    if case not in columns:
        raise InputError(
            f"{origin.label} has no column {case!r}. Name the one that tells cases apart with "
            f"case=. {suggest(case, columns)}"
        )
    if table.is_empty():
        raise InputError(f"{origin.label} has no rows. Give it one for each trial.")
    if case != "case_id":
        # Trials were numbered within the old cases, and those had the inputs.
        finer = ("case_id", "trial", "input", "key") if "case_id" in columns else ()
        table = table.drop(finer, strict=False).rename({case: "case_id"})
    if table["case_id"].null_count():
        ids = table["case_id"].alias(case)
        refuse_first(ids, ids.is_null(), origin, "is empty. Fill it in, or drop the row")
    if "error" in columns:
        table = table.with_columns(error_text(table["error"]))
    if "check" in columns and "status" in columns:
        raise InputError(f"{origin.label} has a row for each check. Pass the run, or run.trials.")
    return Trials(name, kind, table)


def told_apart(baseline: Trials, candidate: Trials) -> list[Trials]:
    """Two runs of one name go by their numbers too."""
    sides = [baseline, candidate]
    if baseline.name != candidate.name:
        return sides
    return [replace(s, name=f"{s.name} (run {s.run.id})") if s.run else s for s in sides]
