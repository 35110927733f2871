"""From an interval to a word, and whether errors could have changed that word."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

from nbeval.analysis.measures import Measure
from nbeval.records.interval import Interval
from nbeval.stats.scale import Scale
from nbeval.stats.scores import Scores

Verdict: TypeAlias = Literal["better", "worse", "within noise", "incomplete"]
Method: TypeAlias = Callable[[Scores, Scores, Scale], Interval]


def verdict_of(interval: Interval, sign: int) -> Verdict:
    if interval.low > 0 or interval.high < 0:
        return "better" if interval.low * sign > 0 else "worse"
    return "within noise"


def with_verdict(measure: Measure, method: Method) -> tuple[Interval, Verdict]:
    """The change over the trials that were scored, and its verdict once gaps are allowed for."""
    old, new = measure.runs
    scale, sign = measure.scale, measure.sign
    both = (old.scores.counts > 0) & (new.scores.counts > 0)
    seen = method(old.scores.only(both), new.scores.only(both), scale) if both.any() else None
    if seen and not old.gaps.any() and not new.gaps.any():
        return seen, verdict_of(seen, sign)
    asked = (old.scores.counts + old.gaps > 0) & (new.scores.counts + new.gaps > 0)
    extremes = [
        method(old.filled(a).only(asked), new.filled(b).only(asked), scale)
        for a, b in ((scale.high, scale.low), (scale.low, scale.high))
    ]
    if seen is None:
        level = extremes[0].level
        return Interval(float("nan"), extremes[0].low, extremes[1].high, level), "incomplete"
    verdict = verdict_of(seen, sign)
    holds = all(verdict_of(extreme, sign) == verdict for extreme in extremes)
    return seen, verdict if holds else "incomplete"


def no_surer_than(rerun: Interval, new_cases: tuple[Interval, Verdict]) -> tuple[Interval, Verdict]:
    """A change that may not survive a rerun is not shown for other cases either."""
    interval, verdict = new_cases
    if verdict not in ("better", "worse") or not rerun.low <= 0 <= rerun.high:
        return new_cases
    low, high = (rerun.low, interval.high) if interval.low > 0 else (interval.low, rerun.high)
    return replace(interval, low=low, high=high), "within noise"
