"""Changes in groups of cases (checks, slices, variants), allowing for how many were tested."""

import math
from dataclasses import dataclass

import numpy as np

from nbeval.stats.bootstrap import rerun_variances, unseen_variances
from nbeval.stats.scale import Scale
from nbeval.stats.scores import Floats, Ints, Mask, Scores, mean_differences


@dataclass(frozen=True)
class GroupChanges:
    """One entry for each group."""

    cases: Ints
    baseline: Floats
    candidate: Floats
    delta: Floats
    standard_error: Floats  # Of `delta`, over reruns.
    p: Floats  # Two-sided.


def group_changes(
    baseline: Scores, candidate: Scores, scale: Scale, groups: tuple[Ints, Ints] | None = None
) -> GroupChanges:
    """Each group's change, by the normal curve with the variance of the rerun interval.

    `groups` pairs cases with the groups that they are in. Without it, all cases are one group.
    """
    n = baseline.counts.size
    members, group_of = groups or (np.arange(n), np.zeros(n, np.intp))
    sizes = np.bincount(group_of)

    def mean(values: Floats) -> Floats:
        return np.bincount(group_of, values[members]) / sizes

    differences = mean_differences(baseline, candidate)
    delta = mean(differences)
    delta[np.abs(delta) <= 1e-12 * mean(np.abs(differences))] = 0
    unseen = mean(unseen_variances(scale, baseline, candidate))
    rerun = (mean(rerun_variances(baseline, candidate)) + unseen / sizes) / sizes
    # A corrected claim sits far out in the tail, where a few trials understate their own noise.
    # The variance under shuffling (Cochran, Mantel and Haenszel) does not.
    total = baseline.counts + candidate.counts
    pairing = baseline.counts * candidate.counts / total
    squares = baseline.squares + candidate.squares + pairing * differences**2
    shuffled = mean(squares / (total - 1) / pairing) / sizes
    z = np.abs(delta) / np.sqrt(2 * np.maximum(rerun, shuffled))
    p = np.array([math.erfc(value) for value in z])
    return GroupChanges(sizes, mean(baseline.means), mean(candidate.means), delta, rerun**0.5, p)


def holm(p: Floats, alpha: float) -> Mask:
    """Which p-values survive Holm's (1979) correction.

    >>> holm(np.array([0.04, 0.01, 0.03]), 0.05).tolist()
    [False, True, False]
    """
    order = np.argsort(p)
    survives = np.empty(p.size, bool)
    survives[order] = np.logical_and.accumulate(p[order] <= alpha / np.arange(p.size, 0, -1))
    return survives


def all_pairs_z(variants: int, level: float) -> float:
    """How many standard errors cover every pairwise gap at once (Tukey's range test).

    >>> round(all_pairs_z(2, 0.95), 2), round(all_pairs_z(10, 0.95), 2)
    (1.96, 3.16)
    """
    x, step = np.linspace(-9, 9, 3601, retstep=True)
    density = np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
    below = (density.cumsum() - density / 2) * step
    low, high = 0.0, 12.0
    for _ in range(24):
        width = (low + high) / 2
        inside = np.interp(x + width, x, below) - below
        covered = variants * (density * inside ** (variants - 1)).sum() * step
        low, high = (width, high) if covered < level else (low, width)
    return high / math.sqrt(2)
