"""Write analytics.csv: simulated numbers for posts.csv, exported every two weeks."""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
posts = pd.read_csv(HERE / "posts.csv")
n = len(posts)
posts["published"] = pd.date_range("2026-05-04", periods=n, freq="4D")
# Reactions are made to follow the hook, and saves how specific a post is. The audience grows.
reach = 1500 * np.linspace(1, 5, n) * rng.lognormal(0, 0.7, n)
reacts = 0.015 * np.exp(0.16 * (posts["hook"] - 6) + rng.normal(0, 0.35, n))
saves = 0.003 * np.exp(0.22 * (posts["specific"] - 6) + rng.normal(0, 0.4, n))

rows, totals = [], np.zeros((3, n), int)
for day in pd.date_range("2026-05-11", "2026-08-31", freq="14D"):
    ages = (day - posts["published"]).dt.days.to_numpy()
    fresh = (reach * (1 - 0.6 ** ages.clip(0))).astype(int) - totals[0]
    totals += [fresh, rng.binomial(fresh, reacts), rng.binomial(fresh, saves)]
    for post in posts[(ages > 0) & (ages < 30)].itertuples():
        dates = (f"{own:%b %d, %Y}" for own in (post.published, day))
        rows.append((post.id, *dates, *(f"{count:,}" for count in totals[:, post.Index])))

names = ["Post", "Published", "Exported", "Impressions", "Reactions", "Saves"]
text = pd.DataFrame(rows, columns=names).to_csv(index=False, lineterminator="\n")
(HERE / "analytics.csv").write_text(f"Post analytics (simulated numbers)\n\n{text}")
