"""The numbers to analyse: each trial's score, one check's results, or a column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from nbeval.analysis.pairing import Pairing
from nbeval.analysis.trials import UNFINISHED, Trials
from nbeval.formats.numbers import to_numbers
from nbeval.records.errors import InputError, listed, require_choice, suggest
from nbeval.records.grade import grade_value, is_check_error, scored
from nbeval.records.output import USAGE
from nbeval.stats.scale import Scale, scale_of
from nbeval.stats.scores import Floats, Ints, Mask, Scores, group_scores
from nbeval.views.units import RATE, Unit, unit_for

Better: TypeAlias = Literal["higher", "lower"]
Errors: TypeAlias = Literal["missing", "fail"]


@dataclass(frozen=True)
class Measured:
    """One run's values, trial by trial. NaN is a gap: a trial that should have had a value."""

    case_of: Ints
    values: Floats
    n_cases: int
    rows: Ints | None = None  # Where these trials stand in the run's table; None means all of it.
    repeats: Ints | None = None

    @cached_property
    def scores(self) -> Scores:
        return group_scores(self.case_of, self.values, self.n_cases, self.repeats)

    @cached_property
    def gaps(self) -> Ints:
        is_gap = np.isnan(self.values)
        repeats = None if self.repeats is None else self.repeats[is_gap]
        return np.bincount(self.case_of[is_gap], repeats, self.n_cases).astype(np.intp)

    def filled(self, value: float) -> Scores:
        if not self.gaps.any():
            return self.scores
        return group_scores(
            self.case_of, np.nan_to_num(self.values, nan=value), self.n_cases, self.repeats
        )

    def is_same(self, other: "Measured") -> bool:
        """For two of one run: whether they cover every trial, with equal values."""
        are_whole = self.rows is None and other.rows is None
        return are_whole and np.array_equal(self.values, other.values, equal_nan=True)

    def column(self, table: pl.DataFrame, name: str) -> pl.Series:
        return table[name] if self.rows is None else table[name].gather(self.rows)


@dataclass(frozen=True)
class Measure:
    """One score across all the runs of an analysis."""

    name: str
    runs: Sequence[Measured]
    scale: Scale
    better: Better | None
    notes: Sequence[str] = ()
    errors: Errors = "missing"

    @property
    def sign(self) -> int:
        return -1 if self.better == "lower" else 1

    @property
    def worst_and_best(self) -> tuple[float, float]:
        ends = self.scale.low, self.scale.high
        return (ends[1], ends[0]) if self.better == "lower" else ends

    @cached_property
    def unit(self) -> Unit:
        if self.scale.pass_fail:
            return RATE
        sizes = [
            np.average(np.abs(run.scores.values), weights=run.scores.repeats)
            for run in self.runs
            if run.scores.values.size
        ]
        return unit_for(self.name, max(sizes))


def measure(
    pairing: Pairing,
    score: str,
    better: Better | None,
    errors: Errors = "missing",
    known: Measure | None = None,
) -> Measure:
    """`better` stays None where only the user can know which way is up.

    `known` is another measure of the same pairing, whose work is reused if its values are equal.
    """
    require_choice("better", better, ("higher", "lower", None))
    require_choice("errors", errors, ("missing", "fail"))
    sides, notes = pairing.sides, list[str]()
    _require_score(sides, score)
    tables = [side.table for side in sides]
    if score == "score":
        tables, notes = _on_shared_checks(sides)
    elif score in checks_that_differ(sides):
        raise _checks_differ({score: checks_that_differ(sides)[score]})
    as_check = [score in side.check_names and side.column(score) is None for side in sides]
    asked = _cases_with_check(pairing, score) if any(as_check) else None
    runs = [
        _from_column(side, table, codes, len(pairing.ids), score)
        if side.column(score) is not None
        else _from_check(pairing, side, codes, score, asked)
        for side, table, codes in zip(sides, tables, pairing.codes, strict=True)
    ]
    if known and all(map(Measured.is_same, runs, known.runs)):
        runs = list(known.runs)
    scale = scale_of(*(run.scores for run in runs), open_ended=score in USAGE)
    if better is None and (score in USAGE or score == "truncated"):
        better = "lower"
    elif better is None and (score == "score" or scale.pass_fail or sides[0].judge_of(score)):
        better = "higher"
    found = Measure(score, runs, scale, better, notes)
    return _errors_as_worst(found, sides) if errors == "fail" else found


def require_direction(found: Measure) -> None:
    if found.better is None:
        raise InputError(
            f"Is a higher or a lower {found.name!r} better? Say better='higher' or better='lower'."
        )


def checks_that_differ(sides: Sequence[Trials]) -> dict[str, list[str]]:
    """The checks that share a name across the runs but not their content, with what differs."""
    first, *others = [side.record.checks for side in sides if side.record] or [{}]
    return {
        name: found
        for name, old in first.items()
        for other in others
        if old and (new := other.get(name)) and (found := old.differences(new))
    }


def _checks_differ(checks: dict[str, list[str]]) -> InputError:
    names = [f"{name!r} (in {listed(what, 3)})" for name, what in checks.items()]
    return InputError(
        f"The runs were graded by different versions of {listed(names)}, so a change "
        "in score could be the check's doing. Grade both the same way, which calls no task: "
        "ws.regrade(run, checks=...)."
    )


def _require_score(sides: Sequence[Trials], score: str) -> None:
    for side in sides:
        column = side.column(score)
        # A run that only crashed has nothing to show, and that is a result too.
        only_crashed = len(side.errors) == len(side.table) and (side.run or column is not None)
        if only_crashed or score in side.check_names or (column is not None and column.count()):
            continue
        columns = (side.column(name) for name in side.table.columns if not name.startswith("race_"))
        numbers = [c.name for c in columns if c is not None and c.dtype.is_numeric() and c.count()]
        choices = [*side.check_names, *numbers]
        if score == "score" and side.run:
            raise InputError(
                f"Run {side.name!r} is unscored: no check passed or failed its outputs. Grade them "
                "with ws.regrade(run, checks=...), or name another score=. "
                f"{suggest(score, choices)}"
            )
        raise InputError(
            f"{side.origin.label} has no values for {score!r}. Name a check or a column with "
            f"score=. {suggest(score, choices)}"
        )


def _on_shared_checks(sides: Sequence[Trials]) -> tuple[list[pl.DataFrame], list[str]]:
    """Each run's trials, scored by only those checks that every run faced."""
    if differing := checks_that_differ(sides):
        raise _checks_differ(differing)
    tables = [side.table for side in sides]
    if not all(side.check_names for side in sides):
        return tables, []
    faced = [{*side.check_names, *(side.record.checks if side.record else ())} for side in sides]
    shared = set.intersection(*faced)
    # An answer key's checks come and go with their cases, which are paired or left out whole.
    optional = set.union(*faced)
    if all(side.golden is not None for side in sides):
        optional = {name for side in sides if side.record for name in side.record.checks}
    if not (unshared := sorted(optional - shared)):
        return tables, []
    if not shared and not any(side.record and side.record.checks for side in sides):
        return tables, ["The runs were graded by different checks; each keeps its own verdicts."]
    if not shared:
        raise InputError(
            f"The runs have no check in common ({listed(unshared)}). Grade both the same way, "
            "which calls no task: ws.regrade(run, checks=...)."
        )
    note = f"Scored on the checks that all runs share, without {listed(unshared)}."
    return [_without_checks(side, unshared) for side in sides], [note]


def _without_checks(side: Trials, names: list[str]) -> pl.DataFrame:
    assert side.grades is not None and side.record
    grades = side.grades.filter(~pl.col("check").is_in(names)).with_columns(reason=pl.lit(""))
    return scored(side.table.with_columns(error=pl.lit(None, pl.String)), grades, side.record.apart)


def _from_column(
    side: Trials, table: pl.DataFrame, codes: Ints, n_cases: int, name: str
) -> Measured:
    values = to_numbers(table[name], side.origin).to_numpy()
    if len(side.errors):
        # What a call cost is known, whatever became of its checks.
        is_known = pl.col("error").is_null() | (is_check_error() & (name in USAGE))
        values = np.where(table.select(is_known).to_series().to_numpy(), values, np.nan)
    return _some(side, codes, values, n_cases, codes >= 0)


def _some(side: Trials, codes: Ints, values: Floats, n_cases: int, wanted: Mask) -> Measured:
    if wanted.all():
        return Measured(codes, values, n_cases, None, side.repeats)
    rows = np.flatnonzero(wanted)
    repeats = None if side.repeats is None else side.repeats[rows]
    return Measured(codes[rows], values[rows], n_cases, rows, repeats)


def _cases_with_check(pairing: Pairing, name: str) -> Ints | None:
    """The cases that a check applies to; None for one that every case faces."""
    if any(side.record and side.record.checks.get(name) for side in pairing.sides):
        return None
    if not any(len(side.errors) for side in pairing.sides):
        return None  # It only matters for trials that were never graded.
    graded = [side.grades_where(pl.col("check") == name) for side in pairing.sides]
    return pairing.codes_of(pl.concat([grades["case_id"] for grades in graded]).unique())


def _from_check(
    pairing: Pairing, side: Trials, codes: Ints, name: str, asked: Ints | None
) -> Measured:
    assert side.given_grades is not None
    keys = side.grade_keys
    grades = side.given_grades.filter(check=name).select(
        *keys, "status", value=grade_value(), graded=True
    )
    if grades.select(keys).equals(side.table.select(keys)):  # Usual, and far quicker than a join.
        found = grades.with_columns(side.table["error"])
    else:
        found = side.table.select(*keys, "error").join(
            grades, on=keys, how="left", maintain_order="left"
        )
    never_graded = (found["graded"].is_null() & found["error"].is_not_null()).to_numpy()
    if asked is not None:
        never_graded = never_graded & np.isin(codes, asked)
    counts = found["status"].ne_missing("skipped") | found["value"].is_not_null()
    graded = (found["graded"].is_not_null() & counts).to_numpy()
    values = found["value"].cast(pl.Float64).to_numpy()
    return _some(side, codes, values, len(pairing.ids), (graded | never_graded) & (codes >= 0))


def _errors_as_worst(found: Measure, sides: Sequence[Trials]) -> Measure:
    """A trial that was never made is no failure of the system, so it stays a gap."""
    require_direction(found)
    runs = []
    for run, side in zip(found.runs, sides, strict=True):
        failed = np.isnan(run.values)
        if len(side.errors):
            unmade = run.column(side.table, "error").str.starts_with(UNFINISHED)
            failed &= ~unmade.fill_null(False).to_numpy()
        values = np.where(failed, found.worst_and_best[0], run.values)
        runs.append(replace(run, values=values))
    notes = [*found.notes, *["Errors count as failures."] * any(len(s.errors) for s in sides)]
    return Measure(found.name, runs, found.scale, found.better, notes, "fail")
