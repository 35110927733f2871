"""The calls that a race saves, and its error rates, on simulated and on replayed trials.

It drives the rule that `ws.race` runs, without storing anything, so that thousands of races take
minutes. Give the folder of CRUXEval's output-prediction results as an argument to replay those.
"""

import gzip
import itertools
import json
import math
import sys
from pathlib import Path

import numpy as np
from timing import report

from nbeval.analysis.raced import settled_variance
from nbeval.stats.race import Race
from nbeval.stats.scores import group_scores

REPEATS, STORED_TRIALS = 1000, 30
SLACK = 2 / math.sqrt(REPEATS)  # Two standard errors of a rate, for each unit of its spread.


def mostly_stable(rng, n):
    kind = rng.random(n)
    return np.select([kind < 0.62, kind < 0.72], [0.995, 0.005], rng.beta(2, 1.5, n))


def noisy(rng, n):
    return rng.beta(3, 2, n)


def near_ceiling(rng, n):
    return rng.beta(6, 0.3, n)


def passes(rng, quality):
    return (rng.random(quality.size) < quality) * 1.0


def ratings(rng, quality):
    return rng.binomial(4, quality) / 4


def shares(rng, quality):
    return rng.beta(3 * quality + 1e-9, 3 * (1 - quality) + 1e-9)


# How a score is drawn, and its variance as a share of a pass or fail's.
SCORES = {"pass/fail": (passes, 1), "1 to 5": (ratings, 1 / 4), "continuous": (shares, 1 / 4)}
SETTINGS = [
    (mostly_stable, 100, 0.03, "pass/fail", False),
    (near_ceiling, 100, 0.03, "pass/fail", False),
    (noisy, 100, 0.05, "pass/fail", False),
    (mostly_stable, 15, 0.05, "pass/fail", False),
    (mostly_stable, 500, 0.02, "pass/fail", False),
    (mostly_stable, 100, 0.02, "1 to 5", False),
    (noisy, 100, 0.03, "1 to 5", False),
    (mostly_stable, 100, 0.02, "continuous", False),
    (noisy, 100, 0.03, "continuous", False),
    (mostly_stable, 100, 0.03, "pass/fail", True),
]


def raced(rng, draw, old, new, detect, is_stored=False):
    """The sign of the verdict, and the calls that it took."""
    n, stored = len(old), None
    if is_stored:
        cases = np.repeat(np.arange(n), STORED_TRIALS)
        stored = group_scores(cases, draw(rng, old[cases]), n)
    race = Race(n, detect, settled_variance(stored) if is_stored else 0.0)
    while (state := race.state()) == "open":
        planned = race.next_round(rng)
        before = stored.means[planned.cases] if is_stored else draw(rng, old[planned.cases])
        race.add(planned, before, draw(rng, new[planned.cases]))
    return np.sign(race.estimate) * (state == "clear"), race.pairs * (2 - is_stored)


def fixed_calls(n, variance_of_a_pair, detect):
    """Of the cheapest even design that finds `detect` four times in five, knowing the variance."""
    return 2 * n * max(2, math.ceil(2.8**2 * variance_of_a_pair / n / detect**2))


def lifted(quality, gain):
    room = 1 - quality
    return quality + room * min(gain / room.mean(), 1)


def broken(quality, loss):
    """The best cases fail, until the mean has lost this much."""
    order, after = np.argsort(-quality), quality.copy()
    lost_before = np.cumsum(quality[order]) - quality[order]
    after[order] -= np.clip(loss * quality.size - lost_before, 0, quality[order])
    return after


def simulated(rng, world, n, detect, kind, is_stored):
    draw, share = SCORES[kind]
    changes = [(lifted, 0, 0), (lifted, 1, 1), (lifted, 2, 1), (broken, 1, -1)]
    rows = np.zeros((len(changes), REPEATS, 3))
    for (change, size, right), own in zip(changes, rows, strict=True):
        for row in own:
            old = world(rng, n)
            while (1 - old).mean() < detect:  # Such a system has no room to gain `detect`.
                old = world(rng, n)
            sign, calls = raced(rng, draw, old, change(old, size * detect), detect, is_stored)
            variance = 2 * share * (old * (1 - old)).mean()
            row[:] = sign == right, calls, fixed_calls(n, variance, detect)
    right, calls, fixed = rows.mean(axis=1).T
    alarms, power = 1 - right[0], right[1:].min()
    label = f"{world.__name__}, {n}, {detect}, {kind}" + ", stored" * is_stored
    figures = (
        f"false alarms {alarms:.1%}, lowest power {power:.1%}, "
        f"{calls.mean():,.0f} calls, {fixed.sum() / calls.sum():.2f}x fewer"
    )
    return report(label, figures, alarms <= 0.05 + 0.22 * SLACK and power >= 0.8 - 0.4 * SLACK)


def replayed(rng, folder, n, detect):
    """Each call draws one of the verdicts that were recorded for its model and case."""
    rates = []
    for path in sorted(Path(folder).glob("*_temp0.2_output.json.gz")):
        verdicts = json.loads(gzip.decompress(path.read_bytes()))["raw_scored_generations"]
        rates.append(np.array([np.mean(verdicts[case]) for case in sorted(verdicts)]))
    groups = {
        "a model against itself": [(own, own) for own in rates],
        "two models": list(itertools.combinations(rates, 2)),
    }
    for name, pairs in groups.items():
        rows = []
        for old, new in itertools.islice(itertools.cycle(pairs), REPEATS):
            chosen = rng.choice(old.size, n, replace=False)
            before, after = old[chosen], new[chosen]
            variance = (before * (1 - before) + after * (1 - after)).mean()
            sign, calls = raced(rng, passes, before, after, detect)
            rows.append((sign, (after - before).mean(), calls, fixed_calls(n, variance, detect)))
        signs, truths, calls, fixed = np.array(rows).T
        counts = (np.abs(truths) >= detect) | (name != "two models")
        right = (signs == np.sign(truths))[counts].mean()
        print(
            f"        CRUXEval, {n}, {detect}, {name}: right {right:.1%}, "
            f"{calls.mean():,.0f} calls, {fixed.sum() / calls.sum():.2f}x fewer",
            flush=True,
        )


def main(cruxeval=None):
    rng = np.random.default_rng(0)
    met = [simulated(rng, *setting) for setting in SETTINGS]
    for n, detect in ((100, 0.03), (800, 0.01)) if cruxeval else ():
        replayed(rng, cruxeval, n, detect)
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
