"""Does a score predict what readers did?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Literal

import polars as pl

from nbeval.analysis.correlate_card import correlation_card
from nbeval.analysis.post_pairs import column_named, groups_of, pair_of, require_one_version
from nbeval.analysis.posts import Engagement
from nbeval.analysis.predictions import PairResult, Prediction, Study, pair_results
from nbeval.analysis.scatter import Scatter, over_time
from nbeval.analysis.surprises import surprises_of
from nbeval.formats.frames import frame_kind, from_frame
from nbeval.records.errors import InputError, require_choice
from nbeval.records.frames import Frame, FrameKind, to_frame
from nbeval.records.interval import Interval
from nbeval.records.shown import Shown
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.correlation import Method, correlation
from nbeval.views.card import Card

MAX_PAIRS = 400


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Correlation(Shown):
    """A score against an outcome. Of several, the figures here are for the best-supported pair."""

    score: str
    outcome: str
    posts: int
    spearman: Interval
    verdict: Prediction
    noise_share: float | None  # Of the outcome's variance, what counting alone would give.
    _study: Study
    _frames: FrameKind

    @cached_property
    def pearson(self) -> Interval:
        return self._by("pearson", self._study.findings[0])

    @cached_property
    def kendall(self) -> Interval:
        return self._by("kendall", self._study.findings[0])

    @property
    def pairs(self) -> Frame:
        """A row for each pair, best supported first. The verdicts allow for their number."""
        rows = [
            {"score": own.pair.score, "outcome": own.pair.outcome, "posts": own.pair.rows.size}
            | {"spearman": own.rho.estimate, "low": own.rho.low, "high": own.rho.high}
            | {"p": own.p, "verdict": own.verdict}
            for own in self._study.findings
        ]
        return to_frame(pl.DataFrame(rows), self._frames)

    @property
    def surprises(self) -> Frame:
        """The posts whose numbers contradict their score or their bucket, starkest first."""
        return to_frame(self._surprises, self._frames)

    def chart(self, kind: Literal["scatter", "time"] = "scatter") -> Any:
        """A point for each post, with a trend; or score and engagement over time."""
        require_choice("kind", kind, ("scatter", "time"))
        return Scatter(self._study).chart() if kind == "scatter" else over_time(self._study)

    def explore(self) -> Any:
        """The chart as a widget: drag over posts to read them, and get them as `.selection`."""
        from nbeval.views.brush import Brush

        return Brush(Scatter(self._study), self._frames)

    @cached_property
    def _surprises(self) -> pl.DataFrame:
        study = self._study
        return surprises_of(study.table, study.findings[0].pair, study.bootstrap.level)

    def _by(self, method: Method, finding: PairResult) -> Interval:
        pair = finding.pair
        return correlation(method, pair.x, pair.y, self._study.bootstrap, pair.groups).interval

    def _card(self) -> Card:
        return correlation_card(self._study, self.pearson, self.kendall, self._surprises)


def correlate(
    frame: Frame | Engagement,
    *,
    score: str | Sequence[str],
    outcome: str | Sequence[str],
    exposure: str | None = None,
    within: str | Sequence[str] | None = None,
    level: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> Correlation:
    """Say whether a score predicts an outcome, in `ws.engagement()` or any table of posts.

    Args:
        score: A column, or several.
        outcome: A column, or several. Every score is tried against every outcome.
        exposure: A column, such as impressions, by which the outcomes become rates.
        within: Compare posts only with others of their group: a column or several, or "week",
            "month", "quarter" or "year" of `published_at`.
    """
    bootstrap = Bootstrap(level, resamples, seed)
    joined = frame if isinstance(frame, Engagement) else None
    if (kind := joined._frames if joined is not None else frame_kind(frame)) is None:
        raise InputError(
            f"nb.correlate takes ws.engagement() or a table, not a {type(frame).__name__}."
        )
    table = from_frame(frame) if joined is None else joined._table
    scores, outcomes = (
        list(dict.fromkeys(column_named(table, name, option) for name in _listed(names)))
        for option, names in (("score", score), ("outcome", outcome))
    )
    exposure = None if exposure is None else column_named(table, exposure, "exposure")
    outcomes = [name for name in outcomes if name != exposure] or outcomes
    if not 0 < len(scores) * len(outcomes) <= MAX_PAIRS:
        raise InputError(f"score= and outcome= must make from 1 to {MAX_PAIRS} pairs.")
    if len({*scores, *outcomes, exposure}) <= len(scores) + len(outcomes):
        raise InputError("score=, outcome= and exposure= must each name different columns.")
    if joined is None:
        require_one_version(table, _listed(within))
    groups = groups_of(table, _listed(within))
    pairs = [pair_of(table, *names, exposure, groups) for names in product(scores, outcomes)]
    study = Study(
        table=table,
        findings=pair_results(pairs, bootstrap),
        within=_listed(within),
        bootstrap=bootstrap,
        drafts=None if joined is None else joined._drafts,
        notes=() if joined is None else joined._notes,
    )
    best = study.findings[0]
    return Correlation(
        score=best.pair.score,
        outcome=best.pair.outcome,
        posts=best.pair.rows.size,
        spearman=best.rho,
        verdict=best.verdict,
        noise_share=best.pair.noise_share,
        _study=study,
        _frames=kind,
    )


def _listed(names: Any) -> list[str]:
    is_several = isinstance(names, list | tuple) or type(names).__name__ == "Index"
    return [] if names is None else list(names) if is_several else [names]
