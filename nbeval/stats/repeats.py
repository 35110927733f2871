"""pass@k and pass^k, estimated without bias from each case's trials."""

import math

import numpy as np

from nbeval.stats.scores import Ints


def chance_all(hits: Ints, trials: Ints, k: int) -> float:
    """The mean over cases of the chance that `k` trials, drawn without replacement, all hit.

    >>> chance_all(np.array([3]), np.array([4]), 2)
    0.5
    """
    base = int(trials.max()) + 1
    kinds, cases = np.unique(hits * base + trials, return_counts=True)
    chances = [math.comb(kind // base, k) / math.comb(kind % base, k) for kind in kinds.tolist()]
    return float(np.average(chances, weights=cases))
