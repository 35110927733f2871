"""A comparison in rounds that spends its trials where scores vary, and stops when it can.

Each round's sampling rates come from earlier rounds only, and its results are weighted by their
inverse, so each round estimates the change over all cases without bias. Information is counted in
units of (detect / standard error) squared, of which a fixed design needs 7.85.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from nbeval.records.interval import Interval
from nbeval.stats.scores import Floats, Ints, Mask

State: TypeAlias = Literal["clear", "ruled out", "open"]

STEP, LAST = 0.5, 14.0
_BROKEN_MARGIN = 0.15  # Further standard errors, before a race that has seen a case break gives up.
# Flips that a few rounds may not have shown. Ruling a change out has more to fear from them.
_UNSEEN, _UNSEEN_TO_RULE_OUT = 0.25, 1.0
# Where most cases vary, those flips add next to nothing, and would leave the error rates with no
# room to spare. So up to this many standard errors are added, to be clear and to rule out.
_NOISY_MARGIN, _NOISY_MARGIN_TO_RULE_OUT = 0.06, 0.2
_MAX_LUMPINESS = 0.08
_FLOOR = 0.35  # No case is sampled at under this share of the mean rate.
_MIN_ROUND, _PRIOR_TRIALS, _MAX_HISTORY, _MEMORY = 8, 6.0, 10, 0.8


def errors_to_be_clear(information: float) -> float:
    """How many standard errors the change must be from zero.

    This and the next were fitted, on a random walk seen at every step, to need little information
    for under 5% false alarms and over 80% power. The tests work both figures out again.
    """
    return 2.24 + 0.84 / math.sqrt(information)


def errors_to_rule_out(information: float) -> float:
    """How many standard errors the change must fall short of `detect`."""
    return 1.35 + 0.04 * information


@dataclass(frozen=True)
class Round:
    """An entry for each pair of trials."""

    cases: Ints
    rates: Floats  # How many pairs its case could expect in this round.
    weight: float  # How much the round counts for, which is settled before it is run.


class Race:
    """What the rounds so far have shown of the change from a baseline to a candidate.

    `settled` is the variance of a stored baseline's mean, which no round can shrink. `history` has
    each case's variance between trials in earlier runs, and how many trials that rests on.
    """

    def __init__(
        self,
        n_cases: int,
        detect: float,
        settled: float = 0.0,
        history: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.detect, self.rounds, self.pairs = detect, 0, 0
        self.flip = 1.0  # How far a trial may land from another of its case.
        self._n_cases, self._settled = n_cases, settled
        variances, trials = history or np.zeros((2, n_cases))
        self._past_trials = np.minimum(trials, _MAX_HISTORY) / 2
        self._past_squares = 2 * variances * self._past_trials
        # For each case: its pairs, and the sums and squares of their changes and their levels.
        self._n, self._change, self._change2, self._level, self._level2 = np.zeros((5, n_cases))
        self._total = self._weights = self._squares = self._one_flip = self._first_variance = 0.0
        self._fourths = self._largest = 0.0
        self._noise = np.zeros(2)  # The weighted variance of a pair, and its weight.
        # For quiet cases that score low and high: recent squared changes, pairs, and their ages.
        self._wakings = np.zeros((3, 2))

    @property
    def estimate(self) -> float:
        return self._total / self._weights if self.rounds else math.nan

    @property
    def information(self) -> float:
        return (self.detect / self._error(_UNSEEN)) ** 2

    def interval(self, information: float | None = None) -> Interval:
        """It takes in zero until the change is clear. `information` overrides its own."""
        if not self.rounds:
            return Interval(math.nan, -self.flip, self.flip)
        seen = max(self.information if information is None else information, STEP / 4)
        errors = errors_to_be_clear(seen) + _NOISY_MARGIN * self._noisiness()
        # A sum of a few flips has lighter tails than the normal curve (Cornish and Fisher).
        lumpiness = min(self._fourths / max(self._squares**2, 1e-300), _MAX_LUMPINESS)
        errors -= min(errors**3 - 3 * errors, 12) / 12 * lumpiness * (not self._settled)
        half = errors * self._error(_UNSEEN)
        return Interval(self.estimate, self.estimate - half, self.estimate + half)

    def state(self) -> State:
        if not self.rounds:
            return "open"
        if (found := self.interval()).low > 0 or found.high < 0:
            return "clear"
        error = self._error(_UNSEEN_TO_RULE_OUT)
        information = (self.detect / error) ** 2
        has_broken = np.abs(self._expected()).max() > 0.9 * self.flip
        margin = errors_to_rule_out(information) + _BROKEN_MARGIN * has_broken
        margin += _NOISY_MARGIN_TO_RULE_OUT * self._noisiness()
        is_spent = information >= LAST or error**2 < 1.2 * self._settled
        return (
            "ruled out" if is_spent or abs(self.estimate) + margin * error < self.detect else "open"
        )

    def fixed_trials(self) -> int:
        """How many trials of every case would find `detect` four times in five, in one go."""
        room = max(self.detect**2 / 7.85 - self._settled, self._settled / 5)
        variance = self._noise[0] / (self._noise[1] or 1)
        return max(math.ceil(variance / self._n_cases / room), 2)

    def next_round(self, rng: np.random.Generator) -> Round:
        n_cases, variances = self._n_cases, self._variances()
        spreads = np.sqrt(variances)
        spreads = np.maximum(spreads, _FLOOR * spreads.mean())
        if not self.rounds:  # Every case is tried, and those known to be flaky more than once.
            counts = np.minimum(spreads / spreads.min(), 3).round().astype(np.intp)
            cases = rng.permutation(np.repeat(np.arange(n_cases), counts))
            return Round(cases, counts[cases].astype(float), 1.0)
        shares = spreads / spreads.sum()  # Neyman's (1934) allocation.
        per_pair = float((variances / shares).sum()) / n_cases**2
        now = self._error(_UNSEEN) ** 2 - self._settled
        wanted = max(self.detect**2 / (self.information + STEP) - self._settled, now / 3)
        size = math.ceil(min(max(per_pair * (1 / wanted - 1 / now), _MIN_ROUND), 2 * self.pairs))
        # Systematic sampling gives each case its expected number of pairs, to within one.
        order = rng.permutation(n_cases)
        picks = np.searchsorted((shares[order] * size).cumsum(), rng.random() + np.arange(size))
        cases = rng.permutation(order[np.minimum(picks, n_cases - 1)])
        return Round(cases, shares[cases] * size, size / per_pair * self._first_variance)

    def add(self, done: Round, baseline: Floats, candidate: Floats) -> None:
        """A pair with a missing score is taken to have done as its case was expected to."""
        is_scored = ~np.isnan(baseline + candidate)
        cases, change = done.cases[is_scored], (candidate - baseline)[is_scored]
        level, expected = (candidate + baseline)[is_scored] / 2, self._expected()
        # Taking off what a case is expected to do keeps a broken one from adding noise.
        surprises = (change - expected[cases]) / done.rates[is_scored] / self._n_cases
        self._total += done.weight * float(expected.mean() + surprises.sum())
        self._weights += done.weight
        self._squares += done.weight**2 * float(surprises @ surprises)
        self._fourths += done.weight**4 * float((surprises**4).sum())
        self._one_flip = max(self._one_flip, done.weight / done.cases.size)
        if self.rounds:  # Only a case's second pair can tell its noise from a real change.
            n = np.maximum(self._n[cases], 1)
            noise = (change - self._change[cases] / n) ** 2 * n / (n + 1) / done.rates[is_scored]
            self._noise += done.weight * np.array([noise.sum() / self._n_cases, 1])
        self._largest = max(self._largest, np.abs(change).max(initial=0))
        self.flip = float(self._largest or np.abs(level).max(initial=0) or 1)
        was_quiet = ~self._has_varied(self._past_squares)[cases]
        kinds = self._scores_high()[cases][was_quiet].astype(np.intp)
        seen = (change[was_quiet] ** 2, None, self._age()[cases][was_quiet])
        self._wakings = _MEMORY * self._wakings + [np.bincount(kinds, own, 2) for own in seen]
        sums = (self._n, self._change, self._change2, self._level, self._level2)
        for total, values in zip(sums, (None, change, change**2, level, level**2), strict=True):
            total += np.bincount(cases, values, self._n_cases)
        self.rounds, self.pairs = self.rounds + 1, self.pairs + done.cases.size
        if self.rounds == 1:
            counts = np.bincount(done.cases, minlength=self._n_cases).clip(1)
            self._first_variance = float((self._variances() / counts).sum()) / self._n_cases**2

    def _error(self, unseen: float) -> float:
        squares = self._squares + unseen * (self._one_flip * self.flip) ** 2
        return math.sqrt(squares / self._weights**2 + self._settled) if self.rounds else math.inf

    def _expected(self) -> Floats:
        """Each case's mean change so far, pulled to zero unless it stands clear of its noise."""
        n = np.maximum(self._n, 1)
        mean = self._change / n
        noise = (self._change2 - n * mean**2 + self.flip**2 / 2) / n**2
        kept = 1 - 3 * noise / np.maximum(mean**2, 3 * noise)
        return np.where(self._n > 1, mean * kept, 0)

    def _level_squares(self) -> Floats:
        return np.maximum(self._level2 - self._level**2 / np.maximum(self._n, 1), 0)

    def _has_varied(self, before: Floats | float) -> Mask:
        """`before` is what each case is known to have varied by in earlier runs."""
        return self._change2 + self._level_squares() + before > 1e-9 * self.flip**2

    def _noisiness(self) -> float:
        """From 0, until 60% of the cases have varied in this race, to 1 at 90%."""
        return min(max((float(self._has_varied(0).mean()) - 0.6) / 0.3, 0.0), 1.0)

    def _scores_high(self) -> Mask:
        levels = self._level / np.maximum(self._n, 1)
        return np.asarray(levels >= (levels.min() + levels.max()) / 2)

    def _age(self) -> Floats:
        return np.asarray(self._n + self._past_trials)

    def _variances(self) -> Floats:
        """What the next pair of each case is likely to add, around its expected change."""
        expected, varied, age = self._expected(), self._has_varied(self._past_squares), self._age()
        left = self._change2 - 2 * expected * self._change + self._n * expected**2
        squares = left + 4 * self._level_squares() + 2 * self._past_squares
        freedom = np.maximum(2 * self._n - 1, 0) + 2 * self._past_trials
        usual = self.flip**2 / 2
        if varied.any():
            # These were picked for having varied, which overstates a young case's share.
            discount = 1 - 0.55 / max(age[varied].mean(), 1)
            usual = squares[varied].sum() / freedom[varied].sum() * discount
        noisy = (squares + _PRIOR_TRIALS * usual) / (freedom + _PRIOR_TRIALS)
        # A quiet case goes by how often others like it have lately woken, and less so as it ages.
        woke, pairs, ages = self._wakings[:, self._scores_high().astype(np.intp)]
        overall = (self._wakings[0].sum() + self.flip**2 / 4) / (self._wakings[1].sum() + 1)
        fading = ((ages / np.maximum(pairs, 1e-9) + 1) / (age + 1)) ** (1 - varied.mean())
        quiet = (woke + 10 * overall) / (pairs + 10) * fading
        return np.where(varied, noisy, np.minimum(quiet, usual))
