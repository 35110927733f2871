"""Which single cases moved beyond noise, allowing for how many cases were looked at.

Each case's trials are shuffled between the two runs and scored by their rank sum, which for
pass/fail is Fisher's exact test. Cases are independent, so the chance that *any* of them looks as
extreme as a given one (Westfall and Young's minP, 1993) is a product, and needs no simulation.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from nbeval.stats.scores import Floats, Ints, Mask, Scores, mean_differences

# Past this many trials of a case, scores with many distinct values use the normal curve.
_EXACT_TRIALS = 40
_ROUNDING = 1 + 1e-9
_BATCH_TRIALS = 200_000  # Sorted together, which is quickest while they fit in the cache.


@dataclass(frozen=True)
class _Null:
    """What shuffling gives for one pattern of ties: each rank sum and its two tail chances."""

    ranks: Ints
    sums: Ints
    at_most: Floats
    at_least: Floats


@dataclass(frozen=True)
class Tails:
    """Each case's evidence for a move in one direction."""

    p: Floats
    size: Floats  # How far it moved that way.
    floor: Floats  # The smallest p-value that any shuffle gives it,
    floor_size: Floats  # and how far that shuffle moves it.
    apart: Mask  # Whether the two runs' scores do not overlap.
    pattern: Ints  # Its index into `ladders`,
    ladders: list[Floats]  # the p-values that each pattern of ties can give, rising.


def case_tails(baseline: Scores, candidate: Scores) -> tuple[Tails, Tails]:
    """The evidence that each case fell, and that it rose."""
    if baseline.is_pass_fail and candidate.is_pass_fail:
        return _pass_fail_tails(baseline, candidate)
    n = baseline.counts.size
    p, floor, floor_size = np.ones((2, n)), np.ones((2, n)), np.zeros((2, n))
    pattern = np.zeros(n, np.intp)
    ladders: tuple[list[Floats], list[Floats]] = [np.ones(1)], [np.ones(1)]
    for cases in _varying_by_shape(baseline, candidate):
        old, new = int(baseline.counts[cases[0]]), int(candidate.counts[cases[0]])
        pooled, is_new = _merged(baseline.block(cases), candidate.block(cases))
        shares = np.repeat([-1 / new, 1 / old], [new, old])
        floor_size[:, cases] = np.einsum("ct,st->sc", pooled, [shares, -shares[::-1]])
        for rows, ties in _by_ties(pooled):
            null, members = _null(ties, new), cases[rows]
            observed = np.searchsorted(null.sums, np.einsum("ct,t", is_new[rows], null.ranks))
            p[0, members], p[1, members] = null.at_most[observed], null.at_least[observed]
            floor[0, members], floor[1, members] = null.at_most[0], null.at_least[-1]
            pattern[members] = len(ladders[0])
            ladders[0].append(null.at_most)
            ladders[1].append(null.at_least[::-1])
    return _both_ways(baseline, candidate, (p, floor, floor_size), pattern, ladders)


def _merged(old: Floats, new: Floats) -> tuple[Floats, Ints]:
    """Each row's scores in rising order, and which of them are new.

    A score's last bit, which is only rounding, says whose it is. That spares a far slower argsort.
    """
    pooled = np.hstack([old, new])
    bits = pooled.view(np.int64)
    bits &= ~1
    bits[:, old.shape[1] :] |= 1
    pooled.sort(axis=1)
    is_new = bits.astype(np.int8) & 1
    bits &= ~1
    return pooled, is_new


def _pass_fail_tails(baseline: Scores, candidate: Scores) -> tuple[Tails, Tails]:
    """The same from the counts alone, with each combination of them worked out once."""
    passes = (candidate.means * candidate.counts).round().astype(np.intp)
    total = passes + (baseline.means * baseline.counts).round().astype(np.intp)
    shape = (baseline.counts, candidate.counts, total)
    sizes = [int(own.max()) + 1 for own in shape]
    keys = np.ravel_multi_index(shape, sizes)
    kinds = np.unique(keys)
    pattern = np.searchsorted(kinds, keys)
    old, new, passed = np.unravel_index(kinds, sizes)
    logs = np.append(0, np.log(np.arange(1, sizes[0] + sizes[1])).cumsum())  # Of factorials.
    fewest, most = np.maximum(passed - old, 0), np.minimum(passed, new)
    ladders: tuple[list[Floats], list[Floats]] = [], []
    for m, n, both, low, high in zip(old, new, passed, fewest, most, strict=True):
        k = np.arange(low, high + 1)
        ways = -logs[k] - logs[n - k] - logs[both - k] - logs[m - both + k]
        chances = np.exp(ways - ways.max())
        for own, ordered in zip(ladders, (chances, chances[::-1]), strict=True):
            own.append(ordered.cumsum() / chances.sum())
    starts = (np.cumsum(most - fewest + 1) - (most - fewest + 1))[pattern]
    rungs = [np.concatenate(own) for own in ladders]
    steps = passes - fewest[pattern], most[pattern] - passes
    p = np.array([own[starts + step] for own, step in zip(rungs, steps, strict=True)])
    sizes_at_floor = np.array(
        [(passed - fewest) / old - fewest / new, most / new - (passed - most) / old]
    )
    figures = p, np.array([own[starts] for own in rungs]), sizes_at_floor[:, pattern]
    return _both_ways(baseline, candidate, figures, pattern, ladders)


def _both_ways(
    baseline: Scores,
    candidate: Scores,
    figures: tuple[Floats, Floats, Floats],
    pattern: Ints,
    ladders: tuple[list[Floats], list[Floats]],
) -> tuple[Tails, Tails]:
    p, floor, floor_size = figures
    change = mean_differences(baseline, candidate)
    below, above = candidate.highest < baseline.lowest, candidate.lowest > baseline.highest
    return (
        Tails(p[0], -change, floor[0], floor_size[0], below, pattern, ladders[0]),
        Tails(p[1], change, floor[1], floor_size[1], above, pattern, ladders[1]),
    )


def beyond_noise(tails: Tails, alpha: float) -> Mask:
    """The cases whose move survives correction for the number of cases."""
    claimed = np.zeros(tails.p.size, bool)
    suspects = np.flatnonzero((tails.p <= alpha * _ROUNDING) & (tails.size > 0))
    # Step down (Holm): once the clearest cases are claimed, the rest need not allow for them.
    while suspects.size:
        suspects = suspects[np.lexsort((-tails.size[suspects], tails.p[suspects]))]
        clear = _count_clear(tails, suspects, ~claimed, alpha)
        if not clear:
            break
        claimed[suspects[:clear]] = True
        suspects = suspects[clear:]
    # Five trials a side cannot go below p = 1/252, so twenty cases that broke outright would each
    # excuse the others. They are claimed together when luck explains under alpha/2 of them.
    apart = tails.apart & (tails.p <= alpha / 2)
    if apart.sum() >= 3:
        limit = tails.p[apart].max() * _ROUNDING
        if tails.floor[tails.floor <= limit].sum() <= alpha / 2 * apart.sum():
            claimed |= apart
    return claimed


def _count_clear(tails: Tails, suspects: Ints, rivals: Mask, alpha: float) -> int:
    """How many of `suspects`, clearest first, luck among `rivals` would rarely match."""
    clear, unclear = 0, suspects.size + 1
    probe = 1  # Usually even the clearest is not clear, so try it before bisecting.
    while unclear - clear > 1:
        if _chance_of_any(tails, int(suspects[probe - 1]), rivals) <= alpha * _ROUNDING:
            clear = probe
        else:
            unclear = probe
        probe = (clear + unclear) // 2
    return clear


def _chance_of_any(tails: Tails, case: int, rivals: Mask) -> float:
    """The chance that shuffling makes any rival as extreme as `case`."""
    p = tails.p[case]
    places = (rungs.searchsorted(p * _ROUNDING, "right") for rungs in tails.ladders)
    reached = np.array(
        [rungs[n - 1] if n else 0 for rungs, n in zip(tails.ladders, places, strict=True)]
    )
    chances = reached[tails.pattern]
    # Of two cases that are both as extreme as they can be, the larger move is the more extreme.
    tied = np.abs(tails.floor - p) <= p * (_ROUNDING - 1)
    if tied[case]:
        chances[tied & (tails.floor_size * _ROUNDING < tails.size[case])] = 0
    return 1 - float(np.prod(1 - chances[rivals]))


def _varying_by_shape(baseline: Scores, candidate: Scores) -> Iterator[Ints]:
    """The cases whose scores are not all equal, grouped by their numbers of trials."""
    highest = np.maximum(baseline.highest, candidate.highest)
    varying = np.flatnonzero(highest > np.minimum(baseline.lowest, candidate.lowest))
    shapes = (baseline.counts * (candidate.counts.max() + 1) + candidate.counts)[varying]
    for cases in (varying[rows] for rows in _groups(shapes)):
        size = _BATCH_TRIALS // int(baseline.counts[cases[0]] + candidate.counts[cases[0]]) + 1
        yield from np.split(cases, range(size, cases.size, size))


def _by_ties(pooled: Floats) -> Iterator[tuple[Ints, tuple[int, ...]]]:
    """Sorted rows grouped by their pattern of ties, given as the size of each run of equals."""
    steps = pooled[:, 1:] != pooled[:, :-1]
    if steps.shape[1] < 63:
        keys = steps @ (1 << np.arange(steps.shape[1]))
    else:
        packed = np.packbits(steps, axis=1)
        keys = np.unique(packed.view(f"S{packed.shape[1]}").ravel(), return_inverse=True)[1]
    for rows in _groups(keys):
        edges = [0, *(np.flatnonzero(steps[rows[0]]) + 1).tolist(), pooled.shape[1]]
        yield rows, tuple(edges[i + 1] - edges[i] for i in range(len(edges) - 1))


def _groups(keys: Ints) -> list[Ints]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if keys.size else []


@lru_cache(maxsize=4096)
def _null(ties: tuple[int, ...], drawn: int) -> _Null:
    """The distribution of the rank sum of `drawn` trials picked at random."""
    total = sum(ties)
    levels = 2 * np.cumsum(ties) - ties  # Doubled, so that shared ranks stay whole.
    ranks = np.repeat(levels, ties)
    if len(ties) == 2:
        passes = range(max(0, drawn - ties[0]), min(drawn, ties[1]) + 1)
        sums = np.array([levels[0] * (drawn - k) + levels[1] * k for k in passes])
        logs = np.array([_log_comb(ties[1], k) + _log_comb(ties[0], drawn - k) for k in passes])
        ways = np.exp(logs - logs.max())
    elif total <= _EXACT_TRIALS:
        table = np.zeros((drawn + 1, ranks[-drawn:].sum() + 1))
        table[0, 0] = 1
        for rank in ranks:
            table[1:, rank:] += table[:-1, : table.shape[1] - rank].copy()
        sums = np.flatnonzero(table[-1])
        ways = table[-1, sums]
    else:
        ends = ranks[:drawn].sum(), ranks[-drawn:].sum()
        sums = np.unique(np.linspace(*ends, 4001).round().astype(np.int64))
        variance = ranks.var() * drawn * (total - drawn) / (total - 1)
        ways = np.exp(-((sums - drawn * ranks.mean()) ** 2) / (2 * variance or 1))
    chances = ways / ways.sum()
    return _Null(ranks, sums, chances.cumsum(), chances[::-1].cumsum()[::-1])


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
