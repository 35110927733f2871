"""How many trials or cases it takes to see a change."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

from nbeval.stats.bootstrap import z_score
from nbeval.stats.scale import Scale

# Sizes past this are reported as out of reach.
_MOST = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What is assumed of a comparison that has yet to be run."""

    within: float  # A case's variance between trials, summed over both runs.
    # The variance of the true change from case to case. None: a few cases flip outright.
    between: float | None
    scale: Scale
    level: float

    def rerun_power(self, change: float, cases: int, trials: int) -> float:
        """The chance that the rerun interval clears zero."""
        noise = self.within / (cases * trials)
        return self._power(change, noise, noise + 2 * (self.scale.flip / (cases * trials)) ** 2)

    def new_cases_power(self, change: float, cases: int, trials: int) -> float:
        """The chance that the new-case interval clears zero."""
        unseen = (self.scale.reach / cases) ** 2
        if self.between is not None:
            noise = (self.between + self.within / trials) / cases
            return self._power(change, noise, noise + unseen)

        def noise_at(share: float) -> float:
            return (share * (1 - share) + self.within / trials) / cases

        # The fewer cases flip, the narrower the interval, and it leans away from zero (Cornish and
        # Fisher). So look for the share of flips at which it just clears.
        z, needed = z_score(self.level), abs(change)
        for _ in range(20):
            allowed = noise_at(needed) + unseen
            lean = (z**2 - 1) / 3 * needed * (1 - needed) * (1 - 2 * needed) / cases**2 / allowed
            needed = min(max(z * math.sqrt(allowed) - lean, 0.0), 1.0)
        return NormalDist().cdf((abs(change) - needed) / math.sqrt(noise_at(abs(change))))

    def trials_for(self, change: float, cases: int, power: float) -> int | None:
        return _smallest(lambda trials: self.rerun_power(change, cases, trials) >= power)

    def cases_for(self, change: float, trials: int, power: float) -> int | None:
        return _smallest(lambda cases: self.new_cases_power(change, cases, trials) >= power)

    def detectable(self, cases: int, trials: int, power: float) -> float:
        """The smallest change that the rerun interval shows with this power."""
        noise = self.within / (cases * trials)
        allowed = noise + 2 * (self.scale.flip / (cases * trials)) ** 2
        margin = NormalDist().inv_cdf(power) * math.sqrt(noise)
        return z_score(self.level) * math.sqrt(allowed) + margin

    def _power(self, change: float, noise: float, allowed: float) -> float:
        margin = abs(change) - z_score(self.level) * math.sqrt(allowed)
        return NormalDist().cdf(margin / math.sqrt(noise)) if noise > 0 else float(margin > 0)


def _smallest(is_enough: Callable[[int], bool]) -> int | None:
    """The least size that is enough, from two: one trial or case cannot measure noise."""
    if not is_enough(_MOST):
        return None
    too_few, enough = 1, _MOST
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough


def variance_after(change: float, rate: float, variance: float) -> float:
    """A case's variance between trials once a pass rate has moved by `change`, spread evenly."""
    room = 1 - rate if change > 0 else rate
    left = max(0.0, 1 - abs(change) / room) if room > 0 else 0.0
    return max(0.0, left * room - left**2 * (room - variance))
