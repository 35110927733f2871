"""Correlations with their intervals.

Each interval is the wider of two. Fisher's holds on a handful of points, where a bootstrap is too
sure. A bootstrap of each point's influence holds when ties or outliers bend Fisher's assumptions.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from nbeval.records.interval import Interval
from nbeval.stats.bootstrap import Bootstrap, z_score
from nbeval.stats.scores import Floats, Ints

Method: TypeAlias = Literal["spearman", "pearson", "kendall"]

_GRID = 256  # Past this many distinct values, Kendall's influences are counted on a grid.
_MANY_GROUPS = 30


@dataclass(frozen=True)
class Association:
    interval: Interval
    p: float  # Two-sided, against no correlation.


def correlation(
    method: Method, x: Floats, y: Floats, bootstrap: Bootstrap, groups: Ints | None = None
) -> Association:
    """With `groups`, the values are already taken from their group's mean."""
    level, n = bootstrap.level, x.size
    if n < 2 or not np.ptp(x) or not np.ptp(y):
        return Association(Interval(0.0, -1.0, 1.0, level), 1.0)
    methods = {"spearman": _spearman, "pearson": _pearson, "kendall": _kendall}
    estimate, influences = methods[method](x, y)
    estimate = min(max(estimate, -1.0), 1.0)
    n_groups = 1 if groups is None else int(groups.max()) + 1
    if (spare := n - n_groups - (3 if method == "kendall" else 2)) < 1:
        return Association(Interval(estimate, -1.0, 1.0, level), 1.0)
    # A perfect record is read as if one more point might have been out of line.
    bounded = math.copysign(min(abs(estimate), 1 - 1 / (spare + 2) ** 2), estimate)
    if groups is not None and n_groups >= _MANY_GROUPS:
        influences = np.bincount(groups, influences).astype(float)
    else:
        influences = influences * math.sqrt(n / (n - n_groups))
    pulls = influences / n / (1 - bounded**2)
    # Spearman's is Bonett and Wright's (2000); Kendall's is Fieller, Hartley and Pearson's (1957).
    variance = {"spearman": 1 + bounded**2 / 2, "pearson": 1.0, "kendall": 0.437}[method] / spare
    half, centre = z_score(level) * math.sqrt(variance), math.atanh(bounded)
    below, above = bootstrap.spread_of_sum(pulls)
    low, high = math.tanh(centre + min(below, -half)), math.tanh(centre + max(above, half))
    p = math.erfc(abs(centre) / math.sqrt(2 * max(variance, float(pulls @ pulls))))
    return Association(Interval(estimate, min(low, estimate), max(high, estimate), level), p)


def kendall(x: Floats, y: Floats, level: float) -> Interval:
    order = np.lexsort((y, x))
    return correlation("kendall", x[order], y[order], Bootstrap(level)).interval


def points_to_show(rho: float, level: float) -> int:
    """How many points show a Spearman correlation of `rho` four times in five.

    >>> points_to_show(0.5, 0.95)
    33
    """
    return math.ceil(3 + (1 + rho**2 / 2) * ((z_score(level) + 0.8416) / math.atanh(rho)) ** 2)


def from_group_means(values: Floats, groups: Ints) -> Floats:
    """Rounded, so that two distances that are equal stay tied whatever the order of the sums."""
    centred = values - (np.bincount(groups, values) / np.bincount(groups))[groups]
    step = 10.0 ** (math.floor(math.log10(np.abs(values).max() or 1)) - 11)
    return np.asarray((centred / step).round() * step)


def percentiles(values: Floats) -> Floats:
    """Each value's place from 0 to 1, with ties at their middle.

    >>> percentiles(np.array([5.0, 9, 5, 1])).tolist()
    [0.5, 0.875, 0.5, 0.125]
    """
    codes = np.unique(values, return_inverse=True)[1]
    return 1 - _mean_above(codes, np.ones(values.size))


def _pearson(x: Floats, y: Floats) -> tuple[float, Floats]:
    a, b = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
    r = float(a @ b) / x.size
    leverage = np.minimum((1 + a**2 + b**2) / x.size, 0.5)  # An outlier hides its own pull.
    return r, (a * b - r * (a**2 + b**2) / 2) / (1 - leverage)


def _spearman(x: Floats, y: Floats) -> tuple[float, Floats]:
    """A point pulls through its own ranks, and through those that it displaces."""
    by_x, by_y = (np.unique(own, return_inverse=True)[1] for own in (x, y))
    u, v = (0.5 - _mean_above(codes, np.ones(x.size)) for codes in (by_x, by_y))
    uu, vv = float(u @ u) / x.size, float(v @ v) / x.size
    rho = float(u @ v) / x.size / math.sqrt(uu * vv)
    together = u * v + _mean_above(by_x, v) + _mean_above(by_y, u)
    spreads = (u**2 + 2 * _mean_above(by_x, u)) / uu + (v**2 + 2 * _mean_above(by_y, v)) / vv
    influences = together / math.sqrt(uu * vv) - rho * spreads / 2
    return rho, influences - influences.mean()


def _kendall(x: Floats, y: Floats) -> tuple[float, Floats]:
    from scipy.stats import kendalltau

    tau = float(kendalltau(x, y).statistic)
    rows, columns = (
        np.unique(
            (percentiles(own) * _GRID).astype(int) if x.size > _GRID else own, return_inverse=True
        )[1]
        for own in (x, y)
    )
    grid = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(grid, (rows, columns), 1)
    ahead = grid
    for axis in (0, 1):  # How many lie beyond each cell, less how many lie before it.
        ahead = ahead.sum(axis, keepdims=True) - 2 * ahead.cumsum(axis) + ahead
    untied = [x.size - grid.sum(1)[rows], x.size - grid.sum(0)[columns]]
    a, b = (max(float(own.mean()), 1e-9) for own in untied)
    influences = 2 * ahead[rows, columns] / math.sqrt(a * b) - tau * (untied[0] / a + untied[1] / b)
    return tau, influences - influences.mean()


def _mean_above(codes: Ints, values: Floats) -> Floats:
    """For each point, the sum of `values` over higher codes and half over its own, by the count."""
    sums = np.bincount(codes, values)
    return np.asarray((sums.sum() - sums.cumsum() + sums / 2)[codes] / codes.size)
