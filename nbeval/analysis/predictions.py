"""From correlations to words: a score predicts an outcome, does not, or cannot yet be told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from nbeval.analysis.post_pairs import Pair
from nbeval.records.interval import Interval
from nbeval.stats.bootstrap import Bootstrap
from nbeval.stats.correlation import correlation
from nbeval.stats.groups import holm
from nbeval.stats.scores import Floats

Prediction: TypeAlias = Literal[
    "predicts", "predicts the reverse", "does not predict", "cannot tell"
]

MIN_VARIED = 5
USEFUL = 0.3  # Below this, the better-scored of two posts wins under 60% of the time.


@dataclass(frozen=True)
class PairResult:
    pair: Pair
    rho: Interval
    p: float
    verdict: Prediction


@dataclass(frozen=True)
class Study:
    table: pl.DataFrame
    findings: Sequence[PairResult]  # Best supported first.
    within: Sequence[str]
    bootstrap: Bootstrap
    drafts: Mapping[str, Floats] | None  # The scores of what was not published.
    notes: Sequence[str]


def pair_results(pairs: Sequence[Pair], bootstrap: Bootstrap) -> list[PairResult]:
    found = [correlation("spearman", own.x, own.y, bootstrap, own.groups) for own in pairs]
    survives = holm(np.array([own.p for own in found]), 1 - bootstrap.level)
    findings = [
        PairResult(pair, own.interval, own.p, _verdict(pair, own.interval, bool(is_sure)))
        for pair, own, is_sure in zip(pairs, found, survives, strict=True)
    ]
    order = ("predicts", "predicts the reverse", "cannot tell", "does not predict")
    return sorted(findings, key=lambda own: (order.index(own.verdict), own.p, -own.rho.estimate))


def _verdict(pair: Pair, rho: Interval, is_sure: bool) -> Prediction:
    if is_sure and (rho.low > 0 or rho.high < 0):
        return "predicts" if rho.low > 0 else "predicts the reverse"
    return (
        "does not predict"
        if rho.high < USEFUL and pair.off_the_mode >= MIN_VARIED
        else "cannot tell"
    )
