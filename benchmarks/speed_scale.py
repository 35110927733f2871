"""Slow calls at a high concurrency, the memory of a million trials, and comparing two such runs."""

import asyncio
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from timing import report, side_by_side, within

import nbeval as nb

LATENCY, CONCURRENCY, WAVES = 0.2, 256, 20
SHAPES = [(1000, 1000), (10_000, 100), (100_000, 10)]
PER_CASE = (
    "SELECT run_id, case_id, avg(score), var_samp(score), count(score) FROM trials GROUP BY ALL"
)


def sync_task(question):
    time.sleep(LATENCY)
    return "yes"


async def async_task(question):
    await asyncio.sleep(LATENCY)
    return "yes"


def flaky_task(question):
    return "yes" if random.random() < 0.7 else f"no, and a longer answer to {question}"


def golden_of(ws, cases):
    ids = [f"case-{i}" for i in range(cases)]
    return ws.load_cases(pl.DataFrame({"id": ids, "input": ids, "expected": "yes"}))


def slow_calls(folder):
    ws = nb.Workspace(folder / "slow.duckdb")
    golden = golden_of(ws, CONCURRENCY * WAVES // 5)
    for task in (sync_task, async_task):
        run = partial(ws.run, golden, task, name="slow", trials=5, concurrency=CONCURRENCY)
        (seconds,) = side_by_side(run, rounds=3)
        yield within(
            f"5,120 calls of 200 ms, {task.__name__}", seconds, "ideal", WAVES * LATENCY, 1.1
        )


def peak_megabytes(path, name, cases, trials):
    ws = nb.Workspace(path)
    ws.run(golden_of(ws, cases), flaky_task, name=name, trials=trials)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fresh_processes():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def memory(label, peak):
    return report(f"memory of a run, {label}", f"{peak:8.0f} MB (under 1,000)", peak < 1000)


def a_million_trials(folder, cases, trials):
    path, label = folder / f"{cases}.duckdb", f"{cases:,} x {trials:,}"
    with fresh_processes() as pool:
        peak = max(pool.submit(peak_megabytes, path, n, cases, trials).result() for n in "ab")
    yield memory(label, peak)
    yield comparing(path, label)


def wordy_task(question):
    return f"{random.getrandbits(2400):x}"


def peak_of_long_outputs(path, calls):
    ws = nb.Workspace(path)
    options = {"trials": 100, "resume": True, "budget": {"calls": calls}}
    with redirect_stdout(None):
        ws.run(golden_of(ws, 10_000), wordy_task, name="long", **options)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def long_outputs(folder):
    """A million outputs of 600 characters, in a run that is stopped near its end and resumed."""
    with fresh_processes() as pool:
        work = partial(pool.submit, peak_of_long_outputs, folder / "long.duckdb")
        peak = max(work(calls).result() for calls in (990_000, 1_000_000))
    return memory("long outputs, resumed", peak)


def continuous_scores(folder, cases, trials):
    """No two trials are alike, so none can be counted together."""
    ws, rng = nb.Workspace(path := folder / "continuous.duckdb"), np.random.default_rng(0)
    ids = np.tile([f"case-{i}" for i in range(cases)], trials)
    for name in "ab":
        ws.load_run(pl.DataFrame({"case_id": ids, "score": rng.random(ids.size)}), name=name)
    return comparing(path, f"{cases:,} x {trials:,}, continuous")


def comparing(path, label):
    def ours():
        ws = nb.Workspace(path)  # A new one, so that nothing is remembered from the last round.
        repr(nb.compare(ws["a"], ws["b"]))

    def bare():
        with duckdb.connect(path, read_only=True) as connection:
            connection.sql(PER_CASE).pl()

    mine, theirs = side_by_side(ours, bare, rounds=15)
    return within(f"compare, {label}", mine, "GROUP BY", theirs, 3)


def main():
    with tempfile.TemporaryDirectory() as folder:
        met = list(slow_calls(Path(folder)))
        for shape in SHAPES:
            met += a_million_trials(Path(folder), *shape)
        met.append(continuous_scores(Path(folder), *SHAPES[1]))
        met.append(long_outputs(Path(folder)))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
