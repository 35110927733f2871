"""The fast statistics against slow definitions, SciPy, and simulated coverage."""

from itertools import combinations

import numpy as np
import pytest
from helpers import draws, statuses, table
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import nbeval as nb
from nbeval.stats.groups import all_pairs_z
from nbeval.stats.permutation import case_tails
from nbeval.stats.scores import group_scores

SHAPES = {
    "pass/fail": lambda rng, size: (rng.random(size) < 0.8) * 1.0,
    "graded": lambda rng, size: rng.integers(1, 6, size) * 1.0,
    "skewed": lambda rng, size: rng.beta(0.4, 3, size),
}


def assert_close(interval, slow_draws):
    low, high = np.quantile(slow_draws, [0.025, 0.975])
    assert (interval.low, interval.high) == pytest.approx((low, high), abs=0.02 * (high - low))


@pytest.mark.parametrize("shape", SHAPES)
def test_both_intervals_match_a_weight_for_every_observation(shape):
    rng = np.random.default_rng(1)
    n, k, slow = 20, 3, 60_000
    old, new = SHAPES[shape](rng, (2, n, k))
    change = nb.compare(table(old.tolist()), table(new.tolist()), resamples=slow)

    reach = 4 if shape == "graded" else 1
    points = np.append(new.mean(1) - old.mean(1), [-reach, reach])
    assert_close(change.new_cases, rng.dirichlet([1] * n + [0.5, 0.5], slow) @ points)

    pulls = [
        (run - run.mean(1, keepdims=True)).ravel() * (k / (k - 1)) ** 0.5 for run in (-old, new)
    ]
    flip = np.ptp(np.hstack([old, new]), axis=1).max()
    pulls = np.concatenate([*pulls, [flip, -flip]]) / (n * k)
    assert_close(
        change.rerun, change.delta + (rng.exponential(size=(slow, pulls.size)) - 1) @ pulls
    )


def one_case(values):
    return group_scores(np.zeros(len(values), int), np.array(values, float), 1)


@given(*[st.lists(st.integers(0, 3), min_size=1, max_size=6)] * 2)
def test_case_p_values_match_trying_every_shuffle(old, new):
    ranks = stats.rankdata(old + new)
    sums = np.array([sum(picked) for picked in combinations(ranks, len(new))])
    seen = ranks[len(old) :].sum()
    fell, rose = case_tails(one_case(old), one_case(new))
    assert (fell.p[0], rose.p[0]) == pytest.approx(((sums <= seen).mean(), (sums >= seen).mean()))


@pytest.mark.parametrize("counts", [[[5, 0], [0, 5]], [[10, 0], [12, 18]], [[70, 30], [55, 45]]])
def test_pass_fail_p_values_are_fishers(counts):
    fell, _ = case_tails(*(one_case([1] * passes + [0] * fails) for passes, fails in counts))
    assert fell.p[0] == pytest.approx(stats.fisher_exact(counts, alternative="greater").pvalue)


def test_many_continuous_trials_match_mann_whitney():
    old, new = np.random.default_rng(0).normal([[0.4], [0]], 1, (2, 60))
    fell, _ = case_tails(one_case(old), one_case(new))
    assert fell.p[0] == pytest.approx(
        stats.mannwhitneyu(old, new, alternative="greater").pvalue, rel=0.05
    )


@pytest.mark.parametrize(("rivals", "status"), [(10, "regressed"), (14, "dropped")])
def test_the_correction_is_the_chance_that_any_case_looks_as_bad(rivals, status):
    # Each rival has five passes in ten, so one shuffle in 252 makes it 5/5 -> 0/5 too.
    assert (1 - (251 / 252) ** (rivals + 1) <= 0.05) == (status == "regressed")
    old, new = [[1] * 5] + [[1, 1, 0, 0, 0]] * rivals, [[0] * 5] + [[1, 1, 1, 0, 0]] * rivals
    steady = [[1] * 5] * 200
    assert statuses(nb.compare(table(old + steady), table(new + steady)))["c0"] == status


@pytest.mark.parametrize("variants", [2, 5, 30])
def test_the_range_test_matches_scipy(variants):
    expected = stats.studentized_range.ppf(0.95, variants, np.inf) / 2**0.5
    assert all_pairs_z(variants, 0.95) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("n", "trials"), [(15, 1), (15, 3), (50, 5)])
def test_intervals_hold_the_truth_near_the_ceiling_where_the_plain_bootstrap_fails(n, trials):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        p = rng.beta(6, 0.3, n)
        q = np.where(rng.random(n) < 0.08, 0.1 * p, p)
        old, new = draws(rng, p, trials), draws(rng, q, trials)
        change, noise = nb.compare(old, new, resamples=1000), nb.noise(old, resamples=1000)
        intervals = change.rerun, change.new_cases, noise.rerun, noise.new_cases
        truths = (q - p).mean(), -0.072 * 6 / 6.3, p.mean(), 6 / 6.3
        held.append([i.low <= t <= i.high for i, t in zip(intervals, truths, strict=True)])
    assert np.mean(held, axis=0).min() >= 0.92


def test_the_normal_draw_for_large_runs_matches_a_weight_for_every_observation():
    rng = np.random.default_rng(2)
    n, k, slow = 4000, 10, 60_000
    old, new = (rng.random((2, n, k)) < 0.9) * 1.0  # Skewed, and only just large enough.
    change = nb.compare(table(old.tolist()), table(new.tolist()), resamples=slow)
    pulls = np.concatenate([(run - run.mean(1, keepdims=True)).ravel() for run in (-old, new)])
    values, counts = np.unique(pulls.round(9) * (k / (k - 1)) ** 0.5 / (n * k), return_counts=True)
    weights = rng.gamma(counts, size=(slow, counts.size))  # A sum of that many exponentials.
    assert_close(change.rerun, change.delta + (weights - counts) @ values)


@pytest.mark.parametrize("layout", ["by case", "by trial", "shuffled"])
def test_many_cases_of_signed_scores_match_mann_whitney_in_any_order(layout):
    rng = np.random.default_rng(3)
    n, k = 4000, 30  # More than are sorted in one batch.
    runs = rng.normal(size=(2, n, k)).round(1)  # With ties, and with zeros of both signs.
    rows = np.arange(n * k).reshape(n, k)
    rows = {"by case": rows, "by trial": rows.T, "shuffled": rng.permutation(n * k)}[layout].ravel()
    fell, _ = case_tails(*(group_scores(rows // k, run.ravel()[rows], n) for run in runs))
    wanted = stats.mannwhitneyu(*runs, alternative="greater", axis=1).pvalue
    assert fell.p == pytest.approx(wanted, abs=0.004)


def test_scores_that_differ_only_by_rounding_are_no_evidence():
    fell, rose = case_tails(one_case([0.5] * 30), one_case([np.nextafter(0.5, 1)] * 30))
    assert (fell.p[0], rose.p[0]) == (1, 1)
