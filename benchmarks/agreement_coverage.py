"""How often nb.agreement's intervals hold the truth, on simulated judges."""

from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

import nbeval as nb

REPEATS = 400


def independent(rng, size, skill, rate):
    human = rng.random(size) < rate
    said = rate * skill + (1 - rate) * (1 - skill)
    chance = rate * said + (1 - rate) * (1 - said)
    table = {"human": human, "judge": human == (rng.random(size) < skill)}
    return table, None, (skill - chance) / (1 - chance)


def paired(rng, size, skill, tie):
    """Every top draft against every bottom one. `tie` is how much of a verdict its drafts fix."""
    top, bottom = np.divmod(np.arange(size * size), size)
    drafts = rng.normal(size=2 * size)
    noise = (drafts[top] + drafts[size + bottom]) * (tie / 2) ** 0.5
    noise += rng.normal(size=top.size) * (1 - tie) ** 0.5
    human = rng.random(top.size) < 0.5
    right = noise < NormalDist().inv_cdf(skill)
    table = {"human": human, "judge": human == right, "a": top, "b": size + bottom}
    return table, ["a", "b"], 2 * skill - 1


def coverage(make, size, skill, option, repeats=REPEATS):
    rng, held = np.random.default_rng(0), []
    for _ in range(repeats):
        table, items, kappa = make(rng, size, skill, option)
        found = nb.agreement(pl.DataFrame(table), judge="judge", human="human", items=items)
        ends = found.accuracy, found.kappa
        # With one kind of label there is no kappa, and so no claim that could be wrong.
        held.append(
            [not (t < i.low or t > i.high) for t, i in zip((skill, kappa), ends, strict=True)]
        )
    return np.mean(held, axis=0)


if __name__ == "__main__":
    skills = (0.5, 0.8, 0.95)
    for setting in (
        *product([independent], (14, 50, 150), skills, (0.5, 0.85)),
        *product([paired], (4, 7, 15), skills, (0.3, 1.0)),
    ):
        print(setting[0].__name__, *setting[1:], "accuracy and kappa:", coverage(*setting).round(3))
