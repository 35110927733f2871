"""A mean from a judge's scores on every case, corrected by a person's on a few.

This is prediction-powered inference (Angelopoulos et al., 2023) with its weight fitted, which is
the regression estimator. A Bayesian bootstrap over the cases gives its interval.
"""

import numpy as np

from nbeval.records.interval import Interval
from nbeval.stats.scores import Floats

_DRAWS = 4000
_MAX_GROUPS = 400
# Pseudo-cases: a few labels cannot show that the judge is never wrong at either end.
_MISJUDGED = 0.5


def corrected_mean(
    labelled: Floats, unlabelled: Floats, ends: tuple[float, float], level: float
) -> Interval:
    """`labelled` has a row for each such case: its label, the judge's score for the same trials,
    and the judge's score over all its trials. `unlabelled` has the last for the other cases."""
    rows, sizes = _grouped(labelled)
    others, other_sizes = _grouped(unlabelled.reshape(-1, 1))
    estimate = float(_estimates(rows, sizes[None], sizes[None], others, other_sizes[None])[0])
    judged = np.append(labelled[:, 1:], unlabelled)
    (low, high), least, most = ends, judged.min(), judged.max()
    pseudo = [[high, least, 0], [low, most, 0]]
    rng = np.random.default_rng(0)
    shapes = np.append(sizes, [_MISJUDGED] * 2)
    weights = rng.standard_gamma(shapes, (_DRAWS, shapes.size))
    real = weights * (np.arange(shapes.size) < sizes.size)
    rest = rng.standard_gamma(other_sizes, (_DRAWS, other_sizes.size))
    draws = _estimates(np.vstack([rows, pseudo]), weights, real, others, rest)
    # Fitting a mean and a slope uses up two cases' worth of whatever the judge does not explain.
    spread = np.cov(labelled[:, :2].T)
    unexplained = 1 - spread[0, 1] ** 2 / max(spread[0, 0] * spread[1, 1], 1e-24)
    widening = np.sqrt(1 + 2 * unexplained / (len(labelled) - 2))
    draws = (estimate + (draws - estimate) * widening).clip(low, high)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
    estimate = min(max(estimate, low), high)
    return Interval(estimate, min(float(lower), estimate), max(float(upper), estimate), level)


def _estimates(rows: Floats, weights: Floats, real: Floats, others: Floats, rest: Floats) -> Floats:
    human, judge, overall = rows.T
    shares = weights / weights.sum(axis=1, keepdims=True)
    human_mean, judge_mean = shares @ human, shares @ judge
    covariance = shares @ (human * judge) - human_mean * judge_mean
    variance = shares @ judge**2 - judge_mean**2
    slope = np.where(variance > 1e-12, covariance / np.maximum(variance, 1e-12), 0)
    everywhere = (real @ overall + rest @ others[:, 0]) / (real.sum(axis=1) + rest.sum(axis=1))
    found: Floats = human_mean + slope * (everywhere - judge_mean)
    return found


def _grouped(rows: Floats) -> tuple[Floats, Floats]:
    """Equal rows share one weight. Where there are many, so do near ones, at their mean."""
    groups, group_of = np.unique(rows, axis=0, return_inverse=True)
    if len(groups) > _MAX_GROUPS:
        cells = ((rows - rows.min(axis=0)) / (np.ptp(rows, axis=0) + 1e-12) * 16).round()
        group_of = np.unique(cells, axis=0, return_inverse=True)[1]
    sizes = np.bincount(group_of.ravel()).astype(float)
    sums = np.array([np.bincount(group_of.ravel(), column) for column in rows.T]).T
    return sums / sizes[:, None], sizes
