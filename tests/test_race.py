import asyncio
import threading
from collections import Counter

import numpy as np
import pytest
from helpers import cases
from playwright.sync_api import expect

import nbeval as nb
from nbeval.stats import race as walk

RATES = np.array([0.995] * 26 + [0.005] * 4 + [0.6] * 10)


def system(rates, seed=0, calls=None, name=""):
    """The same trial of the same case always gives the same, so a resumed race can be compared."""

    def answer(question, trial):
        if calls is not None:
            calls.append((name, int(question)))
        luck = np.random.default_rng([seed, int(question), trial.index]).random()
        return "yes" if luck < rates[int(question)] else "no"

    return answer


def lifted(gain):
    return RATES + np.where(RATES == 0.6, gain * 4, 0)


@pytest.fixture
def golden(ws):
    return cases(ws, 40)


def test_the_boundaries_hold_their_error_rates_on_a_random_walk():
    rng, looks = np.random.default_rng(0), np.arange(1, 29) * walk.STEP
    noise = rng.normal(0, walk.STEP**0.5, (200_000, looks.size)).cumsum(axis=1)
    clear, ruled_out = (
        [f(v) for v in looks] for f in (walk.errors_to_be_clear, walk.errors_to_rule_out)
    )

    def called(change):
        z = np.abs(noise + change * looks) / looks**0.5
        is_clear, is_over = z > clear, (z + ruled_out < looks**0.5) | (looks >= walk.LAST)
        return is_clear[np.arange(len(z)), (is_clear | is_over).argmax(axis=1)].mean()

    assert called(0) <= 0.05 and called(1) >= 0.8


def test_each_round_is_unbiased_though_it_is_uneven():
    rng, estimates = np.random.default_rng(0), []
    after = np.append(RATES[:20] - 0.1, RATES[20:] * 0.5)
    for _ in range(1500):
        race = walk.Race(40, 0.05)
        for _ in range(4):
            drawn = race.next_round(rng)
            race.add(
                drawn,
                *(
                    (rng.random(drawn.cases.size) < own[drawn.cases]) * 1.0
                    for own in (RATES, after)
                ),
            )
        estimates.append(race.estimate)
    assert np.mean(estimates) == pytest.approx((after - RATES).mean(), abs=0.005)


def test_the_saving_is_not_flattered_by_a_real_change():
    rng, after, sizes = np.random.default_rng(0), np.where(np.arange(40) < 12, 0.005, RATES), []
    for _ in range(200):
        race = walk.Race(40, 0.03)
        for _ in range(3):
            cases = (planned := race.next_round(rng)).cases
            race.add(planned, *((rng.random(cases.size) < p[cases]) * 1.0 for p in (RATES, after)))
        sizes.append(race.fixed_trials())
    needed = 7.85 * (RATES * (1 - RATES) + after * (1 - after)).mean() / 40 / 0.03**2
    assert np.mean(sizes) == pytest.approx(needed, rel=0.1)


def test_a_race_is_interleaved_uneven_and_valid_later(ws, golden, tmp_path):
    calls = []
    old, new = system(RATES, 1, calls, "old"), system(lifted(0.08), 2, calls, "new")
    change = ws.race(golden, old, new, detect=0.04, names=("v1", "v2"), concurrency=1)
    assert change.verdict == "better" and change.rerun.low < 0.08 < change.rerun.high
    assert change.candidate_mean - change.baseline_mean == pytest.approx(change.delta)
    pairs = list(zip(calls[::2], calls[1::2], strict=True))
    assert (
        all(a[1] == b[1] and a[0] != b[0] for a, b in pairs) and len({a[0] for a, _ in pairs}) == 2
    )
    trials = Counter(case for _, case in calls[80:])
    assert len(set(calls[:80])) == 80 and np.mean(
        [trials[i] for i in range(30, 40)]
    ) > 1.5 * np.mean([trials[i] for i in range(30)])
    assert f"{len(calls)} calls, where fixed runs would take about" in repr(change)
    later, elsewhere = nb.Workspace(ws.path), nb.Workspace(":memory:")
    assert nb.compare(later["v1"], later["v2"]).rerun == change.rerun
    assert nb.compare(later["v2"], later["v1"]).rerun.high == pytest.approx(-change.rerun.low)
    for name in ("v1", "v2"):
        ws.export(name, tmp_path / f"{name}.parquet")
    loaded = [elsewhere.load_run(tmp_path / f"{name}.parquet", name=name) for name in ("v1", "v2")]
    assert nb.compare(*loaded).rerun == change.rerun
    assert nb.compare(ws.regrade(ws["v1"]), ws.regrade(ws["v2"])).delta == pytest.approx(
        change.delta
    )
    assert change.explore().case_id and change.chart("cases")._repr_mimebundle_()


def test_whatever_cannot_honour_a_race_refuses_it(ws, golden):
    for seed in (1, 2):
        ws.race(golden, system(RATES), system(RATES, seed), detect=0.1)
    old, new, plain = ws["baseline"], ws["candidate"], ws.run(golden, system(RATES), name="plain")
    for attempt in (
        lambda: nb.noise(new),
        lambda: nb.rank({"a": old, "b": new}),
        lambda: nb.compare(plain, new),
        lambda: nb.compare(ws["baseline", -2], new),
        lambda: nb.compare(old.trials, new.trials),
        lambda: nb.compare(old, new, level=0.9),
        lambda: ws.race(golden, old, system(RATES)),
        lambda: ws.promote(new, baseline=ws.path.with_suffix(".json")),
    ):
        with pytest.raises(nb.InputError, match="race"):
            attempt()
    assert "one side of a race" in repr(new) and ws.runs()["score"].count() == 1


def test_steady_systems_are_settled_at_once(ws, golden):
    same = ws.race(golden, lambda q: "yes", lambda q: "yes", detect=0.05)
    assert same.verdict == "within noise" and len(ws["candidate"].trials) <= 80

    async def broken(question):
        return await asyncio.sleep(0, "no" if int(question) < 3 else "yes")

    change = ws.race(golden, lambda q: "yes", broken)
    assert (change.verdict, change.delta) == ("worse", pytest.approx(-3 / 40, abs=0.01))
    assert change.cases["case_id"][:3].tolist() == ["c0", "c1", "c2"]


@pytest.mark.parametrize("limit", [31, 80, 131])
def test_a_budget_stops_it_and_resuming_gives_the_very_same_race(ws, golden, limit, capsys):
    calls = []
    old, new = system(RATES, 1, calls), system(lifted(0.03), 2, calls)
    whole = nb.Workspace(":memory:").race(golden, old, new)
    needed = len(calls)
    calls.clear()
    for _ in range(2):
        cut = ws.race(golden, old, new, budget={"calls": limit}, resume=True)
        assert (cut.verdict, len(calls)) == ("incomplete", limit) and "resume=True" in repr(cut)
    for _ in range(2):
        assert ws.race(golden, old, new, resume=True).rerun.low == pytest.approx(whole.rerun.low)
        assert len(calls) == needed
    ws.race(golden, old, new, detect=0.2, resume=True)
    assert "new race, because this changed: detect" in capsys.readouterr().out


def test_an_interrupt_keeps_its_trials(ws, golden):
    calls, armed = [], threading.Event()
    inner = system(RATES, 1, calls)

    def task(question, trial):
        if armed.is_set() and len(ws.runs()) and trial.index == 1:
            raise KeyboardInterrupt
        return inner(question, trial)

    armed.set()
    with pytest.raises(KeyboardInterrupt):
        ws.race(golden, inner, task, concurrency=1)
    armed.clear()
    assert ws.race(golden, inner, task, resume=True).verdict == "within noise"
    assert len(calls) == len(ws.sql("from trials"))


def test_a_stored_baseline_is_not_called_and_tells_what_is_flaky(ws, golden):
    stored = ws.run(golden, system(RATES, 1), name="good", trials=20)
    change = ws.race(golden, stored, system(lifted(0.09), 2), detect=0.05)
    assert change.verdict == "better" and change.rerun.low < 0.09 < change.rerun.high
    assert ws.runs()["name"].tolist() == ["good", "candidate"]
    assert nb.compare(ws["good"], ws["candidate"]).rerun == change.rerun
    first = ws["candidate"].trials.query("race_round == 0")["case_id"].value_counts()
    assert (first["c0"], first["c35"]) == (1, 3)
    with pytest.raises(nb.InputError, match="too noisy to show a change"):
        ws.race(golden, stored, str, detect=0.01)


def test_crashes_on_the_hard_cases_never_win(ws, golden):
    def careful(question, trial):
        return 1 / (int(question) < 26) and "yes"

    assert ws.race(golden, system(RATES), careful).verdict == "incomplete"
    calls = []
    assert (
        ws.race(golden, system(RATES), lambda q: calls.append(q) or 1 / 0).verdict == "incomplete"
    )
    assert len(calls) <= 3 * 40


def crashing(task):
    return lambda question, trial: 1 / (int(question) >= 10) and task(question, trial)


def test_crashes_that_could_hide_a_loss_are_not_within_noise(ws, golden):
    even = np.full(40, 0.8)
    for seed in range(5):
        tasks = system(even, seed), crashing(system(even, seed + 10))
        assert ws.race(golden, *tasks, detect=0.15).verdict == "incomplete"
    assert "not over" not in repr(nb.compare(ws["baseline"], ws["candidate"], errors="fail"))
    assert ws.race(golden, *tasks, detect=0.1, errors="fail").verdict == "worse"
    assert nb.compare(ws["baseline"], ws["candidate"], errors="fail").verdict == "worse"


def test_the_headline_is_of_the_scored_cases_and_can_be_true(ws, golden):
    always, never = system(np.ones(40)), system(np.zeros(40))
    change = ws.race(golden, always, crashing(never), detect=0.15)
    assert "30 cases: 100.0% -> 0.0%" in repr(change) and change.rerun.low == -1
    for seed in range(4):
        assert "-> 0.0%" in repr(ws.race(golden, system(RATES * 0.3, seed), never, detect=0.2))


def test_a_graded_score_or_a_cost(ws, golden):
    def rated(shift):
        def task(question, trial):
            rating = np.random.default_rng([trial.seed]).binomial(4, 0.5 + shift) + 1
            return nb.Output(str(rating), cost=rating / 100)

        return task

    options = {"checks": {"rating": lambda output: int(output)}, "score": "rating", "detect": 0.3}
    with pytest.raises(nb.InputError, match="higher or a lower"):
        ws.race(golden, rated(0), rated(0.2), **options)
    change = ws.race(golden, rated(0), rated(0.2), better="higher", **options)
    assert change.verdict == "better" and change.rerun.low < 0.8 < change.rerun.high
    with pytest.raises(nb.InputError, match="Say detect="):
        ws.race(golden, rated(0), rated(0.2), score="cost")
    assert ws.race(golden, rated(0), rated(0.2), score="cost", detect=0.003).verdict == "worse"


@pytest.mark.parametrize(
    "options",
    [
        {"detect": 3},
        {"detect": 0},
        {"names": ("a", "a")},
        {"names": ("a", "")},
        {"names": None},
        {"errors": "skip"},
        {"score": "speed"},
        {"executor": 4},
    ],
)
def test_bad_options_cost_no_call(ws, golden, options):
    with pytest.raises(nb.InputError, match=next(iter(options))):
        ws.race(golden, str, str, **options)
    assert ws.runs().empty


LIVE = """
import random, time, nbeval as nb
ws = nb.Workspace(":memory:")
golden = ws.load_cases([{"input": i, "expected": True} for i in range(30)])
task = lambda case: time.sleep(0.03) or random.random() < 0.5
ws.race(golden, task, task, detect=0.05, budget={"seconds": 5})
"""


def test_the_live_view_gives_way_to_the_verdict(lab, page):
    lab.run(page, LIVE, wait=False)
    card = page.locator(".nbeval-card")
    expect(card).to_contain_text("round 2")
    expect(card).to_contain_text("which is some")
    expect(card.last).to_contain_text("A race of")
    expect(card).to_have_count(1)


def test_a_race_in_which_nothing_varies_gives_the_exact_scores(ws, golden):
    change = ws.race(golden, lambda q: "no" if int(q) < 10 else "yes", lambda q: "yes", detect=0.1)
    assert (change.baseline_mean, change.candidate_mean, change.delta) == (0.75, 1, 0.25)


def test_a_candidate_that_only_crashes_has_no_change(ws, golden):
    change = ws.race(golden, lambda q: "yes", lambda q: 1 / 0)
    assert change.verdict == "incomplete" and np.isnan(change.delta)
    assert "n/a" in repr(change)


def test_trials_that_a_race_never_made_are_not_errors(ws, golden):
    ws.race(golden, system(RATES), system(RATES, 1), budget={"calls": 10})
    assert ws.runs()[["errors", "unfinished"]].sum().tolist() == [0, 70]
