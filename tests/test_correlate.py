import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scipy import stats

import nbeval as nb


def made(n, rho, seed=0):
    """Simulated posts, with tied scores, heavy-tailed rates and unequal exposure."""
    rng = np.random.default_rng(seed)
    merit, luck = rng.standard_normal((2, n))
    shown = np.ceil(rng.lognormal(8, 1, n))
    rate = np.minimum(0.02 * np.exp(0.8 * (rho * merit + np.sqrt(1 - rho**2) * luck)), 1)
    return pd.DataFrame(
        {"case_id": [f"post-{i}" for i in range(n)], "hook": (6 + 1.5 * merit).round()}
        | {"views": shown, "likes": rng.binomial(shown.astype(int), rate)}
    )


def by_rate(table, **options):
    return nb.correlate(
        table, **{"score": "hook", "outcome": "likes", "exposure": "views"} | options
    )


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), min_size=3, max_size=40),
    st.randoms(),
)
def test_the_three_agree_with_scipy_whatever_the_order(rows, random):
    found = nb.correlate(pl.DataFrame(rows, ["x", "y"], orient="row"), score="x", outcome="y")
    x, y = zip(*rows, strict=True)
    random.shuffle(rows)
    again = nb.correlate(pd.DataFrame(rows, columns=["x", "y"]), score="x", outcome="y")
    assert repr(found) == repr(again) and "nan" not in repr(found).lower()
    assert (found.spearman, found.pearson) == (again.spearman, again.pearson)
    if len(set(x)) > 1 and len(set(y)) > 1:
        ours = [own.estimate for own in (found.spearman, found.pearson, found.kendall)]
        slow = [own(x, y).statistic for own in (stats.spearmanr, stats.pearsonr, stats.kendalltau)]
        assert ours == pytest.approx(slow, abs=1e-9)


@pytest.mark.parametrize("name", ["spearman", "kendall"])
def test_where_fishers_interval_is_too_narrow_it_matches_a_full_bootstrap(name):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(400)
    y = rng.standard_normal(400) * np.abs(x) ** 3  # Uncorrelated, but far from independent.
    found = getattr(nb.correlate(pl.DataFrame({"x": x, "y": y}), score="x", outcome="y"), name)
    method = stats.spearmanr if name == "spearman" else stats.kendalltau
    draws = [method(x[own], y[own]).statistic for own in rng.integers(400, size=(800, 400))]
    assert found.high - found.low == pytest.approx(3.92 * np.std(draws), rel=0.08)


def test_small_sets_are_covered_and_seldom_called():
    unrelated = [by_rate(made(12, 0, seed), resamples=500) for seed in range(300)]
    assert np.mean([own.spearman.low <= 0 <= own.spearman.high for own in unrelated]) >= 0.92
    assert np.mean([own.verdict == "predicts" for own in unrelated]) <= 0.05
    related = [by_rate(made(50, 0.55, seed), resamples=500).verdict for seed in range(100)]
    assert related.count("predicts") >= 85


@pytest.mark.parametrize(
    ("n", "rho", "verdict", "words"),
    [
        (60, 0.7, "predicts", "hook predicts likes per view"),
        (60, -0.7, "predicts the reverse", "goes with fewer"),
        (300, 0, "does not predict", "does not predict"),
        (14, 0.2, "cannot tell", "About 33 posts would show a correlation of 0.5"),
        (3000, 0.12, "predicts", "but only weakly"),
    ],
)
def test_the_card_says_it_in_words(n, rho, verdict, words):
    found = by_rate(made(n, rho))
    assert found.verdict == verdict and words in repr(found)


def test_a_growing_audience_is_not_taken_for_quality():
    table = made(120, 0).assign(published_at=pd.date_range("2026-01-01", periods=120, freq="3D"))
    table["hook"] += table.index // 20
    table["likes"] *= 2 ** (table.index // 20)
    pooled, within = (by_rate(table, within=own) for own in (None, "month"))
    assert pooled.verdict == "predicts" and "both move with the date" in repr(pooled)
    assert within.verdict != "predicts" and pooled.chart("time")._repr_mimebundle_()


def test_many_pairs_are_corrected_for_their_number():
    def tried(seed, rho):
        table = made(40, rho, seed)
        noise = np.random.default_rng(seed + 999).random((40, 9))
        table[list("abcdefghi")] = noise
        return by_rate(table, score=[*"abcdefghi", "hook"], resamples=500)

    found = [tried(seed, 0).pairs for seed in range(200)]
    assert sum((own["low"] > 0).any() for own in found) > 20
    assert sum(own["verdict"].eq("predicts").any() for own in found) <= 10
    assert (tried(0, 0.8).score, tried(0, 0.8).verdict) == ("hook", "predicts")


def test_counting_noise_is_measured():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"hook": rng.random(40_000), "views": 2000})
    chance = 0.02 * 0.98 / 2000
    for spread, share in ((0, 1), (chance, 0.5), (3 * chance, 0.25)):
        table["likes"] = rng.binomial(2000, rng.normal(0.02, spread**0.5, 40_000).clip(0))
        assert by_rate(table).noise_share == pytest.approx(share, abs=0.04)
    assert "% of the spread in likes is only counting noise" in repr(by_rate(table))


def test_a_rate_is_not_divided_twice():
    table = made(40, 0.5)
    assert (
        by_rate(table.assign(likes=table.likes / table.views)).spearman == by_rate(table).spearman
    )


def test_ties_mislead_neither_the_odds_nor_the_verdict():
    split = pd.DataFrame({"hook": [0] * 12 + [1] * 48, "likes": range(100, 160)})
    assert "wins 100% of pairs" in repr(by_rate(split, exposure=None))
    lone = by_rate(split.assign(hook=[9] * 30 + [8] + [9] * 29), exposure=None)
    assert lone.verdict == "cannot tell" and "may be saturated" in repr(lone)


def test_a_narrowed_range_is_noted():
    table = made(200, 0.7)
    assert "top-scored" not in repr(by_rate(table.assign(likes=table.likes.mask(table.index < 99))))
    assert "top-scored" in repr(by_rate(table.assign(likes=table.likes.mask(table.hook < 7))))


def test_a_constant_score_is_explained():
    found = by_rate(made(20, 0).assign(hook=9))
    assert found.verdict == "cannot tell" and "hook is 9 for every post" in repr(found)
    assert found.chart()._repr_mimebundle_() and found.surprises.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "hoook"}, "Did you mean 'hook'"),
        ({"outcome": "views"}, "different columns"),
        ({"within": "month"}, "needs a column `published_at`"),
        ({"within": "case_id"}, "another post in their group"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(nb.InputError, match=message):
        by_rate(made(20, 0), **options)


def test_a_table_of_two_judge_versions_is_not_pooled():
    table = made(20, 0).assign(judge_version=["a", "b"] * 10)
    with pytest.raises(nb.InputError, match="never pooled"):
        by_rate(table)
    assert by_rate(table, within="judge_version").posts == 20


def test_surprises_go_to_review_or_a_golden_set_and_change_no_label(ws):
    rows = [(f"p{i}", f"Text {i}", i, 10_000, 100 + 10 * i) for i in range(12)]
    table = pd.DataFrame(rows, columns=["case_id", "output", "hook", "views", "likes"])
    table.loc[[0, 11], "likes"] = 900, 5
    table.loc[10, ["views", "likes"]] = 20, 0  # Low, but on too few views to mean anything.
    ws.load_run(table[["case_id", "output", "hook"]], name="posts")
    buckets = table[["case_id", "output"]].assign(bucket=np.repeat(["bottom", "middle", "top"], 4))
    labels = ws.load_labels(buckets)
    numbers = table[["case_id", "views", "likes"]].assign(published_at="2026-09-01")
    ws.record_engagement(numbers, observed_at="2026-09-09")
    odd = by_rate(ws.engagement()).surprises
    assert odd[["case_id", "surprise", "tiebreak"]].sort_values("case_id").values.tolist() == [
        ["p0", "low score, high engagement; bottom bucket, high engagement", "middle"],
        ["p11", "high score, low engagement; top bucket, low engagement", "middle"],
    ]
    assert len(labels.history) == 12
    assert "0 of 2 decided" in repr(ws.review(odd, kind="bucket"))
    assert {case.input for case in ws.load_cases(odd, name="surprises")} == set(odd["output"])


def test_upworthy(shared):
    folder = shared / "data" / "upworthy"
    expected = json.loads((folder / "expected.json").read_text())["not_published"]
    packages = pd.read_parquet(folder / "upworthy_clean.parquet")
    keys = ["clickability_test_id", "eyecatcher_id"]
    summed = packages.groupby([*keys, "headline"], as_index=False)[["clicks", "impressions"]].sum()
    for table, within, kind in ((packages, None, "pooled"), (summed, keys, "within")):
        table["length"] = table["headline"].str.len()
        table["question"] = table["headline"].str.contains("?", regex=False)
        for score in ("length", "question"):
            options = {"outcome": "clicks", "exposure": "impressions", "within": within}
            found = nb.correlate(table, score=score, **options)
            ours = [own.estimate for own in (found.pearson, found.spearman, found.kendall)]
            assert ours == pytest.approx(list(expected[f"{score}_vs_ctr"][kind].values()), abs=1e-4)
    assert found.posts == expected["within_rows"]
    pooled = nb.correlate(
        packages, score=["length", "question"], outcome="clicks", exposure="impressions"
    )
    assert pooled.posts == 22_666 and len(json.dumps(pooled.chart()._repr_mimebundle_())) < 1e6


BRUSHED = """
import pandas as pd, nbeval as nb
X = " was $9, now $7 <b> <img src=x onerror=window.hacked=1>"
table = pd.DataFrame({"case_id": [f"post-{i}" for i in range(20)], "hook": range(20)})
table = table.assign(output=table.case_id + X, bucket=["top", "bottom"] * 10)
table = table.assign(likes=100 + 10 * table.hook, views=9000)
table["it's [odd]"] = 19 - table.hook
found = nb.correlate(table, score=["hook", "it's [odd]"], outcome="likes", exposure="views")
chart = found.explore()
chart
"""


def test_brushing_the_chart_gives_the_posts(lab, page):
    lab.run(page, BRUSHED)
    points = page.locator(".nbx-chart .mark-symbol.role-mark path")
    expect(points).to_have_count(20)

    def brush_the_rightmost(number):
        boxes = sorted((point.bounding_box() for point in points.all()), key=lambda box: box["x"])
        frame = page.locator(".nbx-chart .role-frame > g > path.background").first.bounding_box()
        page.mouse.move(boxes[-number]["x"] + 2, frame["y"] + 2)
        page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] - 2, frame["y"] + frame["height"] - 2, steps=5)
        page.mouse.up()
        expect(page.locator(".nbx-post")).to_have_count(number)
        return lab.execute(page, "print(*chart.selection.case_id)")

    points.first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("post-0 was $9, now $7 <b> <img")
    assert brush_the_rightmost(3) == "post-19 post-18 post-17"
    expect(page.locator(".nbx-post").first).to_contain_text("post-19 was $9, now $7 <b> <img")
    page.locator(".nbx-chart select").select_option("it's [odd]")
    expect(page.locator(".nbx-chart")).to_contain_text("A higher it's [odd] goes with fewer likes")
    assert brush_the_rightmost(5) == "post-4 post-3 post-2 post-1 post-0"
    assert page.faults == [] and page.evaluate("window.hacked") is None
