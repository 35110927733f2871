"""Is the candidate really better than the baseline, and what did it break?"""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from nbeval.analysis import breakdown, charts
from nbeval.analysis.browsing import Browser
from nbeval.analysis.case_changes import case_changes
from nbeval.analysis.compare_card import Findings, comparison_card
from nbeval.analysis.differences import differences
from nbeval.analysis.health import health_of
from nbeval.analysis.measures import Better, Errors, measure, require_direction
from nbeval.analysis.pairing import pair
from nbeval.analysis.raced import CLAIM_LEVEL, raced
from nbeval.analysis.trials import RunOrTable, told_apart, trials_of
from nbeval.analysis.verdicts import Verdict, no_surer_than, with_verdict
from nbeval.formats.writing import write_whole
from nbeval.records.errors import InputError, require_choice
from nbeval.records.frames import Frame, to_frame
from nbeval.records.interval import Interval
from nbeval.records.output import USAGE
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.views.card import Card


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Shown):
    """The change from a baseline to a candidate."""

    score: str
    better: Better
    baseline_mean: float
    candidate_mean: float
    delta: float  # Candidate minus baseline.
    rerun: Interval  # Would the change survive running these same cases again?
    verdict: Verdict
    new_cases: Interval  # Would it hold on other cases like these?
    new_cases_verdict: Verdict
    left_out: Mapping[str, Sequence[str]]  # Case ids, by the reason.
    differences: Sequence[str] | None  # None where the runs do not say how they were made.
    _findings: Findings

    @property
    def cases(self) -> Frame:
        """A row for each case, worst first."""
        return self._frame(self._findings.cases.table)

    @property
    def checks(self) -> Frame:
        """A row for each check that both runs faced, worst first."""
        return self._frame(pl.DataFrame(self._findings.checks, breakdown.CHECK_COLUMNS))

    @property
    def slices(self) -> Frame:
        """A row for each value of each tag, worst first."""
        return self._frame(pl.DataFrame(self._findings.slices, breakdown.SLICE_COLUMNS))

    @property
    def moved_components(self) -> list[str]:
        """The components with a check that fell beyond noise, worst first."""
        moved = breakdown.moved_components(self._findings.checks)
        return [check["component"] for check in moved if check["beyond_noise"]]

    def chart(
        self, kind: Literal["change", "checks", "slices", "cases"] = "change"
    ) -> charts.Chart:
        """The change against noise; the change by check or by slice; or a grid of every trial."""
        require_choice("kind", kind, ("change", "checks", "slices", "cases"))
        if kind == "change":
            return charts.change_chart(self._findings, self._card().title)
        if kind == "cases":
            return charts.grid_chart(self._browser())
        return (charts.checks_chart if kind == "checks" else charts.slices_chart)(self._findings)

    def explore(self) -> Any:
        """A widget to read what changed: cases worst first, old and new output side by side."""
        from nbeval.views.explorer import Explorer

        return Explorer(self._browser(), self._card())

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the card, charts and browsable diffs as one file that works offline."""
        found, drawn = self._findings, [self.chart()]
        if sum(check["pass_rate"] for check in found.checks) > 1:
            drawn.append(self.chart("checks"))
        if found.slices:
            drawn.append(self.chart("slices"))
        from nbeval.views.report import report_html

        card = replace(self._card(), next_steps=())  # Its reader has no Python at hand.
        write_whole(target := Path(path).expanduser(), report_html(card, drawn, self._browser()))
        return target

    def to_dict(self) -> dict[str, Any]:
        """The whole result as values that JSON can hold."""
        found = self._findings
        figures = {name: value for name, value in vars(self).items() if name != "_findings"}
        result = {"baseline": found.health[0].name, "candidate": found.health[1].name} | figures
        result |= {"rerun": asdict(self.rerun), "new_cases": asdict(self.new_cases)}
        result |= {"errors": sum(health.errors + health.unfinished for health in found.health)}
        result |= {"counts": found.cases.counts, "checks": found.checks, "slices": found.slices}
        cases = found.cases.table
        cases = cases.select(cases.columns[: cases.columns.index("errors") + 1])
        plain: dict[str, Any] = _without_nan(result)
        return plain | {"cases": cases.to_dicts()}

    def _browser(self) -> Browser:
        cases = self._findings.cases
        return Browser(cases.pairing, cases.measure, cases.table, cases.order)

    def _frame(self, table: pl.DataFrame) -> Frame:
        return to_frame(table, self._findings.cases.pairing.sides[0].frames)

    def _card(self) -> Card:
        return comparison_card(self._findings)


def compare(
    baseline: RunOrTable,
    candidate: RunOrTable,
    *,
    score: str = "score",
    case: str = "case_id",
    by: str | Sequence[str] | None = None,
    better: Better | None = None,
    errors: Errors = "missing",
    level: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> Comparison:
    """Compare two runs, or two tables with a `case_id` and a `score` for each trial.

    Args:
        score: The trials' score, one check by its name, or a column such as "seconds".
        case: The column that tells cases apart.
        by: The tags to slice by. By default, every text tag with a few distinct values.
        better: Which way is up, for a score that is neither a pass rate nor a time or cost.
        errors: "missing" leaves errors unscored; "fail" counts them as the worst score.
        level: How often the intervals hold the truth.
        resamples: How many bootstrap draws make each interval.
        seed: The seed of those draws.

    >>> import pandas as pd
    >>> old = pd.DataFrame({"case_id": range(40), "score": [1] * 33 + [0] * 7})
    >>> new = pd.DataFrame({"case_id": range(40), "score": [1] * 36 + [0] * 4})
    >>> compare(old, new).verdict
    'within noise'
    """
    bootstrap = Bootstrap(level, resamples, seed)
    tally = score not in USAGE
    old = trials_of(baseline, "baseline", case, tally=tally)
    new = trials_of(candidate, "candidate", case, tally=tally)
    pairing = pair(told_apart(old, new), case)
    measured = measure(pairing, score, better, errors)
    require_direction(measured)
    race = raced(pairing, measured, level)
    claims = CLAIM_LEVEL if race else level
    cases = case_changes(pairing, measured, 1 - claims)
    if not cases.scored.any() and not cases.counts["errored"]:
        raise InputError(f"No case has a value for {score!r} in both runs. Name another score=.")
    rerun = race.rerun if race else with_verdict(measured, bootstrap.rerun_change)
    new_cases = with_verdict(measured, bootstrap.new_cases_change)
    found = Findings(
        cases=cases,
        rerun=rerun,
        new_cases=race.for_new_cases(new_cases[0], measured.sign)
        if race
        else no_surer_than(rerun[0], new_cases),
        checks=breakdown.check_changes(pairing, measured, claims),
        slices=breakdown.slice_changes(cases, by, claims),
        race=race,
        all_slices_wanted=by is not None,
        health=[health_of(*both) for both in zip(pairing.sides, measured.runs, strict=True)],
        differences=differences(*pairing.sides),
    )
    assert measured.better
    return Comparison(
        score=score,
        better=measured.better,
        baseline_mean=found.means[0],
        candidate_mean=found.means[1],
        delta=found.rerun[0].estimate,
        rerun=found.rerun[0],
        verdict=found.rerun[1],
        new_cases=found.new_cases[0],
        new_cases_verdict=found.new_cases[1],
        left_out=pairing.left_out,
        differences=found.differences,
        _findings=found,
    )


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
