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


def scale_of(*runs: Scores, open_ended: bool = False) -> Scale:
    """The scale of the runs' scores. `open_ended` is for amounts such as seconds and cost.

    >>> scale_of(Scores(np.ones(4), np.array([2, 2])))
    Scale(low=0.0, high=1.0, pass_fail=True, flip=1.0, reach=1.0)
    """
    values = np.concatenate([run.values for run in runs])
    if not values.size or (not open_ended and ((values == 0) | (values == 1)).all()):
        return Scale(0.0, 1.0, True, 1.0, 1.0)
    low, high = float(values.min()), float(values.max())
    if not open_ended and low >= 0 and high <= 1:
        low, high = 0.0, 1.0
    elif not open_ended and low >= 0 and high <= 10 and (values == values.round()).all():
        # Ratings: a set that has only earned fours and fives can still be given a one.
        low, high = min(low, 1.0), 5.0 if high <= 5 else 10.0
    span = (high - low) or (abs(high) if open_ended else 0.0) or 1.0
    highest = np.fmax.reduce([run.highest for run in runs])
    lowest = np.fmin.reduce([run.lowest for run in runs])
    flip = float(np.nanmax(highest - lowest)) or span
    # A long case costs more than a short one in every run; that gap is no measure of a change.
    return Scale(low, high, False, flip, flip if open_ended else span)
