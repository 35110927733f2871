"""Seconds for the public calls, widgets and commands at 50, 5,000 and 500,000 trials.

It has no targets: it is for finding the slowest step, or one that grows faster than its input.
The inputs are simulated and meant to be awkward: 600-character outputs, eight checks, a continuous
score, tags, and 200 earlier runs in the workspace. Arguments choose other numbers of trials.
"""

import contextlib
import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import nbeval as nb

TRIALS, EARLIER_RUNS = 5, 200
WORDS = "the deposit is returned within days of moving out unless repairs are needed to a flat"
TEXTS = [" ".join(random.Random(n).choices(WORDS.split(), k=110)) for n in range(500)]
CHECKS = [
    nb.checks.forbids("guarantee"),
    nb.checks.contains_any(["deposit", "flat"]),
    nb.checks.matches(r"\bdays\b"),
    nb.checks.does_not_refuse(),
    nb.checks.no_stock_phrases(),
    nb.checks.max_seconds(5),
    nb.check(lambda output: len(output) / 1000, name="size"),
]


def answer(question):
    is_steady = not question.endswith("0")
    return random.choice(TEXTS) + " 21 days" * (is_steady or random.random() < 0.6)


def shown(result):
    """Whatever a notebook would do to display it."""
    methods = ("_repr_mimebundle_", "_repr_html_", "__repr__")
    return next(getattr(result, name) for name in methods if hasattr(result, name))()


def steps(trials):
    """Each step's name and function, in an order that has made what the next one needs."""
    ws, rng, n = nb.Workspace("evals.duckdb"), np.random.default_rng(0), trials // TRIALS
    small = ws.load_cases([{"input": "hello", "fact": "21 days"}], name="small")
    for _ in range(EARLIER_RUNS):
        ws.run(small, answer, name="earlier", trials=1)
    rows = [
        {
            "id": f"c{i}",
            "input": f"{TEXTS[i % 500][:60]} {i}",
            "fact": "21 days",
            "topic": f"t{i % 12}",
        }
        for i in range(n)
    ]
    yield "load_cases", lambda: ws.load_cases(rows).save("cases.jsonl")
    frame = pl.DataFrame(rows)
    yield "load_cases, Polars", lambda: ws.load_cases(frame)
    golden = ws.load_cases("cases.jsonl")
    yield "run", lambda: ws.run(golden, answer, name="a", checks=CHECKS)
    yield "run, resumed", lambda: ws.run(golden, answer, name="a", checks=CHECKS, resume=True)
    old = ws["a"]
    yield "run.trials", lambda: old.trials
    yield "run.grades", lambda: old.grades
    yield "run.explore", old.explore
    yield "regrade", lambda: ws.regrade(old, checks=CHECKS, name="b")
    new = ws.run(golden, answer, name="b", checks=CHECKS)
    table, other = (run.trials[["case_id", "trial", "score", "seconds"]] for run in (old, new))
    yield "load_run, pandas", lambda: ws.load_run(table, name="loaded")
    polar = [pl.from_pandas(own) for own in (table, other)]
    yield "load_run, Polars", lambda: ws.load_run(polar[0], name="loaded")
    yield "compare", lambda: nb.compare(old, new)
    yield "compare, seconds", lambda: nb.compare(old, new, score="seconds")
    yield "compare, pandas", lambda: nb.compare(table, other, score="seconds")
    yield "compare, Polars", lambda: nb.compare(*polar, score="seconds")
    change = nb.compare(old, new)
    yield "change.cases", lambda: change.cases
    yield "change.chart", change.chart
    yield "change.chart, cases", lambda: change.chart("cases")
    yield "change.explore", change.explore
    yield "change.to_html", lambda: change.to_html("report.html")
    yield "retest", lambda: ws.retest(change, trials=2)
    yield "noise", lambda: nb.noise(old)
    yield "noise.plan", lambda: nb.noise(old).plan(detect=0.05)
    yield "noise.chart", lambda: nb.noise(old).chart()
    yield "rank", lambda: nb.rank({"a": old, "b": new})
    yield "race", lambda: ws.race(golden, answer, answer, detect=0.05)
    yield "runs", ws.runs
    yield "chart", lambda: ws.chart(golden=golden)
    yield "sql", lambda: ws.sql("SELECT run_id, avg(score) FROM trials GROUP BY ALL")
    yield "spend", ws.spend
    yield "forecast", lambda: ws.forecast(golden)
    yield "lint", lambda: ws.lint(golden)
    yield "review", lambda: ws.review(old)
    yield "export", lambda: ws.export(old, "a.parquet")
    yield "load_run, export", lambda: ws.load_run("a.parquet", name="again")
    yield "promote", lambda: ws.promote(old)
    yield "gate", lambda: ws.gate(golden, answer, checks=CHECKS, run=new)
    judged = table.assign(judge=rng.random(trials) < 0.8, person=table["score"] == 1)
    yield "agreement", lambda: nb.agreement(judged, judge="judge", human="person")
    some = judged.assign(person=judged["person"].mask(judged.index % 2 == 0))
    yield "corrected", lambda: nb.corrected(some, judge="judge", human="person")
    posts = table.assign(hook=rng.integers(1, 11, trials), views=rng.lognormal(size=trials))
    yield "correlate", lambda: nb.correlate(posts, score="hook", outcome="views")
    yield "correlate, chart", lambda: nb.correlate(posts, score="hook", outcome="views").chart()
    yield "correlate, explore", lambda: nb.correlate(posts, score="hook", outcome="views").explore()
    items = [{"output": f"{TEXTS[i % 500]} {i}", "label": i % 3 > 0} for i in range(n)]
    yield "load_labels", lambda: ws.load_labels(items, name="answers")
    judge = nb.judges.yes_no("Is it right?", name="right", model=lambda prompt: "Yes.")
    yield "calibrate", lambda: ws.calibrate(judge, ws.labels("answers"))
    yield "judges", ws.judges
    duel = nb.judges.pairwise("Which is clearer?", name="clear", model=lambda prompt: "A")
    yield "prefer", lambda: ws.prefer(duel, old, new)
    yield "mark_published", lambda: ws.mark_published(old, "c0", trial=0, at="2026-01-05")
    dates = {"published_at": "2026-01-05", "observed_at": "2026-01-15"}
    numbers = [{"case_id": f"c{i}", "trial": 0, "views": i % 97, **dates} for i in range(n)]
    yield "record_engagement", lambda: ws.record_engagement(numbers, run=old)
    yield "engagement", ws.engagement
    Path("app.py").write_text("def answer(question):\n    return '21 days'\n")
    commands = ["compare a b", "report a b", "lint cases.jsonl", "spend", "promote a"]
    commands += ["run cases.jsonl app:answer --name c", "promote c", "gate cases.jsonl app:answer"]
    for command in commands:
        whole = [sys.executable, "-m", "nbeval", *command.split()]
        yield f"nbeval {command[:16]}", lambda whole=whole: run_command(whole)
    yield "golden.add", lambda: golden.add(input="A new question", fact="21 days")
    yield "golden.archive", lambda: golden.archive("c1", reason="It is out of date")
    yield "golden.hold_out", golden.hold_out


def run_command(words):
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode < 2, done.stderr


def main(*sizes):
    for trials in map(int, sizes or (50, 5000, 500_000)):
        print(f"\n{trials:,} trials")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
            for name, step in steps(trials):
                started = time.perf_counter()
                with contextlib.redirect_stdout(io.StringIO()):
                    shown(step())
                print(f"  {name:<24} {time.perf_counter() - started:8.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
