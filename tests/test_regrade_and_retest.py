import random
import time

import pytest
from helpers import cases, table

import nbeval as nb


def test_a_regrade_is_a_new_run_that_calls_no_task(ws):
    calls = []

    def task(question):
        calls.append(question)
        return nb.Output(["yes", "Yes"][int(question)], cost=0.5)

    old = ws.run(cases(ws, 3), task, name="v", trials=2)
    new = ws.regrade(old, checks=[str.islower])
    assert len(calls) == 6
    assert new.trials["score"].fillna(-1).tolist() == [1, 1, 0, 0, -1, -1]
    assert new.trials.drop(columns="score").equals(old.trials.drop(columns="score"))
    assert (ws["v"].id, ws["v", -2].trials["score"].sum()) == (new.id, 4)


def test_a_regrade_mends_a_crashed_check(ws):
    run = ws.run(cases(ws), lambda q: "yes", name="v", checks={"mine": lambda output: 1 / 0})
    assert "check mine crashed: ZeroDivisionError" in repr(run)
    assert set(ws.regrade(run, checks={"mine": bool}).trials["score"]) == {1}


def test_slow_checks_are_regraded_concurrently(ws):
    inside, peaks = [], []

    def judge(output):
        inside.append(output)
        peaks.append(len(inside))
        time.sleep(0.05)
        return inside.pop() == "yes"

    loaded = ws.load_run([{"id": i, "output": "yes", "lang": "en"} for i in range(20)], name="v")
    graded = ws.regrade(loaded, checks=[judge]).trials
    assert (len(peaks), max(peaks)) == (20, 8)
    assert graded[["score", "lang"]].values.tolist() == [[1, "en"]] * 20


def test_another_process_must_pass_the_checks_again(ws):
    ws.run(cases(ws), str, name="v", checks=[str.isdigit])
    other = nb.Workspace(ws.path)
    with pytest.raises(nb.InputError, match="graded by isdigit"):
        other.regrade(other["v"])
    with pytest.raises(nb.InputError, match="not a run of this workspace"):
        nb.Workspace(":memory:").regrade(ws["v"])
    with pytest.raises(nb.InputError, match="no outputs"):
        ws.regrade(ws.load_run(table([[1]]), name="scores"), checks=[bool])


def system(qualities, calls):
    def task(question, trial):
        calls.append(question)
        return "yes" if random.Random(trial.seed).random() < qualities[int(question)] else "no"

    return task


@pytest.fixture
def dropped(ws):
    """Among 30 flaky cases, c0 really broke; two trials each are too few to prove it."""
    calls, golden = [], cases(ws, 31)
    tasks = [system([first] + [0.6] * 30, calls) for first in (1, 0)]
    old, new = (ws.run(golden, task, name=f"v{i}", trials=2) for i, task in enumerate(tasks))
    calls.clear()
    return nb.compare(old, new), tasks, calls


def test_a_retest_blames_the_real_drop_and_stays_out_of_the_mean(ws, dropped):
    change, _, calls = dropped
    suspects = set(change.cases.query("status == 'dropped'")["case_id"])
    retest = ws.retest(change)
    assert retest.blamed == ["c0"]
    assert len(retest.cleared) >= len(suspects) - 3 >= 3
    assert ({f"c{q}" for q in calls}, len(calls)) == (suspects, 20 * len(suspects))
    assert nb.compare(ws["v0"], ws["v1"]).to_dict() == change.to_dict()
    assert "fresh 10/10 -> 0/10" in repr(retest)


def test_a_retest_elsewhere_needs_the_very_same_task(ws, dropped):
    _, tasks, _ = dropped
    other = nb.Workspace(ws.path)
    change = nb.compare(other["v0"], other["v1"])
    with pytest.raises(nb.InputError, match="candidate="):
        other.retest(change)
    with pytest.raises(nb.InputError, match="not the one that made 'v1': qualities"):
        other.retest(change, candidate=tasks[0])
    assert other.retest(change, baseline=tasks[0], candidate=tasks[1]).blamed == ["c0"]


def test_an_edited_baseline_is_never_called_as_if_it_were_the_old_one(ws):
    prompt = {"passes": 99}

    def task(question, trial):
        return "yes" if question != "0" or trial.index < prompt["passes"] else "no"

    old = ws.run(cases(ws), task, name="old")
    prompt["passes"] = 2
    retest = ws.retest(nb.compare(old, ws.run(cases(ws), task, name="new")), trials=20)
    assert retest.blamed == ["c0"]
    assert "stored trials stand in" in repr(retest)


def test_nothing_dropped_costs_nothing(ws):
    run = ws.run(cases(ws), str, name="v")
    assert ws.retest(nb.compare(run, run)).cases.empty
    assert len(ws.runs()) == 1


@pytest.mark.parametrize(("second", "status"), [("no", "unclear"), (None, "errored")])
def test_a_drop_that_comes_back_or_errors_is_not_cleared(ws, second, status):
    def task(question, trial):
        return ["yes", "no", second][trial.index if second is None else trial.index % 2].strip()

    golden = cases(ws, 1)
    change = nb.compare(
        ws.run(golden, "yes".format, name="a", trials=2), ws.run(golden, task, name="b", trials=2)
    )
    assert ws.retest(change, trials=2 if second else 3).cases["status"].tolist() == [status]
