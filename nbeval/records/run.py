"""A run: what was recorded about it, and its tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias

import polars as pl

from nbeval.records.case import Case
from nbeval.records.fingerprint import Fingerprint
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.judged import with_replies
from nbeval.records.shown import Renderable, Shown

Standing: TypeAlias = Literal["uncalibrated", "failed", "passed", "frozen"]
RunKind: TypeAlias = Literal["run", "loaded", "regrade", "race", "retest", "judging"]
# These serve another run or a calibration, and cannot be asked for by name.
SIDE_KINDS = ("retest", "judging")

TRIAL_SCHEMA = pl.Schema(
    {
        "case_id": pl.String(),
        "trial": pl.Int64(),
        "output": pl.String(),
        "score": pl.Float64(),
        "error": pl.String(),
        "seconds": pl.Float64(),
        "input_tokens": pl.Int64(),
        "output_tokens": pl.Int64(),
        "cost": pl.Float64(),
        "truncated": pl.Boolean(),
        "details": pl.String(),  # JSON: tool calls, sources, components and so on.
        "judged": pl.String(),  # JSON: the judges' answers, raw replies and usage.
        "pending": pl.String(),  # What resuming must still do: "call" or "grade".
    }
)


# The types that a user's own column may have.
EXTRA_TYPES = {
    "bool": pl.Boolean(),
    "int": pl.Int64(),
    "float": pl.Float64(),
    "text": pl.String(),
    "texts": pl.List(pl.String),
}


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """Everything about a run but its trials."""

    name: str
    kind: RunKind
    token: str  # Random, so that a journal can never be taken for another file's run.
    created_at: datetime
    run_id: int = 0
    parent: int | None = None
    golden: str | None = None
    golden_file: str | None = None  # From the workspace's folder.
    golden_version: str | None = None
    graded_version: str | None = None
    set_id: int | None = None
    trials_per_case: int | None = None
    seed: int = 0
    commit: str | None = None
    dirty: bool | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    task: Fingerprint | None = None
    # A check that another tool ran has a name but no fingerprint.
    checks: Mapping[str, Fingerprint | None] = field(default_factory=dict)
    apart: Sequence[str] = ()  # The checks that are kept out of the trials' scores.
    components: Mapping[str, str] = field(default_factory=dict)  # What a check is aimed at.
    tags_read: Sequence[str] = ()  # By its checks.
    # For each check that is a judge: its name, version, model, `decides` and `same_family`.
    judges: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Of a race: its `detect` and `score`, this side's `token` and that of its `rival`.
    race: Mapping[str, Any] = field(default_factory=dict)
    # The name and type of each further column that a loaded run brought along.
    extras: Mapping[str, str] = field(default_factory=dict)

    @property
    def can_be_tallied(self) -> bool:
        return self.set_id is not None and not self.extras

    def judge_of(self, grade: str) -> Mapping[str, Any] | None:
        """The judge that gave the grades of this name, as a whole or on one dimension."""
        judges = self.judges.items()
        return next((judge for name, judge in judges if f"{grade}.".startswith(f"{name}.")), None)

    def is_dimension(self, grade: str) -> bool:
        return grade not in self.judges and self.judge_of(grade) is not None


def record_from(stored: Mapping[str, Any]) -> RunRecord:
    """A record from its fields, with the fingerprints as JSON holds them."""
    task = stored["task"] and Fingerprint(**stored["task"])
    checks = {name: own and Fingerprint(**own) for name, own in stored["checks"].items()}
    given = {own.name: stored[own.name] for own in fields(RunRecord)}
    return replace(RunRecord(**given), task=task, checks=checks)


@dataclass(frozen=True)
class Trust:
    standing: Standing
    adjusted: Mapping[str, float] = field(default_factory=dict)  # The thresholds it passed with.
    failures: int = 0  # Of this same version.


@dataclass(frozen=True)
class RunTables:
    trials: pl.DataFrame
    grades: pl.DataFrame
    # `case_id`, `input`, `key` and a column for each tag. None for a run with no golden set.
    cases: pl.DataFrame | None = None
    # How far each of its judges is trusted today, by the check's name.
    standings: Mapping[str, Trust] = field(default_factory=dict)
    # Of lean tables: distinct case ids, and the position among them of each trial's.
    positions: tuple[pl.Series, pl.Series] | None = None


class RunSource(Protocol):
    """Where a run's tables are read from, when they are asked for."""

    def whole(self) -> RunTables:
        """Everything, in golden-set order."""

    def lean(self) -> RunTables:
        """Without outputs and reasons, in any order."""

    def tallies(self) -> RunTables:
        """Lean tables in which one row stands for all of a case's trials that came out alike.

        It has their number as `repeats`, the first as `trial`, and a bit in `early` for each of
        the first 62. Grades go by `outcome`. Where few are alike, these are the plain tables.
        """

    def of_cases(self, case_ids: Sequence[str]) -> RunTables:
        """The whole trials and grades of a few cases."""

    def cases(self) -> Sequence[Case]:
        """Those of its golden set, if it has one."""

    def search(self, text: str) -> pl.Series:
        """The ids of the cases with an output or error that holds this lower-case text."""


@dataclass(frozen=True, repr=False, eq=False)
class Run(Shown):
    """The trials of one task on one golden set."""

    _record: RunRecord
    _frames: FrameKind
    _source: RunSource
    _describe: Callable[["Run"], Renderable]
    _explore: Callable[["Run"], Any]

    @property
    def id(self) -> int:
        """The `run_id` by which `ws.sql` knows this run."""
        return self._record.run_id

    @property
    def name(self) -> str:
        return self._record.name

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._record.params)

    @property
    def trials(self) -> Frame:
        """A row for each finished trial, in golden-set order."""
        return to_frame(self._source.whole().trials.drop("pending", "judged"), self._frames)

    @property
    def grades(self) -> Frame:
        """A row for each check of each trial; with judges, also each raw `reply`."""
        tables = self._source.whole()
        return to_frame(with_replies(tables.grades, tables.trials), self._frames)

    def explore(self) -> Any:
        """A widget to read the outputs case by case, two trials side by side."""
        return self._explore(self)

    def _card(self) -> Renderable:
        return self._describe(self)
