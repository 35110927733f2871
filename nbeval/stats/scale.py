"""How far a score can move, which sizes the allowance for what a small sample has not shown."""

from dataclasses import dataclass

import numpy as np

from nbeval.stats.scores import Scores


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    pass_fail: bool
    # How far one trial might land from its case's other trials.
    flip: float
    # How far an unseen case might move between two runs.
    reach: float


PASS_FAIL_SCALE = Scale(0.0, 1.0, True, 1.0, 1.0)


def scale_of(*runs: Scores, open_ended: bool = False) -> Scale:
    """The scale of the runs' scores. `open_ended` is for amounts such as seconds and cost.

    >>> scale_of(Scores(np.ones(4), np.array([2, 2])))
    Scale(low=0.0, high=1.0, pass_fail=True, flip=1.0, reach=1.0)
    """
    is_empty = not any(run.values.size for run in runs)
    if is_empty or (not open_ended and all(run.is_pass_fail for run in runs)):
        return PASS_FAIL_SCALE
    highest = np.fmax.reduce([run.highest for run in runs])
    lowest = np.fmin.reduce([run.lowest for run in runs])
    low, high = float(np.nanmin(lowest)), float(np.nanmax(highest))
    if not open_ended and low >= 0 and high <= 1:
        low, high = 0.0, 1.0
    elif not open_ended and low >= 0 and high <= 10 and all(map(_is_whole, runs)):
        # Ratings: a set that has only earned fours and fives can still be given a one.
        low, high = min(low, 1.0), 5.0 if high <= 5 else 10.0
    span = (high - low) or (abs(high) if open_ended else 0.0) or 1.0
    flip = float(np.nanmax(highest - lowest)) or span
    # A long case costs more than a short one in every run; that gap is no measure of a change.
    return Scale(low, high, False, flip, flip if open_ended else span)


def _is_whole(run: Scores) -> bool:
    return bool((run.values == run.values.round()).all())
