"""How much does one run's score move by chance?"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from nbeval.analysis import charts
from nbeval.analysis.browsing import run_browser
from nbeval.analysis.case_changes import case_score
from nbeval.analysis.health import Health, health_of
from nbeval.analysis.measures import Better, Errors, Measure, measure
from nbeval.analysis.pairing import Pairing, pair
from nbeval.analysis.plan import Plan, make_plan, trial_variance
from nbeval.analysis.raced import refuse_raced
from nbeval.analysis.trials import RunOrTable, trials_of
from nbeval.records.errors import InputError, clip, count, listed, require_choice, require_whole
from nbeval.records.frames import Frame, to_frame
from nbeval.records.interval import Interval
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.power import Outlook
from nbeval.stats.repeats import chance_all
from nbeval.stats.scores import Ints, Scores
from nbeval.views.card import Bar, Card, Row, Section


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Noise(Shown):
    """One run's score, and how far chance moves it."""

    mean: float
    rerun: Interval  # Where the mean would land if these same cases were run again.
    new_cases: Interval  # Where it would land on other cases like these.
    spread: float  # The standard deviation of the score of one trial of the whole set.
    standard_error: float  # Of the mean, over cases.
    _pairing: Pairing
    _measure: Measure
    _health: Health

    @property
    def flaky(self) -> Frame:
        """The cases whose trials disagree, the most erratic first."""
        scores, cases = self._measure.runs[0].scores, self._flaky
        columns = {
            "score": scores.means,
            "trials": scores.counts,
            "lowest": scores.lowest,
            "highest": scores.highest,
        }
        table = pl.DataFrame({"case_id": self._pairing.ids, **columns})
        return to_frame(table[cases], self._pairing.sides[0].frames)

    @property
    def by_trial(self) -> Frame:
        """The score that each trial of the whole set would have reported alone."""
        return to_frame(self._by_trial, self._pairing.sides[0].frames)

    def pass_at(self, k: int) -> float:
        """pass@k: the chance that at least one of `k` trials of a case passes."""
        passes, trials = self._passes(k)
        return 1 - chance_all(trials - passes, trials, k)

    def pass_all(self, k: int) -> float:
        """pass^k: the chance that all of `k` trials of a case pass."""
        return chance_all(*self._passes(k), k)

    def plan(self, *, detect: float, power: float = 0.8) -> Plan:
        """The trials, cases and cost that it takes to see a change of `detect` with this `power`.

        `detect` is in the score's own units: 0.05 is a gain of five points, -0.05 a drop.
        """
        side = self._pairing.sides[0]
        return make_plan(side, self._scores, self._measure, detect, power, self.rerun.level)

    def chart(self, kind: Literal["trials", "cases", "plan"] = "trials") -> charts.Chart:
        """The spread between trials, a grid of every trial, or what each size of run can show."""
        from nbeval.views.charts.trials import spread_chart

        require_choice("kind", kind, ("trials", "cases", "plan"))
        scores, unit = self._scores, self._measure.unit
        if kind == "cases":
            return charts.grid_chart(run_browser(self._pairing, self._measure))
        if kind == "plan":
            return charts.detectable_chart(
                self._outlook, scores.counts.size, round(scores.counts.mean()), unit
            )
        if self._by_trial.is_empty():
            raise InputError(
                "The table does not say which trial each row is. Add a `trial` column."
            )
        return spread_chart(
            self._health.name, self._by_trial.select("trial", "score").rows(), self.rerun, unit
        )

    def explore(self) -> Any:
        """A widget to read the outputs case by case, two trials side by side."""
        from nbeval.views.explorer import Explorer

        return Explorer(run_browser(self._pairing, self._measure), self._card())

    @cached_property
    def _outlook(self) -> Outlook:
        within = 2 * trial_variance(self._scores)
        return Outlook(within=within, between=0, scale=self._measure.scale, level=self.rerun.level)

    @cached_property
    def _scores(self) -> Scores:
        scores = self._measure.runs[0].scores
        return scores.only(scores.counts > 0)

    @cached_property
    def _flaky(self) -> Ints:
        scores = self._measure.runs[0].scores
        cases = np.flatnonzero(scores.highest > scores.lowest)
        erratic = (scores.variances[cases] / self._measure.scale.flip**2).round(12)
        return cases[np.argsort(-erratic, kind="stable")]

    @cached_property
    def _by_trial(self) -> pl.DataFrame:
        run, table = self._measure.runs[0], self._pairing.sides[0].table
        trials = pl.DataFrame({"case": run.case_of, "score": run.values}, nan_to_null=True)
        if "trial" not in table.columns:  # Row order means nothing, so there is no first trial.
            return pl.DataFrame(schema={"trial": pl.Int64, "score": pl.Float64, "cases": pl.UInt32})
        trials = trials.with_columns(run.column(table, "trial")).drop_nulls()
        return (
            trials.group_by("trial")
            .agg(pl.col("score").sort().mean(), cases=pl.len())
            .sort("trial")
        )

    def _passes(self, k: int) -> tuple[Ints, Ints]:
        require_whole("k", k, 1)
        if not self._measure.scale.pass_fail:
            raise InputError(
                f"pass@k and pass^k need scores of 0 or 1, and {self._measure.name!r} has others. "
                "Name a check with score=, or give it a pass mark."
            )
        run = self._measure.runs[0]
        short = (run.scores.counts > 0) & (run.scores.counts < k)
        if short.any():
            raise InputError(
                f"k={k} is more than the scored trials of {count(int(short.sum()), 'case')} "
                f"({listed(self._pairing.ids.filter(short), 3)}). Use a smaller k or more trials"
                + (", or count errors as failures with errors='fail'." if run.gaps.any() else ".")
            )
        scores = self._scores
        return (scores.means * scores.counts).round().astype(int), scores.counts

    def _card(self) -> Card:
        unit, scores, health = self._measure.unit, self._scores, self._health
        n, is_repeated = scores.counts.size, bool(scores.counts.max() > 1)
        rerun = (
            "where many more trials would settle"
            if is_repeated
            else "one trial a case cannot measure this"
        )
        scored = f" ({health.scored:,} of {health.trials:,} scored)" * (
            health.scored < health.trials
        )
        what = "" if self._measure.name == "score" else f", {self._measure.name}"
        readings = [
            ("rerun noise", self.rerun, rerun),
            ("new cases", self.new_cases, "the likely score on other cases like these"),
        ]
        return Card(
            title=f"{health.name} on {count(n, 'case')}{what}",
            figure=unit.value(self.mean) + scored,
            tone="warn" if scored else "plain",
            bars=[Bar(label, i, unit.value_with_range(i), text) for label, i, text in readings],
            summary=self._summary() if is_repeated else count(health.errors, "error"),
            sections=[self._flaky_section()],
            notes=[*self._repeat_notes(), *health.notes(), *self._measure.notes],
            next_steps=[step for step in (health.next_step(), self._advice()) if step],
        )

    def _summary(self) -> str:
        scores, errors = self._scores, count(self._health.errors, "error")
        if not self._measure.scale.pass_fail:
            return f"{count(self._flaky.size, 'case')} varied between trials, {errors}"
        always, never = int((scores.lowest == 1).sum()), int((scores.highest == 0).sum())
        return f"{always:,} always pass, {self._flaky.size:,} flaky, {never:,} never pass, {errors}"

    def _flaky_section(self) -> Section:
        scores, unit = self._measure.runs[0].scores, self._measure.unit
        rows = [
            Row(
                (
                    clip(str(self._pairing.ids[case]), 60),
                    case_score(scores, case, self._measure)
                    if self._measure.scale.pass_fail
                    else f"{unit.value(scores.lowest[case])} to {unit.value(scores.highest[case])}",
                )
            )
            for case in self._flaky[:4].tolist()
        ]
        return Section("Flakiest cases", rows, self._flaky.size - len(rows))

    def _repeat_notes(self) -> list[str]:
        unit, k, notes = self._measure.unit, int(self._scores.counts.min()), []
        if len(alone := self._by_trial["score"].to_list()) > 1:
            notes.append(
                f"Run once, the set scored from {unit.value(min(alone))} to "
                f"{unit.value(max(alone))}."
            )
        if self._measure.scale.pass_fail and k > 1:
            notes.append(
                f"In {k} tries, {unit.value(self.pass_at(k))} of cases pass at least once "
                f"(pass@{k}) and {unit.value(self.pass_all(k))} pass every time (pass^{k})."
            )
        return notes

    def _advice(self) -> str:
        scores = self._scores
        if scores.counts.max() == 1:
            return "Run it with trials=5 to see how much of this score is luck."
        smallest = self._outlook.detectable(scores.counts.size, round(scores.counts.mean()), 0.8)
        size = self._measure.unit.size(smallest)
        return (
            f"Two runs of this size show a change of {size} four times in five. "
            "For a smaller one, size the runs with nb.noise(run).plan(detect=...)."
        )


def noise(
    run: RunOrTable,
    *,
    score: str = "score",
    case: str = "case_id",
    better: Better | None = None,
    errors: Errors = "missing",
    level: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> Noise:
    """Measure the noise in a run, or in a table of trials. The options are those of `compare`.

    >>> import pandas as pd
    >>> trials = pd.DataFrame({"case_id": "a", "score": [1, 1, 1, 0]})
    >>> noise(trials).pass_all(2)
    0.5
    """
    bootstrap = Bootstrap(level, resamples, seed)
    refuse_raced([side := trials_of(run, "run", case)])
    return noise_of(pair([side], case), bootstrap, score, better, errors)


def noise_of(
    pairing: Pairing,
    bootstrap: Bootstrap,
    score: str = "score",
    better: Better | None = None,
    errors: Errors = "missing",
) -> Noise:
    measured = measure(pairing, score, better, errors)
    health = health_of(pairing.sides[0], measured.runs[0])
    if not health.scored:
        raise InputError(
            f"Nothing was scored. {' '.join(health.notes())} {health.next_step() or ''}".strip()
        )
    scores = measured.runs[0].scores.only(measured.runs[0].scores.counts > 0)
    rerun, new_cases = bootstrap.run_means(scores, measured.scale)
    n, repeated = scores.counts.size, scores.variances[scores.counts > 1]
    return Noise(
        mean=rerun.estimate,
        rerun=rerun,
        new_cases=new_cases,
        spread=math.sqrt(repeated.mean() / n) if repeated.size else math.nan,
        standard_error=float(scores.means.std(ddof=1)) / math.sqrt(n) if n > 1 else math.nan,
        _pairing=pairing,
        _measure=measured,
        _health=health,
    )
