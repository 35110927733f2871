import asyncio
import time

import pytest
from helpers import cases
from scripted import passes, passing, scoring

import nbeval as nb


def priced(calls, cost=0.01):
    def task(question):
        calls.append(question)
        time.sleep(0.005)
        return nb.Output("yes", cost=cost)

    return task


@pytest.mark.parametrize(
    ("budget", "made"), [({"calls": 17}, 17), (0.25, 25), ({"cost": 0.255, "calls": 99}, 25)]
)
def test_a_budget_stops_a_run_exactly_and_resumably(ws, budget, made, capsys):
    calls, golden = [], cases(ws, 10)
    task, options = priced(calls), {"name": "v1", "concurrency": 16, "resume": True}
    for _ in range(2):  # Running the cell again does not spend it again.
        run = ws.run(golden, task, budget=budget, **options)
        assert len(calls) == len(run.trials) == made and "is used up" in capsys.readouterr().out
    assert f"{50 - made} unfinished" in repr(run)
    assert (ws.run(golden, task, budget=1, **options).id, len(calls)) == (run.id, 50)


def test_a_budget_that_is_just_enough_finishes_quietly(ws, capsys):
    run = ws.run(cases(ws, 10), priced([]), name="v1", budget={"cost": 0.5, "calls": 50})
    assert len(run.trials) == 50 and capsys.readouterr().out == ""


def test_a_budget_of_time_lets_calls_in_flight_finish(ws):
    async def slow(question):
        return await asyncio.sleep(0.1, "yes")

    run = ws.run(cases(ws, 100), slow, name="v1", concurrency=2, budget={"seconds": 0.25})
    assert 0 < len(run.trials) <= 6 and run.trials.error.isna().all()


def test_judges_count_against_the_budget(ws):
    calls = []
    judge = scoring(None, model=lambda prompt: calls.append(prompt) or nb.Output("9", cost=0.1))
    run = ws.run(cases(ws, 10), priced(calls), name="v1", checks=[judge], budget={"calls": 10})
    assert (len(calls), len(run.trials)) == (9, 3)
    assert len(ws.run(cases(ws, 10), priced([]), name="v1", checks=[judge], budget=1).trials) == 4


def test_a_free_first_answer_does_not_open_the_floodgates(ws):
    task = lambda q: time.sleep(0.03) or nb.Output("yes", cost=0.1 * (q != "0"))  # noqa: E731
    assert ws.run(cases(ws, 40), task, name="v1", budget=0.2).trials.cost.sum() <= 0.2


def test_money_that_cannot_be_counted_stops_after_one_call(ws, capsys):
    ws.run(cases(ws), priced(calls := [], None), name="v1", budget=5)
    assert len(calls) == 1 and "calls report no cost" in capsys.readouterr().out


@pytest.mark.parametrize("budget", [0, "$5", {"dollars": 5}, {"calls": -1}, True])
def test_bad_budgets(ws, budget):
    with pytest.raises(nb.InputError, match="budget="):
        ws.run(cases(ws), str, name="v1", budget=budget)


def test_the_forecast_matches_the_run_that_follows(ws):
    golden, judge = cases(ws, 10), passing(None, model=lambda p: nb.Output("yes", cost=0.002))
    blind = ws.forecast(golden, checks=[judge])
    assert (blind.calls, blind.judge_calls, blind.cost) == (50, 50, None) and "trials=1" in repr(
        blind
    )
    task = lambda q: nb.Output("yes", cost=0.01 * int(q))  # noqa: E731
    ws.run(golden, task, name="pilot", trials=1, checks=[judge])
    forecast = ws.forecast(golden, trials=4, checks=[judge])
    ws.run(golden, task, name="v1", trials=4, checks=[judge])
    real = ws.spend().runs.iloc[-1]
    assert (forecast.cost, forecast.judge_cost) == pytest.approx((real.task_cost, real.judge_cost))
    assert (forecast.calls, forecast.judge_calls) == (real.task_calls, real.judge_calls)


def test_spend_counts_each_call_once_and_raises_the_alarm(ws):
    judge = passing(None, model=lambda p: nb.Output("yes", cost=0.1))
    run = ws.run(cases(ws, 2), priced([], 1), name="v1", checks=[judge])
    ws.regrade(run)
    ws.load_run(run.trials, name="copy")
    ws.calibrate(judge, ws.load_labels(passes(10)))
    ws.run(cases(ws, 2), str, name="free")
    month = ws.spend().months.iloc[0]
    assert (month.task_cost, month.judge_cost) == pytest.approx((10, 1 + 3))
    assert [ws.spend(bill=bill).alarm for bill in (270, 290)] == [True, False]
    assert "past 5% of the $270.00 bill" in repr(ws.spend(bill=270))
    assert "10 calls with no known price" in repr(ws.spend())
