"""How often nb.corrected's interval holds the truth, and how wide it is beside the labels alone."""

import itertools

import numpy as np
import polars as pl

import nbeval as nb

REPEATS = 500
# The chance that the judge passes a good output, and that it fails a bad one.
JUDGES = {
    "good": (0.95, 0.95),
    "lenient": (0.99, 0.6),
    "harsh": (0.7, 0.98),
    "guessing": (0.5, 0.5),
}


def passes(rng, cases, rate, judge):
    truth, (sensitivity, specificity) = rng.random(cases) < rate, JUDGES[judge]
    luck = rng.random(cases)
    return truth, np.where(truth, luck < sensitivity, luck > specificity), rate


def ratings(rng, cases, rate, judge):
    truth = 1 + rng.binomial(4, rate, cases)
    noise = {"good": 0.3, "guessing": 9}.get(judge, 0.7)
    bias = {"lenient": 1, "harsh": -1}.get(judge, 0)
    return truth, (truth + bias + rng.normal(0, noise, cases)).round().clip(1, 5), 1 + 4 * rate


rng, rows = np.random.default_rng(0), []
for draw, judge, rate, (labels, cases) in itertools.product(
    (passes, ratings), JUDGES, (0.5, 0.75, 0.92), ((20, 50), (20, 500), (50, 150), (150, 1000))
):
    for _ in range(REPEATS):
        human, said, truth = draw(rng, cases, rate, judge)
        table = pl.DataFrame(
            {"judge": said, "human": np.where(np.arange(cases) < labels, human, np.nan)}
        )
        found = nb.corrected(table, judge="judge", human="human")
        widths = [own.high - own.low for own in (found.score, found.labels_alone)]
        covered = found.score.low <= truth <= found.score.high
        rows.append((draw.__name__, judge, rate, labels, cases, covered, *widths))

setting = ["kind", "judge", "rate", "labels", "cases"]
cells = (
    pl.DataFrame(rows, [*setting, "covered", "width", "alone"], orient="row")
    .group_by(setting, maintain_order=True)
    .agg(pl.mean("covered"), width=pl.mean("width") / pl.mean("alone"))
)
with pl.Config(tbl_rows=-1, float_precision=3):
    print(cells)
good = cells.filter(judge="good")["width"]
print(f"{len(cells)} settings; lowest coverage {cells['covered'].min():.1%}")
print(f"Width beside the labels alone, with a good judge: {good.min():.2f} to {good.max():.2f}")
