"""Correlations with their intervals."""

import math

import numpy as np

from nbeval.records.interval import Interval
from nbeval.stats.bootstrap import z_score
from nbeval.stats.scores import Floats


def kendall(x: Floats, y: Floats, level: float) -> Interval:
    """Tau-b, with the interval of Fieller, Hartley and Pearson (1957)."""
    from scipy.stats import kendalltau

    if x.size < 2 or not np.ptp(x) or not np.ptp(y):
        return Interval(math.nan, -1.0, 1.0, level)
    tau = float(kendalltau(x, y).statistic)
    if x.size <= 4:
        return Interval(tau, -1.0, 1.0, level)
    centre = math.atanh(tau * (1 - 1 / x.size) if abs(tau) > 1 - 1e-9 else tau)
    half = z_score(level) * math.sqrt(0.437 / (x.size - 4))
    return Interval(
        tau, min(math.tanh(centre - half), tau), max(math.tanh(centre + half), tau), level
    )
