"""Which cases fell below a stored baseline, when those that dropped get more trials.

A case's evidence is Fisher's exact test. How small that must be is set so that, were every case
still passing at its pooled rate, luck would rarely take any of them that low. Steady cases cannot
be unlucky, so they cost the others nothing.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nbeval.stats.scores import Floats, Ints, Mask

_EARLY = 0.03  # The share of the false alarms that goes to blaming a case before its last trial.
_HOPELESS = 0.01
_LOOSEST = 0.05


@dataclass(frozen=True)
class Counts:
    """An entry for each case."""

    old_passes: Ints
    old_trials: Ints
    passes: Ints
    trials: Ints

    @property
    def dropped(self) -> Mask:
        return np.asarray(self.passes * self.old_trials < self.old_passes * self.trials)


def rulings(counts: Counts, planned: int, alpha: float) -> tuple[Mask, Mask]:
    """The cases to blame, and those for which `planned` trials in all could still do so."""
    rows = list(
        zip(counts.old_passes, counts.old_trials, counts.passes, counts.trials, strict=True)
    )
    p = np.array([_fisher(int(m), int(n))[a, b] for a, m, b, n in rows])
    pooled = (counts.old_passes + counts.passes) / (counts.old_trials + counts.trials)
    varies = (pooled > 0) & (pooled < 1)
    blamed = p <= alpha * _EARLY / max(int(varies.sum()), 1)
    rivals = varies & ~blamed
    limit = _limit(counts.old_trials[rivals], pooled[rivals], planned, alpha * (1 - _EARLY))
    is_whole = counts.trials >= planned
    blamed |= is_whole & (p <= limit)
    is_open = ~blamed & ~is_whole & counts.dropped
    for case in np.flatnonzero(is_open):
        a, m, b, n = map(int, rows[case])
        could = _fisher(m, planned)[a, b : b + planned - n + 1] <= limit
        is_open[case] = _still_to_come(planned - n, b, n - b)[could].sum() >= _HOPELESS
    return blamed, is_open


def _limit(old_trials: Ints, rates: Floats, planned: int, alpha: float) -> float:
    """The largest p-value that luck gives any of these cases at most `alpha` of the time."""
    values, chances = [np.zeros(1)], [np.zeros(1)]
    for size in map(int, np.unique(old_trials)):
        own = rates[old_trials == size]
        values.append(_fisher(size, planned).ravel())
        chances.append((_binomial(size, own).T @ _binomial(planned, own)).ravel())
    levels, where = np.unique(np.concatenate(values), return_inverse=True)
    reached = np.bincount(where, np.concatenate(chances)).cumsum()
    return min(float(levels[reached <= alpha].max()), _LOOSEST)


@lru_cache(maxsize=256)
def _fisher(old: int, new: int) -> Floats:
    """By old and new passes: the chance of so few new ones, given their total.

    >>> round(float(_fisher(5, 5)[5, 0]), 4)
    0.004
    """
    ways = np.exp(
        _log_choose(old)[:, None]
        + _log_choose(new)
        - _log_choose(old + new)[np.add.outer(range(old + 1), range(new + 1))]
    )
    for passes in range(old - 1, -1, -1):
        ways[passes, 1:] += ways[passes + 1, :-1]
    return np.asarray(ways)


def _binomial(trials: int, rates: Floats) -> Floats:
    passes = np.arange(trials + 1)
    logs = np.outer(np.log(rates), passes) + np.outer(np.log1p(-rates), trials - passes)
    return np.asarray(np.exp(logs + _log_choose(trials)))


def _still_to_come(trials: int, passes: int, failures: int) -> Floats:
    """The chance of each number of further passes (the beta-binomial, from a flat prior)."""
    more, seen = np.arange(trials + 1), passes + failures
    logs = _log_choose(trials) - _log_choose(seen + trials)[passes + more]
    chances = np.exp(logs - logs.max())
    return np.asarray(chances / chances.sum())


@lru_cache(maxsize=256)
def _log_choose(n: int) -> Floats:
    factorials = np.array([math.lgamma(k + 1) for k in range(n + 1)])
    return np.asarray(factorials[-1] - factorials - factorials[::-1])
