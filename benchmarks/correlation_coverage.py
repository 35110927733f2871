"""How often nb.correlate's rank intervals hold the truth, and how often it says "predicts"."""

import itertools

import numpy as np
import polars as pl
from scipy import stats

import nbeval as nb

REPEATS = 1000
SCORES = {
    "1 to 10": lambda merit: (6 + 1.5 * merit).round().clip(1, 10),
    "mostly 8 or 9": lambda merit: (8.4 + 0.6 * merit).round().clip(1, 10),
    "pass/fail": lambda merit: 1.0 * (merit > -0.5),
}


def posts(rng, n, link, scoring):
    """Rates have a heavy tail (Student's t on the log scale), and exposure varies 400-fold."""
    merit = rng.standard_normal(n)
    appeal = link * merit + np.sqrt(1 - link**2) * rng.standard_t(3, n) / np.sqrt(3)
    views = np.ceil(rng.lognormal(7.5, 1.5, n)).astype(int)
    likes = rng.binomial(views, 1 / (1 + 50 * np.exp(-appeal.clip(-30, 30))))
    return pl.DataFrame({"score": SCORES[scoring](merit), "likes": likes, "views": views})


def truths(rng, link, scoring):
    every = posts(rng, 400_000, link, scoring)
    both = every["score"], every["likes"] / every["views"]
    return stats.spearmanr(*both).statistic, stats.kendalltau(*both).statistic


def link_for(rng, spearman, scoring):
    links = np.linspace(0.3, 0.9, 7)
    return np.interp(spearman, [truths(rng, link, scoring)[0] for link in links], links)


def correlated(table, **options):
    rates = {"score": "score", "outcome": "likes", "exposure": "views"}
    return nb.correlate(table, resamples=2000, **rates, **options)


rng, rows = np.random.default_rng(0), []
for scoring in SCORES:
    links = {"unrelated": 0, "Spearman 0.5": link_for(rng, 0.5, scoring), "strong": 0.95}
    for (name, link), n in itertools.product(links.items(), (10, 14, 25, 50, 200)):
        rho, tau = truths(rng, link, scoring)
        for _ in range(REPEATS):
            found = correlated(posts(rng, n, link, scoring))
            held = [
                i.low <= truth <= i.high
                for i, truth in ((found.spearman, rho), (found.kendall, tau))
            ]
            rows.append((scoring, name, n, *held, found.verdict == "predicts"))

# An unrelated judge again, while its scores and the audience both grow from month to month.
for size, n in ((2, 14), (4, 16), (4, 48), (3, 150)):
    for _ in range(REPEATS):
        table = posts(rng, n, 0, "1 to 10").with_columns(month=np.arange(n) // size)
        growth = 1 + pl.col("month") * size * 8 // n
        found = correlated(
            table.with_columns(pl.col("score") + growth, pl.col("likes") * growth), within="month"
        )
        held = [own.low <= 0 <= own.high for own in (found.spearman, found.kendall)]
        rows.append(
            (f"within groups of {size}", "unrelated", n, *held, found.verdict == "predicts")
        )

cells = pl.DataFrame(
    rows, ["scores", "link", "posts", "spearman", "kendall", "called"], orient="row"
)
cells = cells.group_by("scores", "link", "posts", maintain_order=True).mean()
with pl.Config(tbl_rows=-1, float_precision=3):
    print(cells)
print(f"{len(cells)} settings; lowest coverage:")
print(f"  Spearman {cells['spearman'].min():.1%}, Kendall {cells['kendall'].min():.1%}")
print(
    f"Unrelated but called predictive: at most {cells.filter(link='unrelated')['called'].max():.1%}"
)
print(
    f"Spearman 0.5 over 50 posts: at least "
    f"{cells.filter(link='Spearman 0.5', posts=50)['called'].min():.1%}"
)
