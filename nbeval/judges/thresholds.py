"""The four thresholds that a judge must meet."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
import polars as pl

from nbeval.analysis.agreement import Agreement
from nbeval.judges.exam import MarkedExam
from nbeval.judges.judge import Judge
from nbeval.records.errors import InputError, count
from nbeval.stats.correlation import kendall
from nbeval.views.units import RATE


@dataclass(frozen=True)
class Criteria:
    """How high each threshold is set. Points are out of 10, whatever the judge's own scale."""

    min_agreement: float | None = None  # By default 0.85 for passes and fails, and else 0.8.
    min_sane: float = 0.75
    floor: float = 6
    max_flips: float = 0.2
    max_spread: float = 2

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 10 if name in ("floor", "max_spread") else 1
            is_default = value is None and name == "min_agreement"
            if not is_default and not (isinstance(value, Real) and 0 <= float(value) <= most):
                raise InputError(f"{name}={value!r} must be a number from 0 to {most}.")

    def adjusted(self) -> dict[str, float]:
        return {
            name: value for name, value in vars(self).items() if value != getattr(Criteria, name)
        }

    def agreement_for(self, marked: MarkedExam) -> float:
        usual = 0.8 if marked.exam.is_paired else 0.85
        return usual if self.min_agreement is None else self.min_agreement


@dataclass(frozen=True)
class Threshold:
    name: Literal["agreement", "sanity", "swap", "regrading"]
    passed: bool | None  # None where it does not apply.
    value: float
    limit: float
    found: str
    needs: str


def tenth_of(judge: Judge) -> float:
    """One point in 10, on the judge's own scale. A scale of 1 to 5 has five points."""
    low, high = judge.scale.ends
    return (high - low + (low > 0)) / 10


def thresholds_of(marked: MarkedExam, found: Agreement, criteria: Criteria) -> list[Threshold]:
    return [
        _agreement(found, criteria.agreement_for(marked)),
        _sanity(marked, criteria),
        _swap(found, criteria),
        _regrading(marked, criteria),
    ]


def dimensions_of(marked: MarkedExam, criteria: Criteria, level: float = 0.95) -> pl.DataFrame:
    """For each dimension of a rubric: how its scores follow the labels."""
    exam, judge, rows = marked.exam, marked.exam.judge, []
    low = judge.scale.ends[0]
    floor = low - (low > 0) + criteria.floor * tenth_of(judge)
    for dimension in judge.tasks if judge.kind == "rubric" else ():
        if (ranks := exam.ranks.get(dimension, exam.ranks.get(""))) is None:
            continue
        scores = marked.score_on(dimension)
        both = ~np.isnan(scores) & ~np.isnan(ranks)
        tau = kendall(ranks[both], scores[both], level)
        row = {"dimension": dimension, "kendall": tau.estimate, "low": tau.low, "high": tau.high}
        if exam.labels.kind == "score":
            rows.append(row | {"judge": _mean(scores[both]), "label": _mean(ranks[both])})
        else:
            top, bottom = (
                _mean(scores[both & (ranks == f(ranks))]) for f in (np.nanmax, np.nanmin)
            )
            rows.append(row | {"top": top, "bottom": bottom, "sane": top > max(bottom, floor)})
    return pl.DataFrame(rows)


def _agreement(found: Agreement, least: float) -> Threshold:
    accuracy = found.accuracy
    passed = accuracy.estimate >= least - 1e-9 and found.kappa.low > 0
    guess = "beyond guessing" if found.kappa.low > 0 else "not shown to beat guessing"
    said = f"{RATE.value(accuracy.estimate)}, {guess}"
    needs = f"needs {least:.0%}, beyond guessing"
    return Threshold("agreement", passed, accuracy.estimate, least, said, needs)


def _sanity(marked: MarkedExam, criteria: Criteria) -> Threshold:
    if "sane" not in (table := dimensions_of(marked, criteria)).columns:
        return _aside("sanity", "it takes a rubric, and buckets or passes as labels")
    sane = int(table["sane"].sum())
    said = f"{sane} of {count(table.height, 'dimension')} sane"
    least, floor = criteria.min_sane, criteria.floor
    needs = f"needs {least:.0%}: top items above {floor:g} in 10, and above the bottom"
    share = sane / table.height
    return Threshold("sanity", share >= least - 1e-9, share, least, said, needs)


def _swap(found: Agreement, criteria: Criteria) -> Threshold:
    if found.flips is None:
        return _aside("swap", "the judge sees one output at a time")
    rate, needs = found.flip_rate, f"allows {criteria.max_flips:.0%}"
    if rate is None:
        return Threshold("swap", False, math.nan, criteria.max_flips, "no readable pair", needs)
    said = f"{RATE.value(rate)} of verdicts flip"
    return Threshold(
        "swap", rate <= criteria.max_flips + 1e-9, rate, criteria.max_flips, said, needs
    )


def _regrading(marked: MarkedExam, criteria: Criteria) -> Threshold:
    judge = marked.exam.judge
    if judge.kind == "pairwise":
        return _aside("regrading", "the swap already asks twice")
    scores = marked.scores[list(marked.exam.regraded)]
    spreads = np.fmax.reduce(scores, axis=2) - np.fmin.reduce(scores, axis=2)
    place, dimension = np.unravel_index(np.nan_to_num(spreads).argmax(), spreads.shape)
    worst = f"{marked.exam.items[marked.exam.regraded[place]].id}, {list(judge.tasks)[dimension]}"
    spreads = spreads[(~np.isnan(scores)).sum(axis=2) > 1]
    if judge.scale.is_pass_fail:  # A verdict has no points, so the allowance is that of a swap.
        value, limit = _mean(spreads), criteria.max_flips
        said = f"{int(spreads.sum())} of {count(spreads.size, 'verdict')} changed in 3 gradings"
        needs = f"allows {limit:.0%}"
    else:
        value = float(spreads.max()) / tenth_of(judge) if spreads.size else math.nan
        said = f"at most {value:.2g} in 10 apart, on {count(len(scores), 'item')} graded 3 times"
        limit, needs = criteria.max_spread, f"allows {criteria.max_spread:g}"
        if value > limit + 1e-9:
            over = int((spreads / tenth_of(judge) > limit + 1e-9).sum())
            said = (
                f"{over} of {spreads.size} scores moved too far, "
                f"by up to {value:.2g} in 10 ({worst})"
            )
    said = said if spreads.size else "no item got two readable verdicts"
    return Threshold("regrading", bool(value <= limit + 1e-9), value, limit, said, needs)


def _aside(name: Literal["sanity", "swap", "regrading"], why: str) -> Threshold:
    return Threshold(name, None, math.nan, math.nan, "does not apply", why)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else math.nan
