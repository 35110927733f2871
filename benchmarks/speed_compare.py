"""`nb.compare` against evalstats, from pandas tables through to the printed result."""

import contextlib
import io
import sys
import warnings
from functools import partial

import evalstats
import numpy as np
import pandas as pd
from timing import faster, side_by_side

import nbeval as nb

TRIALS = 5


def simulated(cases, kind, lift, rng):
    quality = np.random.default_rng(0).beta(2, 1, cases).repeat(TRIALS)
    quality += lift * (1 - quality)
    luck = rng.random(quality.size)
    return pd.DataFrame(
        {
            "case_id": np.repeat([f"case-{i}" for i in range(cases)], TRIALS),
            "trial": np.tile(np.arange(TRIALS), cases),
            "score": (luck < quality) * 1.0 if kind == "pass/fail" else 0.8 * quality + 0.2 * luck,
        }
    )


def ours(baseline, candidate):
    with contextlib.redirect_stdout(io.StringIO()):
        print(nb.compare(baseline, candidate))


def theirs(both):
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        evalstats.compare(evalstats.load_from(both), factors="prompt").summary()


def main():
    rng, met = np.random.default_rng(1), []
    for cases, target, rounds in ((150, 3, 31), (10_000, 20, 9)):
        for kind in ("pass/fail", "continuous"):
            old, new = simulated(cases, kind, 0, rng), simulated(cases, kind, 0.1, rng)
            both = pd.concat([old.assign(prompt="v1"), new.assign(prompt="v2")], ignore_index=True)
            both = both.rename(columns={"case_id": "item", "trial": "run"})
            mine, peer = side_by_side(partial(ours, old, new), partial(theirs, both), rounds=rounds)
            met.append(faster(f"compare, {cases:,} x 5, {kind}", mine, "evalstats", peer, target))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
