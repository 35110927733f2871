import numpy as np
import pytest
from helpers import cases, draws, table
from scipy import stats

import nbeval as nb


def test_twelve_of_twelve_is_not_certain():
    noise = nb.noise(table([[1]] * 12))
    wilson = stats.binomtest(12, 12).proportion_ci(method="wilson")
    assert (noise.new_cases.low, noise.new_cases.high) == pytest.approx(tuple(wilson))
    assert round(noise.rerun.low, 2) == 0.76


def test_trials_of_one_case_are_not_independent_evidence():
    noise = nb.noise(table([[1] * 10] * 5 + [[0] * 10] * 5))
    assert noise.standard_error == pytest.approx(0.167, abs=0.001)
    assert noise.new_cases.high - noise.new_cases.low > 3.92 * 0.135
    assert 0 < noise.rerun.high - noise.rerun.low < 0.1


def test_pass_at_k_and_pass_all_k_draw_without_replacement():
    noise = nb.noise(table([[1, 1, 1, 0]]))
    assert (noise.pass_all(2), noise.pass_at(2), noise.pass_at(1)) == (0.5, 1, 0.75)
    with pytest.raises(nb.InputError, match="k=5 is more than"):
        noise.pass_all(5)
    with pytest.raises(nb.InputError, match="scores of 0 or 1"):
        nb.noise(table([[0.5, 1]])).pass_at(1)


def test_flaky_cases_and_the_spread_between_trials():
    noise = nb.noise(table([[1, 1, 1, 1], [1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 0, 0]]))
    assert noise.flaky["case_id"].tolist() == ["c2", "c1"]
    assert noise.by_trial["score"].tolist() == [0.75, 0.5, 0.75, 0.25]
    assert noise.spread == pytest.approx((1 / 4 + 1 / 3) ** 0.5 / 4)


def test_errors_are_on_the_card():
    trials = table([[1, 1, None, None]])
    assert "100.0% (2 of 4 scored)" in repr(nb.noise(trials))
    assert nb.noise(trials, errors="fail").mean == 0.5
    with pytest.raises(nb.InputError, match="0 of 1 scored"):
        nb.noise(table([[None]]))


def test_a_planned_run_has_the_promised_power():
    rng = np.random.default_rng(0)
    quality = rng.beta(3, 2, 40)
    plan = nb.noise(draws(rng, quality, 20)).plan(detect=0.1)
    lifted = quality + (1 - quality) * 0.1 / (1 - quality).mean()
    seen = [
        nb.compare(
            draws(rng, quality, plan.trials), draws(rng, lifted, plan.trials), resamples=1000
        ).verdict
        for _ in range(200)
    ]
    assert plan.power >= 0.8
    assert seen.count("better") / 200 == pytest.approx(plan.power, abs=0.07)


def test_a_plan_prices_the_runs_and_says_what_would_help(ws):
    run = ws.run(
        cases(ws, 20), lambda q, trial: nb.Output("yes" * (trial.index % 2), cost=0.01), name="v"
    )
    plan = nb.noise(run).plan(detect=0.05)
    assert plan.calls == 2 * 20 * plan.trials
    assert plan.cost == pytest.approx(plan.calls * 0.01)
    assert (plan.helps, nb.noise(run).plan(detect=0.55).helps) == ("cases", "trials")
    assert f"trials={plan.trials}" in repr(plan)
    assert "add cases" in plan._repr_html_()
    with pytest.raises(nb.InputError, match=r"0\.05 is five points"):
        nb.noise(run).plan(detect=5)


def variants(rng, qualities, n=50):
    return {f"v{i}": draws(rng, [quality] * n, 5) for i, quality in enumerate(qualities)}


def test_ten_equal_variants_rarely_have_a_winner():
    rng = np.random.default_rng(0)
    rankings = [nb.rank(variants(rng, [0.7] * 10, 15)) for _ in range(30)]
    assert sum(ranking.winner is not None for ranking in rankings) <= 1
    assert sum(not ranking.pairs["beyond_noise"].any() for ranking in rankings) >= 26
    assert "No clear winner" in repr(rankings[0])


def test_a_real_winner_is_found_whatever_the_order():
    runs = variants(np.random.default_rng(0), [0.5, 0.9, 0.55, 0.2])
    ranking = nb.rank(runs)
    assert (ranking.winner, ranking.contenders, ranking.holds_on_new_cases) == ("v1", ("v1",), True)
    assert ranking.table["status"].tolist() == ["winner", "behind", "behind", "behind"]
    assert repr(nb.rank(dict(reversed(runs.items())))) == repr(ranking)
    assert nb.rank(runs, better="lower").winner == "v3"


def test_a_variant_cannot_win_by_crashing():
    ranking = nb.rank(
        {"honest": table([[1, 0, 1, 0]] * 30), "crashes": table([[1, None, 1, None]] * 30)}
    )
    assert (ranking.winner, ranking.verdict) == (None, "incomplete")
    assert "60 of 120 scored" in ranking._repr_html_()


def test_rank_needs_two_named_runs():
    with pytest.raises(nb.InputError, match="two or more"):
        nb.rank({"only": table([[1]])})
