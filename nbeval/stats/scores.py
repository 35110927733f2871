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
        return self._sums(np.ones(self.values.size)).astype(np.intp)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def is_pass_fail(self) -> bool:
        # The first few nearly always settle it.
        return all(((own == 0) | (own == 1)).all() for own in (self.values[:99], self.values))

    @cached_property
    def means(self) -> Floats:
        """Each case's mean, NaN where it has no score, and exact where its scores agree."""
        above_lowest = self._sums(self.less(self.lowest))
        return self.lowest + above_lowest / np.maximum(self.counts, 1)

    @cached_property
    def lowest(self) -> Floats:
        return self._at(self.starts)

    @cached_property
    def highest(self) -> Floats:
        return self._at(self.starts + self.sizes - 1)

    @cached_property
    def squares(self) -> Floats:
        """Each case's sum of squared deviations."""
        deviations = self.less(self.means)
        return self._sums(np.square(deviations, out=deviations))

    @cached_property
    def variances(self) -> Floats:
        """Each case's unbiased variance between trials; zero for a single trial."""
        return self.squares / np.maximum(self.counts - 1, 1)

    def less(self, each: Floats) -> Floats:
        """The scores with their own case's entry of `each` taken off."""
        spread = each.repeat(self.sizes)
        return np.subtract(self.values, spread, out=spread)

    def only(self, cases: Mask) -> "Scores":
        if cases.all():
            return self
        kept = cases.repeat(self.sizes)
        repeats = None if self.repeats is None else self.repeats[kept]
        return Scores(self.values[kept], self.sizes[cases], repeats)

    def block(self, cases: Ints) -> Floats:
        """A row for each of `cases`, which all have the same number of trials."""
        each = self._one_by_one
        windows = np.lib.stride_tricks.sliding_window_view(each.values, self.counts[cases[0]])
        return windows[each.starts[cases]]

    @cached_property
    def _one_by_one(self) -> "Scores":
        return (
            self if self.repeats is None else Scores(self.values.repeat(self.repeats), self.counts)
        )

    def _sums(self, values: Floats) -> Floats:
        weighted = values if self.repeats is None else values * self.repeats
        sums, has_some = np.zeros(self.sizes.size), self.sizes > 0
        sums[has_some] = np.add.reduceat(weighted, self.starts[has_some])
        return sums

    def _at(self, positions: Ints) -> Floats:
        if not self.values.size:
            return np.full(self.sizes.size, np.nan)
        return np.where(self.sizes > 0, self.values.take(positions, mode="clip"), np.nan)


def group_scores(
    case_of: Ints, values: Floats, n_cases: int, repeats: Ints | None = None
) -> Scores:
    """Group the scores that are not NaN. Sorting makes every later sum blind to row order."""
    if np.isnan(values).any():
        present = ~np.isnan(values)
        case_of, values = case_of[present], values[present]
        repeats = None if repeats is None else repeats[present]
    if repeats is not None:
        return _tallied(case_of, values, n_cases, repeats)
    counts = np.bincount(case_of, None, n_cases)
    sizes = np.flatnonzero(np.bincount(counts))
    if sizes.size == 1 and values.size:
        rows = _case_by_case(case_of, values, n_cases)
        rows.sort(axis=1)
        return Scores(rows.ravel(), counts)
    grouped = Scores(values.take(np.argsort(case_of, kind="stable")), counts)
    for size in sizes[sizes > 1]:
        positions = grouped.starts[grouped.counts == size, None] + np.arange(size)
        grouped.values[positions] = np.sort(grouped.values[positions], axis=1)
    return grouped


def _case_by_case(case_of: Ints, values: Floats, n_cases: int) -> Floats:
    """A row of scores for each case. A table that goes by case, or by trial, needs no sorting."""
    for layout in ("C", "F"):
        cases, rows = (own.reshape((n_cases, -1), order=layout) for own in (case_of, values))
        if (cases == cases[:, :1]).all():
            return np.ascontiguousarray(rows[np.argsort(cases[:, 0])])
    return values.take(np.argsort(case_of, kind="stable")).reshape(n_cases, -1)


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
