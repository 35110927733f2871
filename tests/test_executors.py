import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pandas as pd
import pytest
from helpers import cases, wait_until
from scripted import passing

import nbeval as nb


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        yield pool


def defined_in_a_notebook():
    cell = """
import asyncio, os, nbeval as nb
ANSWER = "yes"

async def task(question, trial):
    await asyncio.sleep(10 if (question, trial.index) == ("2", 0) else 0)
    return nb.Output(ANSWER * int(1 / int(question) > 0), cost=0.5, metadata={"pid": os.getpid()})

judge = nb.judges.yes_no("Ok?", name="ok", model=lambda p: "yes")
checks = [lambda output, case: case.id != "c3", judge]
"""
    exec(cell, namespace := {"__name__": "__main__"})
    return namespace["task"], namespace["checks"]


def test_other_processes_give_what_this_one_does(ws, processes):
    task, checks = defined_in_a_notebook()
    options = {"name": "v1", "trials": 2, "checks": checks, "timeout": 1.5}
    here, there = (ws.run(cases(ws, 4), task, executor=own, **options) for own in (None, processes))
    same = ["case_id", "trial", "output", "score", "error", "cost"]
    pd.testing.assert_frame_equal(here.trials[same], there.trials[same])
    pd.testing.assert_frame_equal(here.grades, there.grades)
    assert there.trials.error.count() == 3 and str(os.getpid()) not in str(
        there.trials.details.tolist()
    )
    assert (
        len(ws.run(cases(ws, 4), task, executor=processes, budget={"calls": 3}, name="v2").trials)
        == 3
    )


def test_a_prompt_and_a_race_can_be_sent(ws, processes, serve, answer, protocol):
    url, seen = serve(lambda n: answer("yes"))
    task = nb.prompt("{input}", model=f"{protocol}:small", base_url=url, max_tokens=9)
    assert ws.race(cases(ws, 12), lambda q: "no", task, executor=processes).verdict == "better"
    assert len(seen) == len(ws["candidate"].trials) and seen[0].body["model"] == "small"


def test_threads_need_no_pickling(ws, processes):
    lock = threading.Lock()
    task, checks = lambda q: "no" if lock.locked() else "yes", [passing(bool)]
    with ThreadPoolExecutor(2) as threads:
        assert (
            ws.run(cases(ws), task, name="v1", checks=checks, executor=threads).trials.score.mean()
            == 1
        )
    with pytest.raises(nb.InputError, match="cannot be sent to another process"):
        ws.run(cases(ws), task, name="v2", executor=processes)
    with pytest.raises(nb.InputError, match="cannot be sent to another process"):
        ws.race(cases(ws), str, task, executor=processes)
    assert ws.runs()["name"].tolist() == ["v1"]


def test_a_broken_pool_stops_the_run_resumably(ws, tmp_path, capsys):
    def task(question):
        if question == "5" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return "yes"

    made = []
    for _ in range(2):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            options = {"executor": pool, "resume": True, "concurrency": 1}
            made.append(ws.run(cases(ws, 8), task, name="v1", trials=2, **options))
    assert "stopped early" in capsys.readouterr().out and made[1].trials.score.tolist() == [1] * 16


def test_a_killed_dask_worker_loses_no_trial_and_doubles_none(ws, tmp_path):
    distributed = pytest.importorskip("distributed")
    started = tmp_path / "started"
    started.mkdir()

    def task(question, trial):
        (started / f"{os.getpid()} {question} {trial.index}").touch()
        time.sleep(0.05)
        return nb.Output("yes", metadata={"pid": os.getpid()})

    def kill_one_midway():
        wait_until(lambda: len(list(started.iterdir())) > 40)
        os.kill(killed.pop(), signal.SIGKILL)

    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        first = set(client.run(os.getpid).values())
        killed = sorted(first)
        threading.Thread(target=kill_one_midway, daemon=True).start()
        run = ws.run(cases(ws, 40), task, name="v1", trials=3, executor=client)
    assert len(killed) == 1 and run.trials.score.tolist() == [1] * 120
    assert not run.trials.duplicated(["case_id", "trial"]).any()
    assert first <= set(
        ws.sql("select (details->>'$.metadata.pid')::int as pid from trials")["pid"]
    )
