"""Agreement between two raters, where rows that share an item are not independent."""

import math

import numpy as np

from nbeval.records.interval import Interval
from nbeval.stats.bootstrap import wilson
from nbeval.stats.scores import Floats, Ints, Mask

_DRAWS = 10_000
# A few items cannot show that rows are unrelated, so this many fully related ones are added.
_PSEUDO_ITEMS = 10


def effective_rows(values: Floats, items: Ints) -> float:
    """How many independent rows `values` are worth. `items` has a row of item numbers for each.

    >>> effective_rows(np.ones(6), np.array([[0], [0], [0], [1], [1], [1]]))
    2.0
    """
    rows, columns = items.shape
    sizes = np.bincount(items.ravel()).astype(float)
    sharing = float(sizes @ (sizes - 1))  # Ordered pairs of rows with an item in common.
    if not sharing:
        return float(rows)
    residuals = np.repeat(values - values.mean(), columns)
    variance, alike = float(values.var()), 1 / columns
    if variance > 1e-12:
        sums = np.bincount(items.ravel(), residuals)
        seen = float(sums @ sums - residuals @ residuals) / sharing / variance
        shared = float(sizes.sum() ** 2 / (sizes @ sizes)) / columns
        alike = (shared * max(seen, 0) + _PSEUDO_ITEMS * alike) / (shared + _PSEUDO_ITEMS)
    return max(float(rows / (1 + min(alike, 1) * sharing / rows)), 1.0)


def share(hits: Mask, items: Ints, level: float) -> Interval:
    return wilson(float(hits.mean()), effective_rows(hits.astype(float), items), level)


def kappa(human: Ints, judge: Ints, items: Ints, level: float) -> Interval:
    """Cohen's (1960) kappa. Labels count from 0, and any other verdict is one past the last."""
    labels = int(human.max()) + 1
    if labels < 2:
        return Interval(math.nan, math.nan, math.nan, level)
    size = labels + 1
    counts = np.bincount(human * size + judge, minlength=size * size).reshape(size, size)
    shares = counts / human.size
    estimate = float(_kappa_of(shares))
    by_chance = shares.sum(axis=0)[human] + shares.sum(axis=1)[judge]
    influence = (human == judge) - (1 - estimate) * by_chance
    # One pseudo-row agrees and one does not, so that a perfect record still has a width.
    prior = np.zeros((size, size))
    prior[:labels, :labels] = np.where(np.eye(labels), 1, 1 / (labels - 1)) / labels
    weights = shares * round(effective_rows(influence, items), 6) + prior
    draws = np.random.default_rng(0).standard_gamma(weights, (_DRAWS, size, size))
    tail = (1 - level) / 2
    kappas = _kappa_of(draws / draws.sum(axis=(1, 2), keepdims=True))
    low, high = np.quantile(kappas, [tail, 1 - tail])
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate), level)


def _kappa_of(shares: Floats) -> Floats:
    chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
    found: Floats = (np.trace(shares, axis1=-2, axis2=-1) - chance) / np.maximum(1 - chance, 1e-12)
    return found


def clear_pairs(labels: Floats, gap: float, most: int, seed: int) -> tuple[Ints, Ints]:
    """Up to `most` pairs of positions whose labels are at least `gap` apart, in random order.

    The better of the two comes first in half of them, so neither side is a safe guess.

    >>> first, second = clear_pairs(np.array([2.0, 2, 0]), 1, 9, 0)
    >>> sorted(np.sort([first, second], axis=0).T.tolist())
    [[0, 2], [1, 2]]
    """
    rng, order = np.random.default_rng(seed), np.argsort(labels, kind="stable")
    ranked = labels[order]
    below = np.searchsorted(ranked, ranked - max(gap, 1e-9) * (1 - 1e-9), side="right")
    ends = np.cumsum(below)  # Pairs are numbered by their better item, so none need be listed.
    total = int(ends[-1]) if ends.size else 0
    chosen = rng.choice(total, min(most, total), replace=False)
    better = np.searchsorted(ends, chosen, side="right")
    worse = order[chosen - (ends - below)[better]]
    is_turned = rng.permutation(chosen.size) % 2 == 1
    return np.where(is_turned, worse, order[better]), np.where(is_turned, order[better], worse)


def pull_beyond(cause: Floats, effect: Floats, labels: Floats, n: int) -> float:
    """In standard errors, how much `effect` rises with `cause` among items of one label."""
    degree = min(np.unique(labels).size - 1, 3)
    basis = np.vander(labels - labels.mean(), degree + 1)
    x, y = (own - basis @ np.linalg.lstsq(basis, own)[0] for own in (cause, effect))
    if min(x @ x, y @ y) < 1e-9 or n <= degree + 3:
        return 0.0
    partial = float(np.clip(x @ y / math.sqrt((x @ x) * (y @ y)), -0.999, 0.999))
    return math.atanh(partial) * math.sqrt(n - degree - 3)
