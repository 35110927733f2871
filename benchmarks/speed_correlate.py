"""Spearman's interval for 1,000 simulated posts, beside SciPy's bootstrap at equal resamples."""

import sys

import numpy as np
import pandas as pd
from scipy import stats
from timing import faster, side_by_side

import nbeval as nb

RESAMPLES = 10_000


def spearman(x, y, axis):
    """Vectorised, which is the fastest way to use SciPy's bootstrap."""
    return stats.pearsonr(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis=axis)[0]


def main():
    rng = np.random.default_rng(1)
    merit = rng.standard_normal(1000)
    table = pd.DataFrame({"score": (6 + 1.5 * merit).round(), "rate": rng.lognormal(0.4 * merit)})

    def ours():
        return nb.correlate(table, score="score", outcome="rate", resamples=RESAMPLES).spearman

    def theirs():
        options = {"paired": True, "n_resamples": RESAMPLES, "method": "percentile", "rng": 0}
        return stats.bootstrap(
            (table["score"], table["rate"]), spearman, **options
        ).confidence_interval

    print("nbeval {}; SciPy [{:.4f}, {:.4f}]".format(ours(), *theirs()))
    mine, peer = side_by_side(ours, theirs)
    return faster("Spearman interval, 1,000 posts", mine, "scipy", peer, 5)


if __name__ == "__main__":
    sys.exit(not main())
