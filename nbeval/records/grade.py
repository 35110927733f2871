"""What a check found, and how a trial's grades make its score."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

Status: TypeAlias = Literal["pass", "fail", "error", "skipped"]

TRIAL_KEYS = ["case_id", "trial"]
GRADE_SCHEMA = pl.Schema(
    {
        "case_id": pl.String(),
        "trial": pl.Int64(),
        "check": pl.String(),
        "status": pl.String(),
        "score": pl.Float64(),
        "reason": pl.String(),
    }
)


class Grade(NamedTuple):
    """One check's finding, true only for a pass. A number with no pass mark has no status."""

    status: Status | None
    score: float | None = None
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.status == "pass"


PASS = Grade("pass", 1.0)
# The check has nothing to say of this trial. Unlike a skip with a reason, it is not recorded.
NOT_ASKED = Grade("skipped")


PERSON = "person"  # The check that a person's labels make.
# How the reason begins where a judge may not have the last word, before and after a review.
AWAITS_PERSON, BY_PERSON = "awaits a person", "decided by a person"


def fail(reason: str | None) -> Grade:
    return Grade("fail", 0.0, reason)


def grades_table(
    trials: pl.DataFrame, checks: Sequence[Sequence[str]], grades: Sequence[Sequence[Any]]
) -> pl.DataFrame:
    """`checks` has the names of each trial's checks, and `grades` all their grades in turn."""
    rows = np.repeat(np.arange(len(checks)), np.fromiter(map(len, checks), int, len(checks)))
    names = pl.Series("check", list(chain.from_iterable(checks)), pl.String)
    values = [
        pl.Series(name, list(map(itemgetter(index), grades)), GRADE_SCHEMA[name])
        for index, name in enumerate(Grade._fields)
    ]
    table = trials.select("case_id", "trial")[rows].hstack([names, *values])
    not_asked = table["status"].eq_missing("skipped") & table["reason"].is_null()
    return table.filter(~not_asked) if not_asked.any() else table


def grade_value() -> pl.Expr:
    """What a grade counts for: 1 for a pass, 0 for a fail, and a bare number as it is.

    A judge that was spared a failed output is skipped with its worst score, which counts too.
    """
    status = pl.col("status")
    decided = pl.when(status == "pass").then(1.0).when(status == "fail").then(0.0)
    return decided.when(status.is_null() | (status == "skipped")).then("score")


def is_check_error() -> pl.Expr:
    """Whether a trial's error came from its checks, and so says nothing against its output."""
    starts = rf"^(check .* crashed: |timeout: its checks|{AWAITS_PERSON})"
    return pl.col("error").str.contains(starts).fill_null(False)


def scored(trials: pl.DataFrame, grades: pl.DataFrame, apart: Sequence[str]) -> pl.DataFrame:
    """`trials` with the score that `grades` give: 0 if any check failed, 1 if all passed.

    A crashed check leaves the score missing, unless another check has already failed the trial.
    The checks named in `apart` count only for a trial that has no other.
    """
    status = pl.col("status")
    severity = pl.when(status == "fail").then(3).when(status == "error").then(2)
    severity = severity.when(status == "pass").then(1)
    counted = pl.when(~pl.col("check").is_in(list(apart))).then(severity) if apart else severity
    worst = (
        grades.select(*TRIAL_KEYS, counted=counted, any=severity)
        .group_by(TRIAL_KEYS)
        .agg(worst=pl.coalesce(pl.col("counted").max(), pl.col("any").max()))
    )
    crash = pl.format("check {} crashed: {}", "check", "reason")
    waits = pl.col("reason").str.starts_with(AWAITS_PERSON)
    crashes = (
        grades.filter(status == "error")
        .unique(TRIAL_KEYS, keep="first")
        .select(*TRIAL_KEYS, crash=pl.when(waits).then("reason").otherwise(crash))
    )
    found = pl.col("worst")
    return (
        trials.join(worst, on=TRIAL_KEYS, how="left", maintain_order="left")
        .join(crashes, on=TRIAL_KEYS, how="left", maintain_order="left")
        .with_columns(
            score=pl.when(found == 3).then(0.0).when(found == 1).then(1.0),
            error=pl.coalesce("error", pl.when(found == 2).then("crash")),
        )
        .drop("worst", "crash")
    )
