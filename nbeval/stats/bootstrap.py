"""The two intervals: over reruns of the same cases, and over other cases like them.

Both give each observation a random Gamma weight (Rubin's Bayesian bootstrap, 1981). Equal values
can share one weight, so the cost hardly depends on the number of cases or trials.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from nbeval.records.errors import require_level, require_whole
from nbeval.records.interval import Interval
from nbeval.stats.scale import Scale
from nbeval.stats.scores import Floats, Scores, mean_change, mean_differences

_MAX_GROUPS = 7
# Where no trial can pull by this share of a standard error, the draws are normal to well within
# their own sampling error.
_SLIGHT_PULL = 0.02


@dataclass(frozen=True)
class Bootstrap:
    """Intervals at one level. Each starts from the seed, so none depends on another."""

    level: float = 0.95
    resamples: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        require_level(self.level)
        require_whole("resamples", self.resamples, math.ceil(5 / (1 - self.level) - 1e-6))
        require_whole("seed", self.seed, 0)

    def rerun_change(self, baseline: Scores, candidate: Scores, scale: Scale) -> Interval:
        """Where the change would land if these same cases were run again."""
        lone = (baseline.counts == 1) | (candidate.counts == 1)
        repeated = [(baseline.only(~lone), -1), (candidate.only(~lone), 1)]
        # One trial cannot tell noise from change, so there the whole difference counts as noise.
        unexplained = mean_differences(baseline, candidate)[lone]
        noise = self._noise(repeated, unexplained, unseen_variances(scale, baseline, candidate))
        estimate = mean_change(baseline, candidate)
        draws = estimate + noise / lone.size
        return self._interval(estimate, draws.clip(-1, 1) if scale.pass_fail else draws)

    def new_cases_change(self, baseline: Scores, candidate: Scores, scale: Scale) -> Interval:
        """Where the change would land on other cases like these."""
        differences = mean_differences(baseline, candidate)
        draws = self._means(differences, -scale.reach, scale.reach)
        return self._interval(mean_change(baseline, candidate), draws)

    def run_means(self, run: Scores, scale: Scale) -> tuple[Interval, Interval]:
        """The rerun and new-case intervals of one run's mean."""
        estimate, lone = float(run.means.mean()), run.counts == 1
        if lone.all() and scale.pass_fail:
            return (wilson(estimate, lone.size, self.level),) * 2
        new_cases = self._interval(estimate, self._means(run.means, scale.low, scale.high))
        if lone.all():
            return new_cases, new_cases
        unexplained = run.means[lone] - estimate
        noise = self._noise([(run, 1)], unexplained, 2 * unseen_variances(scale, run))
        draws = estimate + noise / lone.size
        rerun = self._interval(estimate, draws.clip(0, 1) if scale.pass_fail else draws)
        # New cases would be run afresh too, so they can be no surer than a rerun.
        low, high = min(new_cases.low, rerun.low), max(new_cases.high, rerun.high)
        return rerun, Interval(estimate, low, high, self.level)

    def spread_of_sum(self, pulls: Floats) -> tuple[float, float]:
        """How far below and above its own value a sum of independent `pulls` could land."""
        rng = np.random.Generator(np.random.SFC64(self.seed))
        total, _, expected = _weighted_sums(pulls, np.ones(pulls.size), self.resamples, rng)
        found = self._interval(0.0, total - expected)
        return found.low, found.high

    def _noise(self, runs: list[tuple[Scores, int]], unexplained: Floats, unseen: Floats) -> Floats:
        """Draws of the summed noise: what was measured, what could not be, and pseudo-flips."""
        rng = np.random.Generator(np.random.SFC64(self.seed))
        halves = np.full(unexplained.size, 0.5)
        spread = math.sqrt(sum((run.variances / run.counts).sum() for run, _ in runs))
        pull = max(((run.highest - run.lowest) / run.counts).max(initial=0) for run, _ in runs)
        if not unexplained.size and pull < _SLIGHT_PULL * spread:
            total, expected = rng.normal(0, spread, self.resamples), 0.0
        else:
            parts = [_residuals(run, sign) for run, sign in runs]
            parts += [(unexplained, halves), (-unexplained, halves)]
            values, weights = (np.concatenate(own) for own in zip(*parts, strict=True))
            total, _, expected = _weighted_sums(
                values, weights * (values != 0), self.resamples, rng
            )
        flip = math.sqrt(unseen.mean() / 2)
        up, down = rng.standard_exponential((2, self.resamples))
        noise: Floats = total - expected + flip * (up - down)
        return noise

    def _means(self, values: Floats, low: float, high: float) -> Floats:
        """Draws of the mean over cases, with half a pseudo-case at `low` and at `high`."""
        rng = np.random.Generator(np.random.SFC64(self.seed))
        total, mass, _ = _weighted_sums(values, np.ones(values.size), self.resamples, rng)
        at_low, at_high = rng.standard_normal((2, self.resamples)) ** 2 / 2  # Gamma(1/2), but fast.
        means: Floats = (total + low * at_low + high * at_high) / (mass + at_low + at_high)
        return means

    def _interval(self, estimate: float, draws: Floats) -> Interval:
        draws.sort()
        tail = int((1 - self.level) / 2 * draws.size)
        low, high = float(draws[tail]), float(draws[-1 - tail])
        return Interval(estimate, min(low, estimate), max(high, estimate), self.level)


def _residuals(run: Scores, sign: int) -> tuple[Floats, Floats]:
    """Each score's pull on its case's mean, widened by sqrt(K / (K - 1)), and how often it came."""
    counts = run.counts.astype(float)
    shares = sign / np.sqrt(counts * np.maximum(counts - 1, 1))
    repeats = np.ones(run.values.size) if run.repeats is None else run.repeats.astype(float)
    return run.less(run.means) * shares.repeat(run.sizes), repeats


def unseen_variances(scale: Scale, *runs: Scores) -> Floats:
    """One pseudo-flip a run: a case that has never wavered in a few trials still may."""
    return np.asarray(scale.flip**2 * sum(1.0 / run.counts**2 for run in runs))


def rerun_variances(baseline: Scores, candidate: Scores) -> Floats:
    """Each case's share of the noise that `rerun_change` draws, pseudo-flips aside."""
    lone = (baseline.counts == 1) | (candidate.counts == 1)
    measured = baseline.variances / baseline.counts + candidate.variances / candidate.counts
    return np.where(lone, mean_differences(baseline, candidate) ** 2, measured)


def _weighted_sums(
    values: Floats, weights: Floats, resamples: int, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """Draws of sum(G * values) and sum(G), where each G is Gamma(weight); and the first's mean.

    Near values share a draw at their mean; one normal draw restores the variance lost to that.
    """
    low, span = values.min(), float(np.ptp(values))
    offsets = values - low
    # The odd half keeps round scores away from the edges between groups.
    group = (offsets * ((_MAX_GROUPS - 1) / (span or 1.0)) + 0.4937).astype(np.intp)
    weighted = weights * offsets
    sizes, sums = np.bincount(group, weights), np.bincount(group, weighted)
    sizes, sums = sizes[sizes > 0], sums[sizes > 0]
    lost = float(np.einsum("i,i", weighted, offsets) - (sums**2 / sizes).sum())
    total = rng.standard_normal(resamples) * math.sqrt(max(lost, 0))
    mass = np.zeros(resamples)
    for size, centre in zip(sizes, low + sums / sizes, strict=True):
        draws = rng.standard_gamma(size, resamples)
        mass += draws
        total += centre * draws
    return total, mass, float(low * sizes.sum() + sums.sum())


def wilson(rate: float, n: float, level: float) -> Interval:
    """Wilson's (1927) interval for a pass rate.

    >>> wilson(1.0, 12, 0.95)
    1 [0.7575, 1]
    """
    z2 = z_score(level) ** 2
    centre = (rate + z2 / (2 * n)) / (1 + z2 / n)
    half = math.sqrt(z2 * (rate * (1 - rate) / n + z2 / (4 * n * n))) / (1 + z2 / n)
    low, high = max(centre - half, 0.0), min(centre + half, 1.0)
    return Interval(rate, min(low, rate), max(high, rate), level)


def z_score(level: float) -> float:
    """How many standard errors each side of an estimate cover `level`."""
    return NormalDist().inv_cdf(0.5 + level / 2)
