"""Scores grouped by case, the shape that every statistic here starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Scores:
    """Each case's scores in rising order, laid end to end. A case may have none."""

    values: Floats
    sizes: Ints  # How many of `values` are each case's.
    repeats: Ints | None = None  # How many trials each value stands for, if not just one.

    @cached_property
    def counts(self) -> Ints:
        """Each case's number of trials."""
        if self.repeats is None:
            return self.sizes
        return np.bincount(self.case_of, self.repeats, self.sizes.size).astype(np.intp)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def case_of(self) -> Ints:
        return np.repeat(np.arange(self.sizes.size), self.sizes)

    @cached_property
    def means(self) -> Floats:
        """Each case's mean, NaN where it has no score, and exact where its scores agree."""
        above_lowest = self._sums(self.values - self.lowest.repeat(self.sizes))
        return self.lowest + above_lowest / np.maximum(self.counts, 1)

    @cached_property
    def lowest(self) -> Floats:
        return self._at(self.starts)

    @cached_property
    def highest(self) -> Floats:
        return self._at(self.starts + self.sizes - 1)

    @cached_property
    def deviations(self) -> Floats:
        return self.values - self.means.repeat(self.sizes)

    @cached_property
    def squares(self) -> Floats:
        """Each case's sum of squared deviations."""
        return self._sums(self.deviations**2)

    @cached_property
    def variances(self) -> Floats:
        """Each case's unbiased variance between trials; zero for a single trial."""
        return self.squares / np.maximum(self.counts - 1, 1)

    def only(self, cases: Mask) -> "Scores":
        if cases.all():
            return self
        kept = cases.repeat(self.sizes)
        repeats = None if self.repeats is None else self.repeats[kept]
        return Scores(self.values[kept], self.sizes[cases], repeats)

    def block(self, cases: Ints) -> Floats:
        """A row for each of `cases`, which all have the same number of trials."""
        each = self._one_by_one
        return each.values[each.starts[cases, None] + np.arange(self.counts[cases[0]])]

    @cached_property
    def _one_by_one(self) -> "Scores":
        return (
            self if self.repeats is None else Scores(self.values.repeat(self.repeats), self.counts)
        )

    def _sums(self, values: Floats) -> Floats:
        weighted = values if self.repeats is None else values * self.repeats
        return np.bincount(self.case_of, weighted, self.sizes.size).astype(float, copy=False)

    def _at(self, positions: Ints) -> Floats:
        if not self.values.size:
            return np.full(self.sizes.size, np.nan)
        return np.where(self.sizes > 0, self.values.take(positions, mode="clip"), np.nan)


def group_scores(
    case_of: Ints, values: Floats, n_cases: int, repeats: Ints | None = None
) -> Scores:
    """Group the scores that are not NaN. Sorting makes every later sum blind to row order."""
    present = ~np.isnan(values)
    if not present.all():
        case_of, values = case_of[present], values[present]
        repeats = None if repeats is None else repeats[present]
    if repeats is not None:
        return _tallied(case_of, values, n_cases, repeats)
    grouped = Scores(
        values[np.argsort(case_of, kind="stable")], np.bincount(case_of, None, n_cases)
    )
    sizes = np.flatnonzero(np.bincount(grouped.counts))
    if sizes.size == 1:
        grouped.values.reshape(n_cases, sizes[0]).sort(axis=1)
        return grouped
    for size in sizes[sizes > 1]:
        positions = grouped.starts[grouped.counts == size, None] + np.arange(size)
        grouped.values[positions] = np.sort(grouped.values[positions], axis=1)
    return grouped


def _tallied(case_of: Ints, values: Floats, n_cases: int, repeats: Ints) -> Scores:
    """Each case's distinct values, with how often it gave each."""
    levels = np.unique(values)
    width = max(levels.size, 1)
    cells = case_of * width + np.searchsorted(levels, values)
    if width <= 16:  # A full grid is then cheaper than a sort.
        totals = np.bincount(cells, repeats)
        cells = np.flatnonzero(totals)
        totals = totals[cells]
    else:
        cells, where = np.unique(cells, return_inverse=True)
        totals = np.bincount(where, repeats)
    cases, level = np.divmod(cells, width)
    return Scores(levels[level], np.bincount(cases, None, n_cases), totals.astype(np.intp))


def mean_differences(baseline: Scores, candidate: Scores) -> Floats:
    """Each case's change, with rounding error not taken for a move."""
    differences = candidate.means - baseline.means
    return np.where(np.abs(differences) <= 1e-12 * np.abs(baseline.means), 0.0, differences)


def mean_change(baseline: Scores, candidate: Scores) -> float:
    """The change in the mean over cases; exactly zero where rises and drops cancel."""
    differences = mean_differences(baseline, candidate)
    total = float(differences.sum())
    return 0.0 if abs(total) <= 1e-12 * np.abs(differences).sum() else total / differences.size
